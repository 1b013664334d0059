"""This module expands a study's config into the settings of each of its jobs.

A cell is one combination of dataset, model and training method. A spec holds everything that
determines the result of a job.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

from shapebias.common.hashing import digest
from shapebias.spec import specs
from shapebias.spec.config.rows import GridRow
from shapebias.spec.config.study_file import Config
from shapebias.spec.frozen import EXTRA, EngineWeights, Study, Weights
from shapebias.spec.registry.judges import JUDGE_SIZE
from shapebias.spec.registry.model_sources import TEACHER_SIZE
from shapebias.spec.registry.optimisation import SCHEDULES
from shapebias.spec.registry.regimes import BASE, DOMAINS, GIVEN, LABELLED, STYLIZED, UNLABELLED

PILOT_BATCHES, SCORING_BATCH_SIZE = 20, 16
# These keys under `train:` are copied into a run's spec as they are.
TRAIN_KEYS = {"image_size", "batch_size", "max_epochs", "max_updates", "patience"}
TRAIN_KEYS |= {"precision", "optimizer"}
TRAIN_KEYS |= {"framing", "schedule", "pretrained", "frozen_stages", "class_weights", "select_by"}
DANN_KEYS = {"dann_head", "dann_ramp"}


class Cell(NamedTuple):
    """A cell is one combination of dataset, model and regime (training method).

    Each cell is one row of the summary table.
    """

    dataset: str
    model: str
    regime: str  # This can also be the name of a variant or of a given model.

    def __str__(self) -> str:
        return "/".join(self)


def cells(config: Config) -> list[Cell]:
    every = dict.fromkeys(
        Cell(dataset, config.rows[row].model or model, row)
        for dataset, model, row in product(config.grid.datasets, config.grid.models, config.rows)
    )
    only = {name: given.dataset for name, given in config.given.items() if given.dataset}
    return [cell for cell in every if only.get(cell.regime, cell.dataset) == cell.dataset]


def settings(row: GridRow) -> Iterator[specs.Setting]:
    """Yield each combination of hyperparameters in the grid of one training method."""
    if not row.has_loop:
        yield specs.UNTRAINED if row.regime == GIVEN else specs.LINEAR_HEAD
        return
    grid = row.grid
    gammas = grid.gamma if SCHEDULES[row.train.schedule].uses_gamma else (1,)
    lambdas = grid.dann_lambda if row.method.adversarial else (None,)
    for rates, decay, gamma, weight in product(
        grid.learning_rates, grid.weight_decay, gammas, lambdas
    ):
        yield specs.Setting(
            classifier_rate=rates[0],
            backbone_rate=rates[1],
            weight_decay=decay,
            gamma=gamma,
            dann_lambda=weight,
        )


def pack_spec(study: Study, dataset: str, name: str = BASE) -> specs.PackSpec:
    """Return the spec of the pack of one of a dataset's sets."""
    return specs.PackSpec(
        source=study.sets_of(dataset)[name].source,
        version=specs.PACK_VERSION,
        needs_turned=name == BASE and study.split(dataset).mode == "copies",
    )


def trained_on(study: Study, dataset: str) -> tuple[specs.PackSpec, specs.SplitSpec]:
    """Return the pack and the split by which runs name their training and validation images."""
    images = study.datasets[dataset]
    source, split = images.trained_as or (images.source, study.split(dataset))
    needs_turned = split.mode == "copies"
    return specs.PackSpec(
        source=source, version=specs.PACK_VERSION, needs_turned=needs_turned
    ), split


def test_sets(study: Study, dataset: str) -> tuple[tuple[str, str], ...]:
    """Return a digest of each test set that the names of a dataset's runs do not cover."""
    targets = [own.spec.digest for own in study.targets_of(dataset).values()]
    tests = study.extra_tests[dataset].items()
    found = {EXTRA + name: digest(own.source.digest, targets) for name, own in tests}
    own = pack_spec(study, dataset), study.split(dataset)
    if (names := [spec.digest for spec in own]) != [s.digest for s in trained_on(study, dataset)]:
        found[BASE] = digest(names)
    if study.fold:  # Only the table says which images of an extra test set the fold tests on.
        found = {name: digest(key, study.tables[dataset]) for name, key in found.items()}
    return tuple(
        (name, digest(key, study.first_format)[:16]) for name, key in sorted(found.items())
    )


