"""This module draws a few training images as a model sees them, with their stylized versions."""

from shapebias.data.io.images import decode
from shapebias.data.io.shards import Shards
from shapebias.data.sampling import spread_over_classes
from shapebias.data.transforms.framing import Framing
from shapebias.report.figures import charts, lettering
from shapebias.study.graph import Graph
from shapebias.study.inputs.used_paintings import keep_usage
from shapebias.study.storage.stamps import stamped
from shapebias.style.crops import crop_content

EXAMPLES = 4  # More could not be read on a phone.


def write_examples(graph: Graph) -> None:
    """Save the figure of example images, and a file that says which paintings were usable."""
    config = graph.study.config
    examples: dict[str, list[charts.Example]] = {dataset: [] for dataset in graph.packs}
    framing = Framing.named(config.train.framing, config.train.image_size)
    for dataset, pack in graph.packs.items():
        samples = Shards(pack.entries)
        stylized = Shards(graph.stylized[dataset].entries) if graph.stylized else None
        table = pack.table()
        train = table.split("train")
        stand_ins = lettering.stand_ins(table.classes)
        for sample in spread_over_classes(train, config.seed, EXAMPLES):
            versions = [framing.image(samples[sample.id])]
            if stylized:
                versions += [
                    crop_content(samples[sample.id], framing.size),
                    decode(stylized[sample.id]),
                ]
            examples[dataset].append((stand_ins.get(sample.label, sample.label), versions))
    with stamped(graph, "examples"):
        if graph.bank:
            keep_usage(graph.bank)
        charts.save(charts.examples_figure(examples), "examples", graph.study)
