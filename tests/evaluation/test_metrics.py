"""The metrics, compared with scikit-learn's, and their intervals in a simulation."""

import math
import os

import numpy as np
import pytest
import sklearn
from scipy.special import softmax
from sklearn import metrics

from shapebias.evaluation import statistics
from shapebias.evaluation.metrics import FALSE_POSITIVE_RATES, Scored

TWO, FOUR, FOLDS = (0.3, 0.7), (0.12, 0.28, 0.25, 0.35), 5
ON_REQUEST = pytest.mark.skipif(
    not os.environ.get("ALL_DESIGNS"), reason="takes minutes; set ALL_DESIGNS=1"
)
SIZES = {
    "no groups": lambda _: np.ones(150, int),
    "unequal": lambda random: np.ceil(random.lognormal(1.8, 1, 30)).astype(int),
    "very unequal": lambda random: np.ceil(random.lognormal(1.5, 1.5, 30)).astype(int),
}


def simulate(random, sizes, shares, spread=0.5, seeds=1, label_by_group=False):
    """Return predictions whose logits have random effects of the image, its group and the seed."""
    groups, classes = np.repeat(np.arange(len(sizes)), sizes), len(shares)
    labels = random.choice(classes, len(groups), p=shares)
    if label_by_group:
        labels = random.choice(classes, len(sizes), p=shares)[groups]
    lead = (
        1.7
        + random.normal(0, spread, len(sizes))[groups]
        + random.normal(0, 0.1, (seeds, 1)) * (seeds > 1)
    )
    logits = lead[..., None] * np.eye(classes)[labels] + random.normal(
        0, 0.8, (len(groups), classes)
    )
    logits += random.normal(0, spread, (len(sizes), classes))[groups] + random.normal(
        0, 0.5, logits.shape
    )
    return Scored(labels, logits.argmax(axis=2), groups, softmax(1.5 * logits, axis=2))


def estimates(scored):
    """Return the overall metrics, and those of the first and rarest class."""
    return scored.overall() | next(scored.by_class(scored.probabilities.shape[2]))


@pytest.mark.parametrize("shares", [TWO, FOUR])
def test_each_metric_is_the_mean_of_scikit_learns_over_the_seeds(shares):
    scored = simulate(np.random.default_rng(0), np.full(20, 6), shares, seeds=3)
    labels, expected = scored.labels, []
    for predicted, table in zip(scored.predicted, scored.probabilities, strict=True):
        scores = table[:, 1] if shares is TWO else table
        expected.append(
            [
                metrics.balanced_accuracy_score(labels, predicted),
                metrics.f1_score(labels, predicted, average="macro"),
                metrics.roc_auc_score(labels, scores, multi_class="ovr"),
                metrics.brier_score_loss(labels, scores),
                metrics.recall_score(labels == 0, predicted == 0),
                metrics.recall_score(labels != 0, predicted != 0),
                metrics.precision_score(labels == 0, predicted == 0),
            ]
        )
    found = estimates(scored)
    assert [one.value for one in found.values()] == pytest.approx(np.mean(expected, axis=0))
    assert all(one.low < one.value < one.high for one in found.values())
    area = metrics.auc(FALSE_POSITIVE_RATES, scored.roc_curve())
    assert area == pytest.approx(found["auroc"].value, abs=0.002)


def test_a_metric_that_is_undefined_has_no_value_and_a_perfect_one_has_an_interval():
    labels = np.array([0] * 8 + [1] * 4)
    scored = Scored(labels, labels[None], np.arange(12), 0.1 + 0.7 * np.eye(3)[labels][None])
    _, second, absent = scored.by_class(3)
    assert second["sensitivity"][:3] == statistics.wilson(1, 4)[:3]
    assert [math.isnan(one.value) for one in absent.values()] == [True, False, True]
    for name in ("balanced_accuracy", "macro_f1", "auroc"):
        assert scored.overall()[name].value == 1
        assert scored.overall()[name].low < 0.8
    one_class = Scored(labels * 0, labels[None], np.arange(12), scored.probabilities).overall()
    assert one_class["balanced_accuracy"].value == pytest.approx(8 / 12)
    assert math.isnan(one_class["auroc"].value)


def test_one_swapped_pair_leaves_the_aurocs_interval_near_that_of_a_perfect_model():
    labels, scores = np.arange(120) // 60, np.linspace(0, 1, 120)

    def auroc():
        probabilities = np.stack([1 - scores, scores], axis=1)[None]
        return Scored(labels, labels[None], np.arange(120), probabilities).overall()["auroc"]

    perfect = auroc()
    scores[[59, 60]] = scores[[60, 59]]
    assert auroc().value == pytest.approx(1 - 1 / 3600)
    assert perfect.low - 0.002 < auroc().low < perfect.low


