"""These tests check what the report's summary says, in each state that a study can be in."""

import contextlib
import html
import re
from itertools import product
from types import SimpleNamespace

import pandas as pd
import pytest
import yaml
from stored import every_prediction_scored, store, text_of
from support import make_photos, picture, save

from shapebias.report.analysis.recommendation import RULE
from shapebias.report.figures import charts
from shapebias.report.figures.summary_figure import summary_figure
from shapebias.report.results import Results
from shapebias.report.text import labels
from shapebias.report.text.summary import NO_EXTRA_TESTS, summaries
from shapebias.spec.config.fields import merge
from shapebias.spec.config.validation import validate

BASE = {"base": 90, "stylized": 60, "sketches": 60, "cartoons": 70}
TEN = list("abcdefghij")  # With ten classes, the accuracies above are far from guessing.


@pytest.fixture
def with_extras(study, tmp_path, monkeypatch):
    """Return a study with two extra test sets, whose figures are left empty to save time."""
    save_figure = charts.save
    monkeypatch.setattr(charts, "save", lambda _, *rest: save_figure(charts.Figure((1, 1)), *rest))
    sets = {name: str(tmp_path / name) for name in ("cartoons", "sketches")}
    for name, label, number in product(sets, ("cat", "dog"), range(4)):
        save(tmp_path / name / label / f"{number}.jpg", picture((name, label, number)))
    return study.change(datasets={"pets": {"extra_tests": sets}})


def summary_of(study, classes=("cat", "dog"), base=BASE, **regimes):
    """Store the given accuracies as a study's results, and return the text of its summary."""
    study.change(grid={"regimes": ["base", *regimes]})
    rows = {name: BASE | row if isinstance(row, dict) else row for name, row in regimes.items()}
    return text_of(store(study, {"base": base, **rows}, classes) / "report.html", "answer")


def test_a_gain_is_recommended_with_its_cost_and_its_model(with_extras):
    text = summary_of(with_extras, shape={"base": 86, "sketches": 80, "cartoons": 80})
    assert "Use Shape." in text
    assert "it gains 15.0 points (+" in text
    assert "On sketches: from 60.0% to 80.0%, not bias-corrected." in text
    assert "On in-distribution images: from 90.0% to 86.0%, a loss of 4.0 points (-" in text
    assert "On stylized images: from 60.0% to 60.0%, which is not a significant change" in text
    assert RULE.format(targets="cartoons and sketches") in text
    (run,) = [path for path in with_extras.runs() if "shape" in path.parts]
    assert f"shapebias predict {run.parent.relative_to(with_extras.folder)} new_images" in text
    assert "Add `probes: [cues]`" in text

    with contextlib.chdir(with_extras.folder), every_prediction_scored():
        graph = with_extras.graph()
        panels = summary_figure(*summaries(graph.study, Results(graph))).axes
    shown = {axes.get_title().split()[0]: [t.get_text() for t in axes.texts] for axes in panels}
    wanted = {
        "In-distribution": "-4.0",
        "Stylized": "+0.0",
        "Cartoons": "+10.0",
        "Sketches": "+20.0",
    }
    assert shown == {title: [value] for title, value in wanted.items()}


def test_a_gain_on_stylized_images_does_not_hide_a_loss_on_sketches(with_extras):
    text = summary_of(with_extras, mixed={"stylized": 85, "sketches": 54})
    assert "Use Mixed" not in text
    assert "Mixed loses 6.0 points on sketches (-" in text
    assert "/base/" in text


def test_mixed_results_go_to_the_regime_without_a_loss(with_extras):
    text = summary_of(
        with_extras,
        mixed={"cartoons": 99, "sketches": 54},
        outline={"base": 70, "cartoons": 85, "sketches": 75},
        shape={"cartoons": 78, "sketches": 68},
        randconv={"cartoons": 78, "sketches": 67.75},
    )
    assert "Use Shape." in text
    assert "Its lead over RandConv is not significant." in text
    assert "Outline loses 20.0 points on in-distribution images" in text


def test_noise_recommends_nothing_new(with_extras):
    text = summary_of(with_extras, TEN, shape={"sketches": 60.5})
    assert "Keep Base. No regime has a significant gain on cartoons and sketches" in text
    assert "On sketches: 60.0% (55.1 to 64.7)." in text
    assert " loses " not in text.partition(RULE[:20])[0]


def test_a_narrow_win_among_regimes_is_reported_below_its_measured_gain(with_extras):
    gains = {"shape": 66, "mixed": 65.75, "outline": 65.5}
    text = summary_of(
        with_extras, TEN, **{name: {"sketches": gain} for name, gain in gains.items()}
    )
    assert "Use Shape." in text
    assert 0 <= float(re.search(r"it gains (\S+) points", text)[1]) < 2.9


