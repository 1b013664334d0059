"""A whole study file, and the checks that span its sections."""

import re
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from shapebias.common.errors import suggest
from shapebias.spec.config.datasets import BUILT_IN, Dataset
from shapebias.spec.config.fields import Name, NonNegativeInt, Section, UserPath, merge
from shapebias.spec.config.given import GivenRow
from shapebias.spec.config.rows import JOIN, OwnRegime, Variant, backbones_in
from shapebias.spec.config.sections import EngineFiles, Grid, Model, Search, Speed, Styles, Train
from shapebias.spec.registry.model_sources import TIMM_PREFIXES
from shapebias.spec.registry.probes import PROBES
from shapebias.spec.registry.regimes import (
    BASE,
    FROZEN_ADAPT,
    GIVEN,
    KINDS,
    OWN,
    REGIMES,
    TARGET_DANN,
    TARGETS,
    UNLABELLED,
)
from shapebias.spec.registry.tables import TABLES
from shapebias.spec.rows import GivenModelRow, HeadRow, Row, TrainedRow
from shapebias.spec.specs import COPIES_VERSION, SplitSpec


def _default_split(name: str, entry: Dataset) -> str:
    if entry.split_column:
        return "official"
    if name not in BUILT_IN or entry.group_column or entry.group_pattern:
        return "grouped"
    if entry.render:  # Rendered images are independent of each other, so they need no grouping.
        return "plain"
    if name == "dice":
        return "video"
    # A dataset that is yet to be downloaded has its duplicates found later.
    return "grouped" if entry.path else "copies"


def _mapping(value: Any) -> Mapping[str, Any]:
    """Return a section of a study file, or an empty one if validation is going to reject it."""
    return value if isinstance(value, Mapping) else {}


