"""The methods text's paragraphs on causes and statistics. They name only what a table holds."""

from collections.abc import Iterator

from shapebias.evaluation.causes.evidence import CLASS_SHARES, LEAST_POINTS, MOST_IMAGES
from shapebias.evaluation.statistics import is_plain
from shapebias.evaluation.variance import FOLDS_SHARE
from shapebias.report.results import Results
from shapebias.report.text import answer_text
from shapebias.report.text.wording import listed


def statistics_sentences(results: Results) -> Iterator[str]:
    for paragraph in (_accuracies, _metrics, _differences, _choice, _probes):
        yield from paragraph(results)


def causes_sentences(results: Results) -> Iterator[str]:
    causes = results.frame("causes")
    if causes.empty:
        return
    yield (
        "Without using its labels, we estimated how each shifted set differed from the source in "
        "scale, sharpness and colour. The estimate was the zoom and the loss of resolution that "
        "made the sets' statistics of colour and detail most alike, with an affine map of colours "
        "(Pitié and Kokaram, 2007)."
    )
    tests = []
    if causes.points_won_back.notna().any():
        tests.append("undone on the shifted images where that was possible")
    if causes[causes.cause != CLASS_SHARES].points_lost.notna().any():
        tests.append("applied to the in-distribution test images")
    if tests:
        yield (
            f"We scored the {causes.regime.iloc[0]} model again with each difference "
            f"{listed(tests)}, on at most {MOST_IMAGES} images of each set. An effect counted if "
            f"it was at least {LEAST_POINTS} points, and significant in a paired test after a "
            "correction for the number of edits (Holm, 1979)."
        )


def _accuracies(results: Results) -> Iterator[str]:
    study = results.study
    sets: dict[bool, dict[str, None]] = {True: {}, False: {}}
    for outcome in results.outcomes:
        for name, title in study.test_sets_of(outcome.cell.dataset).items():
            if measure := outcome.accuracy_on(name):
                of = f" of {outcome.cell.dataset}" if len(study.datasets) > 1 else ""
                hits, groups = measure.values.to_numpy(), measure.group_ids
                sets[is_plain(hits, groups, folds=measure.folds)][title + of] = None
    if sets[True] or sets[False]:
        yield "All intervals are 95% confidence intervals."
    if sets[True]:
        yield (
            f"An accuracy from one run and independent images ({listed(sets[True])}) has a score "
            "interval (Wilson, 1927), which does not cover the randomness of training."
        )
    if sets[False]:
        several = "seeds or folds," if study.config.folds else "seeds"
        yield (
            f"With several {several} or with groups of images ({listed(sets[False])}), we treated "
            "seeds and groups as crossed random effects (Obuchowski and Rockette, 1995; Hillis, "
            "2007). The variance between groups was the mean of a random-effects estimate and the "
            "cluster-robust estimate CR2, with the effective degrees of freedom of the latter "
            "(Bell and McCaffrey, 2002). An accuracy then has a score interval (Wilson, 1927) for "
            "its effective sample size."
        )
    if sets[False] and study.config.folds:
        yield (
            "We pooled the predictions of all folds. As the folds share training images, no "
            "unbiased estimate of the variance exists (Bengio and Grandvalet, 2004). We added "
            f"{FOLDS_SHARE:g} times the variance that is estimated between folds."
        )


def _metrics(results: Results) -> Iterator[str]:
    metrics = set(results.frame("metrics").dropna(subset="value").metric)
    if metrics:
        yield (
            "All other classification metrics are scikit-learn's (Pedregosa et al., 2011). Each "
            "has a score interval for its effective sample size, from its linearised variance."
        )
    if "auroc" in metrics:
        yield (
            "The AUROC is the mean over each class against the rest, and its variance is from the "
            "images' placements (DeLong et al., 1988)."
        )


def _differences(results: Results) -> Iterator[str]:
    pairs = results.frame("comparisons").dropna(subset="p")
    if pairs.empty:
        return
    is_exact = (pairs.seeds == 1) & (pairs.units == pairs.n_test) & (not results.study.fold)
    yield "Differences between models were paired by image."
    if is_exact.any():
        yield (
            "With one seed and independent images, we used an exact test (McNemar, 1947) and an "
            "adjusted Wald interval (Agresti and Min, 2005)."
        )
    if not is_exact.all():
        several = "seeds, folds" if results.study.fold else "seeds"
        yield (
            f"With several {several} or groups, we paired by seed too, and used a t test and "
            "interval."
        )
    yield (
        "We corrected all these p values together for multiple comparisons (Holm, 1979), but not "
        "the intervals."
    )


def _choice(results: Results) -> Iterator[str]:
    answers = [answer for answer in results.answers.values() if answer.best]
    for answer in answers:
        on = f"On {answer.dataset}, we" if len(results.answers) > 1 else "We"
        yield f"{on} called a model good enough if it had {answer_text.good_enough(answer)}."
    if any(answer.gain for answer in answers):
        yield (
            "Because the recommended model was chosen on test data, we report the median-unbiased "
            "estimate of its gain conditional on that choice, with the hybrid interval (Andrews et "
            "al., 2024)."
        )
    if any(answer.gain and len(answer.targets) > 1 for answer in answers):
        yield "Its mean gain over several test sets was assessed with a t test."
    if any(answer.chosen and not answer.gain and len(answer.trained) > 1 for answer in answers):
        yield "We chose among the models on test data, and did not correct for that choice."


def _probes(results: Results) -> Iterator[str]:
    measures = set(results.frame("probes").dropna(subset="value").measure)
    if "kept" in measures:
        yield (
            "The share of accuracy that a model keeps in a probe has a t interval, from the "
            "linearised ratio."
        )
    if "mean_accuracy" in measures:
        yield "A mean over several versions of an image has a t interval."
    if "shape_bias" in measures:
        yield (
            "Shape bias has a score interval. Its variance is from the jackknife, with the "
            "conflicts clustered both by shape and by texture (Cameron et al., 2011)."
        )