def test_the_reliability_diagram_gives_the_accuracy_at_each_confidence():
    predicted = np.array([[0] * 10 + [1] * 10 + [0] * 38 + [1] * 2])
    scored = Scored(np.zeros(60, int), predicted, np.arange(60))
    points = scored.reliability(np.array([[0.6] * 20 + [1.0] * 40]))
    assert [(pytest.approx(x), y[:3]) for x, y in points] == [
        (0.6, statistics.wilson(0.5, 20)[:3]),
        (1, statistics.wilson(0.95, 40)[:3]),
    ]


@pytest.fixture(autouse=True)
def _without_scikit_learns_slow_checks():
    with sklearn.config_context(skip_parameter_validation=True, assume_finite=True):
        yield


def check_coverage(found, truth=None, most=0.99):
    """Check each metric's intervals against its `truth`, or else against its mean estimate."""
    covered = {}
    for name in found[0]:
        # A class that a sample lacks, or has in a single group, gets no interval.
        known = [one[name] for one in found if not math.isnan(one[name].low)]
        assert len(known) > 0.95 * len(found)
        value = truth[name].value if truth else np.mean([one.value for one in known])
        covered[name] = float(np.mean([one.low <= value <= one.high for one in known]))
    print({name: round(share, 3) for name, share in covered.items()})
    assert all(0.93 <= share <= most for share in covered.values())


@pytest.mark.parametrize(
    ("design", "shares", "seeds", "label_by_group", "trials"),
    [
        ("unequal", TWO, 1, False, 1000),
        *(
            pytest.param(*case, 4000, marks=ON_REQUEST)
            for case in [
                ("no groups", FOUR, 1, False),
                ("unequal", FOUR, 1, False),
                ("very unequal", TWO, 1, False),
                ("very unequal", FOUR, 1, False),
                ("unequal", TWO, 1, True),
                ("unequal", TWO, 3, False),
            ]
        ),
    ],
)
def test_the_intervals_cover_the_truth(design, shares, seeds, label_by_group, trials):
    random, spread = np.random.default_rng(0), 0 if design == "no groups" else 0.5
    everyone = estimates(simulate(random, np.ones(300_000, int), shares, spread))
    sizes = (SIZES[design](random) for _ in range(trials))
    samples = (simulate(random, own, shares, spread, seeds, label_by_group) for own in sizes)
    check_coverage(list(map(estimates, samples)), everyone)


def cross_validate(random, sizes, features, noise, shift):
    """Cross-validate a nearest-mean classifier, and test it on its own or on shifted images.

    Only the first of the `features` tells the two classes apart, so more of them make it overfit.
    `noise` stands for the randomness of training. The shift adds a false cue to the second feature.
    """
    groups, spread = np.repeat(np.arange(len(sizes)), sizes), 0.5 * (sizes.max() > 1)
    of_group, totals = np.empty(len(sizes), int), np.zeros(FOLDS)
    for group in np.argsort(-sizes):
        of_group[group] = totals.argmin()
        totals[of_group[group]] += sizes[group]
    folds, labels = of_group[groups], random.integers(0, 2, len(groups))
    signs = 2 * labels[:, None] - 1

    def images(cues):
        centres = np.r_[cues, np.zeros(features - 2)] + random.normal(
            0, spread, (len(sizes), features)
        )
        return signs * centres[groups] + random.normal(0, 1, (len(groups), features))

    own = images([1, 0])
    weights = np.array([(signs * own)[folds != fold].mean(axis=0) for fold in range(FOLDS)])
    weights += random.normal(0, noise, weights.shape)
    margins = ((images([0.6, 1]) if shift else own) * weights[folds]).sum(axis=1)
    logits = np.stack([-margins, margins], axis=1)[None] / 2
    return Scored(labels, logits.argmax(axis=2), groups, softmax(logits, axis=2), folds)


WITH_FOLDS = 0.995  # A stable classifier gets wider intervals than it needs.
FOLD_DESIGNS = [
    ("no groups", 3, 0, False),
    ("no groups", 100, 0, False),
    ("unequal", 3, 0, False),
    ("unequal", 50, 0, False),
    ("unequal", 3, 0.3, False),
    ("unequal", 10, 0.1, True),
]


@pytest.mark.parametrize(("design", "features", "noise", "shift"), FOLD_DESIGNS)
def test_pooled_folds_cover_the_accuracy_that_the_method_has_on_average(
    design, features, noise, shift
):
    random, found = np.random.default_rng(1), []
    for _ in range(1000):
        one = cross_validate(random, SIZES[design](random), features, noise, shift)
        hits = (one.predicted == one.labels).astype(float)
        found.append({"accuracy": statistics.proportion(hits, one.groups, folds=one.folds)})
    check_coverage(found, most=WITH_FOLDS)


@ON_REQUEST
@pytest.mark.parametrize(("design", "features", "noise", "shift"), FOLD_DESIGNS)
def test_pooled_folds_cover_every_metric(design, features, noise, shift):
    random = np.random.default_rng(1)
    sizes = (SIZES[design](random) for _ in range(3000))
    samples = (cross_validate(random, own, features, noise, shift) for own in sizes)
    check_coverage(list(map(estimates, samples)), most=WITH_FOLDS)
