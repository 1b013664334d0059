"""The methods text, in paragraphs that can go into a paper. It is derived from what ran."""

from collections.abc import Iterator, Sequence

from shapebias import __version__
from shapebias.report.methods_of_training import search_sentences, training_sentences
from shapebias.report.outcomes import Outcome
from shapebias.report.wording import counted, listed
from shapebias.spec.catalogue import CUES
from shapebias.spec.frozen import ImageSet, Study
from shapebias.study.graph import Graph
from shapebias.study.used_paintings import Usage, usage_of

SPLITS = {
    "plain": "64/16/20 within each class",
    "grouped": "64/16/20 within each class, with groups and identical images kept together",
    "similar": "64/16/20 within each class, with groups and near-identical images kept together",
    "copies": "64/16/20 within each class, with groups and near-identical, flipped and turned "
    "images kept together",
    "video": "by video, as near to 64/16/20 as the videos allow",
    "official": "as its authors split it",
}
PROBES = {
    CUES: "showed shape, texture and colour alone, and one photo's shape under the texture of "
    "another class (after Geirhos et al., 2019), grown by matching a second network's Gram "
    "matrices (after Gatys et al., 2016)",
    "cue_conflict": "gave each photo the texture of another class by stylization",
    "suppression": "shuffled patches, smoothed texture and removed colour",
    "unseen_styles": "stylized photos with held-out paintings",
    "corruptions": "applied our own common corruptions at five severities",
    "separability": "fitted a linear classifier to tell photos from stylized ones by features",
}


def methods(graph: Graph, outcomes: Sequence[Outcome]) -> list[str]:
    study = graph.study
    trained = [outcome for outcome in outcomes if outcome.cell.regime not in study.given]
    paragraphs = (
        _data(study, usage_of(graph.bank) if graph.bank else None),
        training_sentences(study, trained),
        search_sentences(study, trained),
        _testing(study),
        _statistics(outcomes),
    )
    return list(filter(None, map(" ".join, paragraphs)))


def _images(images: ImageSet) -> str:
    """A folder's title does not say which files and labels it held."""
    is_own = images.source.kind == "folder"
    return f"{images.title}, digest {images.source.id[:8]}" if is_own else images.title


def _data(study: Study, paintings: Usage | None) -> Iterator[str]:
    config = study.config
    yield f"We used shapebias {__version__}, which builds on an earlier study (Brochu, 2019)."
    for name, images in study.datasets.items():
        split, entry = config.split(name), config.datasets[name]
        yield (
            f"The dataset {name} ({_images(images)}) was split into training, validation and test "
            f"photos {SPLITS[split.mode]}, with the seed {split.seed}."
        )
        if kept := images.source.kept_split:
            yield f"Images of an earlier manifest (digest {kept[:8]}) stayed in their splits."
        if white := images.source.white_level:
            yield f"Its 16-bit files were scaled to 8 bits, with {white} as white."
        if split.group_pattern:
            yield f"Its groups came from the file paths, by the pattern {split.group_pattern}."
        if entry.group_column:
            yield f"Its groups came from the column {entry.group_column}."
    if study.has_paintings:
        yield (
            f"For the stylized test set, each photo's centre crop got the style of one random "
            f"painting by AdaIN (Huang and Belongie, 2017), with the engine {study.stylizer()}. "
            f"A tenth of the paintings ({_images(study.paintings)}) was held out."
        )
    if paintings:
        yield f"{paintings}."


def _testing(study: Study) -> Iterator[str]:
    config = study.config
    for name in study.datasets:
        metric = config.datasets[name].metric.replace("top", "top-")
        own = listed(study.test_sets[domain] for domain in study.domains)
        yield f"On {name} we report {metric} accuracy on the held-out {own}."
        if extras := [f"{n} ({_images(i)})" for n, i in study.extra_tests[name].items()]:
            yield f"We also report top-1 on {listed(extras)}, which took no part in training."
    for name, model in study.given.items():
        inputs = config.given[name].model_dump(mode="json", exclude_none=True, exclude={"model"})
        how = "".join(f"; {key}: {value}" for key, value in inputs.items())
        yield f"{name} ({model.title}{how}) was trained elsewhere, and only evaluated."
    for probe in config.probes:
        most = counted(config.probe_limit(probe), "test photo")
        yield f"The probe {probe} {PROBES[probe]}, on at most {most}."
    if study.judge:
        yield f"A second network ({study.judge.title}) checked that conflicts hold both cues."
    if study.partner:
        yield f"In turns with a third ({study.partner.title}), it grew the textures of {CUES}."
        yield (
            "There, shape bias is how often a class's logit, less the mean logit, was higher in a "
            "conflict with its shape than in one with its texture, ties left out. Classes were "
            "weighted by their numbers of conflicts, and the variance is the jackknife's."
        )
    if other := study.other_engine:
        yield (
            f"Unseen styles were also made with the engine {other.name} "
            f"(encoder: {other.encoder.title}; decoder: {other.decoder.title})."
        )


def _statistics(outcomes: Sequence[Outcome]) -> Iterator[str]:
    """Only the kinds of interval that these results have."""
    tested = [outcome for outcome in outcomes if outcome.files]
    plain = {len(o.files) == 1 and o.images.unit.is_unique for o in tested}
    both, compared = len(plain) > 1, len({o.cell.regime for o in tested}) > 1
    if tested:
        yield "All intervals are at 95%."
    if True in plain:
        where = "With one seed and no groups" if both else "As there was one seed"
        yield f"{where}, an accuracy has a score interval (Wilson, 1927), without training noise."
        if compared:
            yield (
                "Its differences were paired by image, with an exact test (McNemar, 1947) and an "
                "adjusted Wald interval (Agresti and Min, 2005)."
            )
    if False in plain:
        yield (
            "Where there were several seeds or groups of images, both were taken as crossed random "
            "samples (Obuchowski and Rockette, 1995; Hillis, 2007). An accuracy then has a score "
            "interval (Wilson, 1927) for its effective number of images, and a difference, paired "
            "by image and seed, has a t test and interval."
        )
    if compared:
        yield (
            "The p values of all differences between regimes on the test sets were corrected "
            "together (Holm, 1979). Intervals were not corrected, and nor were the probes."
        )
    if any(not probe.startswith("extra_") for outcome in tested for probe in outcome.probes):
        yield (
            "In the probes, ratios of counts were linearised. Shape bias has a score interval, and "
            "shares of accuracy kept and means over several versions of an image have t intervals."
        )
