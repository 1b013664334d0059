"""The methods text reflects every setting that affects a result."""

import contextlib
import re
import typing
from functools import reduce

import pytest
from pydantic import BaseModel
from stored import check_statistics, store, text_of
from support import make_paintings, make_photos, make_weights, picture, save

from shapebias.report.results import Results
from shapebias.report.text.methods import WORKS, methods
from shapebias.spec.config.datasets import LayoutKeys
from shapebias.spec.config.fields import merge
from shapebias.spec.config.sections import Speed
from shapebias.spec.config.study_file import Config
from shapebias.study.inputs import identify

CHANGES = {
    "seed": 1,
    "folds": 3,
    "datasets.pets.metric": "top5",
    "datasets.pets.augmentation.color_jitter": 0.1,
    "datasets.pets.augmentation.rotation": 5,
    "datasets.pets.augmentation.min_crop": 0.6,
    "datasets.pets.augmentation.plain_crop": False,
    "datasets.pets.split": "plain",
    "datasets.pets.group_pattern": r"(\w+/\d+)",
    "styles.engine": "compact",
    "styles.alpha": 0.5,
    "styles.precision": "bfloat16",
    "grid.regimes": ["base"],
    "grid.learning_rates": [[1e-3, 1e-4], [1e-2, 1e-4]],
    "grid.weight_decay": [1e-3, 1e-5],
    "grid.gamma": [0.2],
    "grid.dann_lambda": [1],
    "grid.seeds": [3],
    "search.rounds": 2,
    "search.method": "widen",
    "search.factor": 2,
    "search.first_rung": 1,
    "train.image_size": 48,
    "train.framing": "crop",
    "train.batch_size": 8,
    "train.max_epochs": 30,
    "train.patience": 3,
    "train.optimizer": "sgd",
    "train.schedule": "cosine",
    "train.milestones": [1],
    "train.pretrained": False,
    "train.frozen_stages": 1,
    "train.class_weights": True,
    "train.select_by": "balanced",
    "train.views": {"photo": 1, "outline": 3},
    "train.anchor": 1,
    "train.average_weights": True,
    "train.equal_updates": True,
    "train.validate_on": "shifted",
    "train.dann_head": "mlp",
    "train.dann_ramp": True,
    "train.dann_domain": "unlabelled",
    "train.max_updates": 50,
    "train.teacher": "resnet18.a1_in1k",
    "train.use_labelled": False,
    "datasets.pets.augmentation.vertical_flip": True,
    "datasets.pets.augmentation.right_angle_turns": True,
    "train.online_share": 0.25,
    "train.online_alpha": [0.1, 0.2],
    "train.precision": "bfloat16",
    "variants.a.train.plateau_epochs": 2,
    "variants.b.train.warmup_epochs": 0.5,
    "variants.a.styles.alpha": 0.3,
    "probes": ["suppression"],
    "probe_images": 20,
    "probe_images_for": {"cues": 30},
    "judge.architecture": "resnet50.a1_in1k",
    "partner.architecture": "resnet18.a1_in1k",
    "other_engine.decoder": None,  # The test fills in this value and those below.
    "datasets.pets.path": None,
    "datasets.pets.extra_tests": None,
    "datasets.pets.unlabelled": None,
    "datasets.pets.validation": None,
    "datasets.pets.labelled": None,
    "models.squeezenet1_1.weights": None,
    "styles.path": None,
    "regimes": None,
    "given": None,
}
# These keys change no result. They set where and how fast jobs run, or limit rejected images.
NO_EFFECT = {"cache", "local_disk", "styles.shard_size", "datasets.max_rejected", "train.device"}
NO_EFFECT |= {"styles.max_rejected", "container"}
NO_EFFECT |= {f"speed.{key}" for key in Speed.model_fields}  # The text names the loader that ran.
# These keys change the files, labels or rows that the text names, which `CHANGES` already covers.
SHOWN_BY_OTHERS = {f"datasets.{key}" for key in (*LayoutKeys.model_fields, "render")} | {
    *("styles.render", "styles.encoder", "styles.decoder", "styles.test", "grid.datasets"),
    *("grid.models", "models.architecture", "judge.weights", "other_engine.encoder", "variants"),
    "partner.weights",
    # Other tests check the sentences of these.
    *("datasets.duplicates", "datasets.shared_ids", "datasets.skip_other_classes"),
    *("datasets.white_level", "datasets.value_range", "datasets.pages", "datasets.keep_split"),
    *("datasets.good_enough.accuracy", "datasets.good_enough.recall"),
}


