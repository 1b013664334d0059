"""An audit's results as an HTML page."""

from collections import Counter, defaultdict
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from shapebias.evaluation.audit.result import Audit
from shapebias.evaluation.causes.evidence import LARGE_DROP, Explanation
from shapebias.evaluation.probes.stimuli import CLEAN, CONFLICT
from shapebias.report.figures.confusion_figure import confusion_figure
from shapebias.report.figures.references import references_figure
from shapebias.report.pages import rendering
from shapebias.report.pages.galleries import donor_lines, heat_map_item, mistake_item
from shapebias.report.tables.formats import Table
from shapebias.report.text import audit_text
from shapebias.report.text.causes import cause_section, repairs
from shapebias.report.text.wording import claim

TRY = "To compare training methods, run `shapebias init` and put this into its study file:"
# For each verdict that calls for action: what to do, and the lines that it takes.
NEXT_STEPS = {
    "background": (
        "The model will fail on other backgrounds. Give every class the same range of backgrounds, "
        "and train again. To check your images first, run `shapebias init`, name them in its study "
        "file, and run:",
        "shapebias run splits --cores 2",
    ),
    "texture": (
        f"The model may fail on drawings, or with another camera. {TRY}",
        "grid: {regimes: [base, shape]}",
    ),
    "colour": (
        f"The model may fail under other light or another stain. {TRY}",
        "grid: {regimes: [base, greyscale, trivial_augment]}",
    ),
}


def audit_page(audit: Audit, identity: str) -> str:
    """Return the page with the results so far, which may lack the shape bias and the verdict.

    It holds `identity`, so that a later audit can tell whether it would overwrite other results.
    """
    models, examples = audit_text.named_models(audit), defaultdict(list)
    for number, (image, row) in enumerate(audit.examples):
        guesses = {name: each.examples[number].row["predicted"] for name, each in models.items()}
        said = [f"{name or 'predicted: '}{guess}" for name, guess in guesses.items()]
        key = "" if row["condition"] == CONFLICT else row["path"]
        examples[key].append(([rendering.thumbnail(image)], [*_caption(row), *said]))
    headline = claim(audit.verdict, "the model").capitalize() if audit.verdict else "First results"
    biases = {
        name.rstrip(": ") or "Your model": (each.shape_bias, low, high)
        for name, each in models.items()
        for low, high in [each.intervals.get("shape_bias", [None] * 2)]
        if each.shape_bias is not None and low is not None and high is not None
    }
    return rendering.render(
        "audit.html",
        audit=audit,
        models=models,
        identity=identity,
        kept=audit_text.KEPT,
        shifted={
            f"{name}{path}": (cause_section(found, each.pictures[path]), _next_step(found))
            for name, each in models.items()
            for path, found in each.explanations.items()
        },
        headline=headline.rstrip("."),
        advice=NEXT_STEPS.get(audit.verdict),
        warnings=audit_text.all_warnings(audit),
        results=audit_text.results_table(audit),
        references=biases and rendering.figure_uri(references_figure(biases)),
        conflicts=examples.pop("", []),
        alone=examples.values(),
        heat_maps={n: [heat_map_item(*each) for each in m.heat_maps] for n, m in models.items()},
        mistakes={name: [mistake_item(*each) for each in m.mistakes] for name, m in models.items()},
        confusion={"uri": rendering.figure_uri(_confusion(models))},
        by_class=_by_class(models),
    )


def _next_step(found: Explanation) -> tuple[list[str], str] | None:
    """Return how to repair the named causes, and the command of a study that adapts to the site."""
    if not found.named and not found.drop >= LARGE_DROP:
        return None
    command = "shapebias init study --data TRAINING_IMAGES --extra-test SHIFTED --labelled THIRTY"
    words = "To train a model that works there, label 30 more of its images, picked at random:"
    return [*repairs(found), words], command


def _caption(row: dict[str, Any]) -> list[str]:
    label, condition = row["label"], row["condition"]
    what = {CLEAN: label, CONFLICT: f"shape: {label}"}.get(condition, f"{label}, {condition}")
    return [what, *donor_lines(condition, row["texture"])]


def _confusion(models: dict[str, Audit]) -> Figure:
    rows = [
        (name, "", *pair, n) for name, each in models.items() for pair, n in each.confusion.items()
    ]
    counts = pd.DataFrame(rows, columns=["regime", "test_set", "label", "predicted", "count"])
    return confusion_figure(counts, [], {name: name.rstrip(": ") for name in models}, {"": ""})


def _by_class(models: dict[str, Audit]) -> Table:
    sizes: Counter[str] = Counter()
    for (label, _), count in next(iter(models.values())).confusion.items():
        sizes[label] += count
    rows = [
        [label, f"{n:,}", *(f"{100 * m.confusion[label, label] / n:.0f}" for m in models.values())]
        for label, n in sorted(sizes.items())
    ]
    return Table("", ["Class", "Images", *(f"{name}Accuracy, %" for name in models)], rows, [], 1)
