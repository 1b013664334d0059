"""A few training images as a model sees them, and stylized, like Figure 2 of Brochu (2019)."""

import textwrap
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure
from PIL import Image

from shapebias.data.io.images import decode
from shapebias.data.io.shards import Shards
from shapebias.data.sampling import spread_over_classes
from shapebias.data.transforms.framing import Framing
from shapebias.report.figures import charts
from shapebias.study.graph import Graph
from shapebias.study.inputs.used_paintings import keep_usage
from shapebias.study.storage.stamps import stamped
from shapebias.style.crops import crop_content

EXAMPLES = 4  # More could not be read on a phone.
VERSIONS = ("as tested", "centre crop", "stylized")

Example = tuple[str, Sequence[Image.Image]]  # a class name, and the versions of one image


def examples_figure(examples: Mapping[str, Sequence[Example]]) -> Figure:
    """Draw each dataset's images in columns, with a row for each version."""
    columns, rows = max(map(len, examples.values())), len(next(iter(examples.values()))[0][1])
    size = 0.95 * columns + 0.4, 1.15 * rows * len(examples)
    figure = Figure(size, charts.DPI, layout="constrained")
    bare = {"xticks": [], "yticks": [], "frame_on": False}
    grid = figure.subplots(rows * len(examples), columns, squeeze=False, subplot_kw=bare)
    for dataset, part in zip(examples, grid.reshape(-1, rows, columns), strict=True):
        for axes, name in zip(part[:, 0], VERSIONS, strict=False):
            axes.set_ylabel(f"{dataset}\n{name}", fontsize=8)
        for column, (label, images) in enumerate(examples[dataset]):
            part[0, column].set_title(textwrap.fill(label, 14, max_lines=2), fontsize=8)
            for axes, image in zip(part[:, column], images, strict=True):
                axes.imshow(image)
    return figure


def write_examples(graph: Graph) -> None:
    """Save the figure of example images, and a file that says which paintings were usable."""
    config = graph.study.config
    examples: dict[str, list[Example]] = {dataset: [] for dataset in graph.packs}
    framing = Framing.named(config.train.framing, config.train.image_size)
    for dataset, pack in graph.packs.items():
        samples = Shards(pack.entries)
        stylized = Shards(graph.stylized[dataset].entries) if graph.stylized else None
        table = pack.table()
        stand_ins = charts.stand_ins(table.classes)
        for sample in spread_over_classes(table.split("train"), config.seed, EXAMPLES):
            versions = [framing.image(samples[sample.id])]
            if stylized:
                versions.append(crop_content(samples[sample.id], framing.size))
                versions.append(decode(stylized[sample.id]))
            examples[dataset].append((stand_ins.get(sample.label, sample.label), versions))
    with stamped(graph, "examples"):
        if graph.bank:
            keep_usage(graph.bank)
        charts.save(examples_figure(examples), "examples", graph.study)
