"""Checks and hashes a study's inputs, before any job starts."""

from collections.abc import Iterator
from pathlib import Path

from shapebias.common.errors import UserError, first_few
from shapebias.spec.config.datasets import BUILT_IN
from shapebias.spec.config.sections import Model, Styles
from shapebias.spec.config.study_file import Config
from shapebias.spec.frozen import EngineWeights, Study, Weights, architectures_under_test
from shapebias.spec.registry import judges
from shapebias.spec.registry.engines import ENGINES
from shapebias.spec.registry.probes import PROBES
from shapebias.spec.registry.regimes import BASE, OWN
from shapebias.spec.specs import OwnRegimeSpec
from shapebias.study.inputs import image_sets
from shapebias.study.inputs.weights import check_weights, identify_given, identify_weights


def identify(config: Config, is_preview: bool = False) -> Study:
    """Return the frozen study. With `is_preview`, nothing is written under `results/`."""
    given = {name: identify_given(name, entry) for name, entry in config.given.items()}
    paintings, has_paintings = image_sets.paintings(config), _has_paintings(config)
    styles = paintings if has_paintings else None
    images = {
        name: image_sets.identify_dataset(config, name, styles, given, is_preview)
        for name in config.grid.datasets
    }
    models = {name: identify_model(config, name) for name in config.all_models}
    teachers = {n: identify_model(config, n) for row in config.rows.values() for n in row.teachers}
    variants = {n: _engine(config.rows[n].styles, f"variants.{n}.styles") for n in config.variants}
    other = _other_engine(config)
    under_test = architectures_under_test(config, models.values(), given)
    judge, partner = _judge_and_partner(config, under_test)
    study = Study(
        config=config,
        datasets={name: own.sets[BASE] for name, own in images.items()},
        paintings=paintings,
        models=models,
        engine=_engine(config.styles, "styles"),
        variant_engines=variants,
        extra_tests={name: own.extra_tests for name, own in images.items()},
        target_folders={name: own.target_folders for name, own in images.items()},
        targets={name: own.targets for name, own in images.items()},
        tables={name: own.table for name, own in images.items()},
        folds={name: own.folds for name, own in images.items() if own.folds},
        teachers=teachers,
        other_engine=other,
        own_regimes={n: _own_regime(config, n) for n, r in config.rows.items() if r.regime == OWN},
        has_paintings=has_paintings,
        judge=judge,
        partner=partner,
        given=given,
    )
    engines = filter(None, (study.engine, other, *variants.values()))
    parts = [weights for engine in engines for weights in (engine.encoder, engine.decoder)]
    check_weights([*parts, *filter(None, [study.judge, study.partner])], study)
    return study.each_fold()[0]


def _has_paintings(config: Config) -> bool:
    """Use paintings only where there is a reason, since they are a large download."""
    needing = [name for name, row in config.rows.items() if row.needs_paintings]
    needing += [name for name in config.probes if PROBES[name].needs_paintings]
    styles = config.styles
    if styles.test is False and needing:
        raise UserError(f"styles.test is false, but paintings are needed for {first_few(needing)}.")
    if styles.test is not None:
        return styles.test
    has_built_in = BUILT_IN.keys() & set(config.grid.datasets)
    return bool(needing or styles.path or styles.render or has_built_in)


def _own_regime(config: Config, row: str) -> OwnRegimeSpec:
    name = config.variants[row].regime if row in config.variants else row
    file, _, class_name = config.regimes[name].place.rpartition(":")
    try:
        source = Path(file).expanduser().read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise UserError(f"regimes.{name}: cannot read {file}: {error}") from error
    return OwnRegimeSpec(name=class_name, source=source)


def identify_model(config: Config, name: str) -> Weights:
    model = config.models.get(name, Model())
    return identify_weights(model.architecture or name, model.weights, f"models.{name}.weights")


def _judge_and_partner(config: Config, under_test: list[str]) -> list[Weights | None]:
    if not any(PROBES[name].needs_judge for name in config.probes):
        return [None, None]
    entries = {"judge": config.judge or Model(), "partner": config.partner or Model()}
    names = judges.choose(under_test, *entries.values())
    return [
        identify_weights(name, entry.weights, f"{key}.weights")
        for name, (key, entry) in zip(names, entries.items(), strict=True)
    ]


def _engine(styles: Styles, key: str) -> EngineWeights:
    encoder, decoder = ENGINES[styles.engine].encoder, ENGINES[styles.engine].decoder
    return EngineWeights(
        name=styles.engine,
        encoder=identify_weights(encoder.architecture, styles.encoder, f"{key}.encoder"),
        decoder=identify_weights(decoder.architecture, styles.decoder, f"{key}.decoder"),
    )


def _other_engine(config: Config) -> EngineWeights | None:
    """Return the second engine of `unseen_styles`, if it is shipped or `other_engine` is set."""
    name = ENGINES[config.styles.engine].tested_with
    is_wanted = any(PROBES[probe].repeats_with_other_engine for probe in config.probes)
    if not (is_wanted and (ENGINES[name].decoder.shipped or config.other_engine)):
        return None
    files = config.other_engine.model_dump() if config.other_engine else {}
    return _engine(Styles(engine=name, **files), "other_engine")


def recognised(study: Study) -> Iterator[str]:
    """Yield lines that tell the user how each local dataset and weights file was interpreted."""
    for name, images in study.datasets.items():
        if found := images.found:
            classes = len(found.classes)
            yield f"{name}: {images.count:,} images in {classes} classes ({found.layout})"
            if found.orphans:
                yield f"  rows with no image: {first_few(found.orphans)}"
            yield from (f"  skipped {line}" for line in found.skipped)
            yield from (f"  {line}" for line in found.notes)
        for key, target in study.targets_of(name).items():
            where = f" in fold {study.fold}" if study.fold else ""
            yield f"{name}, {key}{where}: {target.title}"
    for name, weights in study.models.items():
        if weights.path:
            yield (
                f"{name}: the last layer of {weights.path.name} is replaced by a new one. "
                "To test a trained model as it is, list it under `given:`."
            )
