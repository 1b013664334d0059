"""This module writes the report's methods section, which describes the study as a paper would."""

from collections.abc import Iterator, Sequence

from shapebias import __version__
from shapebias.data.splits.stratified import SPLITS as SPLIT_NAMES
from shapebias.evaluation.probes.probe import probe_named
from shapebias.evaluation.statistics import is_plain
from shapebias.report.analysis.left_out import score_notes
from shapebias.report.analysis.outcomes import Outcome
from shapebias.report.results import Results
from shapebias.report.text.methods_of_training import search_sentences, training_sentences
from shapebias.report.text.wording import counted, kept_together, listed
from shapebias.spec.frozen import EXTRA, ImageSet, Study
from shapebias.study.graph import Graph
from shapebias.study.inputs.used_paintings import Usage, usage_of

TARGET_TITLES = {
    "unlabelled": "target images for training without labels",
    "labelled": "target images for training with labels",
    "validation": "labelled target images for validation",
}
MOST_CLASSES = 30  # The text names at most this many classes, and counts the rest.


def methods(graph: Graph, results: Results, has_chosen: bool = False) -> list[str]:
    """Return the paragraphs of the report's methods section, from the data to the statistics.

    `has_chosen` tells whether a method other than ordinary training (Base) is recommended.
    """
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
    """Return the title of a set of images.

    For a local folder, a short hash of its files and labels is appended.
    """
    is_own = images.source.kind == "folder"
    return f"{images.title}, digest {images.source.id[:8]}" if is_own else images.title


def _data(study: Study, results: Results, paintings: Usage | None) -> Iterator[str]:
    """Yield sentences about each dataset and its split, and about the stylized test set."""
    config = study.config
    yield f"We used shapebias {__version__}, which builds on an earlier study (Brochu, 2019)."
    for name, images in study.datasets.items():
        split, entry = study.split(name), config.datasets[name]
        how = "at random, at about 64/16/20 within each class"
        if split.mode == "official":
            how = "as its authors split it"
        yield (
            f"The dataset {name} ({_images(images)}) was split into training, validation and test "
            f"sets {how}. The random seed was {split.seed}."
        )
        if table := results.images[name]:
            yield kept_together(table, entry)
        yield from _classes_and_sizes(results, name)
        for key, target in study.targets_of(name).items():
            yield f"The {TARGET_TITLES[key]} were {target.title}. None of them was tested on."
        if kept := images.source.kept_split:
            yield f"Images listed in an earlier manifest (digest {kept[:8]}) kept their splits."
        if white := images.source.white_level:
            yield f"The 16-bit files were scaled to 8 bits, with {white} as white."
        if ends := images.source.value_range:
            yield "Pixel values from {:g} to {:g} were scaled to 8 bits.".format(*ends)
        if pages := images.source.pages:
            yield f"Of files with several pages, we read {listed(f'page {n}' for n in pages)}."
        if split.group_pattern:
            yield f"Images were grouped by their paths, with the pattern {split.group_pattern}."
        if entry.group_column:
            yield f"Images were grouped by the column {entry.group_column}."
    if study.has_paintings:
        yield (
            "For the stylized test set, we transferred the style of a random painting to each "
            "image's centre crop by AdaIN (Huang and Belongie, 2017), with the engine "
            f"{study.stylizer()}. We held out 10% of the paintings ({_images(study.paintings)})."
        )
    if paintings:
        yield f"{paintings}."


def _classes_and_sizes(results: Results, dataset: str) -> Iterator[str]:
    counts = results.facts[dataset].get("classes", {})
    if classes := list(counts) or results.classes.get(dataset):
        shown, others = classes[:MOST_CLASSES], len(classes[MOST_CLASSES:])
        names = listed([*shown, *[f"{others:,} more"] * bool(others)])
        yield f"The dataset has {len(classes):,} classes: {names}."
    if counts:
        sizes = (sum(own[split] for own in counts.values()) for split in SPLIT_NAMES)
        yield "The split gave {:,} training, {:,} validation and {:,} test images.".format(*sizes)


