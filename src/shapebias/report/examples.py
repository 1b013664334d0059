"""The figure of a few photos as a model sees them, each beside its stylized copy."""

from shapebias.data.framing import Framing
from shapebias.data.images import decode
from shapebias.data.samples import spread_over_classes
from shapebias.data.shards import Shards
from shapebias.report import figures, lettering
from shapebias.study.graph import Graph
from shapebias.study.stamps import stamped
from shapebias.study.used_paintings import keep_usage
from shapebias.style.pictures import crop_photo

EXAMPLES = 6


def write_examples(graph: Graph) -> None:
    config = graph.study.config
    examples: dict[str, list[figures.Example]] = {dataset: [] for dataset in graph.packs}
    framing = Framing.named(config.train.framing, config.train.image_size)
    for dataset, pack in graph.packs.items():
        photos = Shards(pack.entries)
        stylized = Shards(graph.stylized[dataset].entries) if graph.stylized else None
        index = pack.index()
        train, stand_ins = (
            index.photos_in("train", graph.study.split(dataset)),
            lettering.key(index.classes),
        )
        for photo in spread_over_classes(train, config.seed, EXAMPLES):
            pictures = [framing.picture(photos[photo.id])]
            if stylized:
                pictures += [crop_photo(photos[photo.id], framing.size), decode(stylized[photo.id])]
            examples[dataset].append((stand_ins.get(photo.label, photo.label), pictures))
    with stamped(graph, "examples"):
        if graph.bank:
            keep_usage(graph.bank)
        figures.save(figures.examples_figure(examples), "examples", graph.study)
