"""These tests check which target images a study uses, and that none of them is tested on."""

import contextlib
import shutil

import pytest
import timm
import yaml
from safetensors.torch import save_file
from support import frames, make_photos, picture, save

from shapebias.common.errors import UserError
from shapebias.spec.config.validation import validate
from shapebias.study.grid import Cell


def make_field(root, count=8):
    for tint, label in enumerate(("cat", "dog")):
        for number in range(count):
            save(root / label / f"{number}.png", picture(("field", label, number), tint=tint))
    return root


@pytest.fixture
def shifted(study):
    make_field(study.folder / "field")
    pets = {"extra_tests": {"field": "field"}}
    return study.change(datasets={"pets": pets}, grid={"regimes": ["base"]}, styles={"test": False})


def chosen(study, key, **keys):
    target = study.change(datasets={"pets": keys}).graph().study.targets_of("pets")[key]
    return {path for files in target.files.values() for path in files}


def table_of(study):
    with contextlib.chdir(study.folder):
        return study.graph().packs["pets"].table()


def scored(study):
    return {row.path for row in table_of(study).scored("extra_field")}


def test_a_set_is_divided_into_unlabelled_validation_and_test_images(shifted):
    half = chosen(shifted, "unlabelled", unlabelled="field")
    validation = chosen(shifted, "validation", validation={"field": 4})
    assert chosen(shifted, "unlabelled") == half
    tested = scored(shifted)
    assert (len(half), len(validation), len(tested), len(half | validation | tested)) == (
        8,
        4,
        4,
        16,
    )
    assert chosen(shifted.change(seed=1), "unlabelled") != half


def test_copies_and_frames_stay_in_one_half(shifted):
    shutil.rmtree(shifted.folder / "field")
    for video in range(6):
        for number, image in enumerate(frames(video, 8)):
            save(shifted.folder / f"field/{('cat', 'dog')[video % 2]}/v{video}_{number}.png", image)
    half = chosen(shifted, "unlabelled", unlabelled=["field"])
    used, tested = ({path.partition("_")[0] for path in paths} for paths in (half, scored(shifted)))
    assert (len(used), len(tested), used & tested) == (3, 3, set())


def test_the_half_does_not_depend_on_the_labels(shifted):
    def identity():
        return (
            shifted.change(datasets={"pets": {"unlabelled": ["field"]}})
            .graph()
            .study.targets["pets"]["unlabelled"]
            .spec
        )

    before = identity()
    for number in range(3):
        (shifted.folder / f"field/cat/{number}.png").rename(
            shifted.folder / f"field/dog/x{number}.png"
        )
    assert identity() == before


def test_a_folder_gives_way_to_the_extra_tests_and_the_test_split_to_it(shifted, inputs):
    save(shifted.folder / "new/small.jpg", picture(("field", "cat", 0), tint=0).resize((40, 34)))
    shutil.copytree(inputs / "photos/cat", shifted.folder / "new/old")
    assert chosen(shifted, "unlabelled", unlabelled="new") == {f"old/{n}.jpg" for n in range(12)}
    assert len(scored(shifted)) == 16
    tested = table_of(shifted).split("test")
    assert {(row.label, bool(row.cause)) for row in tested} == {("cat", True), ("dog", False)}


def test_a_folder_for_validation_is_left_out_of_the_tests(shifted):
    for name in ("cat/0.png", "dog/0.png"):
        (shifted.folder / "few" / name).parent.mkdir(parents=True)
        shutil.copy(shifted.folder / "field" / name, shifted.folder / "few" / name)
    assert scored(shifted.change(datasets={"pets": {"validation": "few"}})).isdisjoint(
        chosen(shifted, "validation")
    )
    (run,) = shifted.work(lambda graph: graph.all_runs).all_runs
    assert run.spec.target_validation.count == 2
    with contextlib.chdir(shifted.folder):
        assert run.record()["val_top1"] in (0, 50, 100)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"unlabelled": "./field"}, r"write `unlabelled: \[field\]`"),
        ({"unlabelled": ["feild"]}, "Did you mean 'field'"),
        ({"unlabelled": "nowhere"}, "datasets.pets.unlabelled: .* does not exist"),
        ({"unlabelled": []}, "at least one"),
        ({"validation": "./field"}, "write `validation: {field: 30}`"),
        ({"validation": ["field"]}, "a number of images"),
        ({"validation": {"field": 16}}, "too few to test"),
    ],
)
def test_a_mistake_names_its_cause(shifted, keys, message):
    with pytest.raises(UserError, match=message):
        shifted.change(datasets={"pets": keys}).graph()