def _testing(study: Study, results: Results) -> Iterator[str]:
    """Yield sentences about the test sets, models trained elsewhere and tests on edited images."""
    config = study.config
    for name in study.datasets:
        metric = config.datasets[name].metric.replace("top", "top-")
        own = listed(study.test_sets[domain] for domain in study.domains)
        yield f"On {name} we report {metric} accuracy on the held-out {own}."
        table = results.images[name]
        if extras := [
            f"{key} ({_images(images)})"
            for key, images in study.extra_tests[name].items()
            if not table or table.scored(EXTRA + key)
        ]:
            yield f"We also report top-1 accuracy on {listed(extras)}."
        yield from score_notes(name, table)
    for name, model in study.given.items():
        inputs = config.given[name].model_dump(mode="json", exclude_none=True, exclude={"model"})
        how = "".join(f"; {key}: {value}" for key, value in inputs.items())
        yield f"{name} ({model.title}{how}) was trained elsewhere, and we only evaluated it."
    for name in config.probes:
        probe, most = probe_named(name), counted(config.probe_limit(name), "test image")
        yield f"The probe {name} {probe.method}, on at most {most}."
        yield from probe.methods_text(study)


def _statistics(study: Study, outcomes: Sequence[Outcome], has_chosen: bool) -> Iterator[str]:
    """Yield sentences about the confidence intervals and tests that these results use."""
    tested = [outcome for outcome in outcomes if outcome.files]
    # The test sets under True have one seed and independent images, and so get simpler tests.
    sets: dict[bool, dict[str, None]] = {True: {}, False: {}}
    for outcome in tested:
        for name, set_title in study.test_sets_of(outcome.cell.dataset).items():
            if measure := outcome.accuracy_on(study, name):
                set_title += f" of {outcome.cell.dataset}" * (len(study.datasets) > 1)
                sets[is_plain(measure.values.to_numpy(), measure.group_ids)][set_title] = None
    compared = len({o.cell.regime for o in tested}) > 1
    if tested:
        yield "All intervals are 95% confidence intervals."
    if sets[True]:
        yield (
            f"For test sets with one seed and independent images ({listed(sets[True])}), an "
            "accuracy has a score interval (Wilson, 1927), which does not include training noise."
        )
        if compared:
            yield (
                "On these test sets, differences between regimes were paired by image, with an "
                "exact test (McNemar, 1947) and an adjusted Wald interval (Agresti and Min, 2005)."
            )
    if sets[False]:
        yield (
            f"For test sets with several seeds or with groups of images ({listed(sets[False])}), "
            "we treated seeds and groups as crossed random effects (Obuchowski and Rockette, 1995; "
            "Hillis, 2007). The variance between groups was the mean of a random-effects estimate "
            "and the cluster-robust estimate CR2, with the effective degrees of freedom of the "
            "latter (Bell and McCaffrey, 2002). An accuracy "
            "then has a score interval (Wilson, 1927) for its effective sample size, and a "
            "difference, paired by image and seed, has a t test and interval."
        )
    if has_chosen:
        yield (
            "The recommended regime was chosen on test data, so we report the median-unbiased "
            "estimate of its gain conditional on that choice, with the hybrid interval (Andrews et "
            "al., 2024). A mean gain over several test sets was assessed with a t test."
        )
    if compared:
        yield (
            "The p values of all differences between regimes on the test sets were corrected "
            "together for multiple comparisons (Holm, 1979). Intervals and probe results were not."
        )
    if any(outcome.probes for outcome in tested):
        yield (
            "In the probes, ratios of counts were linearised to estimate their variance. Shape "
            "bias has a score interval. We used t intervals for the share of accuracy that a model "
            "keeps, and for means over several versions of an image."
        )
