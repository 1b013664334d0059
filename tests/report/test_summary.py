"""What the report's first screen says, in each state that a study can be in."""

import contextlib
import html
import re
from itertools import product

import pandas as pd
import pytest
import yaml
from stored import check_statistics, every_prediction_scored, store, text_of
from support import make_photos, picture, save

from shapebias.common.errors import UserError
from shapebias.report.figures import accuracies, charts
from shapebias.report.results import Results
from shapebias.report.text import answer_text
from shapebias.report.text.causes import ALIKE
from shapebias.report.text.shifts import labels_to_get
from shapebias.spec.config.fields import merge
from shapebias.spec.config.validation import validate
from shapebias.study.storage.stamps import stamp

BASE = {"base": 90, "stylized": 60, "sketches": 60, "cartoons": 70}
LOW = {"accuracy": 52}
TEN = list("abcdefghij")  # With ten classes, the accuracies above are far from guessing.


@pytest.fixture
def with_extras(study, tmp_path, monkeypatch):
    """Return a study with two extra test sets, whose figures are left empty to save time."""
    monkeypatch.setattr(charts, "save", lambda *_: [])
    sets = {name: str(tmp_path / name) for name in ("cartoons", "sketches")}
    for name, label, number in product(sets, ("cat", "dog"), range(4)):
        save(tmp_path / name / label / f"{number}.jpg", picture((name, label, number)))
    return study.change(datasets={"pets": {"extra_tests": sets}})


def summary_of(study, classes=("cat", "dog"), base=BASE, good_enough=None, **regimes):
    """Store the given accuracies as a study's results, and return the text of its first section.

    Whatever that says, the methods text must fit the tables, and no backtick may show.
    """
    study.change(grid={"regimes": ["base", *regimes]})
    study.change(datasets={"pets": {"good_enough": good_enough or {}}})
    rows = {name: BASE | row if isinstance(row, dict) else row for name, row in regimes.items()}
    results = store(study, {"base": base, **rows}, classes)
    check_statistics(results)
    assert "`" not in text_of(results / "report.html")
    return text_of(results / "report.html", "answer")


def answer_of(study):
    return next(pd.read_csv(study.folder / "results/tables/answer.csv").itertuples())


def named_in(sentence):
    """Return the rows, test sets and percentages that a sentence names, in their order."""
    return re.findall(r"Base|Shape|RandConv|squeezenet1_1|cartoons|sketches|[\d.]+%", sentence)


def test_a_gain_is_recommended_with_its_numbers_and_one_command(with_extras):
    text = summary_of(with_extras, shape={"base": 86, "sketches": 80, "cartoons": 80})
    assert re.findall(r"(\d+) (?:models|images|classes)", text)[:3] == ["2", "16", "2"]
    answer = answer_of(with_extras)
    assert f"Use Shape. {answer.evidence}" in text
    scores, unsure = map(named_in, answer.evidence.split(". "))
    assert scores == ["80.0%", "cartoons", "80.0%", "sketches"]
    assert unsure == ["cartoons", "sketches", "80%"]
    assert re.search(r"Shape squeezenet1_1 ✓ 80.0 \S+ \S+ ✓ 80.0 \S+ \S+ 86.0 ", text)
    assert (answer.least_accuracy, answer.gain) == pytest.approx((80, 15), abs=0.05)
    (run,) = [path for path in with_extras.runs() if "shape" in path.parts]
    assert re.findall(r"shapebias \w+ (\S+)", text) == [answer.run]
    assert with_extras.folder / answer.run == run.parent

    with contextlib.chdir(with_extras.folder), every_prediction_scored():
        graph = with_extras.graph()
        panels = accuracies.gains_figure(*Results(graph).parts()).axes
    shown = {axes.get_title().split()[0]: [t.get_text() for t in axes.texts] for axes in panels}
    wanted = {
        "in-distribution": "-4.0",
        "stylized": "+0.0",
        "cartoons": "+10.0",
        "sketches": "+20.0",
    }
    assert shown == {title: [value] for title, value in wanted.items()}


def test_a_gain_on_stylized_images_does_not_hide_a_loss_on_sketches(with_extras):
    assert "Use Base." in summary_of(
        with_extras, good_enough=LOW, mixed={"stylized": 85, "sketches": 54}
    )


def test_mixed_results_go_to_the_regime_without_a_loss(with_extras):
    text = summary_of(
        with_extras,
        good_enough=LOW,
        mixed={"cartoons": 99, "sketches": 54},
        outline={"base": 70, "cartoons": 85, "sketches": 75},
        shape={"cartoons": 78, "sketches": 68},
        randconv={"cartoons": 78, "sketches": 67.75},
    )
    assert "Use Shape." in text
    (rivals,) = (
        line for line in answer_of(with_extras).evidence.split(". ") if "not signif" in line
    )
    assert named_in(rivals) == ["RandConv"]


