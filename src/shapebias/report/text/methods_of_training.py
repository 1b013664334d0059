"""The methods text's paragraphs on training and tuning. Each phrase here completes "We ..."."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from shapebias.common.errors import counted
from shapebias.report.analysis.outcomes import Outcome
from shapebias.report.text.rows import row_names, target_images, validation_set
from shapebias.report.text.wording import listed
from shapebias.spec.config.rows import backbones_in
from shapebias.spec.constants import STREAM, STYLIZED_MIN_CROP, USUAL_CROP
from shapebias.spec.registry.optimisation import OPTIMIZERS, SCHEDULES
from shapebias.spec.registry.regimes import FROZEN, STYLIZED
from shapebias.spec.specs import FittedSpec, RunSpec, Setting
from shapebias.study.stages.train import Run
from shapebias.training.regimes.regime import regime_class

AXES = {"weight_decay": "weight decay", "gamma": "gamma", "dann_lambda": "lambda"}


def training_paragraphs(outcomes: Sequence[Outcome]) -> Iterator[tuple[str, list[str]]]:
    """Yield each heading, which names some models, with the sentences that hold for just those."""
    phrases = [list(_phrases(outcome)) for outcome in outcomes]
    holds_for: dict[str, tuple[int, ...]] = defaultdict(tuple)
    for number, own in enumerate(phrases):
        for phrase in own:
            holds_for[phrase] += (number,)
    sizes, paragraphs = Counter(holds_for.values()), defaultdict(list)
    for number, own in enumerate(phrases):
        for phrase in own:
            group, regime = holds_for[phrase], outcomes[number].cell.regime
            if sizes[group] == 1 and len(group) < len(outcomes):
                # One sentence makes no paragraph, so each row gets it.
                group = tuple(n for n in group if outcomes[n].cell.regime == regime)
            if group[0] == number:
                paragraphs[group].append(f"We {phrase}.")
    for group in sorted(paragraphs, key=lambda group: (-len(group), group)):
        yield _heading([outcomes[n] for n in group], outcomes), paragraphs[group]


def _heading(group: Sequence[Outcome], every: Sequence[Outcome]) -> str:
    """Return the shortest heading that names just these models, such as "Training Base on pets"."""
    if len(group) == len(every):
        return "Training" if len(every) == 1 else "Training all models"
    cells, names = [outcome.cell for outcome in group], row_names(group[0].study)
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


def _phrases(outcome: Outcome) -> Iterator[str]:
    spec, records = outcome.spec, outcome.records
    assert isinstance(spec, FittedSpec)
    yield _initialisation(outcome)
    if used := target_images(outcome.study, outcome.cell.dataset, spec):
        yield f"added {used} to the training images"
    yield from regime_class(spec.regime).methods_text(spec)
    if any(record.get("head", {}).get("from_names") for record in records):
        head = "the teacher's head" if outcome.row.teachers else "the head"
        yield f"started {head} from the class names' embeddings (Radford et al., 2021)"
    if isinstance(spec, RunSpec):
        yield from _loop(outcome, spec)
    if spec.class_weights:
        yield "weighted each class by the inverse of its size"
    if any(path["images"] != STREAM for record in records for path in record.get("paths", ())):
        yield "cropped and resized the decoded images a batch at a time"
    if isinstance(spec, RunSpec):
        yield from _search(outcome, spec)
    elif spec.regime == FROZEN:
        yield f"validated the penalty on {validation_set(spec)}"


def _initialisation(outcome: Outcome) -> str:
    if not outcome.spec.pretrained:
        return f"trained {outcome.spec.model.architecture} from random weights"
    names = []
    for weights in (outcome.study.models[name] for name in backbones_in(outcome.cell.model)):
        name = (weights.as_named or weights.spec).architecture
        source = re.sub(rf" {re.escape(name)}(?![\w.])", "", weights.title)
        names.append(f"{name} ({source})")
    if not outcome.row.has_loop:
        return f"computed features with the pretrained {listed(names)}, without fine-tuning"
    return f"fine-tuned the pretrained {names[0]} with a new last layer"


def _loop(outcome: Outcome, spec: RunSpec) -> Iterator[str]:
    stylizer = outcome.study.stylizer(outcome.cell.regime)
    domains = outcome.row.method.domains
    if (spec.stylized or spec.online) and stylizer == outcome.study.stylizer():
        yield "used the same style-transfer engine as the stylized test set"
    elif spec.online:
        alpha = "{:g} to {:g}".format(*spec.online.alpha)
        yield f"stylized the training images with {stylizer}, drawing alpha from {alpha}"
    elif spec.stylized:
        yield f"stylized the training images with {stylizer}"
    if spec.average_weights:
        yield "kept a running average of the weights"
    yield _augmentation(spec)
    if STYLIZED in domains:
        yield (
            "augmented stylized images with a choice of only the whole image or a crop of at least "
            f"{STYLIZED_MIN_CROP:.0%} of it"
        )
    yield (
        f"used {OPTIMIZERS[spec.optimizer].title} on batches of {spec.batch_size} in "
        f"{spec.precision}, with learning rates that {_decay(outcome, spec)}"
    )
    if spec.frozen_stages:
        yield f"froze the stem and {counted(spec.frozen_stages, 'stage')}"
    most = counted(spec.max_epochs, "epoch")
    if spec.max_updates:
        most += f" or {spec.max_updates:,} updates, rounded up to a whole epoch"
    yield (
        f"trained for at most {most}, or until the validation score had not improved for "
        f"{counted(spec.patience, 'epoch')}"
    )
    if len(domains) > 1 and spec.equal_updates:
        yield "used half of the images in each epoch, to make as many updates as ordinary training"
    elif len(domains) > 1:
        yield "made twice as many updates in an epoch as ordinary training"


def _augmentation(spec: RunSpec) -> str:
    recipe, size = spec.augmentation, spec.image_size
    always = {
        "horizontal flips": True,
        "vertical flips": recipe.vertical_flip or recipe.right_angle_turns,
        f"colour jitter of {recipe.color_jitter:g}": recipe.color_jitter,
        "right-angle turns": recipe.right_angle_turns,
    }
    choices = ["the whole image", f"a resized crop of at least {100 * recipe.min_crop:g}% of it"]
    if recipe.plain_crop:
        choices.append("a crop at native resolution")
    if recipe.rotation:
        choices.append(f"a rotation by up to {recipe.rotation:g} degrees")
    cropped = f"resized to {round(size / USUAL_CROP)} px and centre-cropped to {size} px"
    framed = cropped if spec.framing == "crop" else f"resized to {size} by {size} px"
    return (
        f"augmented the training images with {', '.join(n for n in always if always[n])} and a "
        f"uniform choice among {listed(choices)}. Validation and test images were {framed}"
    )


def _decay(outcome: Outcome, spec: RunSpec) -> str:
    """Describe only those decays of the learning rates that took effect."""
    kind = SCHEDULES[spec.schedule]
    value = getattr(spec, kind.key)
    longest = max((record["epochs"] for record in outcome.records), default=spec.max_epochs)
    if isinstance(value, tuple):  # A milestone has no effect unless an epoch follows it.
        epochs = [str(epoch) for epoch in value if epoch < longest]
        when = listed(epochs) if epochs else ""
    elif spec.schedule == "cosine":
        when = f"{min(value, spec.max_epochs / 2):g}"
    else:  # A run can be too short for a plateau to trigger a decay.
        when = f"{value:g}" if value + 1 < longest else ""
    if not when or (kind.uses_gamma and all(s.gamma == 1 for s in _settings(outcome.jobs.runs))):
        return "stayed constant"
    by_gamma = " by the factor gamma" if kind.uses_gamma else ""
    return f"decayed{by_gamma} {kind.sentence.format(when)}"


def _settings(runs: Sequence[Run]) -> list[Setting]:
    return [run.spec.setting for run in runs if isinstance(run.spec, RunSpec)]


def _values(settings: Sequence[Setting], spec: RunSpec) -> list[str]:
    """Return a phrase for each hyperparameter, with the values that it takes in these settings."""
    rates = dict.fromkeys(f"{s.classifier_rate:g}/{s.backbone_rate:g}" for s in settings)
    parts = [f"learning rates (classifier/backbone) of {listed(rates, 'or')}"]
    for axis, title in AXES.items():
        values = dict.fromkeys(getattr(setting, axis) for setting in settings)
        if None not in values and (axis != "gamma" or SCHEDULES[spec.schedule].uses_gamma):
            parts.append(f"a {title} of {listed((f'{value:g}' for value in values), 'or')}")
    return parts


def _search(outcome: Outcome, spec: RunSpec) -> Iterator[str]:
    jobs, config = outcome.jobs, outcome.study.config
    values = _values(_settings(jobs.first_runs), spec)
    if len(jobs.first_runs) > 1:
        yield f"tried all {len(jobs.first_runs)} combinations of {listed(values)}"
    elif outcome.row.method.adversarial:  # Without lambda, one sentence serves all regimes.
        yield from (f"used {listed(values[:-1])}", f"used {values[-1]}")
    else:
        yield f"used {listed(values)}"
    if jobs.cuts:
        kept = listed(f"{cut.keep} after epoch {cut.epochs}" for cut in jobs.cuts)
        yield f"used successive halving (Jamieson and Talwalkar, 2016), which kept the best {kept}"
    if jobs.runners_up:
        paused = counted(len(jobs.runners_up), "paused setting")
        yield f"resumed {paused}, best first, because every setting that halving had kept diverged"
    if config.search.rounds and jobs.free:
        rounds = counted(config.search.rounds, "round")
        axes = listed(AXES.get(axis, axis.replace("_", " ")) for axis in jobs.free)
        yield f"then searched around the best setting, for up to {rounds}, along {axes}"

    is_tuned = len(jobs.tried) > 1
    measure = "balanced accuracy" if spec.select_by == "balanced" else "top-1 accuracy"
    score = f"validation {measure} on {validation_set(spec)}"
    if spec.features and not spec.target_validation:
        agreement = "the agreement with the teacher on the target images"
        score = f"mean of two scores: the {score}, and {agreement}"
    yield f"kept the {'epoch and setting' if is_tuned else 'epoch'} with the best {score}"
    first, *others = map(str, config.grid.seeds)
    if not others:
        yield f"used the seed {first}"
    elif is_tuned:
        yield f"tuned with the seed {first}, and repeated the best setting with {listed(others)}"
    else:
        yield f"used the seeds {listed([first, *others])}"
    if is_tuned and outcome.winner:
        best = listed(_values(_settings([outcome.winner]), spec))
        yield f"tried {len(jobs.tried)} settings in all, of which the best had {best}"
