"""This module formats an audit's result as text for the terminal and as an HTML page."""

from shapebias.evaluation.audit import Audit
from shapebias.evaluation.probes.stimuli import CLEAN
from shapebias.report.pages import rendering
from shapebias.report.tables.accuracy_tables import interval
from shapebias.report.tables.formats import Table
from shapebias.report.tables.references import references, references_table
from shapebias.report.text.wording import claim

KEPT = '"Kept" is the share of the balanced accuracy above chance that remains with one cue alone.'


def results_table(audit: Audit) -> Table:
    def row(title: str, name: str, value: float | None, basis: str) -> list[str]:
        low, high = (float("nan") if end is None else end for end in audit.intervals[name])
        return [
            title,
            "none" if value is None else f"{value:z.1f} {interval(low, high, 'z')}",
            basis,
        ]

    groups = f" in {audit.groups:,} groups" * (audit.groups < audit.n)
    rows = [row("Accuracy", "accuracy", audit.accuracy, f"{audit.n:,} images{groups}")]
    rows += [
        row(f"Kept with {cue} alone", cue, value, f"{audit.probe_photos:,} images")
        for cue, value in audit.reliance.items()
    ]
    rows.append(row("Shape bias", "shape_bias", audit.shape_bias, f"{audit.conflicts:,} conflicts"))
    notes = [
        "No shape bias is given, because the judge (a reference network) cannot tell these classes "
        f"apart by {cue} alone."
        for cue, check in audit.judge.items()
        if not check["is_there"]
    ]
    return Table("", ["", "%, with 95% interval", "Measured on"], rows, notes, 1)


def audit_text(audit: Audit) -> str:
    lines = [*audit.inputs, "", results_table(audit).text().strip("\n"), KEPT, ""]
    lines += [f"warning: {warning}" for warning in audit.warnings]
    if audit.shape_bias is not None and len(known := references().sort_values("shape_bias")):
        ends = (f"{r.shape_bias:.0f} ({r.model})" for r in known.iloc[[0, -1]].itertuples())
        lines.append("ImageNet classifiers have a shape bias from {} to {}.".format(*ends))
    return "\n".join([*lines, f"Verdict: {audit.verdict}. {audit.reason}"])


def audit_page(audit: Audit, identity: str) -> str:
    """Return an audit's HTML page.

    `identity` names the audited model and images. It is stored in an HTML comment, so that a later
    audit can tell whether it would overwrite different results.
    """

    def caption(label: str, condition: str, texture: str, predicted: str) -> list[str]:
        what = [f"shape: {label}", f"texture: {texture}"] if texture else [f"{label}, {condition}"]
        return [*([label] if condition == CLEAN else what), f"predicted: {predicted}"]

    *alone, conflicts = (
        [
            (
                [rendering.thumbnail_uri(image)],
                caption(item.label, item.condition, item.texture, predicted),
            )
            for item, image, predicted in row
        ]
        for row in audit.examples
    )
    return rendering.render(
        "audit.html",
        audit=audit,
        identity=identity,
        kept=KEPT,
        headline=claim(audit.verdict, "the model").capitalize().rstrip("."),
        results=results_table(audit),
        references=references_table(),
        alone=alone,
        conflicts=conflicts,
    )