def test_noise_recommends_nothing_new(with_extras):
    assert "Use Base." in summary_of(with_extras, TEN, good_enough=LOW, shape={"sketches": 60.5})


def test_a_narrow_win_among_regimes_is_reported_below_its_measured_gain(with_extras):
    gains = {"shape": 66, "mixed": 65.75, "outline": 65.5}
    rows = {name: {"sketches": gain} for name, gain in gains.items()}
    assert "Use Shape." in summary_of(with_extras, TEN, good_enough=LOW, **rows)
    assert 0 <= answer_of(with_extras).gain < 2.9


def test_a_gain_in_top1_is_weighed_against_the_loss_in_top1(with_extras, tmp_path):
    """The stored wrong predictions rank the true class second, so top-5 loses nothing."""
    photos = make_photos(tmp_path / "six", classes := ["cat", "dog", *"abcd"], 4)
    with_extras.change(datasets={"pets": {"path": str(photos), "metric": "top5"}})
    shape = {"base": 70, "sketches": 70, "cartoons": 80}
    assert "Use Base." in summary_of(with_extras, classes, good_enough=LOW, shape=shape)


def test_without_extra_tests_nothing_is_recommended_for_real_shifts(with_extras):
    pets = with_extras.config["datasets"]["pets"]
    with_extras.config["datasets"] = {"pets": {"path": pets["path"]}}
    text = summary_of(with_extras, mixed={"stylized": 85})
    answer = answer_of(with_extras)
    assert (answer.regime, answer.is_good_enough) == ("base", True)
    assert "in-distribution" in answer.verdict
    assert answer_text.NO_SHIFTED_SET.replace("`", "") in text.replace(" .", ".")


def test_a_model_that_only_matches_the_largest_class_is_not_good_enough(with_extras):
    text = summary_of(with_extras, ["cat"] * 9 + ["dog"], shape={"sketches": 99, "cartoons": 89})
    answer = answer_of(with_extras)
    assert (answer.is_good_enough, named_in(answer.verdict)) == (False, ["cartoons"])
    assert named_in(answer.evidence)[-2:] == ["cartoons", "90.0%"]
    assert f"{answer.verdict} {answer.evidence}" in text
    worse = [named_in(line) for line in answer.warnings.splitlines() if "worse" in line]
    assert ["sketches", "Base", "90.0%"] in worse


def test_two_models_that_each_pass_one_set_are_no_answer(with_extras):
    text = summary_of(with_extras, shape={"sketches": 85}, mixed={"cartoons": 85})
    answer = answer_of(with_extras)
    assert (answer.is_good_enough, named_in(answer.verdict)) == (False, ["cartoons", "sketches"])
    assert "at once" in text


def test_a_winner_that_fails_one_set_gives_way_and_no_gain_is_claimed(with_extras):
    rows = {"shape": {"sketches": 75, "cartoons": 99}, "mixed": {"sketches": 81, "cartoons": 81}}
    assert "Use Mixed." in summary_of(with_extras, **rows)
    assert pd.isna(answer_of(with_extras).gain)


def test_a_weak_class_is_marked_and_fails_a_least_recall(with_extras):
    classes = ["cat", "dog"] * 180 + ["fox"] * 40  # The last images are the wrong ones.
    base = dict.fromkeys(BASE, 99) | {"sketches": 92}
    text = summary_of(with_extras, classes, base)
    assert "Use Base." in text
    (recall,) = re.findall(r"fox: (\d+)% of 40", text)
    classes_table = with_extras.table("tables/per_class.csv").set_index(["test_set", "label"])
    assert int(recall) == round(float(classes_table.top1["sketches", "fox"])) < 50
    summary_of(with_extras, classes, base, {"recall": 50})
    answer = answer_of(with_extras)
    assert (answer.is_good_enough, named_in(answer.verdict)) == (False, ["sketches"])
    assert "recall of fox" in answer.evidence


def test_another_number_for_good_enough_renews_the_report_and_no_run(with_extras):
    before = with_extras.graph()
    after = with_extras.change(datasets={"pets": {"good_enough": {"accuracy": 70}}}).graph()
    assert [run.output for run in before.all_runs] == [run.output for run in after.all_runs]
    with contextlib.chdir(with_extras.folder):
        assert stamp(before, "tables") != stamp(after, "tables")
    with pytest.raises(UserError, match=r"good_enough\.recall is in percent"):
        with_extras.change(datasets={"pets": {"good_enough": {"recall": 0.8}}}).graph()


def test_a_small_drop_is_stated_and_needs_no_next_step(with_extras):
    text = summary_of(with_extras, TEN, base=BASE | {"sketches": 84, "cartoons": 91})
    assert ("from 90.0% to 84.0%" in text, "no drop" in text) == (True, True)
    assert "Next step" not in text


