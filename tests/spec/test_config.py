"""How a study file is validated, and how its errors are explained."""

import pytest
import yaml
from support import ROOT

from shapebias.common.errors import UserError
from shapebias.spec.config.study_file import Config
from shapebias.spec.config.validation import read_study_file, validate
from shapebias.spec.registry.regimes import REGIMES
from shapebias.training.regimes.regime import caption_of


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("probes: [cue_conflict]", "`cues`"),
        ("variants: {summary: {regime: base}}", "variants.summary has the name"),
        ("given: {dann: {model: resnet18}}", "given.dann has the name"),
        ("gird: {}", "'gird'.*'grid'"),
        ("batch_size: 3", "Did you mean 'train.batch_size'"),
        ("datasets: {x: {pth: a}}", "Did you mean 'path'"),
        ("grid: {regimes: [dan]}", "Did you mean 'dann'"),
        ("grid: {datasets: [food]}", "Did you mean 'food101'"),
        ("grid: {gamma: 0.5}", r"list.*\[0.5\]"),
        ("{grid: {regimes: [shape, outline]}, train: {anchor: 1}}", "train.anchor.*variant"),
        ("regimes: {x: {class: x.py}}", "regimes.x.class.*MyRegime"),
        ("given: {x: {modle: a}}", "Did you mean 'model'"),
        ("grid: {gamma: []}", "at least one value"),
        ("grid: {weight_decay: [1e-4, 0.0001]}", "twice"),
        ("grid: {learning_rates: [1e-3, 1e-4]}", r"\(classifier, backbone\) pairs"),
        ("train: {batch_size: many}", "train.batch_size.*integer"),
        ("train: {patience: no}", "train.patience.*true or false"),
        ("styles: {engine: fast}", "'vgg' or 'compact'.*'fast'"),
        ("styles: {alpha: '0,5'}", "styles.alpha.*number"),
        ("datasets: {x: /data}", r"mapping, \{path"),
        ("datasets: {a b: {path: x}}", "becomes a folder"),
        ("datasets: {dice: {group_pattern: a}}", "needs parentheses"),
        ("datasets: {dice: {group_pattern: (a), split: plain}}", "would ignore"),
        ("datasets: {dice: {skip: [a]}}", "needs a `path:`"),
        ("datasets: {x: {path: a, skip: [010]}}", "datasets.x.skip:.*quotes"),
        ("datasets: {x: {path: a, rename: {no: 007}}}", "rename.*quotes"),
        ("styles: {path: 2024_01}", "styles.path:.*quotes"),
        ("styles: {path: 2024-13-01}", "Cannot read.*study.yaml"),
        ("grid: {}\ntrain: {}\ngrid: {}", "line 3: 'grid'.*twice"),
        ("grid:\n\tgamma: [1]", "Cannot read.*study.yaml"),
    ],
)
def test_an_invalid_study_file_is_explained(tmp_path, text, message):
    (tmp_path / "study.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        validate(read_study_file(tmp_path / "study.yaml"))


def test_a_study_file_saved_on_windows_is_the_same_study(tmp_path):
    text = (ROOT / "config/starter.yaml").read_text()
    (tmp_path / "study.yaml").write_bytes(("\ufeff" + text).replace("\n", "\r\n").encode())
    assert validate(read_study_file(tmp_path / "study.yaml")) == validate(yaml.safe_load(text))


def test_the_default_file_holds_the_defaults():
    assert validate(read_study_file(ROOT / "config/config.yaml")) == Config()


def test_the_studys_views_and_anchor_leave_a_baseline_as_it_is():
    keys = {"grid": {"regimes": ["shape"]}, "variants": {"grey": {"regime": "greyscale"}}}
    plain = validate(keys).rows
    mixed = validate(keys | {"train": {"views": {"outline": 1}, "anchor": 2}}).rows
    assert mixed["grey"] == plain["grey"]
    assert (mixed["shape"].views, mixed["shape"].train.anchor) == ((("outline", 1),), 2)
    assert caption_of("shape", mixed["shape"].views).endswith("image as outlines")


@pytest.mark.parametrize("name", REGIMES)
def test_a_users_own_row_hides_the_built_in_regime_of_its_name(name):
    grid = {"regimes": list(dict.fromkeys([name, "dann", "online"]))}
    own = validate({"grid": grid, "regimes": {name: {"class": "mine.py:Mine"}}}).rows
    variant = validate({"grid": grid, "variants": {name: {"regime": "mixstyle"}}}).rows
    assert (own[name].regime, variant[name].regime) == ("own", "mixstyle")
    for rows in (own, variant):
        assert not rows[name].is_built_in
        assert name not in {row.builds_on for row in rows.values()}
