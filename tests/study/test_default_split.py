"""These tests check the default split, and what happens to finished runs when the split changes."""

import contextlib

import pytest
from support import frames, make_photos, picture, save

from shapebias.common.errors import UserError
from shapebias.report.analysis.dataset_facts import facts_of
from shapebias.study.repeats import repeat_notes


def packed(study, name="pets", **keys):
    """Pack a dataset, and return the graph, each path's split, and the data sheet's facts."""
    study.change(datasets={name: {"path": "photos", **keys}}, grid={"datasets": [name]})
    graph = study.work(lambda graph: graph.packs.values())
    with contextlib.chdir(study.folder):
        splits = {row.id: row.role for row in graph.packs[name].table().rows}
        return graph, splits, facts_of(graph, name)


def leaks_in(splits, group_of):
    """Count the splits that each group appears in beyond its first, summed over all groups."""
    pairs = {(group_of(path), split) for path, split in splits.items()}
    return len(pairs) - len({group for group, _ in pairs})


def save_videos(study, videos):
    for label in ("cat", "dog"):
        for video in range(videos):
            for frame, image in enumerate(frames((label, video), 12)):
                save(study.folder / f"photos/{label}/take{video}_{frame}.jpg", image)


@pytest.mark.parametrize(("name", "earlier"), [("pets", "grouped"), ("dvc", "plain")])
def test_resized_copies_stay_together_and_the_earlier_split_states_its_leak(study, name, earlier):
    for number in range(24):
        for side in (40, 50, 60):
            path = study.folder / f"photos/{'ab'[number % 2]}/{side}x{number}x.jpg"
            save(path, picture(number, (side, side)))
    _, splits, facts = packed(study, name)
    assert (leaks_in(splits, lambda path: path.split("x")[1]), facts["leaks"]) == (0, [])
    _, splits, facts = packed(study, name, split=earlier)
    assert leaks_in(splits, lambda path: path.split("x")[1])
    assert "inflates accuracy" in facts["leaks"][0]


def test_videos_stay_together_and_count_once_in_the_intervals(study):
    save_videos(study, 5)
    graph, splits, facts = packed(study)
    assert leaks_in(splits, lambda path: path.partition("_")[0]) == 0
    assert (facts["split"], facts["sequences"]) == ("auto", {"count": 10, "images": 120})
    with contextlib.chdir(study.folder):
        # `cat/take0` and `dog/take0` may be one video, so they count as one.
        assert len({row.cluster for row in graph.packs["pets"].table().rows}) == 5


@pytest.mark.parametrize("videos", [1, 2])
def test_too_few_videos_stop_the_study_before_any_job(study, videos):
    save_videos(study, videos)
    with pytest.raises(UserError, match=r"few independent.*video frames"):
        study.change(datasets={"pets": {"path": "photos"}}).graph()


def test_a_column_of_patients_needs_no_key(study):
    photos = make_photos(study.folder / "photos", count=20)
    rows = [f"{c}/{n}.jpg,{c},{c}{n % 5}" for c in ("cat", "dog") for n in range(20)]
    (photos / "labels.csv").write_text("\n".join(["file,label,Patient ID", *rows]))
    patients = {row.split(",")[0]: row.split(",")[2] for row in rows}
    assert leaks_in(packed(study)[1], patients.get) == 0
    assert "the column Patient ID" in packed(study, split="grouped")[2]["leaks"][0]


@pytest.mark.parametrize(("name", "earlier"), [("pets", "grouped"), ("dvc", "plain")])
def test_runs_keep_their_names_where_the_split_stays(study, name, earlier):
    make_photos(study.folder / "photos")
    default, named = (packed(study, name, split=split)[0] for split in (None, earlier))
    assert [run.output for run in default.all_runs] == [run.output for run in named.all_runs]


def test_runs_that_a_new_split_repeats_are_listed_and_kept(study):
    save_videos(study, 3)
    study.change(datasets={"pets": {"path": "photos", "split": "grouped"}})
    (run,) = study.change(grid={"regimes": ["base"]}).work(lambda g: g.all_runs).all_runs
    graph = study.change(datasets={"pets": {"split": None}}).graph()
    with contextlib.chdir(study.folder):
        reason, folder = repeat_notes(graph)
        assert "`datasets.pets.split: grouped`" in reason
        assert folder.strip() == str(run.folder)
        assert graph.packs["pets"].is_done()  # All splits share the packed images.
    graph = study.work(lambda graph: graph.all_runs)
    assert len(study.runs()) == 2
    with contextlib.chdir(study.folder):
        assert not list(repeat_notes(graph))
