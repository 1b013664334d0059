"""The methods text, which describes a study as a paper would."""

import re
from collections.abc import Iterator
from importlib.resources import files
from typing import NamedTuple

import yaml

from shapebias import __version__
from shapebias.common.errors import counted
from shapebias.data.splits.stratified import SPLITS
from shapebias.evaluation.label_curve import FOLDS, REPEATS
from shapebias.evaluation.probes.probe import probe_named
from shapebias.report.analysis.left_out import score_notes
from shapebias.report.results import Results
from shapebias.report.tables.formats import markdown_of, without_backticks
from shapebias.report.tables.latex import latex_of
from shapebias.report.text.methods_of_statistics import causes_sentences, statistics_sentences
from shapebias.report.text.methods_of_training import training_paragraphs
from shapebias.report.text.rows import model_title, target_images
from shapebias.report.text.wording import kept_together, listed
from shapebias.spec.calibration import IMAGES
from shapebias.spec.frozen import EXTRA, ImageSet, Study
from shapebias.spec.records import DIVERGED
from shapebias.spec.registry.regimes import TARGETS
from shapebias.study.graph import Graph
from shapebias.study.inputs.used_paintings import usage_of

MOST_CLASSES = 30  # The text names at most this many classes, and counts the rest.
UNFINISHED = "The study has not finished, so this text also describes work that is only planned."
WORKS = yaml.safe_load((files("shapebias.report.text") / "citations.yaml").read_bytes())


class Methods(NamedTuple):
    paragraphs: dict[str, str]  # by heading

    @property
    def text(self) -> str:
        return " ".join(f"{title}. {text}" for title, text in self.paragraphs.items())

    @property
    def references(self) -> list[str]:
        return [work for citation, work in WORKS.items() if citation in self.text]

    def markdown(self) -> str:
        parts = [
            f"**{markdown_of(title)}.** {markdown_of(without_backticks(text))}"
            for title, text in self.paragraphs.items()
        ]
        works = "\n".join(f"- {markdown_of(work)}" for work in self.references)
        return "\n\n".join(["# Methods", *parts, "## References", f"{works}\n"])

    def latex(self) -> str:
        parts = [
            rf"\paragraph{{{latex_of(title)}.}} {latex_of(without_backticks(text))}"
            for title, text in self.paragraphs.items()
        ]
        works = [rf"\noindent {latex_of(work)}" for work in self.references]
        lines = [r"\section{Methods}", r"{\sloppy", *parts, r"\subsection*{References}", *works]
        return "\n\n".join([*lines, "}\n"])


def methods(results: Results) -> Methods:
    study = results.study
    trained = [outcome for outcome in results.outcomes if outcome.row.is_fitted]
    paragraphs = [
        ("Unfinished", [] if results.is_complete else [UNFINISHED]),
        *((f"The dataset {name}", _dataset(results, name)) for name in study.datasets),
        ("Stylized images", _stylized(results.graph)),
        *training_paragraphs(trained),
        ("Evaluation", _evaluation(results)),
        ("Causes of failure", causes_sentences(results)),
        ("Statistics", statistics_sentences(results)),
        ("Software", _software(results)),
    ]
    return Methods({title: text for title, lines in paragraphs if (text := " ".join(lines))})


def _images(images: ImageSet) -> str:
    """Return a set's title. That of a local folder gets a short hash of its files and labels."""
    is_own = images.source.kind == "folder"
    return f"{images.title}, digest {images.source.id[:8]}" if is_own else images.title


def _dataset(results: Results, name: str) -> Iterator[str]:
    study, table = results.study, results.images[name]
    images, split, entry = study.datasets[name], study.split(name), study.config.datasets[name]
    text = f"We used {name} ({_images(images)})"
    classes = table.classes if table else results.classes.get(name)
    if classes:
        text += f", which has {len(classes):,} classes: {listed(classes, most=MOST_CLASSES)}"
    yield f"{text}."
    sets = "training, validation and test sets"
    if table:
        sizes = (len(table.split(role)) for role in SPLITS)
        sets = "{:,} training, {:,} validation and {:,} test images".format(*sizes)
    if study.fold:
        yield (
            f"We used {study.config.folds}-fold cross-validation, stratified by class (seed "
            f"{study.config.seed}). Each fold was the test set once, and the other images were "
            "split into about 80% for training and 20% for validation. Hyperparameters and epochs "
            "were chosen within each fold. Any counts, chosen settings and probes below are those "
            "of fold 1."
        )
        if study.extra_tests[name]:
            extras = listed(study.extra_tests[name])
            yield f"We divided {extras} into folds too, so that one model scored each image."
    elif split.mode == "official":
        yield f"We followed its own split, with {sets} (seed {split.seed})."
    else:
        yield f"We split it at random within each class (seed {split.seed}), into {sets}."
    if table:
        yield kept_together(table, entry)
    yield from _target_images(study, name)
    if kept := images.source.kept_split:
        yield f"Images listed in an earlier manifest (digest {kept[:8]}) kept their splits."
    if white := images.source.white_level:
        yield f"The 16-bit files were scaled to 8 bits, with {white} as white."
    if ends := images.source.value_range:
        yield "Pixel values from {:g} to {:g} were scaled to 8 bits.".format(*ends)
    if pages := images.source.pages:
        yield f"Of files with several pages, we read {listed(f'page {n}' for n in pages)}."
    if split.group_pattern:
        yield f"Images were grouped by their paths, with the pattern {split.group_pattern}."
    if entry.group_column:
        yield f"Images were grouped by the column {entry.group_column}."


