"""The shape bias of the probe `cues`, from known logits."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import mannwhitneyu, norm

from shapebias.data.transforms.framing import Framing
from shapebias.evaluation.probes.cues.evidence import hits_of, prediction_rows
from shapebias.evaluation.probes.probe import measures_of
from shapebias.evaluation.probes.stimuli import CONFLICT, Stimulus
from shapebias.evaluation.statistics import FEW_HITS
from shapebias.models.given.model import GivenModel
from shapebias.models.preprocessing import UNSCALED, Preprocessing
from shapebias.report.analysis.outcomes import read_predictions

CHECKS = {CONFLICT: {"shape": {"is_there": True}, "texture": {"is_there": True}}}


def model(random, count, classes, shape, texture):
    """Return cue conflicts and a simulated model's logits on them.

    `shape` and `texture` are added to the logit of that cue's class, on top of noise with std 1.
    """
    numbers = np.arange(count)
    shapes = numbers % classes
    textures = (shapes + 1 + numbers // classes % (classes - 1)) % classes
    items = [
        Stimulus(CONFLICT, f"{n:04}", str(n), str(first), str(second))
        for n, first, second in zip(numbers, shapes, textures, strict=True)
    ]
    signal = shape * np.eye(classes)[shapes] + texture * np.eye(classes)[textures]
    return items, signal + random.normal(size=signal.shape)


def predictions(items, logits):
    return pd.DataFrame(prediction_rows(items, logits, [str(n) for n in range(logits.shape[1])]))


def bias(*tables):
    return measures_of("cues", dict(enumerate(tables)), CHECKS)[CONFLICT, "shape_bias"]


def test_two_classes_give_the_mann_whitney_statistic():
    items, logits = model(np.random.default_rng(0), 60, 2, 1, 2)
    margins = logits[:, 0] - logits[:, 1]
    expected = mannwhitneyu(margins[::2], margins[1::2]).statistic / 30**2
    assert bias(predictions(items, logits)).estimate().value == pytest.approx(expected)


@pytest.mark.parametrize("classes", [2, 3, 10])
def test_neither_a_favourite_class_nor_confidence_changes_the_shape_bias(classes):
    items, logits = model(np.random.default_rng(0), 120, classes, 1, 3)
    plain, skewed = (
        predictions(items, logits),
        predictions(items, 5 * logits + 90 * np.eye(classes)[0]),
    )
    assert set(skewed.predicted) == {"0"}
    assert bias(plain).estimate().high < 0.25
    assert bias(skewed).estimate()[:3] == pytest.approx(bias(plain).estimate()[:3])


def test_the_ratio_follows_from_the_hits_and_a_tie_is_no_hit():
    items, logits = model(np.random.default_rng(0), 90, 3, 2, 1)
    with np.errstate(divide="ignore"):
        certain = np.log(np.eye(3)[logits.argmax(axis=1)])
    found = measures_of("cues", {0: predictions(items, certain)}, CHECKS)
    shape, texture = (found[CONFLICT, f"{c}_hits"].values.sum(axis=None) for c in CHECKS[CONFLICT])
    assert texture < shape < shape + texture < 80
    assert found[CONFLICT, "shape_bias"].estimate().value == pytest.approx(
        shape / (shape + texture)
    )
    assert np.isnan(bias(predictions(items, np.ones((90, 3)))).estimate().value)


def test_stored_predictions_that_include_clean_images_give_the_same_bias():
    items, logits = model(np.random.default_rng(0), 40, 2, 1, 2)
    clean = [item._replace(condition="clean", texture="") for item in items]
    table = predictions(clean + items, np.vstack([logits, logits]))
    stored = read_predictions(io.StringIO(table.to_csv(index=False)))
    assert bias(stored).estimate()[:3] == pytest.approx(
        bias(predictions(items, logits)).estimate()[:3]
    )


@pytest.mark.parametrize(("classes", "seeds"), [(2, 1), (5, 1), (2, 3)])
def test_the_interval_covers_the_truth(classes, seeds):
    """All seeds give the same logits here. Centring leaves a variance of 1 - 1 / classes."""
    random, covered = np.random.default_rng(0), []
    truth = norm.cdf(-0.3 / np.sqrt(2 * (1 - 1 / classes)))
    for _ in range(150):
        estimate = bias(*[predictions(*model(random, 60, classes, 1, 1.3))] * seeds).estimate()
        covered.append(estimate.low < truth < estimate.high)
    assert 0.92 < np.mean(covered) < 0.995


def test_leaving_a_conflict_out_is_as_if_it_had_not_been_there():
    items, logits = model(np.random.default_rng(0), 40, 4, 1, 1)
    table = predictions(items, logits.round())
    expected = [hits_of(table.drop(index=row))[0] for row in table.index]
    assert hits_of(table)[1] == pytest.approx(np.array(expected))


@pytest.mark.parametrize("uses", [1, 4])
def test_the_interval_covers_the_truth_where_textures_are_reused(uses):
    random, covered = np.random.default_rng(0), []
    donors = np.arange(120) % (120 // uses)
    for _ in range(200):
        items, logits = model(random, 120, 2, 1, 1)
        table = predictions(items, logits + 2 * random.normal(size=(120, 2))[donors])
        estimate = bias(table.assign(donor=donors.astype(str))).estimate()
        covered.append(estimate.low < 0.5 < estimate.high)
    assert 0.92 <= np.mean(covered) <= 0.995


def test_the_interval_widens_where_one_video_holds_most_of_a_class():
    random, covered = np.random.default_rng(0), []
    videos = np.array([2 * max(0, n // 10 - 15) + n % 2 for n in range(200)])
    for _ in range(150):
        items, logits = model(random, 200, 2, 1, 1)
        table = predictions(items, logits + 0.7 * random.normal(size=(10, 2))[videos])
        estimate = bias(table.assign(unit=videos.astype(str))).estimate()
        covered.append(estimate.low < 0.5 < estimate.high)
    assert np.mean(covered) > 0.93


def test_a_model_that_sees_neither_cue_has_too_few_hits():
    blind, seeing = (
        bias(predictions(*model(np.random.default_rng(0), 120, 20, cue, cue))) for cue in (0, 4)
    )
    assert blind.denominator_hits < FEW_HITS < seeing.denominator_hits


def test_a_masked_class_leaves_the_choice_among_the_others():
    items, logits = model(np.random.default_rng(0), 40, 2, 1, 2)
    masked = predictions(items, np.c_[logits, np.full(40, np.finfo(np.float32).min)])
    assert list(masked.predicted) == list(predictions(items, logits).predicted)
    assert bias(masked).estimate().high < 0.5


def test_probabilities_give_what_their_logits_give():
    items, logits = model(np.random.default_rng(0), 100, 10, 1, 2)
    logits[:, 0] += 5
    probs = torch.from_numpy(logits).softmax(dim=1)
    given = GivenModel("softmax", lambda _: probs, Preprocessing(Framing(8), UNSCALED))
    seen = given.logits(torch.zeros(100, 3, 8, 8)).numpy()
    expected = bias(predictions(items, logits)).estimate().value
    assert bias(predictions(items, seen)).estimate().value == pytest.approx(expected)
