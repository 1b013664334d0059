"""This module describes how each model was trained and tuned, for the report's methods section."""

from collections import Counter
from collections.abc import Sequence

from shapebias.common.grouping import group_by
from shapebias.report.analysis.outcomes import Outcome
from shapebias.report.tables.page_tables import validation_set
from shapebias.report.text.rows import row_names, target_images
from shapebias.report.text.wording import counted, listed
from shapebias.spec.config.rows import backbones_in
from shapebias.spec.constants import STREAM, STYLIZED_MIN_CROP, USUAL_CROP
from shapebias.spec.frozen import Study
from shapebias.spec.records import Record
from shapebias.spec.registry.optimisation import OPTIMIZERS, SCHEDULES
from shapebias.spec.registry.regimes import FROZEN, KINDS, STYLIZED
from shapebias.spec.specs import FittedSpec, ModelSpec, RunSpec, Setting
from shapebias.study.cell_jobs import CellJobs
from shapebias.study.grid import Cell
from shapebias.study.stages.train import Run
from shapebias.training.regimes.regime import regime_class

AXES = {"weight_decay": "weight decay", "gamma": "gamma", "dann_lambda": "lambda"}

# A fact is one or more phrases that complete "We ...". It is None if it does not apply.
Fact = str | list[str] | None


def training_paragraphs(study: Study, outcomes: Sequence[Outcome]) -> list[tuple[str, list[str]]]:
    """Return each heading, which names some models, with the sentences that hold for just those."""
    holds_for: dict[str, list[int]] = {}
    facts = [[*_training_facts(study, o), *_search_facts(study, o)] for o in outcomes]
    for topic in zip(*facts, strict=True):
        for number, fact in enumerate(topic):
            for phrase in [fact] if isinstance(fact, str) else fact or []:
                holds_for.setdefault(phrase, []).append(number)
    shared = Counter(map(tuple, holds_for.values()))
    groups: dict[tuple[int, ...], list[str]] = {}
    for phrase, numbers in holds_for.items():
        parts = [numbers]
        if shared[tuple(numbers)] == 1 and len(numbers) < len(outcomes):
            # One sentence makes no paragraph, so each row gets it.
            parts = list(group_by(numbers, lambda n: outcomes[n].cell.regime).values())
        for part in parts:
            groups.setdefault(tuple(part), []).append(f"We {phrase}.")
    return [
        (_heading(study, [outcomes[n] for n in group], outcomes), groups[group])
        for group in sorted(groups, key=lambda group: (-len(group), group))
    ]


def _heading(study: Study, group: Sequence[Outcome], every: Sequence[Outcome]) -> str:
    """Return the shortest heading that names just these models, such as "Training Base on pets"."""
    if len(group) == len(every):
        return "Training" if len(every) == 1 else "Training all models"
    cells, names = [outcome.cell for outcome in group], row_names(study)
    datasets, models, regimes = (list(dict.fromkeys(axis)) for axis in zip(*cells, strict=True))
    rows = [o.cell for o in every if o.cell.regime in regimes]
    subject = listed(names[name] for name in regimes)
    if {cell.dataset for cell in rows} != set(datasets):
        subject += f" on {listed(datasets)}"
    if {cell.model for cell in rows} != set(models):
        subject += f" with {listed(models)}"
    if cells != [cell for cell in rows if cell.dataset in datasets and cell.model in models]:
        subject = listed(f"{names[r]} on {d} with {m}" for d, m, r in cells)
    return f"Training {subject}"


def _training_facts(study: Study, outcome: Outcome) -> list[Fact]:
    spec = outcome.jobs.runs[0].spec
    records = [record for record in outcome.runs.values() if record]
    assert isinstance(spec, FittedSpec)
    of_the_loop: list[Fact] = (
        [None] * 8
        if not isinstance(spec, RunSpec)
        else [
            _stylizer(study, outcome.cell, spec),
            "kept a running average of the weights" if spec.average_weights else None,
            _augmentation(spec),
            _stylized_crops(spec),
            _optimiser(spec, records, {s.gamma for s in _settings(outcome.jobs.runs)}),
            _frozen(spec),
            _epochs(spec),
            _equal_updates(spec),
        ]
    )
    return [
        _initialisation(study, outcome.cell, spec),
        f"added {used} to the training images" if (used := target_images(study, outcome)) else None,
        regime_class(spec.regime).methods_text(spec),
        _head(spec, records),
        *of_the_loop,
        "weighted each class by the inverse of its size" if spec.class_weights else None,
        _batched_loading(records),
    ]