def test_a_gain_in_top1_is_weighed_against_the_loss_in_top1(with_extras, tmp_path):
    """Check that a top-1 loss counts against a regime even if its top-5 accuracy is unchanged.

    The stored wrong predictions rank the true class second, so top-5 loses nothing.
    """
    photos = make_photos(tmp_path / "six", classes := ["cat", "dog", *"abcd"], 4)
    with_extras.change(datasets={"pets": {"path": str(photos), "metric": "top5"}})
    text = summary_of(with_extras, classes, shape={"base": 70, "sketches": 70, "cartoons": 80})
    assert "Keep Base." in text


def test_without_extra_tests_nothing_is_recommended_for_real_shifts(with_extras):
    with_extras.config["datasets"] = {
        "pets": {"path": with_extras.config["datasets"]["pets"]["path"]}
    }
    text = summary_of(with_extras, mixed={"stylized": 85})
    assert NO_EXTRA_TESTS[0] in text
    assert "Use Mixed" not in text


def test_a_model_that_only_matches_the_largest_class_is_named(with_extras):
    text = summary_of(with_extras, ["cat"] * 9 + ["dog"], shape={"sketches": 99})
    assert re.search(r"in-distribution images, Base and Shape are not \w+ better .*?\(90\.0%", text)
    assert re.search(r"On sketches, Base is \w+ worse", text)
    assert "Use Shape." not in text


def test_a_small_drop_is_stated_and_needs_no_next_step(with_extras):
    text = summary_of(with_extras, TEN, base=BASE | {"sketches": 84, "cartoons": 91})
    assert "Accuracy drops by 6 points on sketches." in text
    assert "Accuracy does not drop on cartoons." in text
    assert "Next, " not in text


def test_a_large_drop_asks_for_labels_with_lines_for_the_study_file(with_extras):
    text = summary_of(with_extras, TEN)
    assert "Accuracy drops by 30 points on sketches." in text
    assert "usable" not in text
    page = (with_extras.folder / "results/report.html").read_text()
    lines = yaml.safe_load(html.unescape(re.search("<pre>(.*?)</pre>", page, re.DOTALL)[1]))
    rows = validate(merge(with_extras.config, lines)).rows
    assert [row.regime for row in rows.values()] == ["base", "frozen_adapt"]
    assert "until you have 30 like those of cartoons and 30 like those of sketches" in text


@pytest.mark.parametrize(("enough", "count"), [(50, 30), (80, 60), (99, 120)])
def test_the_next_step_is_the_fewest_further_labels_that_are_enough(enough, count, monkeypatch):
    monkeypatch.setattr(labels, "labels_in_use", lambda *_: 10)
    curve = pd.DataFrame({"labels": [10, 30, 60, 120], "accuracy": [60, 70, 85, 90]})
    summary = SimpleNamespace(
        label_curve=curve.assign(test_set="a", low=0, high=1), study=0, dataset=0
    )
    found, sentence = labels.labels_to_get(summary, "a", enough)
    assert (found, "may take more" in sentence) == (count, enough == 99)


def test_a_drop_that_the_recommended_model_wins_back_needs_no_next_step(with_extras):
    text = summary_of(with_extras, TEN, shape={"sketches": 88, "cartoons": 88})
    assert "Accuracy drops by 30 points on sketches." in text
    assert "Next, " not in text


def test_images_that_were_set_aside_on_request_are_counted_but_not_warned_of(with_extras):
    with_extras.change(datasets={"pets": {"unlabelled": ["sketches"]}})
    with_extras.work(lambda graph: graph.packs.values())
    assert "set aside" not in summary_of(with_extras)
    assert "set aside" in (with_extras.folder / "results/tables/summary.md").read_text()


def test_a_removed_variant_loses_its_table_and_a_users_copy_stays(with_extras):
    with_extras.change(variants={"gentle": {"regime": "shape"}})
    summary_of(with_extras, gentle={})
    tables = with_extras.folder / "results/tables"
    (tables / "for_the_paper.csv").write_bytes((tables / "gentle.csv").read_bytes())
    (tables / "summary.csv").unlink()  # Snakemake deletes a job's outputs before it runs the job.
    del with_extras.config["variants"]
    summary_of(with_extras)
    assert not list(tables.glob("gentle.*"))
    assert (tables / "for_the_paper.csv").exists()


def test_where_every_model_fails_none_is_recommended(with_extras):
    low = {"sketches": 30, "cartoons": 45}
    text = summary_of(with_extras, base=BASE | low, shape=low | {"sketches": 45})
    assert text.startswith("No model is usable on cartoons.")
    assert "a drop of 60 points. The best model gets 45.0%." in text
    assert "Shape clearly beats Base, but not by enough." in text
    assert not re.search("Keep Base|Use Shape", text)


def test_one_usable_model_is_enough_and_a_missing_one_makes_the_claim_provisional(with_extras):
    low = BASE | {"sketches": 30}
    assert "No model so far is usable on sketches." in summary_of(with_extras, TEN, low, shape=None)
    assert "usable" not in summary_of(with_extras, TEN, low, shape={"sketches": 80})


