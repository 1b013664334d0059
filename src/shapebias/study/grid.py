"""The cells of a study, and the specs of their jobs."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

from shapebias.common.hashing import digest
from shapebias.spec import specs
from shapebias.spec.config.study_file import Config
from shapebias.spec.frozen import EXTRA, EngineWeights, Study, Weights
from shapebias.spec.registry.judges import JUDGE_SIZE
from shapebias.spec.registry.model_sources import TEACHER_SIZE
from shapebias.spec.registry.optimisation import SCHEDULES
from shapebias.spec.registry.regimes import BASE, DOMAINS, STYLIZED
from shapebias.spec.rows import HeadRow, Row

PILOT_BATCHES, SCORING_BATCH_SIZE = 20, 16
# These keys under `train:` are copied into a run's spec as they are.
TRAIN_KEYS = {"image_size", "batch_size", "max_epochs", "max_updates", "patience"}
TRAIN_KEYS |= {"precision", "optimizer"}
TRAIN_KEYS |= {"framing", "schedule", "pretrained", "frozen_stages", "class_weights", "select_by"}
DANN_KEYS = {"dann_head", "dann_ramp"}


class Cell(NamedTuple):
    dataset: str
    model: str
    regime: str  # The row's name, which can also be that of a variant or of a given model.

    def __str__(self) -> str:
        return "/".join(self)


def cells(config: Config) -> list[Cell]:
    every = dict.fromkeys(
        Cell(dataset, config.rows[row].model or model, row)
        for dataset, model, row in product(config.grid.datasets, config.grid.models, config.rows)
    )
    only = {name: given.dataset for name, given in config.given.items() if given.dataset}
    return [cell for cell in every if only.get(cell.regime, cell.dataset) == cell.dataset]


def settings(row: Row) -> Iterator[specs.Setting]:
    grid = row.grid
    gammas = grid.gamma if SCHEDULES[row.train.schedule].uses_gamma else (1,)
    lambdas = grid.dann_lambda if row.method.adversarial else (None,)
    for rates, *others in product(grid.learning_rates, grid.weight_decay, gammas, lambdas):
        values = zip(specs.Setting.model_fields, (*rates, *others), strict=True)
        yield specs.Setting.model_validate(dict(values))


def _pack(source: specs.Source, split: specs.SplitSpec | None) -> specs.PackSpec:
    needs_turned = split is not None and split.mode == "copies"
    return specs.PackSpec(source=source, version=specs.PACK_VERSION, needs_turned=needs_turned)


def pack_spec(study: Study, dataset: str, name: str = BASE) -> specs.PackSpec:
    split = study.split(dataset) if name == BASE else None
    return _pack(study.sets_of(dataset)[name].source, split)


def trained_on(study: Study, dataset: str) -> tuple[specs.PackSpec, specs.SplitSpec]:
    """Return the pack and the split by which runs name their training and validation images."""
    images = study.datasets[dataset]
    source, split = images.trained_as or (images.source, study.split(dataset))
    return _pack(source, split), split


def test_sets(study: Study, dataset: str) -> tuple[tuple[str, str], ...]:
    """Return a digest of each test set that the names of a dataset's runs do not cover."""
    targets = [own.spec.digest for own in study.targets_of(dataset).values()]
    tests = study.extra_tests[dataset].items()
    found = {EXTRA + name: digest(own.source.digest, targets) for name, own in tests}
    names = [pack_spec(study, dataset).digest, study.split(dataset).digest]
    if names != [spec.digest for spec in trained_on(study, dataset)]:
        found[BASE] = digest(names)
    if study.fold:  # Only the table says which images of an extra test set the fold tests on.
        found = {name: digest(key, study.tables[dataset]) for name, key in found.items()}
    return tuple((name, digest(found[name], study.first_format)[:16]) for name in sorted(found))


def bank_spec(study: Study, engine: EngineWeights, size: int) -> specs.BankSpec:
    return specs.BankSpec(
        paintings=study.paintings.source,
        engine=engine.name,
        encoder=engine.encoder.spec,
        decoder=engine.decoder.spec,
        size=size,
        version=specs.BANK_VERSION,
    )


def stylized_spec(study: Study, photos: specs.PackSpec, row: str | None) -> specs.StylizedSpec:
    return specs.StylizedSpec(
        photos=photos,
        bank=bank_spec(study, study.engine_of(row), study.size_of(row)),
        alpha=study.styles_of(row).alpha,
        seed=study.config.seed,
        version=specs.STYLIZE_VERSION,
        precision=study.styles_of(row).precision,
    )


def first_spec(study: Study, cell: Cell, seed: int) -> specs.ModelSpec:
    """Return the spec of a cell's first run, which is its only one unless it has a search.

    Keys that have no effect on a row are left out, so that changing them repeats no run.
    """
    row = study.config.rows[cell.regime]
    if row.has_loop:
        return run_specs(study, cell, [next(settings(row))], seed)[0]
    fields = _basics(study, cell, seed) | {"stylized": None, "batch_size": SCORING_BATCH_SIZE}
    if not isinstance(row, HeadRow):
        return specs.GivenSpec(model=study.given[cell.regime].spec, **fields)
    keys = {"image_size", "framing", "class_weights"}
    fields |= row.train.model_dump(include=keys if row.targets else {*keys, "select_by"})
    features = _feature_fields(study, cell, row.train.image_size)
    fields |= features | _target_fields(study, cell)
    return specs.HeadSpec(model=features["features"].model, **fields)


