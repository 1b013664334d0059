"""The result of `shapebias cue-conflict`, as a sentence and as a figure."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from shapebias.common.errors import UserError
from shapebias.common.files import atomic
from shapebias.report.figures.charts import COLOURS


def text(result: dict[str, Any]) -> str:
    counts = f"{result['shape_hits']} shape hits and {result['texture_hits']} texture hits"
    counts += f" in {result['n']} images"
    if result["shape_bias"] is None:
        return f"The shape bias is undefined, as there are {counts}."
    line = "Shape bias {shape_bias:.1f}% (95% interval {low:.1f} to {high:.1f})".format(**result)
    caveat = " That is too few hits to rely on." if result["few_hits"] else ""
    return f"{line}: {counts}.{caveat}"


def draw(result: dict[str, Any], model: str, path: Path, identity: str) -> None:
    """Plot the shape bias of each category. `identity` goes into the file's metadata."""
    scored = {n: row for n, row in result["categories"].items() if row["shape_bias"] is not None}
    names = sorted(scored, key=lambda name: scored[name]["shape_bias"])
    figure = Figure((5.5, 1.3 + 0.24 * len(names)), layout="constrained")
    axes = figure.subplots()
    for place, name in enumerate(names):
        axes.hlines(place, scored[name]["low"], scored[name]["high"], color=COLOURS[0], lw=0.8)
        axes.plot(scored[name]["shape_bias"], place, "o", color=COLOURS[0], clip_on=False)
    if names:
        axes.axvline(result["shape_bias"], color="0.4", lw=0.8, ls="--", label="all categories")
        axes.legend(loc="lower right")
    labels = ["{} ({shape_hits} : {texture_hits})".format(name, **scored[name]) for name in names]
    axes.set_yticks(range(len(names)), labels)
    axes.set(xlim=(0, 100), xlabel="Shape bias in %, with 95% intervals", title=model)
    axes.set_ylabel("Shape (shape hits : texture hits)")
    if path.suffix not in (".png", ".pdf", ".svg"):
        raise UserError(f"{path} should end in .png, .pdf or .svg.")
    with atomic(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:], dpi=150, metadata={"Creator": identity})
