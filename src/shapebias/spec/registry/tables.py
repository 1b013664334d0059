"""The tables under `results/tables/`. No row of a study may have one of their names."""

from typing import NamedTuple


class TableKind(NamedTuple):
    """A table is always written as CSV. A caption or a layout adds Markdown and LaTeX."""

    # "module:function" in `report/analysis/`, which turns a `Results` into a data frame.
    function: str
    # With a caption, the report shows the data frame as it is, under "All results".
    caption: str = ""
    # "module:function" in `report/tables/`, which turns a `Results` into a `Table`.
    layout: str = ""


TABLES = {
    "answer": TableKind("frames:answer", layout="answer_tables:answer_table"),
    "summary": TableKind("frames:summary", layout="accuracy_tables:summary_table"),
    "metrics": TableKind("frames:metrics", layout="metric_tables:metrics_table"),
    "comparisons": TableKind("frames:comparisons", layout="accuracy_tables:comparisons_table"),
    "paper": TableKind("paper:paper", layout="accuracy_tables:paper_table"),
    "probes": TableKind("probes:probes", layout="probe_tables:all_probes_table"),
    "runs": TableKind("frames:runs"),
    "search": TableKind("frames:search"),
    "per_class": TableKind("frames:per_class"),
    "confusion": TableKind("frames:confusion"),
    "label_curve": TableKind("frames:label_curve"),
    "causes": TableKind("frames:causes"),
    "confidence": TableKind("confidence:confidence"),
}