def _head(spec: ModelSpec, records: Sequence[Record]) -> str | None:
    """Say if the linear head of a frozen backbone or of a teacher started from the class names."""
    if any(record.get("head", {}).get("from_names") for record in records):
        head = "the teacher's head" if KINDS[spec.regime].has_teacher else "the head"
        return f"started {head} from the class names' embeddings (Radford et al., 2021)"
    return None


def _search_facts(study: Study, outcome: Outcome) -> list[Fact]:
    jobs, spec = outcome.jobs, outcome.jobs.runs[0].spec
    if not isinstance(spec, RunSpec):
        chosen = f"validated the penalty on {validation_set(spec)}"
        return [chosen if spec.regime == FROZEN else None, *[None] * 6]
    return [
        _grid(jobs, spec),
        _halving(jobs),
        _runners_up(jobs),
        _search(study, jobs),
        _selection(jobs, spec),
        _seeds(study, jobs),
        _best_setting(outcome, spec),
    ]


def _initialisation(study: Study, cell: Cell, spec: ModelSpec) -> str:
    if not spec.pretrained:
        return f"trained {spec.model.architecture} from random weights"
    names = []
    for weights in (study.models[name] for name in backbones_in(cell.model)):
        name = (weights.as_named or weights.spec).architecture
        names.append(f"{name} ({weights.title.replace(f' {name}', '')})")
    if not isinstance(spec, RunSpec):
        return f"computed features with the pretrained {listed(names)}, without fine-tuning"
    return f"fine-tuned the pretrained {names[0]} with a new last layer"


def _stylizer(study: Study, cell: Cell, spec: RunSpec) -> str | None:
    own = study.stylizer(cell.regime)
    if not (spec.stylized or spec.online):
        return None
    if own == study.stylizer():
        return "used the same style-transfer engine as the stylized test set"
    if spec.online:
        return "stylized the training images with {}, drawing alpha from {:g} to {:g}".format(
            own, *spec.online.alpha
        )
    return f"stylized the training images with {own}"


def _augmentation(spec: RunSpec) -> str:
    recipe = spec.augmentation
    choices = ["the whole image", f"a resized crop of at least {100 * recipe.min_crop:g}% of it"]
    choices += ["a crop at native resolution"] * recipe.plain_crop
    choices += [f"a rotation by up to {recipe.rotation:g} degrees"] * bool(recipe.rotation)
    size = spec.image_size
    cropped = f"resized to {round(size / USUAL_CROP)} px and centre-cropped to {size} px"
    framed = cropped if spec.framing == "crop" else f"resized to {size} by {size} px"
    jitter = f", colour jitter of {recipe.color_jitter:g}" * bool(recipe.color_jitter)
    jitter = ", vertical flips" * (recipe.vertical_flip or recipe.right_angle_turns) + jitter
    jitter += ", right-angle turns" * recipe.right_angle_turns
    return (
        f"augmented the training images with horizontal flips{jitter} and a uniform choice among "
        f"{listed(choices)}. Validation and test images were {framed}"
    )


def _stylized_crops(spec: RunSpec) -> str | None:
    if STYLIZED not in KINDS[spec.regime].domains:
        return None
    return (
        "augmented stylized images with a choice of only the whole image or a crop of at least "
        f"{STYLIZED_MIN_CROP:.0%} of it"
    )


def _optimiser(spec: RunSpec, records: Sequence[Record], gammas: set[float]) -> str:
    """Describe the optimiser and batches, and the learning-rate decays that took effect."""
    kind = SCHEDULES[spec.schedule]
    value = getattr(spec, kind.key)
    longest = max((record["epochs"] for record in records), default=spec.max_epochs)
    if isinstance(value, tuple):  # A milestone has no effect unless an epoch follows it.
        value = tuple(epoch for epoch in value if epoch < longest)
    elif spec.schedule == "cosine":
        value = min(value, spec.max_epochs / 2)
    elif value + 1 >= longest:  # The run was too short for a plateau to trigger a decay.
        value = ()
    shown = (listed(map(str, value)) if value else "") if isinstance(value, tuple) else f"{value:g}"
    if kind.uses_gamma and gammas == {1}:
        shown = ""
    by_gamma = " by the factor gamma" if kind.uses_gamma else ""
    decay = f"decayed{by_gamma} {kind.sentence.format(shown)}" if shown else "stayed constant"
    return (
        f"used {OPTIMIZERS[spec.optimizer].title} on batches of {spec.batch_size} in "
        f"{spec.precision}, with learning rates that {decay}"
    )


