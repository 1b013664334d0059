"""The methods text, in paragraphs that can go into a paper. It is derived from what ran."""

from collections.abc import Iterator, Sequence

from shapebias import __version__
from shapebias.data.splits.stratified import SPLITS as SPLIT_NAMES
from shapebias.evaluation.probes.probe import probe_named
from shapebias.evaluation.statistics import is_plain
from shapebias.report.analysis.left_out import groups_scored, score_notes
from shapebias.report.analysis.outcomes import Outcome
from shapebias.report.results import Results
from shapebias.report.text.methods_of_training import search_sentences, training_sentences
from shapebias.report.text.wording import SPLITS, counted, listed
from shapebias.spec.frozen import ImageSet, Study
from shapebias.study.graph import Graph
from shapebias.study.inputs.used_paintings import Usage, usage_of

MOST_CLASSES = 30  # that are named


def methods(graph: Graph, results: Results, has_chosen: bool = False) -> list[str]:
    """`has_chosen` tells whether a regime other than base is recommended."""
    study, outcomes = graph.study, results.outcomes
    trained = [outcome for outcome in outcomes if outcome.cell.regime not in study.given]
    paragraphs = (
        _data(study, results, usage_of(graph.bank) if graph.bank else None),
        training_sentences(study, trained),
        search_sentences(study, trained),
        _testing(study, results),
        _statistics(study, outcomes, has_chosen),
    )
    return list(filter(None, map(" ".join, paragraphs)))


def _images(images: ImageSet) -> str:
    """A folder's title does not say which files and labels it held."""
    is_own = images.source.kind == "folder"
    return f"{images.title}, digest {images.source.id[:8]}" if is_own else images.title


def _data(study: Study, results: Results, paintings: Usage | None) -> Iterator[str]:
    config = study.config
    yield f"We used shapebias {__version__}, which builds on an earlier study (Brochu, 2019)."
    for name, images in study.datasets.items():
        split, entry = study.split(name), config.datasets[name]
        yield (
            f"The dataset {name} ({_images(images)}) was split into training, validation and test "
            f"photos {SPLITS[split.name]}, with the seed {split.seed}."
        )
        yield from _classes_and_sizes(results, name)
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


def _classes_and_sizes(results: Results, dataset: str) -> Iterator[str]:
    counts = results.facts[dataset].get("classes", {})
    if classes := list(counts) or results.classes.get(dataset):
        shown, others = classes[:MOST_CLASSES], len(classes[MOST_CLASSES:])
        names = listed([*shown, *[f"{others:,} more"] * bool(others)])
        yield f"It has {len(classes):,} classes: {names}."
    if counts:
        sizes = (sum(own[split] for own in counts.values()) for split in SPLIT_NAMES)
        yield "That gave {:,} training, {:,} validation and {:,} test images.".format(*sizes)


def _testing(study: Study, results: Results) -> Iterator[str]:
    config = study.config
    for name in study.datasets:
        metric = config.datasets[name].metric.replace("top", "top-")
        own = listed(study.test_sets[domain] for domain in study.domains)
        yield f"On {name} we report {metric} accuracy on the held-out {own}."
        if extras := [
            f"{key} ({_images(images)})"
            for key, images in study.extra_tests[name].items()
            if groups_scored(results.facts[name], f"extra_{key}") != 0
        ]:
            yield f"We also report top-1 on {listed(extras)}."
        yield from score_notes(name, results.facts[name])
    for name, model in study.given.items():
        inputs = config.given[name].model_dump(mode="json", exclude_none=True, exclude={"model"})
        how = "".join(f"; {key}: {value}" for key, value in inputs.items())
        yield f"{name} ({model.title}{how}) was trained elsewhere, and only evaluated."
    for name in config.probes:
        probe, most = probe_named(name), counted(config.probe_limit(name), "test image")
        yield f"The probe {name} {probe.method}, on at most {most}."
        yield from probe.methods_text(study)


def _statistics(study: Study, outcomes: Sequence[Outcome], has_chosen: bool) -> Iterator[str]:
    """Only the kinds of interval that these results have."""
    tested = [outcome for outcome in outcomes if outcome.files]
    sets: dict[bool, dict[str, None]] = {True: {}, False: {}}  # by whether they are plain
    for outcome in tested:
        for name, words in study.test_sets_of(outcome.cell.dataset).items():
            if measure := outcome.accuracy_on(study, name):
                words += f" of {outcome.cell.dataset}" * (len(study.datasets) > 1)
                sets[is_plain(measure.values.to_numpy(), measure.group_ids)][words] = None
    compared = len({o.cell.regime for o in tested}) > 1
    if tested:
        yield "All intervals are at 95%."
    if sets[True]:
        yield (
            f"With one seed and independent images ({listed(sets[True])}), an accuracy has a score "
            "interval (Wilson, 1927), without training noise."
        )
        if compared:
            yield (
                "Differences there were paired by image, with an exact test (McNemar, 1947) and an "
                "adjusted Wald interval (Agresti and Min, 2005)."
            )
    if sets[False]:
        yield (
            f"With several seeds or with groups of images ({listed(sets[False])}), both were taken "
            "as crossed random samples (Obuchowski and Rockette, 1995; Hillis, 2007). The variance "
            "between groups was the mean of a random-effects estimate and of CR2, with the "
            "effective degrees of freedom of the latter (Bell and McCaffrey, 2002). An accuracy "
            "then has a score interval (Wilson, 1927) for its effective sample size, and a "
            "difference, paired by image and seed, has a t test and interval."
        )
    if has_chosen:
        yield (
            "The recommended regime was chosen on test data, so its gain is the median-unbiased "
            "estimate given that choice, with the hybrid interval (Andrews et al., 2024). A mean "
            "gain over several test sets has a t test."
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
