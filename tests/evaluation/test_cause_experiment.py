"""The experiment on causes names a difference only if it changes the model's accuracy."""

import io
import math

import pandas as pd
import pytest
import torch
from support import discs

from shapebias.data.splits.partition import Sample
from shapebias.data.transforms.edits import ColourMap, Edit
from shapebias.data.transforms.framing import Framing
from shapebias.data.transforms.tensors import to_images
from shapebias.evaluation.causes import experiment
from shapebias.evaluation.causes.evidence import explain
from shapebias.evaluation.causes.experiment import Drawn, Experiment
from shapebias.report.text.causes import conclusion

CLASSES = ("small", "large")
DARKER = Edit(colours=ColourMap(0.5 * torch.eye(3), torch.zeros(3)))
BLUER = Edit(colours=ColourMap(torch.eye(3), torch.tensor([0, 0, 0.15])))


def by_area(images):
    """Tell the discs by their bright red area, but only while their edges are sharp."""
    red = images[:, 0]
    is_large = (red > 0.5).float().mean(dim=(1, 2)) > 0.105
    is_sharp = red.diff().abs().amax(dim=(1, 2)) > 0.2
    return [CLASSES[n] for n in (is_large & is_sharp).int().tolist()]


def drawn(seed, edit=None, has_labels=True):
    files, samples = {}, []
    for n, image in enumerate(to_images((edit or Edit())(discs(seed, 40)))):
        image.save(buffer := io.BytesIO(), "PNG", compress_level=0)
        name, label = f"{seed}/{n}", CLASSES[n % 2] if has_labels else ""
        files[name] = buffer.getvalue()
        samples.append(Sample(name, name, label, "", "", name, cluster=name))
    return Drawn(samples, lambda _: files, Framing(48))


def explained(shifted):
    trial = Experiment(by_area, drawn(0), torch.device("cpu")).on(shifted)
    return explain(trial.differences, trial.predictions)


@pytest.mark.parametrize("has_labels", [True, False])
@pytest.mark.parametrize(
    ("edit", "named"),
    [
        (Edit(), []),
        (Edit(zoom=1.7), ["scale"]),
        (Edit(zoom=0.6), ["scale"]),
        (DARKER, ["colour"]),
        (Edit(coarseness=8), ["sharpness"]),
        (BLUER, []),  # The sets differ, but this model does not mind.
    ],
    ids=str,
)
def test_a_planted_difference_is_named_if_it_hurts(edit, named, has_labels):
    found = explained(drawn(1, edit, has_labels))
    assert [cause.name for cause in found.named] == named
    if has_labels:
        assert (found.drop, found.unexplained) == (50 if named else 0, 0)
    else:
        assert all(row["points_won_back"] is row["drop"] is None for row in found.rows())


def test_labels_do_not_change_the_estimate():
    sizes = [
        {c.name: c.size for c in explained(drawn(1, Edit(1.4, 1, BLUER.colours), own)).causes}
        for own in (True, False)
    ]
    assert [sizes[0][name] for name in ("scale", "colour")] == [1.4, sizes[1]["colour"]]


def test_the_most_edits_stay_within_3000_forward_passes():
    edits = len(experiment._parts(Edit(2, 2, BLUER.colours))) + 1
    assert 2 * edits * experiment.MOST_IMAGES <= 3000


def table(direction, edit, right, labels="ab" * 50):
    """Return predictions on 100 images, of which the first `right` are right."""
    predicted = [label if n < right else "?" for n, label in enumerate(labels)]
    rows = {"label": list(labels), "predicted": predicted, "unit": list(map(str, range(100)))}
    return pd.DataFrame(rows).assign(direction=direction, edit=edit)


def weighed(applied, undone, is_whole=False):
    tables = [table("applied", *pair) for pair in applied.items()]
    tables += [table("undone", *pair) for pair in undone.items()]
    sizes = {"scale": 1.4, "colour": 20, "sharpness": 3, "mean_rgb": [[0] * 3] * 2}
    return explain(sizes | {"is_whole": is_whole}, pd.concat(tables))


@pytest.mark.parametrize(
    ("applied", "undone", "is_whole", "named", "unexplained"),
    [
        # An edit that hurts the source, but whose undoing wins nothing, is a wrong estimate,
        ({"scale": 50}, {"scale": 41}, False, [], 60),
        # unless it makes the two sets alike.
        ({"scale": 50}, {"scale": 41}, True, ["scale"], 10),
        # Undoing ranks above applying, and effects are not added up.
        (
            {"sharpness": 50},
            {"colour": 70, "scale": 60},
            False,
            ["colour", "scale", "sharpness"],
            10,
        ),
        ({"sharpness": 50}, {"colour": 98}, False, ["colour"], 2),
        ({}, {"colour": 42, "scale": 43, "together": 70}, False, ["together"], 30),
        ({}, {"colour": 45}, False, [], 60),  # Five images could be luck.
    ],
)
def test_the_rule(applied, undone, is_whole, named, unexplained):
    found = weighed({"none": 100} | applied, {"none": 40} | undone, is_whole)
    assert [row["cause"] for row in found.rows() if row["named"]] == named
    assert [row["cause"] for row in found.rows()][: len(named)] == named
    assert found.unexplained == pytest.approx(unexplained)
    assert f"{found.drop:.0f} points" in conclusion(found)[1]


@pytest.mark.parametrize(("right", "is_named"), [(40, True), (95, False)])
def test_a_shortcut_is_named_only_for_a_drop_that_is_left(right, is_named):
    found = weighed({"none": 100}, {"none": right}).with_findings({"shortcut": "The border."})
    assert [cause.name for cause in found.named] == (["shortcut"] if is_named else [])


def test_more_of_a_weak_class_explains_a_drop():
    source = table("applied", "none", 70, "a" * 70 + "b" * 30)
    shifted = table("undone", "none", 20, "a" * 20 + "b" * 80)
    sizes = {"scale": 1, "colour": 0, "sharpness": 1, "is_whole": True}
    found = explain(sizes, pd.concat([source, shifted]))
    (cause,) = found.named
    assert (cause.name, cause.size, cause.lost.value) == pytest.approx(("class_shares", 50, 50))
    assert math.isclose(found.unexplained, 0, abs_tol=1e-9)