def run_specs(
    study: Study, cell: Cell, tried: Iterable[specs.Setting], seed: int
) -> list[specs.RunSpec]:
    config, row = study.config, study.config.rows[cell.regime]
    train, method = row.train, row.method
    fields = _basics(study, cell, seed) | _target_fields(study, cell)
    named = {"own": method.domains, "shifted": (BASE,), "both": DOMAINS}
    validation = named.get(train.validate_on, (train.validate_on,))
    if fields["target_validation"]:
        validation = (BASE,)
    augmentation = config.datasets[cell.dataset].augmentation.model_dump() | row.augmentation
    stylized = stylized_spec(study, fields["photos"], cell.regime)
    online = specs.OnlineSpec(
        bank=stylized.bank,
        share=train.online_share if method.online else 1,
        alpha=train.online_alpha,
        precision=stylized.precision,
    )
    keys = {*TRAIN_KEYS, SCHEDULES[train.schedule].key, *(DANN_KEYS if method.adversarial else ())}
    fields |= {
        "stylized": stylized if STYLIZED in (*method.domains, *validation) else None,
        "model": study.models[cell.model].spec_for(train.pretrained),
        "augmentation": specs.AugmentationSpec(**augmentation),
        "milestones": (),
        **train.model_dump(include=keys),
        "equal_updates": train.equal_updates and len(method.domains) > 1,
        "validation": None if validation == method.domains else validation,
        "online": online if row.stylizes_online else None,
        "own_regime": study.own_regimes.get(cell.regime),
        **_view_fields(row, has_target_validation=bool(fields["target_validation"])),
        **_feature_fields(study, cell, TEACHER_SIZE),
    }
    return [specs.RunSpec(setting=setting, **fields) for setting in tried]


def _basics(study: Study, cell: Cell, seed: int) -> dict[str, Any]:
    row = study.config.rows[cell.regime]
    photos, split = trained_on(study, cell.dataset)
    fields = {"photos": photos, "split": split, "regime": row.regime, "seed": seed}
    recipe = study.old_recipes.get(row.regime, row.method.recipe)
    return fields | {"recipe": recipe, "version": specs.TRAIN_VERSION}


def _target_fields(study: Study, cell: Cell) -> dict[str, Any]:
    row, targets = study.config.rows[cell.regime], study.targets_of(cell.dataset)
    used = {key: targets[key] for key in row.targets if key in targets}
    fields: dict[str, Any] = {key: images.spec for key, images in used.items()}
    if used and row.method.sees_sites and row.regime not in study.old_recipes:
        sites = study.sites_of(cell.dataset, *fields.values())
        fields["target_layout"] = digest(sites, [each.groups for each in used.values()])[:16]
    validation = targets.get("validation") if row.train.validate_on == "own" else None
    return fields | {"target_validation": validation and validation.spec}


def _feature_fields(study: Study, cell: Cell, size: int) -> dict[str, Any]:
    photos, split = trained_on(study, cell.dataset)
    every = [
        specs.FeaturesSpec(
            images=photos,
            split=split,
            model=weights.spec,
            size=size,
            framing=study.config.train.framing,
            version=specs.FEATURES_VERSION,
        )
        for weights in study.backbones_of(cell.model, cell.regime)
    ]
    return {"features": next(iter(every), None), "more_features": tuple(every[1:])}


def _view_fields(row: Row, has_target_validation: bool) -> dict[str, Any]:
    train, method = row.train, row.method
    anchor = method.anchor if train.anchor is None else train.anchor
    averaged = method.average_weights if train.average_weights is None else train.average_weights
    # Real target images show a shift better than any transform of the source images.
    uses_own_views = row.views and not (has_target_validation or row.targets)
    has_views = train.validate_on == "shifted" or (train.validate_on == "own" and uses_own_views)
    return {
        "views": row.views,
        "validation_views": train.validate_on if has_views else None,
        "anchor": anchor if row.views and (train.pretrained or method.has_teacher) else 0,
        "average_weights": averaged,
    }


def pilot_spec(run: specs.ModelSpec) -> specs.ModelSpec:
    """Return a run's spec with its training loop, if it has one, cut to a few batches."""
    if not isinstance(run, specs.RunSpec):
        return run
    return specs.RunSpec(**run.model_dump() | {"max_epochs": 1, "max_batches": PILOT_BATCHES})


def trained_networks(config: Config, models: Mapping[str, Weights]) -> list[specs.NetworkSpec]:
    """Return each network that a study fine-tunes, with each size that it trains at."""
    networks = (
        specs.NetworkSpec.of(models[name].spec_for(row.train.pretrained), row.train.image_size)
        for name, row in config.trained
        if row.has_loop
    )
    return list(dict.fromkeys(networks))


def gpu_spec(study: Study) -> specs.GpuSpec | None:
    """Return what the first GPU job must check, or None if the study asks for no GPU."""
    if not study.gpu_setup:
        return None
    # Synthesising textures also needs gradients.
    helpers = (specs.NetworkSpec.of(w.spec, JUDGE_SIZE) for w in (study.judge, study.partner) if w)
    networks = (*trained_networks(study.config, study.models), *helpers)
    return specs.GpuSpec(setup=study.gpu_setup, networks=networks)