def bank_spec(study: Study, engine: EngineWeights, size: int) -> specs.BankSpec:
    return specs.BankSpec(
        paintings=study.paintings.source,
        engine=engine.name,
        encoder=engine.encoder.spec,
        decoder=engine.decoder.spec,
        size=size,
        version=specs.BANK_VERSION,
    )


def stylized_spec(study: Study, dataset: str, row: str | None) -> specs.StylizedSpec:
    return specs.StylizedSpec(
        photos=pack_spec(study, dataset),
        bank=bank_spec(study, study.engine_of(row), study.size_of(row)),
        alpha=study.styles_of(row).alpha,
        seed=study.config.seed,
        version=specs.STYLIZE_VERSION,
        precision=study.styles_of(row).precision,
    )


def run_specs(
    study: Study, cell: Cell, tried: Iterable[specs.Setting], seed: int
) -> list[specs.RunSpec]:
    """Return the full settings of a training run for each of these hyperparameter combinations.

    Config keys that have no effect on the run's training method are left out, so that changing such
    a key does not train any run again.
    """
    config, row = study.config, study.config.rows[cell.regime]
    if row.method.is_head:
        return [_head_spec(study, cell, seed)]
    train, method, stylized = row.train, row.method, stylized_spec(study, cell.dataset, cell.regime)
    photos, split = trained_on(study, cell.dataset)
    stylized = specs.StylizedSpec(**stylized.model_dump() | {"photos": photos})
    validation = {"own": method.domains, "shifted": (BASE,), "both": DOMAINS}.get(
        train.validate_on, (train.validate_on,)
    )
    if target := _target_validation(study, cell):
        validation = (BASE,)
    augmentation = config.datasets[cell.dataset].augmentation.model_dump() | row.augmentation
    online = specs.OnlineSpec(
        bank=stylized.bank,
        share=train.online_share if method.online else 1,
        alpha=train.online_alpha,
        precision=stylized.precision,
    )
    keys = {*TRAIN_KEYS, SCHEDULES[train.schedule].key, *(DANN_KEYS if method.adversarial else ())}
    shared: dict[str, Any] = {
        "photos": photos,
        "stylized": stylized if STYLIZED in (*method.domains, *validation) else None,
        "split": split,
        "model": study.models[cell.model].spec_for(train.pretrained),
        "regime": row.regime,
        "augmentation": specs.AugmentationSpec(**augmentation),
        "milestones": (),
        **train.model_dump(include=keys),
        "equal_updates": train.equal_updates and len(method.domains) > 1,
        "validation": None if validation == method.domains else validation,
        "online": online if row.stylizes_online else None,
        "own_regime": study.own_regimes.get(cell.regime),
        **_view_fields(row, has_target_validation=bool(target)),
        **_target_fields(study, cell),
        **_feature_fields(study, cell, TEACHER_SIZE),
        "recipe": study.old_recipes.get(row.regime, method.recipe),
        "version": specs.TRAIN_VERSION,
    }
    return [specs.RunSpec(setting=setting, seed=seed, **shared) for setting in tried]


def _target_validation(study: Study, cell: Cell) -> specs.TargetSpec | None:
    """Return the labelled target images that a cell's runs are validated on, if there are any."""
    images = study.targets_of(cell.dataset).get("validation")
    return (
        images.spec
        if images and study.config.rows[cell.regime].train.validate_on == "own"
        else None
    )