def _frozen(spec: RunSpec) -> str | None:
    stages = spec.frozen_stages
    return f"froze the stem and {counted(stages, 'stage')}" if stages else None


def _epochs(spec: RunSpec) -> str:
    limits = [counted(spec.max_epochs, "epoch")]
    if spec.max_updates:
        limits.append(f"{spec.max_updates:,} updates, rounded up to a whole epoch")
    return (
        f"trained for at most {' or '.join(limits)}, or until the validation score had not "
        f"improved for {counted(spec.patience, 'epoch')}"
    )


def _equal_updates(spec: RunSpec) -> str | None:
    if len(KINDS[spec.regime].domains) == 1:
        return None
    if spec.equal_updates:
        return "used half of the images in each epoch, to make as many updates as ordinary training"
    return "made twice as many updates in an epoch as ordinary training"


def _batched_loading(records: Sequence[Record]) -> str | None:
    paths = (path for record in records for path in record.get("paths", ()))
    if all(path["images"] == STREAM for path in paths):
        return None
    return "cropped and resized the decoded images a batch at a time"


def _values(settings: Sequence[Setting], spec: RunSpec) -> list[str]:
    """Return a phrase for each hyperparameter, with the values that it takes in these settings."""
    rates = dict.fromkeys(f"{s.classifier_rate:g}/{s.backbone_rate:g}" for s in settings)
    parts = [f"learning rates (classifier/backbone) of {listed(rates, 'or')}"]
    for axis, title in AXES.items():
        values = dict.fromkeys(getattr(setting, axis) for setting in settings)
        if None not in values and (axis != "gamma" or SCHEDULES[spec.schedule].uses_gamma):
            parts.append(f"a {title} of {listed((f'{value:g}' for value in values), 'or')}")
    return parts


def _settings(runs: Sequence[Run]) -> list[Setting]:
    return [run.spec.setting for run in runs if isinstance(run.spec, RunSpec)]


def _grid(jobs: CellJobs, spec: RunSpec) -> Fact:
    settings = _settings(jobs.first_runs)
    values = _values(settings, spec)
    if len(settings) > 1:
        return f"tried all {len(settings)} combinations of {listed(values)}"
    # Lambda gets its own sentence, so that the rest is said once for all regimes.
    last = [values.pop()] if KINDS[jobs.runs[0].spec.regime].adversarial else []
    return [f"used {listed(part)}" for part in (values, last) if part]


def _halving(jobs: CellJobs) -> str | None:
    if not (cuts := jobs.cuts):
        return None
    kept = listed(f"{cut.keep} after epoch {cut.epochs}" for cut in cuts)
    return f"used successive halving (Jamieson and Talwalkar, 2016), which kept the best {kept}"


def _runners_up(jobs: CellJobs) -> str | None:
    if not (runs := jobs.runners_up):
        return None
    return (
        f"resumed {counted(len(runs), 'paused setting')}, best first, because every setting that "
        "halving had kept diverged"
    )


def _search(study: Study, jobs: CellJobs) -> str | None:
    if not ((rounds := study.config.search.rounds) and jobs.free):
        return None
    axes = listed(AXES.get(axis, axis.replace("_", " ")) for axis in jobs.free)
    return (
        f"then searched around the best setting, for up to {counted(rounds, 'round')}, along {axes}"
    )


def _selection(jobs: CellJobs, spec: RunSpec) -> str:
    measure = "balanced accuracy" if spec.select_by == "balanced" else "top-1 accuracy"
    what = "epoch and setting" if len(jobs.tried) > 1 else "epoch"
    if spec.features and not spec.target_validation:
        return (
            f"kept the {what} with the best mean of two scores: the validation {measure} on "
            f"{validation_set(spec)}, and the agreement with the teacher on the target images"
        )
    return f"kept the {what} with the best validation {measure} on {validation_set(spec)}"


def _seeds(study: Study, jobs: CellJobs) -> str:
    first, *others = map(str, study.config.grid.seeds)
    if not others:
        return f"used the seed {first}"
    if len(jobs.tried) == 1:
        return f"used the seeds {listed([first, *others])}"
    return f"tuned with the seed {first}, and repeated the best setting with {listed(others)}"


def _best_setting(outcome: Outcome, spec: RunSpec) -> str | None:
    if len(outcome.jobs.tried) == 1 or not outcome.winner:
        return None
    values = _values(_settings([outcome.winner]), spec)
    return (
        f"tried {len(outcome.jobs.tried)} settings in all, of which the best had {listed(values)}"
    )
