"""What the first screen says, in each state that a study can be in."""

import contextlib
import re

import pytest
from stored import store, text_of
from support import make_photos, picture, save

from shapebias.report.figures import charts
from shapebias.report.figures.answer_figure import answer_figure
from shapebias.report.results import Results
from shapebias.report.text.answer import answers

BASE = {"base": 90, "stylized": 60, "sketches": 60, "cartoons": 70}


@pytest.fixture
def drawn(study, tmp_path, monkeypatch):
    """A study with two extra test sets. Its pages have empty figures, which are slow to draw."""
    save_figure = charts.save
    monkeypatch.setattr(charts, "save", lambda _, *rest: save_figure(charts.Figure((1, 1)), *rest))
    sets = {n: str(make_photos(tmp_path / n, count=2)) for n in ("cartoons", "sketches")}
    return study.change(datasets={"pets": {"extra_tests": sets}})


def first_screen(study, classes=("cat", "dog"), base=BASE, **regimes):
    study.change(grid={"regimes": ["base", *regimes]})
    rows = {name: BASE | row if isinstance(row, dict) else row for name, row in regimes.items()}
    return text_of(store(study, {"base": base, **rows}, classes) / "report.html", "answer")


def test_a_gain_is_recommended_with_its_cost_and_its_model(drawn):
    text = first_screen(drawn, shape={"base": 86, "sketches": 80, "cartoons": 80})
    assert "Use Shape. Allowing for this choice, it gains 15.0 points (+" in text
    assert "On sketches: 60.0% to 80.0%, as measured." in text
    assert "On in-distribution images: 90.0% to 86.0%, a loss of 4.0 points (-" in text
    assert "On stylized images: 60.0% to 60.0%, which the data cannot tell from no change" in text
    assert "This choice looked at test data" in text
    (run,) = [path for path in drawn.runs() if "shape" in path.parts]
    assert f"shapebias predict {run.parent.relative_to(drawn.folder)} new_photos" in text
    assert "Add `probes: [cues]`" in text

    with contextlib.chdir(drawn.folder):
        graph = drawn.graph()
        panels = answer_figure(*answers(graph.study, Results(graph))).axes
    shown = {axes.get_title(): [text.get_text() for text in axes.texts] for axes in panels}
    wanted = {
        "In-distribution\nimages": "-4.0",
        "Stylized images": "+0.0",
        "Cartoons": "+10.0",
        "Sketches": "+20.0",
    }
    assert shown == {title: [value] for title, value in wanted.items()}


def test_a_gain_on_stylized_photos_does_not_hide_a_loss_on_sketches(drawn):
    text = first_screen(drawn, mixed={"stylized": 85, "sketches": 54})
    assert "Keep Base." in text
    assert "Mixed loses 6.0 points on sketches (-" in text
    assert "/base/" in text


def test_mixed_results_go_to_the_regime_without_a_loss(drawn):
    text = first_screen(
        drawn,
        mixed={"cartoons": 99, "sketches": 54},
        outline={"base": 70, "cartoons": 85, "sketches": 75},
        shape={"cartoons": 78, "sketches": 68},
        randconv={"cartoons": 78, "sketches": 67.75},
    )
    assert "Use Shape." in text
    assert "The data cannot tell it from RandConv." in text
    assert "Outline loses 20.0 points on in-distribution images" in text


def test_noise_recommends_nothing_new(drawn):
    text = first_screen(drawn, shape={"sketches": 60.5})
    assert "Keep Base. No regime has shown a clear gain on cartoons and sketches" in text
    assert "On sketches: 60.0% (55.1 to 64.7)." in text
    assert " loses " not in text.partition("A regime is recommended")[0]


def test_a_narrow_win_among_regimes_is_reported_below_its_measured_gain(drawn):
    gains = {"shape": 66, "mixed": 65.75, "outline": 65.5}
    text = first_screen(drawn, **{name: {"sketches": gain} for name, gain in gains.items()})
    assert "Use Shape." in text
    assert 0 <= float(re.search(r"it gains (\S+) points", text)[1]) < 2.9