@pytest.mark.parametrize(
    ("sketches", "claim"), [(30, "The likely cause is"), (90, "The data have")]
)
def test_a_shortcut_is_named_on_the_first_screen(with_extras, tmp_path, sketches, claim):
    for number in range(30):
        image = picture(("plain", number))
        save(
            tmp_path / f"own/{'cat' if number % 2 else 'dog'}/{number}.jpg",
            image.resize((70, 60)) if number % 2 else image,
        )
    with_extras.change(datasets={"pets": {"path": str(tmp_path / "own")}}).work(
        lambda g: g.packs.values()
    )
    text = summary_of(with_extras, base=BASE | {"sketches": sketches, "cartoons": 90})
    assert re.search(f"{claim} a shortcut.*'cat' and 'dog' can be told from the size", text)
    assert "shapebias run splits" in text


def test_unfinished_and_diverged_runs_are_named(with_extras):
    text = summary_of(with_extras, mixed=None, dann="diverged", shape={"sketches": 80})
    for words in ("Mixed has no result: missing.", "DANN has no result: diverged.", "Use Shape."):
        assert words in text
    assert "This is provisional" in text


def test_without_a_base_result_nothing_is_recommended(with_extras):
    text = summary_of(with_extras, base="diverged", shape={})
    assert "No regime is recommended. Base has no result" in text
    assert "shapebias predict" not in text


def test_several_datasets_models_and_seeds_open_with_an_overview(with_extras, inputs):
    with_extras.change(
        datasets={"more": {"path": str(inputs / "photos")}},
        models={
            "second": {
                "architecture": "squeezenet1_1",
                **with_extras.config["models"]["squeezenet1_1"],
            }
        },
        grid={
            "datasets": ["pets", "more"],
            "models": ["squeezenet1_1", "second"],
            "seeds": [0, 1, 2],
        },
    )
    text = summary_of(with_extras, shape={"sketches": 80, "cartoons": 80})
    assert "pets, second not measured Shape cartoons and sketches +15.0 [" in text
    assert "more, second not measured Base in-distribution images" in text
    assert text.count("shapebias predict") == text.count("/seed0 exported") == 4
    assert "not training noise" not in text
    assert "no result" not in (with_extras.folder / "results/tables/summary.md").read_text()


def test_each_panel_of_a_figure_shows_its_own_datasets_test_sets(with_extras, inputs):
    own = {"field": with_extras.config["datasets"]["pets"]["extra_tests"]["cartoons"]}
    with_extras.change(
        datasets={"more": {"path": str(inputs / "photos"), "extra_tests": own}},
        grid={"datasets": ["pets", "more"], "regimes": ["base"]},
        styles={"test": False},
    )
    store(with_extras, {"base": BASE | {"field": 55}})
    with contextlib.chdir(with_extras.folder), every_prediction_scored():
        graph = with_extras.graph()
        summary = Results(graph).frames["summary"]
    panels = charts.tradeoff_figure(graph.study, summary).axes
    points = [axes.containers[0].lines[0].get_xydata().round().tolist() for axes in panels]
    assert points == [[[90, 70]], [[90, 55]]]
    (legend,) = charts.accuracy_figure(graph.study, summary).legends
    assert [text.get_text() for text in legend.texts][1:] == ["Cartoons or field", "Sketches"]


def test_the_overview_recommends_no_model_where_all_fail(with_extras, inputs):
    with_extras.change(
        datasets={"more": {"path": str(inputs / "photos")}}, grid={"datasets": ["pets", "more"]}
    )
    low = {"sketches": 30, "cartoons": 45}
    text = summary_of(with_extras, base=BASE | low, shape=low | {"sketches": 45})
    assert "not measured none is usable cartoons and sketches more," in text


def test_rejects_and_leaks_reach_the_page_and_the_data_sheet(with_extras, tmp_path):
    photos = make_photos(tmp_path / "own")
    (photos / "cat/cut.jpg").write_bytes(b"\xff\xd8\xff")
    cartoons = {"cartoons": str(make_photos(tmp_path / "copies", count=2))}
    with_extras.change(
        datasets={"pets": {"path": str(photos), "extra_tests": cartoons}},
        grid={"regimes": ["base"]},
    ).publish()
    page, sheet = (
        with_extras.folder / "results" / n for n in ("report.html", "data/pets/datasheet.html")
    )
    manifest = with_extras.table("data/pets/manifest.csv")
    seen = (manifest.path.str.contains("/[01].jpg") & (manifest.split != "test")).sum()
    assert f"scored on {4 - seen} of the 4 images of cartoons" in text_of(page, "answer")
    assert "images of sketches" not in text_of(page)
    assert "Rejected images: 1" in text_of(page, "data")
    assert "Extra test set: sketches Of its 8 images, 8 are scored" in text_of(sheet)


def test_the_choice_also_compares_across_the_grids_models(with_extras):
    with_extras.change(grid={"models": ["squeezenet1_1", "resnet34"]})
    text = summary_of(with_extras, shape={"sketches": 85, "cartoons": 85})
    assert re.search(r"Across all models on pets, the choice is Shape with \w+\. After", text)
    assert "over Base with squeezenet1_1 on cartoons and sketches" in text
