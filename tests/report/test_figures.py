"""Each figure draws the numbers in the tables and the run records."""

import contextlib
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import picture

from shapebias.report.figures import accuracies, charts, curves
from shapebias.report.figures.confusion_figure import confusion_figure
from shapebias.report.figures.examples import examples_figure
from shapebias.report.results import Results
from shapebias.report.text.rows import part_title
from shapebias.spec import records
from shapebias.spec.config.validation import validate
from shapebias.spec.registry.regimes import REGIMES

TITLES = {"base": "Base"}, {"base": "photos"}


@pytest.fixture
def results(finished_once):
    with contextlib.chdir(finished_once.folder):
        graph = finished_once.graph()
        yield graph.study, Results(graph)


@pytest.fixture
def summary(results):
    """Return a summary whose accuracies all differ, so that a test notices if two are swapped."""
    frame = results[1].frame("summary").copy()
    for domain, values in (("base", [90, 70, 85, 88]), ("stylized", [40, 65, 75, 78])):
        frame[f"{domain}_accuracy"] = values
        frame[f"{domain}_low"] = [value - 5 for value in values]
        frame[f"{domain}_high"] = [value + 2 for value in values]
    return frame


def test_each_point_stands_beside_its_regime_with_its_accuracy_and_interval(results, summary):
    panels = accuracies.accuracy_figure(results[0], summary).axes
    points = [[line.get_xydata()[0].tolist() for line in axes.lines[1::2]] for axes in panels]
    assert points == [[[90, 0], [70, 1], [85, 2], [88, 3]], [[40, 0], [65, 1], [75, 2], [78, 3]]]
    names = [label.get_text() for label in panels[1].get_yticklabels()]
    assert names == ["Base", "Stylized", "Mixed", "DANN"]
    assert list(panels[0].lines[0].get_xdata()) == [85, 92]


def test_rows_look_different_and_no_title_names_another_model_than_theirs(study):
    frozen = study.graph().study
    assert part_title(frozen, "pets", "squeezenet1_1") == "pets, squeezenet1_1"
    other = {"variants": {"large": {"regime": "frozen", "model": "resnet18"}}}
    config = validate(study.change(grid={"regimes": list(REGIMES)[:13]}).config | other)
    frozen = frozen.model_copy(update={"config": config})
    assert part_title(frozen, "pets", "squeezenet1_1") == "pets"
    assert len({look["color"] for look in charts.line_styles(config.rows).values()}) == 14


def test_the_trade_off_plots_stylized_against_in_distribution_accuracy(results, summary):
    (axes,) = accuracies.tradeoff_figure(results[0], summary).axes
    across, up, *_ = (line.get_xydata().tolist() for line in axes.lines)
    assert (across, up) == ([[85, 40], [92, 40]], [[90, 35], [90, 42]])
    points = [line.get_xydata().tolist() for line in axes.lines[2::3]]
    assert points == [[[90, 40]], [[70, 65]], [[85, 75]], [[88, 78]]]


def test_the_curves_are_the_winners_histories(results):
    study, found = results
    losses = curves.learning_figure(study, found.outcomes).axes[0].lines
    histories = [pd.read_csv(each.winner.folder / records.HISTORY) for each in found.outcomes]
    assert [list(line.get_ydata()) for line in losses] == [list(h.train_loss) for h in histories]


def test_a_confusion_matrix_has_a_true_class_in_each_row():
    rows = [("a", "a", 3), ("a", "b", 1), ("b", "b", 2)]
    counts = pd.DataFrame(rows, columns=["label", "predicted", "count"])
    counts = counts.assign(dataset="pets", model="net", regime="base", test_set="base")
    image = confusion_figure(counts, "ab", *TITLES).axes[0].images[0]
    assert image.get_array().tolist() == [[75, 25], [0, 100]]
    numbers = {text.get_position(): text.get_text() for text in image.axes.texts}
    assert numbers == {(0, 0): "3", (1, 0): "1", (1, 1): "2"}


def test_each_example_stands_above_its_stylized_version():
    original, crop, stylized = map(picture, range(3))
    top, _, bottom = examples_figure({"pets": [("cat", [original, crop, stylized])]}).axes
    assert top.get_title() == "cat"
    assert top.images[0].get_array().tobytes() == original.tobytes()
    assert bottom.images[0].get_array().tobytes() == stylized.tobytes()


def test_confusion_matrices_of_5000_classes_stay_small():
    classes = [f"c{n:04d}" for n in range(5000)]
    counts = pd.DataFrame({"label": classes, "predicted": classes, "count": 1})
    counts = counts.assign(dataset="pets", model="net", regime="base", test_set="base")
    tracemalloc.start()
    image = confusion_figure(counts, classes, *TITLES).axes[0].images[0].get_array()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000**2  # a byte for each pair of classes
    assert (image.diagonal() == 100).all()


def test_a_page_gets_each_panel_whole_and_nothing_of_its_neighbour(study, monkeypatch):
    frozen = study.graph().study
    monkeypatch.chdir(study.folder)
    figure, panels = charts.panels(4, 1)
    colours = [(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 0, 255)]
    for axes, colour in zip(panels, colours, strict=True):
        axes.set_facecolor(np.divide(colour, 255))
    boxes = charts.save(figure, "panels", frozen)
    whole = Image.open("results/figures/panels.png").convert("RGB")

    def counts(image):
        return [(np.asarray(image) == colour).all(axis=2).sum() for colour in colours]

    assert all(counts(whole))
    assert [counts(whole.crop(box)) for box in boxes] == np.diag(counts(whole)).tolist()


def test_names_that_the_font_lacks_get_stand_ins():
    assert charts.stand_ins(["猫", "chat é", "кот", "犬"]) == {"犬": "class 3", "猫": "class 4"}