def _target_fields(study: Study, cell: Cell) -> dict[str, Any]:
    """Return the fields of a run's spec that name its target images."""
    row, targets = study.config.rows[cell.regime], study.targets_of(cell.dataset)
    method = row.method
    wanted = {
        UNLABELLED: method.unlabelled or method.adapts,
        LABELLED: method.adapts and row.train.use_labelled,
    }
    used = {key: targets[key] for key in wanted if wanted[key] and key in targets}
    fields: dict[str, Any] = {key: images.spec for key, images in used.items()}
    if method.adapts and row.regime not in study.old_recipes:
        sites = study.sites_of(cell.dataset, *fields.values())
        fields["target_layout"] = digest(sites, [each.groups for each in used.values()])[:16]
    return fields | {"target_validation": _target_validation(study, cell)}


def _feature_fields(study: Study, cell: Cell, size: int) -> dict[str, Any]:
    backbones = study.backbones_of(cell.model, cell.regime)
    every = [_features_spec(study, cell, weights, size) for weights in backbones]
    return {"features": next(iter(every), None), "more_features": tuple(every[1:])}


def _features_spec(study: Study, cell: Cell, weights: Weights, size: int) -> specs.FeaturesSpec:
    photos, split = trained_on(study, cell.dataset)
    return specs.FeaturesSpec(
        images=photos,
        split=split,
        model=weights.spec,
        size=size,
        framing=study.config.train.framing,
        version=specs.FEATURES_VERSION,
    )


def _head_spec(study: Study, cell: Cell, seed: int) -> specs.RunSpec:
    """Return the settings for fitting a linear head to the stored features of frozen backbones."""
    row = study.config.rows[cell.regime]
    features = _feature_fields(study, cell, row.train.image_size)
    keys = {"image_size", "framing", "class_weights"}
    return _without_loop(
        study,
        cell,
        model=features["features"].model,
        regime=row.regime,
        recipe=row.method.recipe,
        setting=specs.LINEAR_HEAD,
        seed=seed,
        **features,
        **_target_fields(study, cell),
        **row.train.model_dump(include=keys if row.method.adapts else {*keys, "select_by"}),
    )


def _view_fields(row: GridRow, has_target_validation: bool) -> dict[str, Any]:
    """Return a run's settings for image transforms, the anchor loss and weight averaging.

    The anchor loss keeps the features close to those of the pretrained network.
    """
    train, method = row.train, row.method
    anchor = method.anchor if train.anchor is None else train.anchor
    averaged = method.average_weights if train.average_weights is None else train.average_weights
    # Real target images show a shift better than any transform of the source images.
    uses_own_views = row.views and not (has_target_validation or method.adapts)
    has_views = train.validate_on == "shifted" or (train.validate_on == "own" and uses_own_views)
    return {
        "views": row.views,
        "validation_views": train.validate_on if has_views else None,
        "anchor": anchor if row.views and (train.pretrained or method.has_teacher) else 0,
        "average_weights": averaged,
    }


def given_spec(study: Study, cell: Cell, seed: int) -> specs.RunSpec:
    """Return the settings for scoring a model that the user supplies already trained.

    No key under `train:` affects them. The model gets one set of settings for each seed, so that it
    can be compared with the trained runs seed by seed.
    """
    model = study.given[cell.regime].spec
    return _without_loop(
        study, cell, model=model, regime=GIVEN, setting=specs.UNTRAINED, seed=seed, image_size=0
    )


def _without_loop(study: Study, cell: Cell, **fields: Any) -> specs.RunSpec:
    """Return the settings of a run that has no training loop, and so no epochs or augmentation."""
    photos, split = trained_on(study, cell.dataset)
    return specs.RunSpec(
        photos=photos,
        stylized=None,
        split=split,
        augmentation=specs.AugmentationSpec(
            color_jitter=0, rotation=0, min_crop=1, plain_crop=False
        ),
        batch_size=SCORING_BATCH_SIZE,
        max_epochs=0,
        patience=0,
        milestones=(),
        version=specs.TRAIN_VERSION,
        **fields,
    )


def pilot_spec(run: specs.RunSpec) -> specs.RunSpec:
    """Return a copy of a run's settings that trains for only a few batches, as a trial."""
    shorter = {"max_epochs": 1, "max_batches": PILOT_BATCHES}
    return specs.RunSpec(**run.model_dump() | shorter)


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
