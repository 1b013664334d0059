"""This module describes how each regime was trained and tuned, for the report's methods section."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from shapebias.report.analysis.outcomes import Outcome
from shapebias.report.tables.page_tables import validation_set
from shapebias.report.text.rows import row_titles
from shapebias.report.text.wording import counted, listed
from shapebias.spec.constants import STREAM, STYLIZED_MIN_CROP, USUAL_CROP
from shapebias.spec.frozen import Study
from shapebias.spec.registry.optimisation import OPTIMIZERS, SCHEDULES
from shapebias.spec.registry.regimes import KINDS, STYLIZED
from shapebias.spec.specs import RunSpec, Setting
from shapebias.training.regimes.regime import regime_class

AXES = {"weight_decay": "weight decay", "gamma": "gamma", "dann_lambda": "lambda"}

# A fact describes the runs of one dataset, model and regime, in phrases that complete the sentence
# "The runs ...". It returns None if it does not apply to them.
Fact = Callable[[Study, Outcome], str | list[str] | None]


def training_sentences(study: Study, outcomes: Sequence[Outcome]) -> Iterator[str]:
    facts = (_initialisation, _regime, _stylizer, _weight_averaging, _augmentation)
    more = (
        _optimiser,
        _frozen,
        _class_weights,
        _epochs,
        _equal_updates,
        _devices,
        _tf32,
        _batched_loading,
    )
    return _sentences(study, outcomes, (*facts, *more))


def search_sentences(study: Study, outcomes: Sequence[Outcome]) -> Iterator[str]:
    return _sentences(
        study, outcomes, (_grid, _halving, _runners_up, _search, _selection, _seeds, _best_setting)
    )


def _sentences(study: Study, outcomes: Sequence[Outcome], facts: Iterable[Fact]) -> Iterator[str]:
    """Yield one sentence for each training fact, naming all the runs for which it is true."""
    for fact in facts:
        groups: dict[str, list[Outcome]] = {}
        for outcome in outcomes:
            found = fact(study, outcome) or []
            for phrase in [found] if isinstance(found, str) else found:
                groups.setdefault(phrase, []).append(outcome)
        for phrase, group in groups.items():
            yield f"{_subject(study, group, outcomes)} {phrase}."


def _subject(study: Study, group: Sequence[Outcome], every: Sequence[Outcome]) -> str:
    """Return the shortest subject that identifies a group of runs, such as "Base on pets"."""
    if len(group) == len(every):
        return "All runs"
    titles = row_titles(study)
    own, known = (
        [list(dict.fromkeys(axis)) for axis in zip(*(o.cell for o in each), strict=True)]
        for each in (group, every)
    )
    datasets, models, regimes = own
    if len(group) < len(datasets) * len(models) * len(regimes):
        # The group is not a full product of datasets, models and regimes, so each is named.
        return listed(f"{titles[r]} on {d} with {m}" for d, m, r in (o.cell for o in group))
    subject = "The runs" if regimes == known[2] else listed(titles[name] for name in regimes)
    subject += f" on {listed(datasets)}" * (datasets != known[0])
    return subject + f" with {listed(models)}" * (models != known[1])


def _spec(outcome: Outcome) -> RunSpec:
    return outcome.jobs.runs[0].spec


def _initialisation(study: Study, outcome: Outcome) -> str:
    spec = _spec(outcome)
    if not spec.pretrained:
        return f"trained {spec.model.architecture} from random weights"
    weights = study.models[outcome.cell.model].title
    return f"fine-tuned {spec.model.architecture} ({weights}) with a new last layer"


def _regime(_: Study, outcome: Outcome) -> list[str]:
    return regime_class(_spec(outcome).regime).methods_text(_spec(outcome))


def _stylizer(study: Study, outcome: Outcome) -> str | None:
    spec, own = _spec(outcome), study.stylizer(outcome.cell.regime)
    if not (spec.stylized or spec.online):
        return None
    if own == study.stylizer():
        return "used the same style-transfer engine as the stylized test set"
    if spec.online:
        return "stylized with {}, drawing alpha from {:g} to {:g}".format(own, *spec.online.alpha)
    return f"stylized with {own}"


def _weight_averaging(_: Study, outcome: Outcome) -> str | None:
    return "kept a running average of the weights" if _spec(outcome).average_weights else None


def _augmentation(_: Study, outcome: Outcome) -> str:
    spec = _spec(outcome)
    recipe, domains = spec.augmentation, KINDS[spec.regime].domains
    choices = ["the whole image", f"a resized crop of at least {100 * recipe.min_crop:g}% of it"]
    choices += ["a crop at native resolution"] * recipe.plain_crop
    choices += [f"a rotation by up to {recipe.rotation:g} degrees"] * bool(recipe.rotation)
    size = spec.image_size
    cropped = f"resized to {round(size / USUAL_CROP)} px and centre-cropped to {size} px"
    framed = cropped if spec.framing == "crop" else f"resized to {size} by {size} px"
    jitter = f", colour jitter of {recipe.color_jitter:g}" * bool(recipe.color_jitter)
    stylized = (
        f" (stylized images got only the first two, with crops of at least {STYLIZED_MIN_CROP:.0%})"
    ) * (STYLIZED in domains)
    return (
        f"augmented the training images with horizontal flips{jitter} and a uniform choice among "
        f"{listed(choices)}{stylized}. Validation and test images were {framed}"
    )


def _optimiser(_: Study, outcome: Outcome) -> str:
    """Describe the optimiser and batches, and the learning-rate decays that took effect."""
    spec = _spec(outcome)
    kind = SCHEDULES[spec.schedule]
    value = getattr(spec, kind.key)
    longest = max((r["epochs"] for r in outcome.runs.values() if r), default=spec.max_epochs)
    if isinstance(value, tuple):  # A milestone has no effect unless an epoch follows it.
        value = tuple(epoch for epoch in value if epoch < longest)
    elif spec.schedule == "cosine":
        value = min(value, spec.max_epochs / 2)
    elif value + 1 >= longest:  # The run was too short for a plateau to trigger a decay.
        value = ()
    shown = (listed(map(str, value)) if value else "") if isinstance(value, tuple) else f"{value:g}"
    by_gamma = " by the factor gamma" * kind.uses_gamma
    decay = f"decayed{by_gamma} {kind.sentence.format(shown)}" if shown else "stayed constant"
    return (
        f"used {OPTIMIZERS[spec.optimizer].title} on batches of {spec.batch_size} in "
        f"{spec.precision}, with learning rates that {decay}"
    )


def _frozen(_: Study, outcome: Outcome) -> str | None:
    stages = _spec(outcome).frozen_stages
    return f"froze the stem and {counted(stages, 'stage')}" if stages else None


def _class_weights(_: Study, outcome: Outcome) -> str | None:
    return (
        "weighted each class by the inverse of its size" if _spec(outcome).class_weights else None
    )


def _epochs(_: Study, outcome: Outcome) -> str:
    spec = _spec(outcome)
    return (
        f"trained for at most {counted(spec.max_epochs, 'epoch')}, or until the validation score "
        f"had not improved for {counted(spec.patience, 'epoch')}"
    )


def _equal_updates(_: Study, outcome: Outcome) -> str | None:
    if len(KINDS[(spec := _spec(outcome)).regime].domains) == 1:
        return None
    if spec.equal_updates:
        return (
            "saw half of their images in each epoch, to make as many updates as ordinary training"
        )
    return "made twice as many updates in an epoch as ordinary training"


def _devices(_: Study, outcome: Outcome) -> str | None:
    devices = sorted({record["device"] for record in outcome.runs.values() if record})
    return (
        f"ran on {listed('a CPU' if name == 'cpu' else name for name in devices)}"
        if devices
        else None
    )


def _tf32(_: Study, outcome: Outcome) -> str | None:
    on_gpus = (r for r in outcome.runs.values() if r and r["device"] != "cpu")
    if any(record.get("tf32", True) for record in on_gpus):
        return "allowed TF32 for float32 convolutions, as PyTorch does by default"
    return None


def _batched_loading(_: Study, outcome: Outcome) -> str | None:
    paths = (path for record in outcome.runs.values() for path in (record or {}).get("paths", ()))
    if all(path["images"] == STREAM for path in paths):
        return None
    return "cropped and resized the decoded images a batch at a time"


def _values(settings: Sequence[Setting], spec: RunSpec) -> str:
    """List the values that each hyperparameter takes in these settings."""
    rates = dict.fromkeys(f"{s.classifier_rate:g}/{s.backbone_rate:g}" for s in settings)
    parts = [f"classifier/backbone learning rates {', '.join(rates)}"]
    for axis, title in AXES.items():
        values = dict.fromkeys(getattr(setting, axis) for setting in settings)
        if None not in values and (axis != "gamma" or SCHEDULES[spec.schedule].uses_gamma):
            parts.append(f"{title} {', '.join(f'{value:g}' for value in values)}")
    return "; ".join(parts)


def _grid(_: Study, outcome: Outcome) -> str:
    settings = [run.spec.setting for run in outcome.jobs.first_runs]
    values = _values(settings, _spec(outcome))
    return (
        f"used one hyperparameter setting: {values}"
        if len(settings) == 1
        else f"tried all {len(settings)} combinations of {values}"
    )


def _halving(_: Study, outcome: Outcome) -> str | None:
    if not (cuts := outcome.jobs.cuts):
        return None
    kept = listed(f"{cut.keep} after epoch {cut.epochs}" for cut in cuts)
    return f"used successive halving (Jamieson and Talwalkar, 2016), which kept the best {kept}"


def _runners_up(_: Study, outcome: Outcome) -> str | None:
    if not (runs := outcome.jobs.runners_up):
        return None
    return (
        "diverged with every setting that halving had kept, and so resumed "
        f"{counted(len(runs), 'paused setting')}, best first"
    )


def _search(study: Study, outcome: Outcome) -> str | None:
    if not ((rounds := study.config.search.rounds) and outcome.jobs.free):
        return None
    axes = listed(AXES.get(axis, axis.replace("_", " ")) for axis in outcome.jobs.free)
    return (
        f"then searched around the best setting, for up to {counted(rounds, 'round')}, along {axes}"
    )


def _selection(_: Study, outcome: Outcome) -> str:
    spec = _spec(outcome)
    measure = "balanced accuracy" if spec.select_by == "balanced" else "top-1 accuracy"
    what = "epoch and setting" if len(outcome.jobs.tried) > 1 else "epoch"
    return f"kept the {what} with the best validation {measure} on {validation_set(spec)}"


def _seeds(study: Study, outcome: Outcome) -> str:
    first, *others = map(str, study.config.grid.seeds)
    if not others:
        return f"used the seed {first}"
    if len(outcome.jobs.tried) == 1:
        return f"used the seeds {listed([first, *others])}"
    return f"tuned with the seed {first}, and repeated the best setting with {listed(others)}"


def _best_setting(_: Study, outcome: Outcome) -> str | None:
    if len(outcome.jobs.tried) == 1 or not outcome.winner:
        return None
    values = _values([outcome.winner.spec.setting], outcome.winner.spec)
    return f"tried {len(outcome.jobs.tried)} settings in all, of which the best had {values}"
