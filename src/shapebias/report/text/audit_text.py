"""An audit's results as text, for the terminal and its page."""

from collections.abc import Iterator

from shapebias.common.errors import counted
from shapebias.evaluation.audit.result import LARGER, SMALLER, Audit, Interval
from shapebias.evaluation.probes.cues.verdict import FOLLOWS
from shapebias.report.figures.references import references
from shapebias.report.tables.formats import ColouredText, Table, tone_of, with_interval
from shapebias.report.text.causes import conclusion, evidence_table

KEPT = '"Kept" is the share of the balanced accuracy above chance that remains with one cue alone.'
TITLE_WIDTH, NUMBER_WIDTH = 30, 25


def results_table(audit: Audit) -> Table:
    """Return a table of an audit's scores so far. Each additional model adds two columns."""
    groups = f" in {counted(audit.groups, 'group')}" if audit.groups < audit.n else ""
    known = {"accuracy": ("Accuracy", f"{audit.n:,} images{groups}")}
    edited = f"{audit.edited_images:,} images"
    known["accuracy_in_grey"] = "Accuracy in grey", edited
    known["accuracy_smaller"] = f"Accuracy, {SMALLER} times as large", edited
    known["accuracy_larger"] = f"Accuracy, {LARGER} times as large", edited
    known |= {c: (f"Kept with {c} alone", f"{audit.probe_photos:,} images") for c in audit.reliance}
    known[FOLLOWS] = "Follows a swapped background", f"{audit.probe_photos:,} images"
    known["shape_bias"] = "Shape bias", f"{audit.conflicts:,} conflicts"
    header, rows = ["", "Model 1" if audit.against else "%, with 95% interval"], []
    for number in range(2, len(audit.against) + 2):
        header += [f"Model {number}", f"Model {number} minus model 1"]
    for name, (title, basis) in known.items():
        if name in audit.intervals:
            cells = [_number([audit.value(name), *audit.intervals[name]])]
            for other in audit.against:
                cells.append(_number([other.value(name), *other.intervals[name]]))
                cells.append(_number(other.differences.get(name, [None] * 3), "+"))
            rows.append([title, *cells, basis])
    notes = [
        "No shape bias is given, because the judge (a reference network) cannot tell these classes "
        f"apart by {cue} alone."
        for cue, check in audit.judge.items()
        if not check["is_there"]
    ]
    return Table("", [*header, "Measured on"], rows, notes, 1)


def _number(estimate: Interval, sign: str = "") -> str:
    """With a sign, the score is a difference, and is coloured as a gain or a loss."""
    value, low, high = (float("nan") if each is None else each for each in estimate)
    text = with_interval(value, low, high, f"{sign}z")
    return "none" if estimate[0] is None else ColouredText(text, tone_of(low, high) if sign else "")


def named_models(audit: Audit) -> dict[str, Audit]:
    """Return the models' results by a prefix such as "Model 2: ". A single model has none."""
    if not audit.against:
        return {"": audit}
    return {f"Model {n}: ": model for n, model in enumerate([audit, *audit.against], 1)}


def all_warnings(audit: Audit) -> list[str]:
    lines = [name + line for name, each in named_models(audit).items() for line in each.warnings]
    return lines + results_table(audit).notes


def new_lines(audit: Audit, printed: set[str]) -> Iterator[str]:
    """Yield the lines for the terminal that are not yet in `printed`, and add them to it."""
    table, models = results_table(audit), named_models(audit)
    if not printed:
        for name, each in models.items():
            if name:
                yield name + each.model
            yield from (*each.inputs, "")
    for title, *cells in (table.header, *table.rows):
        if title not in printed:
            printed.add(title)
            *numbers, basis = cells
            columns = "".join(number.rjust(NUMBER_WIDTH) for number in numbers)
            yield f"{title:{TITLE_WIDTH}}{columns}  {basis}"
    for name, each in models.items():
        for path, found in each.explanations.items():
            # The verdict can add a cause, and then only the conclusion is repeated.
            claim = f"{name}On {path}: {' '.join(conclusion(found))}"
            if claim not in printed:
                yield from ("", claim)
            if name + path not in printed:
                yield from (evidence_table(found).text().strip(), "")
            printed |= {claim, name + path}
    if not audit.verdict:
        return
    yield from ("", KEPT)
    yield from (f"warning: {line}" for line in all_warnings(audit))
    if audit.shape_bias is not None:
        known = references().sort_values("shape_bias").iloc[[0, -1]]
        ends = (f"{row.shape_bias:.0f} ({row.model})" for row in known.itertuples())
        yield "Our reference models have a shape bias from {} to {}.".format(*ends)
    yield from (f"{name}Verdict: {each.verdict}. {each.reason}" for name, each in models.items())
