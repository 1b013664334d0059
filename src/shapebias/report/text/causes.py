"""The result of the experiment on causes in words, for the report and the audit."""

import math
from collections.abc import Mapping
from typing import Any

from shapebias.evaluation.causes import evidence
from shapebias.evaluation.causes.evidence import CLASS_SHARES, COLOUR, SCALE, SHARPNESS, Explanation
from shapebias.evaluation.statistics import Estimate
from shapebias.report.tables.formats import Table, with_interval
from shapebias.report.text.wording import listed

TESTED = (SCALE, COLOUR, SHARPNESS, evidence.TOGETHER, CLASS_SHARES)
NAMES = {
    evidence.TOGETHER: "the differences together",
    CLASS_SHARES: "class shares",
    evidence.SHORTCUT: "a shortcut in the training data",
    "texture": "reliance on texture",
    "background": "reliance on the background",
}
ALIKE = "Collect or process the training images of every class in the same way."
REPAIRS = {
    COLOUR: "If you can, match the new site's stain, light or white balance to the source's.",
    SHARPNESS: "If you can, match the new site's focus and resolution to the source's.",
    CLASS_SHARES: "Add training images of the classes that are common at the new site.",
    evidence.SHORTCUT: ALIKE,
    "background": ALIKE,
}
CAPTIONS = {
    "source": "Source",
    "shifted": "Shifted",
    evidence.APPLIED: "Source, with the differences applied",
    evidence.UNDONE: "Shifted, with the differences undone",
}


def cause_section(found: Explanation, pictures: Mapping[str, bytes]) -> dict[str, Any]:
    """Return what `causes.html` shows."""
    return {
        "conclusion": conclusion(found),
        "findings": [cause.description for cause in found.named if cause.name not in TESTED],
        "table": evidence_table(found),
        "pictures": {words: pictures[name] for name, words in CAPTIONS.items() if name in pictures},
    }


def conclusion(found: Explanation) -> tuple[str, str]:
    """Return a sentence that names the causes, and one on how much of the drop they explain."""
    names = listed(NAMES.get(c.name, c.name) for c in found.named) if found.named else ""
    is_tested = any(cause.name in TESTED for cause in found.named)
    subject = "The cause" if is_tested else "The likely cause"
    claim = f"{subject}s are {names}." if len(found.named) > 1 else f"{subject} is {names}."
    if math.isnan(found.drop):
        caveat = "Without labels the drop is not known, and this test understates it."
        if found.named:
            return f"The model is hurt by the difference in {names}.", caveat
        return "No difference in scale, colour or sharpness was shown to hurt the model.", caveat
    scores = f"from {found.source_accuracy:.1f}% to {found.accuracy:.1f}%"
    if found.drop < evidence.LEAST_POINTS:
        return claim if found.named else "There is no drop to explain.", f"Accuracy goes {scores}."
    if not (found.named or found.is_clear):
        return "No cause was found.", f"Accuracy goes {scores}, which could be chance."
    if not found.named:
        claim = "Scale, colour and sharpness do not explain the drop."
    reason = f"Accuracy falls by {found.drop:.0f} points, {scores}."
    if found.unexplained < 0.5:
        return claim, f"{reason} The edits account for all of that."
    if found.unexplained < found.drop:
        reason += f" The edits leave {found.unexplained:.0f} of them unexplained."
    elif found.named:
        reason += " Scale, colour and sharpness explain none of that."
    if found.is_clear and found.unexplained >= max(evidence.LARGE_DROP, found.drop / 2):
        reason += f" The images probably differ in content{' too' if found.named else ''}."
    return claim, reason


def evidence_table(found: Explanation) -> Table:
    """Return a row for each possible cause that an edit or a weighting can test."""
    rows = []
    for cause in (cause for cause in found.causes if cause.name in TESTED):
        effects, mark = map(_points, (cause.won_back, cause.lost)), "yes" if cause.named else ""
        rows.append([cause.name.replace("_", " ").capitalize(), cause.description, *effects, mark])
    source, shifted = found.images
    header = ["Difference", "Size", "Undoing it wins back", "Applying it costs", "Cause"]
    basis = f"Applied to {source:,} source test images"
    if shifted:
        basis += f", and undone on {shifted:,} shifted ones"
    return Table("", header, rows, [f"{basis}."], 2)


def repairs(found: Explanation) -> list[str]:
    """Return what could be changed in the images themselves, for the most important cause."""
    if not found.named:
        return []
    cause = found.named[0]
    if cause.name == SCALE:
        return [f"If you can, take new images at {1 / cause.size:.2g} times their magnification."]
    return [REPAIRS[cause.name]] if cause.name in REPAIRS else []


def _points(change: Estimate) -> str:
    return "" if math.isnan(change.value) else with_interval(*change[:3], "+z")