class Config(Section):
    seed: NonNegativeInt = 0
    """The seed that splits the data, and picks the painting that stylizes each image."""
    folds: Annotated[NonNegativeInt, Field(ge=2)] | None = None
    """The number of folds in which to cross-validate, instead of splitting the data once."""
    container: UserPath = Path("shapebias.sif")
    """The Apptainer image in which jobs run under `--sdm apptainer`."""
    cache: UserPath = Path("cache")
    """The folder for downloads and preprocessed images. A group can share it."""
    local_disk: str | None = None
    """A folder on the compute node, such as `$TMPDIR`, to which a job first copies its images."""
    datasets: dict[Name, Dataset] = BUILT_IN
    models: dict[Name, Model] = {}
    styles: Styles = Styles()
    grid: Grid = Grid()
    regimes: dict[Name, OwnRegime] = {}
    variants: dict[Name, Variant] = {}
    given: dict[Name, GivenRow] = {}
    search: Search = Search()
    train: Train = Train()
    speed: Speed = Speed()
    probes: tuple[str, ...] = ()
    """The probes to run on each trained model."""
    judge: Model | None = None
    partner: Model | None = None
    other_engine: EngineFiles | None = None
    probe_images: Annotated[NonNegativeInt, Field(ge=10)] = 1000
    """The most test images that a probe uses. They are drawn evenly from the classes."""
    probe_images_for: dict[str, Annotated[NonNegativeInt, Field(ge=10)]] = {}
    """Another number for single probes, as in `{corruptions: 200}`."""

    @model_validator(mode="before")
    @classmethod
    def _name_timm_models(cls, raw: Any) -> Any:
        """Replace `hf-hub:owner/net` by `net`, defined under `models`, since it names a folder."""
        entries: dict[str, dict[str, str]] = {}

        def named(model: Any) -> Any:
            if isinstance(model, list):
                return list(map(named, model))
            if not str(model).startswith(TIMM_PREFIXES):
                return model
            name = re.sub(r"[^A-Za-z0-9_.-]", "_", Path(model.partition(":")[2]).name).lstrip("_.-")
            if entries.setdefault(name, {"architecture": model})["architecture"] != model:
                raise ValueError(f"Two models would be called {name}. Name them under `models:`.")
            return name

        raw = deepcopy(raw)
        top = _mapping(raw)
        places = [(top.get("grid"), "models"), (top.get("train"), "teacher")]
        for variant in _mapping(top.get("variants")).values():
            places += [(variant, "model"), (_mapping(variant).get("train"), "teacher")]
        for section, key in places:
            if isinstance(section, dict) and key in section:
                section[key] = named(section[key])
        return merge(raw, {"models": entries}) if entries else raw

    @field_validator("datasets", mode="before")
    @classmethod
    def _over_built_in(cls, datasets: Any) -> Any:
        return merge({name: entry.model_dump() for name, entry in BUILT_IN.items()}, datasets)

    @model_validator(mode="after")
    def _datasets_are_usable(self) -> Self:
        for name in self.grid.datasets:
            if name not in self.datasets:
                raise ValueError(
                    f"grid.datasets names '{name}', which is not under `datasets:`. "
                    + suggest(name, self.datasets)
                )
            entry = self.datasets[name]
            if name not in BUILT_IN and not (entry.path or entry.render):
                raise ValueError(f"datasets.{name} needs a `path:` to its folder")
            if self.folds and not entry.path:
                raise ValueError(f"folds needs images on your disk, so set datasets.{name}.path")
            if self.folds and (entry.keep_split or entry.split_column or entry.split == "official"):
                raise ValueError(
                    f"folds splits {name} anew, so remove either `folds`, or that dataset's "
                    "`keep_split`, `split_column` or `split: official`"
                )
        return self

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        if "cue_conflict" in (*self.probes, *self.probe_images_for):
            raise ValueError("The removed probe `cue_conflict` scored too high. Use `cues`.")
        regimes = [*REGIMES, *self.regimes]
        wanted = [("grid.regimes", name, [*regimes, *self.variants]) for name in self.grid.regimes]
        wanted += [(f"variants.{k}.regime", v.regime, regimes) for k, v in self.variants.items()]
        wanted += [("probes", name, [*PROBES]) for name in self.probes]
        wanted += [("probe_images_for", name, [*PROBES]) for name in self.probe_images_for]
        for name, row in self.given.items():
            if row.dataset:
                wanted.append((f"given.{name}.dataset", row.dataset, [*self.grid.datasets]))
        for key, name, known in wanted:
            if name not in known:
                raise ValueError(f"{key} has the unknown name '{name}'. {suggest(name, known)}")
        taken = {*TABLES}
        for key in ("variants", "regimes", "given"):
            if key == "given":
                taken |= {BASE, *self.grid.regimes}
            for name in taken & getattr(self, key).keys():
                raise ValueError(f"{key}.{name} has the name of another row or a table; rename it")
            taken |= getattr(self, key).keys()
        return self

    @model_validator(mode="after")
    def _variants_use_their_keys(self) -> Self:
        for name, variant in self.variants.items():
            method = self._row(name).method if variant.regime not in self.regimes else None
            if len(variant.model or ()) > 1 and method is not KINDS[FROZEN_ADAPT]:
                raise ValueError(
                    f"variants.{name}.model lists several models, which only frozen_adapt can join"
                )
            if method and (key := variant.unused_key(method)):
                hint = "; set train.online_alpha" if method.online and key == "styles.alpha" else ""
                raise ValueError(
                    f"variants.{name} sets {key}, which {variant.regime} does not use{hint}"
                )
            validates_on = variant.model_dump()["train"]["validate_on"]
            if method and method.is_head and validates_on not in (None, "own", BASE):
                raise ValueError(f"variants.{name}.train.validate_on should be own or base")
        return self

    @model_validator(mode="after")
    def _baselines_keep_their_defaults(self) -> Self:
        mixing = [n for n in self.grid.regimes if n in REGIMES and self._row(n).views]
        for key in ("views", "anchor"):
            if getattr(self.train, key) is not None and mixing != ["shape"]:
                raise ValueError(
                    f"train.{key} would change every row that mixes views; set it in a variant"
                )
        return self

    @model_validator(mode="after")
    def _rows_have_their_images(self) -> Self:
        for (name, row), dataset in product(self.rows.items(), self.grid.datasets):
            entry = self.datasets[dataset]
            if row.method.targets and not row.targets:
                raise ValueError(f"{name} takes only labelled images, so remove train.use_labelled")
            if row.targets and not any(getattr(entry, key) for key in row.targets):
                keys = " or ".join(f"datasets.{dataset}.{key}" for key in row.targets)
                raise ValueError(
                    f"{name} needs images from where the model will be used. Set {keys} to their "
                    "folder, or list extra test sets there"
                )
        is_used = any(r.train.validate_on == "own" for r in self.rows.values() if r.is_fitted)
        names = [name for name in self.grid.datasets if self.datasets[name].validation]
        if names and not is_used:
            raise ValueError(
                f"datasets.{names[0]}.validation would be ignored; remove train.validate_on"
            )
        return self

    def _is_built_in(self, name: str | None) -> bool:
        """A regime, variant or model of the user's hides a built-in regime of its name."""
        return name in REGIMES and name not in {*self.variants, *self.regimes, *self.given}

    @cached_property
    def rows(self) -> dict[str, Row]:
        trained = {name: self._row(name) for name in (*self.grid.regimes, *self.variants)}
        given = GivenModelRow(
            regime=GIVEN, method=KINDS[GIVEN], styles=self.styles, grid=self.grid, train=self.train
        )
        return trained | dict.fromkeys(self.given, given)

    def _row(self, name: str) -> Row:
        variant = self.variants.get(name)
        regime = variant.regime if variant else name
        given = variant.model_dump(exclude_none=True) if variant else {}
        styles = given.get("styles", {})
        if styles.get("engine", self.styles.engine) != self.styles.engine:
            styles = {"encoder": None, "decoder": None} | styles
        kind = OWN if regime in self.regimes else regime
        train = self.train.model_copy(update=given.get("train"))
        kind = TARGET_DANN if (kind, train.dann_domain) == ("dann", UNLABELLED) else kind
        builds_on = regime if variant else KINDS[kind].builds_on
        is_hidden = builds_on in self.variants or (not variant and not self._is_built_in(builds_on))
        # The top-level `views` and `anchor` apply only to `shape`.
        baseline = {} if kind == "shape" else {"views": None, "anchor": None}
        method = KINDS[kind]
        if own := self.regimes.get(regime):
            method = replace(method, targets=tuple(key for key in TARGETS if key in own.targets))
        row = HeadRow if method.is_head else TrainedRow
        return row(
            regime=kind,
            method=method,
            is_built_in=self._is_built_in(name) and kind != TARGET_DANN,
            builds_on=None if is_hidden else builds_on,
            styles=self.styles.model_copy(update=styles),
            augmentation=given.get("augmentation", {}),
            grid=self.grid.model_copy(update=given.get("grid")),
            train=self.train.model_copy(update=baseline | given.get("train", {})),
            model=JOIN.join(given.get("model", ())) or None,
        )

    @property
    def all_models(self) -> list[str]:
        """The grid's models, and then those that only variants have."""
        own = (name for variant in self.variants.values() for name in variant.model or ())
        return list(dict.fromkeys([*self.grid.models, *own]))

    @property
    def trained(self) -> list[tuple[str, Row]]:
        """Each backbone's name, with each row that uses it."""
        return [
            (name, row)
            for row in self.rows.values()
            for name in (backbones_in(row.model) if row.model else self.grid.models)
        ]

    @property
    def shown_models(self) -> list[str]:
        """The grid's models that have any results to be shown beside them."""
        used = {self.shown_under(row.model or model) for model, row in self.trained}
        return [model for model in self.grid.models if model in used]

    def shown_under(self, model: str) -> str:
        """Return the grid's model beside which a model is shown and compared."""
        return model if model in self.grid.models else self.grid.models[0]

    def split(self, name: str) -> SplitSpec:
        """Return the split that the keys ask for. `Study.split` may also depend on the images."""
        entry = self.datasets[name]
        mode = entry.split if entry.names_its_split else _default_split(name, entry)
        version = COPIES_VERSION if mode in ("similar", "copies") else 1
        return SplitSpec(
            seed=self.seed, mode=str(mode), group_pattern=entry.group_pattern, version=version
        )

    def probe_limit(self, probe: str) -> int:
        return self.probe_images_for.get(probe, self.probe_images)