def test_a_gain_in_top1_is_weighed_against_the_loss_in_top1(drawn, tmp_path):
    """The stored wrong predictions have the true class second, so top-5 loses nothing."""
    photos = make_photos(tmp_path / "six", classes := ["cat", "dog", *"abcd"], 4)
    drawn.change(datasets={"pets": {"path": str(photos), "metric": "top5"}})
    text = first_screen(drawn, classes, shape={"base": 70, "sketches": 70, "cartoons": 80})
    assert "Keep Base." in text


def test_without_extra_tests_nothing_is_recommended_for_real_shifts(drawn):
    drawn.config["datasets"] = {"pets": {"path": drawn.config["datasets"]["pets"]["path"]}}
    text = first_screen(drawn, mixed={"stylized": 85})
    assert "No recommendation for real shifts is possible without real shifted images" in text
    assert "Use Mixed" not in text


def test_a_model_that_only_matches_the_largest_class_is_named(drawn):
    text = first_screen(drawn, ["cat"] * 9 + ["dog"], shape={"sketches": 99})
    assert (
        "On in-distribution images, Base and Shape are not clearly better than always predicting "
        "the largest class (90.0% in top-1)" in text
    )
    assert "On sketches, Base is clearly worse" in text
    assert "Keep Base." in text


def test_unfinished_and_diverged_runs_are_named(drawn):
    text = first_screen(drawn, mixed=None, dann="diverged", shape={"sketches": 80})
    for words in ("Mixed has no result: missing.", "DANN has no result: diverged.", "Use Shape."):
        assert words in text
    assert "This is provisional" in text


def test_without_a_base_result_nothing_is_recommended(drawn):
    text = first_screen(drawn, base="diverged", shape={})
    assert "No regime is recommended. Base has no result" in text
    assert "shapebias predict" not in text


def test_several_datasets_models_and_seeds_open_with_an_overview(drawn, inputs):
    drawn.change(
        datasets={"more": {"path": str(inputs / "photos")}},
        models={
            "twin": {"architecture": "squeezenet1_1", **drawn.config["models"]["squeezenet1_1"]}
        },
        grid={
            "datasets": ["pets", "more"],
            "models": ["squeezenet1_1", "twin"],
            "seeds": [0, 1, 2],
        },
    )
    text = first_screen(drawn, shape={"sketches": 80, "cartoons": 80})
    assert "pets, twin not measured Shape cartoons and sketches +15.0 [" in text
    assert "more, twin not measured Base in-distribution images" in text
    assert text.count("shapebias predict") == text.count("/seed0 ") == 4
    assert "not training noise" not in text


def test_rejects_and_leaks_reach_the_page_and_the_data_sheet(drawn, tmp_path):
    photos = make_photos(tmp_path / "own")
    (photos / "cat/cut.jpg").write_bytes(b"\xff\xd8\xff")
    for number in range(2):  # cartoons are the very photos; sketches are new
        for label in ("cat", "dog"):
            save(tmp_path / f"sketches/{label}/{number}.jpg", picture(("new", label, number)))
    drawn.change(datasets={"pets": {"path": str(photos)}}, grid={"regimes": ["base"]}).publish()
    page, sheet = (
        drawn.folder / "results" / n for n in ("report.html", "data/pets/datasheet.html")
    )
    manifest = drawn.table("data/pets/manifest.csv")
    seen = (manifest.path.str.contains("/[01].jpg") & (manifest.split != "test")).sum()
    assert f"scored on {4 - seen} of the 4 images of cartoons" in text_of(page, "answer")
    assert "images of sketches" not in text_of(page)
    assert "Rejected images: 1" in text_of(page, "data")
    assert "Extra test set: sketches Of its 4 images, 4 are scored" in text_of(sheet)
