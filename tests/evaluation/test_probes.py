"""The probes' images, and the measures that are computed from predictions."""

import json
import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from support import make_paintings, make_photos, picture, save

from shapebias.common.errors import UserError
from shapebias.data.splits.partition import Sample
from shapebias.evaluation import geirhos
from shapebias.evaluation.probes import corruptions
from shapebias.evaluation.probes.cues.conflicts import conflict_sources, texture_donors
from shapebias.evaluation.probes.probe import measures_of
from shapebias.evaluation.probes.stimuli import read_stimuli
from shapebias.evaluation.probes.suppression import Suppression
from shapebias.report.tables import probe_tables
from shapebias.spec.registry.probes import PROBES
from shapebias.style.bank import Bank
from shapebias.style.crops import is_held_out


def estimates(probe, table):
    return {k: m.values.to_numpy().mean() for k, m in measures_of(probe, {0: table}, {}).items()}


def test_unseen_styles_set_held_out_beside_training_paintings(study, tmp_path, monkeypatch):
    used, get = [], Bank.__getitem__
    monkeypatch.setattr(
        Bank, "__getitem__", lambda bank, name: used.append(name) or get(bank, name)
    )
    study.change(
        styles={"path": str(make_paintings(tmp_path / "art", 30))}, probes=["unseen_styles"]
    )
    graph = study.work(lambda graph: [graph.probe_images["pets"]["unseen_styles"]])
    items = read_stimuli(study.folder / graph.probe_images["pets"]["unseen_styles"].folder)
    assert [item.condition == "held-out paintings" for item in items] == [True, False] * 4
    assert list(map(is_held_out, used)) == [True, False] * 4
    assert graph.probe_images["pets"]["other_engine"].spec.bank.engine == "compact"


def test_a_probe_can_have_a_limit_of_its_own(study):
    study.change(probes=["corruptions", "suppression"], probe_images_for={"corruptions": 10})
    limits = {name: task.spec.most for name, task in study.graph().probe_images["pets"].items()}
    assert limits == {"corruptions": 10, "suppression": 1000}
    with pytest.raises(UserError, match="mean 'corruptions'"):
        study.change(probe_images_for={"corruption": 10}).graph()


def test_an_extra_test_with_an_unknown_class_is_refused(study, tmp_path):
    sketches = make_photos(tmp_path / "sketches", ["cats", "dog"], 1)
    with pytest.raises(UserError, match=r"extra_tests\.x: 'cats' .* 'cat'"):
        study.change(datasets={"pets": {"extra_tests": {"x": str(sketches)}}}).graph()


def test_conflicts_are_balanced_over_pairs_and_classes():
    sizes = {"a": 6, "b": 6, "c": 6, "d": 20}
    samples = [
        Sample(f"{c}{n}", "", c, "", "", "") for c, size in sizes.items() for n in range(size)
    ]
    pairs = Counter((shape.label, donor.label) for shape, donor in texture_donors(samples, samples))
    assert pairs == {(a, b): 2 for a in sizes for b in sizes if a != b}


def test_a_limit_on_conflicts_keeps_each_class_balanced():
    samples = [Sample(f"{c}{n}", "", c, "", "", "") for c in "abcde" for n in range(9)]
    shapes, donors = zip(*texture_donors(samples, samples, 13), strict=True)
    assert len(shapes) == 13
    assert Counter(s.label for s in shapes) == Counter(s.label for s in donors)


def test_of_a_thousand_classes_a_few_give_several_images_each():
    samples = [Sample(f"{c}/{n}", "", str(c), "", "", "") for c in range(1000) for n in range(20)]
    sizes = Counter(sample.label for sample in conflict_sources(samples, 0, 500))
    assert (len(sizes), set(sizes.values())) == (16, {20})


def test_ratios_follow_from_known_predictions():
    rows = [
        (c, n, "abab"[n], predicted[n])
        for c, predicted in (("clean", "abab"), ("x", "abaa"))
        for n in range(4)
    ]
    table = pd.DataFrame(rows, columns=["condition", "path", "label", "predicted"])
    assert estimates("suppression", table.assign(unit=table.path))["x", "kept"] == 0.5