def test_validation_images_must_be_new_and_used(shifted, inputs):
    with pytest.raises(UserError, match=r"validation: 24 .*the dataset"):
        shifted.change(datasets={"pets": {"validation": str(inputs / "photos")}}).graph()
    with pytest.raises(UserError, match="would be ignored"):
        shifted.change(train={"validate_on": "shifted"}).graph()


def test_labelled_images_are_drawn_from_several_videos_of_each_class(shifted):
    shutil.rmtree(shifted.folder / "field")
    for video in range(10):
        for number, image in enumerate(frames(video, 8)):
            save(shifted.folder / f"field/{('cat', 'dog')[video % 2]}/v{video}_{number}.png", image)
    drawn = chosen(shifted, "validation", validation={"field": 10})
    used, tested = (
        {path.partition("_")[0] for path in paths} for paths in (drawn, scored(shifted))
    )
    assert (len(drawn), len(used), len(tested), used & tested) == (10, 5, 5, set())
    assert {path[:3] for path in drawn} == {"cat", "dog"}


def test_a_transformer_of_its_own_size_alone_reaches_its_tables(study):
    name = "test_vit.r160_in1k"
    save_file(timm.create_model(name).state_dict(), study.folder / "vit.safetensors")
    study.change(
        models={name: {"weights": "vit.safetensors"}},
        grid={"models": ["squeezenet1_1", "resnet34"], "regimes": ["large"]},
        variants={"large": {"regime": "frozen", "model": name, "train": {"image_size": 64}}},
        probes=["separability"],
    ).publish()
    (row,) = study.table("tables/summary.csv").itertuples()
    assert (row.model, row.state, bool(row.cropped_accuracy)) == (name, "final", True)


def test_adapt_asks_for_unlabelled_images(shifted):
    with pytest.raises(UserError, match=r"Set datasets\.pets\.unlabelled"):
        shifted.change(grid={"regimes": ["adapt"]}).graph()


def test_a_variant_with_its_own_model_and_size_is_trained_once(shifted, inputs):
    own = {"regime": "base", "model": "resnet18", "train": {"image_size": 64}}
    shifted.change(
        models={"resnet18": {"weights": str(inputs / "resnet18.pth")}},
        grid={"models": ["squeezenet1_1", "resnet34"]},
        variants={"large": own},
    )
    graph = shifted.graph()
    assert [cell[1:] for cell in graph.cells if cell.regime == "large"] == [("resnet18", "large")]
    jobs = graph.jobs_of(Cell("pets", "resnet18", "large"))
    assert jobs.runs[0].spec.image_size == 64


@pytest.mark.parametrize(
    ("gpus", "sbatch", "flags", "is_for_gpus"),
    [
        ("", None, [], False),
        ("0", None, [], True),
        ("", "/usr/bin/sbatch", [], True),
        ("", None, ["--gpu"], True),
        ("0", None, ["--no-gpu"], False),
    ],
)
def test_init_sizes_the_study_for_the_machine(
    cli, tmp_path, monkeypatch, gpus, sbatch, flags, is_for_gpus
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", gpus)
    monkeypatch.setattr("shutil.which", lambda _: sbatch)
    cli("init", "study", "--data", tmp_path, *flags)
    config = validate(yaml.safe_load((tmp_path / "study/study.yaml").read_text()))
    found = config.train.image_size == 224, bool(config.probes), "shape" in config.rows
    assert found == (is_for_gpus,) * 3


def test_init_writes_a_study_for_the_users_folders(cli, tmp_path):
    data, field = make_photos(tmp_path / 'my: "photos"'), make_field(tmp_path / "2024")
    cli(
        "init",
        "study",
        "--data",
        data,
        "--extra-test",
        "2024",
        "--unlabelled",
        field,
        "--labelled",
        field,
        "--gpu",
    )
    config = validate(yaml.safe_load((tmp_path / "study/study.yaml").read_text()))
    assert list(config.rows)[:5] == ["frozen", "base", "color_jitter", "shape", "adapt"]
    assert [row.model for row in config.rows.values() if row.model] == ["clip", "dino", "dino+clip"]
    assert config.datasets["my_photos"].labelled == {"2024": 30}
    cli("init", "few", "--data", data, "--labelled", field)
    few = validate(yaml.safe_load((tmp_path / "few/study.yaml").read_text()))
    assert (few.datasets["my_photos"].labelled, "adapt" in few.rows) == (field, True)
    entry = config.datasets["my_photos"]
    assert (entry.path, entry.extra_tests, entry.unlabelled) == (data, {"2024": field}, ("2024",))
    cli("init", "plain", "--data", data)
    assert "adapt" not in validate(yaml.safe_load((tmp_path / "plain/study.yaml").read_text())).rows
