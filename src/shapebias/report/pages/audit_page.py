"""This module renders an audit's results as an HTML page."""

from typing import Any

from shapebias.common.grouping import group_by
from shapebias.evaluation.audit.result import Audit
from shapebias.evaluation.probes.stimuli import CLEAN, CONFLICT
from shapebias.report.pages import rendering
from shapebias.report.tables.references import references_table
from shapebias.report.text import audit_text
from shapebias.report.text.wording import claim


def audit_page(audit: Audit, identity: str) -> str:
    """Return the HTML page of an audit, which may still lack its shape bias and its verdict.

    `identity` names the audited model and images. It is stored in an HTML comment, so that a later
    audit can tell whether it would overwrite different results.
    """
    models = audit_text.named_models(audit)

    def shown(number: int) -> tuple[list[str], list[str]]:
        image, row = audit.examples[number]
        said = (
            f"{name or 'predicted: '}{m.examples[number].row['predicted']}"
            for name, m in models.items()
        )
        return [rendering.thumbnail_uri(image)], [*_caption(row), *said]

    def kind(number: int) -> str:
        row = audit.examples[number].row
        return "" if row["condition"] == CONFLICT else str(row["path"])

    rows = {
        key: list(map(shown, each))
        for key, each in group_by(range(len(audit.examples)), kind).items()
    }
    headline = claim(audit.verdict, "the model").capitalize() if audit.verdict else "First results"
    return rendering.render(
        "audit.html",
        audit=audit,
        models=models,
        identity=identity,
        kept=audit_text.KEPT,
        headline=headline.rstrip("."),
        warnings=audit_text.all_warnings(audit),
        results=audit_text.results_table(audit),
        references=references_table(),
        conflicts=rows.pop("", []),
        alone=rows.values(),
    )


def _caption(row: dict[str, Any]) -> list[str]:
    if row["condition"] == CONFLICT:
        return [f"shape: {row['label']}", f"texture: {row['texture']}"]
    return [row["label"] if row["condition"] == CLEAN else f"{row['label']}, {row['condition']}"]