@pytest.mark.parametrize("percent", [1, 2, 4])
def test_smoothing_removes_stripes_and_keeps_an_outline_sharp(percent):
    y, x = np.mgrid[:128, :128]
    disc = np.where(np.hypot(x - 64, y - 64) < 40, 190, 60)
    striped = Image.fromarray((disc + np.where(y % 2, 25, -25)).astype("u1")).convert("RGB")
    smoothed = np.asarray(Suppression.edits[f"smoothing {percent}%"](striped, None), float)[..., 0]
    assert np.ptp(smoothed[50:78, 50:78]) < 5
    assert (smoothed[60:68, 26] - smoothed[60:68, 23]).mean() > 0.9 * (190 - 60)


def test_accuracy_kept_is_the_one_measure_without_limits():
    rows = [(c, n, "ab"[n], "ba"[n], "a", n) for c in ("clean", "linear probe") for n in range(2)]
    columns = ["condition", "path", "label", "texture", "predicted", "unit"]
    table = pd.DataFrame(rows, columns=columns)
    found = [each for probe in PROBES for each in measures_of(probe, {0: table}, {}).items()]
    assert {name for (_, name), measure in found if measure.limits[1] > 1} == {"kept"}


def test_a_difference_that_rounds_to_nothing_has_no_minus(study):
    row = dict.fromkeys(("dataset", "model", "probe", "condition", "measure"), "x")
    row |= {
        "probe": "suppression",
        "regime": "dann",
        "value": 50,
        "low": 40,
        "high": 60,
        "minus_base": -1e-15,
        "seeds": 1,
    }
    row |= {
        "minus_base_low": -9,
        "minus_base_high": 9,
        "few_hits": False,
        "measure": "accuracy",
        "images": 9,
        "verdict": None,
        "only_prediction": None,
        "state": "final",
    }
    table = probe_tables.probes_table(study.graph().study, pd.DataFrame([row]))
    assert table.rows[1][-1].startswith("+0.0 ")


def test_each_severity_changes_the_image_more():
    noise = np.random.default_rng(0).normal(0, 15, (96, 96, 3))
    image = Image.fromarray((np.asarray(picture(0, (96, 96))) + noise).clip(0, 255).astype("u1"))
    gaps = [
        np.abs(np.asarray(edit(image, np.random.default_rng(0)), float) - image).mean()
        for edit in corruptions.CORRUPTIONS.values()
    ]
    assert (np.diff(np.reshape(gaps, (5, 5))) > 0).all()


def test_the_standard_measure_takes_the_mean_of_a_categorys_classes(cli, tmp_path, monkeypatch):
    """If probabilities were summed, the category with 109 dog classes would always win."""

    class Fixed:
        def logits(self, images):
            logits = torch.zeros(len(images), 1000)
            logits[:, geirhos.CATEGORIES["dog"]], logits[:, geirhos.CATEGORIES["knife"]] = 2, 3
            return logits

    monkeypatch.setattr(geirhos, "imagenet_classifier", lambda *_: Fixed())
    for name in (
        "knife1-dog1",
        "knife2-knife1",
        "cat1-knife1",
        "cat2-knife3",
        "bear1-knife1",
        "dog1-cat1",
    ):
        save(tmp_path / f"set/wrapper/{name.partition('-')[0][:-1]}/{name}.png")
    result = json.loads(cli("cue-conflict", "fixed", "set", "--json").stdout)
    assert [result[key] for key in ("shape_bias", "shape_hits", "texture_hits", "n")] == [
        25,
        1,
        3,
        5,
    ]
    assert (tmp_path / "cue-conflict-fixed.png").exists()


def test_the_standard_measure_refuses_other_classes(cli, tmp_path, finished_once):
    save(tmp_path / "set/cat/cat1-dog1.png")
    for model in (finished_once.runs()[0].parent, "convnext_tiny.fb_in22k"):
        with pytest.raises(UserError, match="use `shapebias audit`"):
            cli("cue-conflict", model, "set")


def test_a_model_at_chance_keeps_no_share_of_its_lead():
    rows = [(c, f"{n}.jpg", n, "abc"[n % 3], "a") for c in ("clean", "grey") for n in range(6)]
    table = pd.DataFrame(rows, columns=["condition", "path", "unit", "label", "predicted"])
    assert math.isnan(measures_of("suppression", {0: table}, {})["grey", "kept"].estimate().value)
