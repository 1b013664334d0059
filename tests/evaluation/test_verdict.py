"""The verdict on known predictions, and the judge on known features."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import spearmanr
from support import ROOT

from shapebias.evaluation.probes.cues.evidence import prediction_rows
from shapebias.evaluation.probes.cues.judge import check_cue, nearest_mean_hits
from shapebias.evaluation.probes.cues.verdict import Limit, verdict_of
from shapebias.evaluation.probes.probe import measures_of
from shapebias.evaluation.probes.stimuli import Stimulus
from shapebias.report.figures.references import references


def measures(images=100, clean=1, shape=0.8, texture=0.8, colour=0.5, bias=0.5, judged=True):
    """Return the measures of the probe `cues` for a simulated model with two classes.

    `clean`, `shape`, `texture` and `colour` are its accuracies in those conditions. `bias` is the
    share of conflicts in which it predicts the shape's class.
    """
    shares = {"clean": clean, "shape alone": shape, "texture alone": texture}
    shares |= {"colour alone": colour, "conflict": bias}
    items = [
        Stimulus(condition, n, n, "ab"[n % 2], "ba"[n % 2])
        for condition in shares
        for n in range(images)
    ]
    predicted = [(i.path + (i.path >= shares[i.condition] * images)) % 2 for i in items]
    table = pd.DataFrame(prediction_rows(items, np.eye(2)[predicted], "ab"))
    checks = {"conflict": {"shape": {"is_there": True}, "texture": {"is_there": judged}}}
    return measures_of("cues", {0: table}, checks)


@pytest.mark.parametrize(
    ("keys", "verdict"),
    [
        ({"bias": 0.7}, "shape"),
        ({"bias": 0.3}, "texture"),
        ({"bias": 0.51, "images": 300}, "mixed"),
        ({"bias": 0.56}, "unclear"),
        ({"bias": 0.44, "images": 48}, "unclear"),
        ({"bias": 0.51, "images": 300, "shape": 0.5, "texture": 0.5}, "unclear"),
        ({"bias": 0.44, "shape": 0.5, "texture": 0.96}, "texture"),
        ({"judged": False, "shape": 0.5, "texture": 0.5}, "unclear"),
        ({"judged": False, "shape": 0.7, "texture": 0.85}, "unclear"),
        ({"bias": 0.3, "shape": 0.96, "texture": 0.5}, "mixed"),
        ({"bias": 0.7, "shape": 0.5, "texture": 0.96}, "mixed"),
        ({"bias": 0.7, "shape": 0.96, "texture": 0.5}, "shape"),
        ({"bias": 0.1, "colour": 0.96}, "colour"),
        ({"bias": 0.9, "images": 30}, "unclear"),
        ({"bias": 0.9, "clean": 0.6}, "unclear"),
        ({"bias": 0.9, "judged": False}, "mixed"),
        ({"bias": 0.9, "judged": False, "shape": 0.5, "texture": 0.96}, "texture"),
        ({"bias": 0.1, "judged": False, "shape": 0.96, "texture": 0.5}, "shape"),
    ],
)
def test_the_rule(keys, verdict):
    assert verdict_of(measures(**keys)).name == verdict


def test_a_conflict_that_lacks_a_cue_keeps_its_hits_and_gives_no_ratio():
    found = measures(bias=0.9, judged=False)
    assert np.isnan(found["conflict", "shape_bias"].estimate().value)
    # With one-hot logits, shape wins a comparison only if both conflicts are predicted by shape.
    assert found["conflict", "shape_hits"].estimate().value == pytest.approx(0.9 * 0.9)


def test_too_little_evidence_names_the_remedy():
    found = measures(images=48, bias=0.44)
    capped, too_few = (verdict_of(found, Limit("--images", most)).reason for most in (48, 500))
    assert re.search(r"--images\D+48\D+100\b", capped)
    assert "texture alone" in verdict_of(found).reason
    assert "100 independent" in too_few
    assert "--images" not in too_few


@pytest.mark.parametrize("probe", ["cues", "suppression"])
def test_always_predicting_the_largest_class_keeps_nothing(probe):
    labels = ["a"] * 90 + ["b"] * 10
    rows = [("clean", n, n, label, label) for n, label in enumerate(labels)]
    rows += [("shape alone", n, n, label, "a") for n, label in enumerate(labels)]
    table = pd.DataFrame(rows, columns=["condition", "path", "unit", "label", "predicted"])
    kept = measures_of(probe, {0: table}, {})["shape alone", "kept"]
    assert (kept.estimate().value, kept.only_prediction) == (pytest.approx(0), "a")


@pytest.mark.parametrize(("signal", "is_there"), [(0, False), (1, True)])
def test_the_judge_finds_a_cue_only_where_other_images_share_it(signal, is_there):
    """Each image has a duplicate in its group, which would give its class away unless left out."""
    numbers = torch.arange(60).repeat(2)
    features = torch.randn(60, 200, generator=torch.Generator().manual_seed(0))[numbers]
    features[:, :20] += signal * (numbers % 2)[:, None]
    labels, group_ids = ["ab"[n % 2] for n in numbers], [str(int(n)) for n in numbers]
    hits = nearest_mean_hits(features, labels, group_ids)
    assert check_cue(hits, labels, group_ids)["is_there"] == is_there


def test_the_shipped_calibration_agrees_with_geirhoss_stimuli():
    table = references()
    assert len(table) >= 6
    ranks = spearmanr(table.geirhos, table.shape_bias)
    manual = (ROOT / "docs/results.md").read_text()
    assert ranks.statistic >= 0.8
    assert f"Spearman's correlation is {ranks.statistic:.2f}" in manual
    assert "shape" not in set(table.verdict[table.geirhos < 30])