def _target_images(study: Study, dataset: str) -> Iterator[str]:
    targets = study.targets_of(dataset)
    if counts := target_images(study, dataset):
        sets = (name for key in TARGETS if key in targets for name in targets[key].files)
        places = dict.fromkeys(
            f"the test set {name.removeprefix(EXTRA)}"
            if name.startswith(EXTRA)
            else _images(study.sets_of(dataset)[name])
            for name in sets
        )
        yield f"For training, we set aside {counts}, from {listed(places)}."
    if "validation" in targets:
        yield f"For validation, we set aside {targets['validation'].title}, with their labels."
    if targets:
        images = "images that its fold set aside" if study.fold else "these images"
        yield f"No model was tested on {images}."


def _stylized(graph: Graph) -> Iterator[str]:
    study = graph.study
    if study.has_paintings:
        yield (
            "For the stylized test set, we transferred the style of a random painting to each "
            "image's centre crop by AdaIN (Huang and Belongie, 2017), with the engine "
            f"{study.stylizer()}. We held out about 10% of the paintings "
            f"({_images(study.paintings)})."
        )
    paintings = graph.bank and usage_of(graph.bank)
    if paintings:
        yield f"{paintings}."


def _evaluation(results: Results) -> Iterator[str]:
    study, config = results.study, results.study.config
    for name in study.datasets:
        metric = config.datasets[name].metric.replace("top", "top-")
        own = listed(study.test_sets[domain] for domain in study.domains)
        yield f"On {name}, we report {metric} accuracy on the held-out {own}."
        table = results.images[name]
        extras = study.extra_tests[name]
        if scored := [key for key in extras if not table or table.scored(EXTRA + key)]:
            titles = listed(f"{key} ({_images(extras[key])})" for key in scored)
            yield f"We also report top-1 accuracy on {titles}."
        for note in score_notes(name, table):
            yield re.sub(r"^`split: \w+`", "The split", note.removeprefix(f"{name}: "))
    if sources := sorted(set(results.frame("confidence").calibrated_on) - {""}):
        yield (
            "We calibrated each trained model's probabilities by temperature scaling (Guo et al., "
            f"2017), on the {listed((IMAGES[key] for key in sources), 'or the')}."
        )
    for name, model in study.given.items():
        inputs = config.given[name].model_dump(mode="json", exclude_none=True, exclude={"model"})
        how = "".join(f"; {key}: {value}" for key, value in inputs.items())
        yield f"{name} ({model.title}{how}) was trained elsewhere, and we only evaluated it."
    for name in config.probes:
        probe, most = probe_named(name), counted(config.probe_limit(name), "test image")
        yield f"In the probe {name}, on at most {most}, we {probe.method}."
        yield from probe.methods_text(study)
    if len(results.frame("label_curve")):
        yield (
            "To estimate what more labels would gain, we cross-validated the linear head of "
            f"frozen_adapt on each extra test set ({FOLDS} folds by group, {REPEATS} repeats), "
            "with random subsets of the labels. No model that we tested used these heads."
        )
    for outcome in (o for o in results.outcomes if o.state == DIVERGED):
        yield f"On {outcome.cell.dataset}, every run of {model_title(outcome)} diverged."


def _software(results: Results) -> Iterator[str]:
    yield f"We used shapebias {__version__}, which builds on an earlier study (Brochu, 2019)."
    if devices := sorted({record["device"] for record in results.records}):
        yield f"The runs used {listed('a CPU' if name == 'cpu' else name for name in devices)}."
    if any(record.get("tf32", True) for record in results.records if record["device"] != "cpu"):
        yield "On GPUs, float32 convolutions could use TF32, which is PyTorch's default."
