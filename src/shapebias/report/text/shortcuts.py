"""This module writes the warnings about shortcuts, which the data sheet and the report share."""

from shapebias.common.grouping import group_by
from shapebias.data.shortcuts.findings import CUES, Shortcut
from shapebias.report.analysis.left_out import Facts
from shapebias.report.text.wording import listed

MOST_NAMED = 3


def shortcut_warnings(facts: Facts) -> list[str]:
    """Return a warning for each simple image property, such as colour, that gives a class away."""
    sentences = []
    for cue, found in group_by(shortcuts_in(facts), lambda shortcut: shortcut.cue).items():
        names = [f"'{each.label}'" for each in found[:MOST_NAMED]]
        names += [f"{len(found) - MOST_NAMED} more classes"] * (len(found) > MOST_NAMED)
        auc = max(each.auc for each in found)
        sentences.append(
            f"Shortcut: {listed(names)} can be told from {CUES[cue]} alone (AUC {auc:.3f})."
        )
    return sentences


def shortcuts_in(facts: Facts) -> list[Shortcut]:
    return [Shortcut(*row) for row in facts.get("shortcuts", ())]