def keys_of(model, prefix=""):
    for name, field in model.model_fields.items():
        kinds = (field.annotation, *typing.get_args(field.annotation))
        inner = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)]
        if inner and name not in ("regimes", "variants", "given"):
            yield from keys_of(inner[0], f"{prefix}{name}.")
        else:
            yield prefix + name


def test_the_changes_cover_every_key():
    changed = {re.sub(r"pets\.|squeezenet1_1\.|variants\.\w\.", "", key) for key in CHANGES}
    assert set(keys_of(Config)) - changed == NO_EFFECT | SHOWN_BY_OTHERS


def test_every_change_changes_the_text(study, inputs, tmp_path, monkeypatch):
    monkeypatch.setattr(identify, "check_weights", lambda *_: None)
    (tmp_path / "own.py").write_text("class Own: ...")
    photos = str(make_photos(tmp_path / "photos", "abcdef", 5))
    for label in "ab":
        save(tmp_path / f"few/{label}/0.png", picture(("few", label)))
        for name in ("known", "also_known"):
            save(tmp_path / f"{name}/{label}/70.png", picture((name, label)))
    files = {
        "other_engine.decoder": str(inputs / "decoder.pth"),
        "datasets.pets.path": str(make_photos(tmp_path / "other/photos", "abcdeg", 5)),
        "datasets.pets.extra_tests": {"more": photos},
        "datasets.pets.unlabelled": str(make_paintings(tmp_path / "more", 3)),
        "datasets.pets.validation": str(tmp_path / "few"),
        "datasets.pets.labelled": str(tmp_path / "also_known"),
        "models.squeezenet1_1.weights": str(make_weights(tmp_path, "squeezenet1_0")),
        "styles.path": str(make_paintings(tmp_path / "paintings", size=(70, 70))),
        "regimes": {"own": {"class": f"{tmp_path}/own.py:Other"}},
        "given": {"mine": {"model": "resnet18.a1_in1k"}},
    }
    start = study.change(
        datasets={
            "pets": {
                "path": photos,
                "unlabelled": str(inputs / "paintings"),
                "labelled": str(tmp_path / "known"),
            }
        },
        regimes={"own": {"class": f"{tmp_path}/own.py:Own"}},
        grid={
            "regimes": ["base", "dann", "online", "shape", "own"],
            "weight_decay": [1e-4, 1e-5, 0],
        },
        search={"method": "halving"},
        variants={
            "a": {"regime": "mixed", "train": {"schedule": "plateau"}},
            "c": {"regime": "adapt"},
            "b": {"regime": "base", "train": {"schedule": "cosine"}},
        },
        probes=["cues", "unseen_styles"],
        train={"max_epochs": 20},
    ).config

    def text(change):
        study.config = merge(start, change)
        with contextlib.chdir(study.folder):
            graph = study.graph()
            return methods(Results(graph)).text

    before = text({})
    assert set(re.findall(r"[A-Z]\w+(?: and \w+| et al\.)?, \d{4}", before)) <= WORKS.keys()
    for key, value in (CHANGES | files).items():
        change = reduce(lambda inner, name: {name: inner}, reversed(key.split(".")), value)
        assert text(change) != before, key


@pytest.mark.parametrize("seeds", [[0], [0, 1]])
def test_the_text_names_only_the_intervals_and_alphas_that_were_used(study, seeds):
    study.change(
        grid={"regimes": ["base", "mixed"], "seeds": seeds},
        variants={"weak": {"regime": "mixed", "styles": {"alpha": 0.5}}},
    )
    rows = {name: {"base": 90, "stylized": 70} for name in ("base", "mixed", "weak")}
    text = text_of(store(study, rows) / "report.html", "methods")
    assert ("McNemar, Q." in text, "Hillis, S." in text) == (len(seeds) == 1, len(seeds) > 1)
    check_statistics(study.folder / "results")
    markdown = (study.folder / "results/methods.md").read_text()
    paragraphs = dict(re.findall(r"\*\*(.*)\.\*\* (.*)", markdown))
    for words, title in (("alpha 0.5", "Training weak"), ("twice", "Training Mixed and weak")):
        assert [name for name in paragraphs if words in paragraphs[name]] == [title]
    assert "Ganin" not in text


def test_the_text_gives_the_classes_the_sizes_and_only_the_decays_that_happened(finished):
    text = text_of(finished.folder / "results/report.html", "methods")
    assert re.search(r"(\d+) classes: (\w+) and (\w+)", text).groups() == ("2", "cat", "dog")
    assert re.findall(r"(\d+) (?:training|validation|test)", text) == ["16", "4", "4"]
    assert ("constant" in text, "decayed" in text) == (True, False)
    assert "file squeezenet1_1.pth" in text