def test_a_cause_whose_undoing_is_enough_leads_to_its_repair(with_extras):
    text = summary_of(with_extras, TEN, base=BASE | {"recoloured": 88})
    assert text.count("cause is colour") == text.count("already gives 88%") == 2
    assert "Label" not in text
    first = with_extras.table("tables/causes.csv").groupby("test_set").first()
    assert list(first.cause + first.named + first.points_won_back) == [
        "colourTrue18.0",
        "colourTrue28.0",
    ]


def test_a_large_drop_asks_for_labels_with_lines_for_the_study_file(with_extras):
    text = summary_of(with_extras, TEN)
    assert text.count("differ in content") == 2
    page = (with_extras.folder / "results/report.html").read_text()
    lines = yaml.safe_load(html.unescape(re.search("<pre>(datasets.*?)</pre>", page, re.DOTALL)[1]))
    rows = validate(merge(with_extras.config, lines)).rows
    assert [row.regime for row in rows.values()] == ["base", "frozen_adapt"]
    assert text.count("Label 30 random images") == 2


@pytest.mark.parametrize(("enough", "count"), [(50, 30), (80, 60), (99, 120)])
def test_the_next_step_is_the_fewest_further_labels_that_are_enough(enough, count):
    curve = pd.DataFrame({"labels": [10, 30, 60, 120], "accuracy": [60, 70, 85, 90]})
    found, sentence = labels_to_get(curve.assign(test_set="a", low=0, high=1), "a", 10, enough)
    assert (found, "may take more" in sentence) == (count, enough == 99)


def test_a_drop_that_the_recommended_model_wins_back_needs_no_next_step(with_extras):
    text = summary_of(with_extras, TEN, shape={"sketches": 88, "cartoons": 88})
    assert "falls by 30 points" in text
    assert "Next step" not in text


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
    answer = answer_of(with_extras)
    assert (answer.is_good_enough, answer.regime) == (False, "shape")
    assert "cartoons or sketches. Shape" in text
    assert "Andrews" not in (with_extras.folder / "results/methods.md").read_text()


@pytest.mark.parametrize(("sketches", "is_cause"), [(30, True), (90, False)])
def test_a_shortcut_is_named_on_the_first_screen(with_extras, tmp_path, sketches, is_cause):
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
    assert len(re.findall(r"'cat' and 'dog'[a-z ]+size", text)) == 1
    assert ("is a shortcut" in text) == is_cause
    assert ALIKE in text


def test_unfinished_and_diverged_runs_are_named(with_extras):
    shape = {"sketches": 80, "cartoons": 80}
    text = summary_of(with_extras, mixed=None, dann="diverged", shape=shape)
    for words in ("squeezenet1_1 missing", "squeezenet1_1 diverged", "Use Shape.", "provisional"):
        assert words in text


def test_without_a_base_result_a_model_that_is_good_enough_is_used(with_extras):
    assert "Use Shape." in summary_of(with_extras, base="diverged", good_enough=LOW, shape={})


def test_without_any_result_there_is_no_command(with_extras):
    text = summary_of(with_extras, base=None, shape=None)
    answer = answer_of(with_extras)
    assert (answer.is_good_enough, pd.isna(answer.run), answer.verdict in text) == (
        False,
        True,
        True,
    )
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
    pets, more = with_extras.table("tables/answer.csv").verdict
    assert (named_in(pets), named_in(more)) == (
        ["Shape", "squeezenet1_1"],
        ["Base", "squeezenet1_1"],
    )
    assert f"pets {pets} 80% +" in text
    assert f"more {more} 80" in text
    assert "in-distribution" in more
    assert text.count("shapebias predict") == text.count("/seed0 new_images") == 2
    assert "training noise" not in text_of(with_extras.folder / "results/report.html")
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
        summary = Results(graph).frame("summary")
    panels = accuracies.tradeoff_figure(graph.study, summary).axes
    points = [axes.lines[-1].get_xydata().round().tolist() for axes in panels]
    assert points == [[[90, 70]], [[90, 60]], [[90, 55]]]
    panels = accuracies.accuracy_figure(graph.study, summary).axes
    shown = {axes.get_title().split("\n")[1]: axes.texts[0].get_text() for axes in panels}
    assert shown == {
        "in-distribution images": "90.0",
        "cartoons": "70.0",
        "sketches": "60.0",
        "field": "55.0",
    }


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
    assert re.search(rf"{4 - seen} of the 4 \D*cartoons", text_of(page, "caveats"))
    outside_methods = text_of(page).replace(text_of(page, "methods"), "")
    assert outside_methods.count("images of cartoons") == outside_methods.count("one seed") == 1
    assert "images of sketches" not in text_of(page)
    assert "Rejected images: 1" in text_of(page, "data")
    assert re.search(r"set: sketches\D+(\d+)\D+(\d+)", text_of(sheet)).groups() == ("8", "8")
