"""These tests check how a study file is validated, and that its errors are explained plainly."""

import pytest
import yaml
from support import ROOT

from shapebias.common.errors import UserError
from shapebias.spec.config.fields import Section
from shapebias.spec.config.study_file import Config
from shapebias.spec.config.validation import read_study_file, validate
from shapebias.spec.registry.regimes import REGIMES
from shapebias.training.regimes.regime import caption_of


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("probes: [cue_conflict]", "Use the probe `cues`"),
        ("variants: {summary: {regime: base}}", "variants.summary has the name"),
        ("given: {dann: {model: resnet18}}", "given.dann has the name"),
        ("gird: {}", "Unknown key 'gird'. Did you mean 'grid'"),
        ("batch_size: 3", "Did you mean 'train.batch_size'"),
        ("datasets: {x: {pth: a}}", "Did you mean 'path'"),
        ("grid: {regimes: [dan]}", "Did you mean 'dann'"),
        ("grid: {datasets: [food]}", "Did you mean 'food101'"),
        ("grid: {gamma: 0.5}", r"should be a list, such as \[0.5\]"),
        ("{grid: {regimes: [shape, outline]}, train: {anchor: 1}}", "set it in a variant"),
        ("regimes: {x: {class: x.py}}", "should name a file and a class"),
        ("given: {x: {modle: a}}", "Did you mean 'model'"),
        ("grid: {gamma: []}", "at least one value"),
        ("grid: {weight_decay: [1e-4, 0.0001]}", "twice"),
        ("grid: {learning_rates: [1e-3, 1e-4]}", r"\(classifier, backbone\) pairs"),
        ("train: {batch_size: many}", "train.batch_size should be a valid integer"),
        ("train: {patience: no}", "YAML reads this as true or false"),
        ("styles: {engine: fast}", "should be 'vgg' or 'compact', not 'fast'"),
        ("styles: {alpha: '0,5'}", "styles.alpha should be a valid number"),
        ("datasets: {x: /data}", r"should be a mapping, \{path"),
        ("datasets: {a b: {path: x}}", "becomes a folder"),
        ("datasets: {dice: {group_pattern: a}}", "needs parentheses"),
        ("datasets: {dice: {group_pattern: (a), split: plain}}", "would ignore"),
        ("datasets: {dice: {skip: [a]}}", "needs a `path:`"),
        ("datasets: {x: {path: a, skip: [010]}}", "datasets.x.skip: put the name in quotes"),
        ("datasets: {x: {path: a, rename: {no: 007}}}", "put the name in quotes"),
        ("styles: {path: 2024_01}", "styles.path: put the name in quotes"),
        ("styles: {path: 2024-13-01}", "Cannot read the study file"),
        ("grid: {}\ntrain: {}\ngrid: {}", "line 3: 'grid' is given twice"),
        ("grid:\n\tgamma: [1]", "Cannot read the study file"),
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


def test_the_default_file_holds_the_defaults_and_the_manual_every_key():
    assert validate(read_study_file(ROOT / "config/config.yaml")) == Config()
    manual = (ROOT / "config/README.md").read_text()

    def keys(section):
        return {
            *(f.alias or name for name, f in section.model_fields.items()),
            *(k for s in section.__subclasses__() for k in keys(s)),
        }

    assert [key for key in keys(Section) if f"{key}`" not in manual] == []


def test_the_studys_views_and_anchor_leave_a_baseline_as_it_is():
    keys = {"grid": {"regimes": ["shape"]}, "variants": {"grey": {"regime": "greyscale"}}}
    plain = validate(keys).rows
    mixed = validate(keys | {"train": {"views": {"outline": 1}, "anchor": 2}}).rows
    assert mixed["grey"] == plain["grey"]
    assert (mixed["shape"].views, mixed["shape"].train.anchor) == ((("outline", 1),), 2)
    assert caption_of("shape", mixed["shape"].views).endswith("every training image as outlines")


@pytest.mark.parametrize("name", REGIMES)
def test_a_users_own_row_hides_the_built_in_regime_of_its_name(name):
    grid = {"regimes": list(dict.fromkeys([name, "dann", "online"]))}
    own = validate({"grid": grid, "regimes": {name: {"class": "mine.py:Mine"}}}).rows
    variant = validate({"grid": grid, "variants": {name: {"regime": "mixstyle"}}}).rows
    assert (own[name].regime, variant[name].regime) == ("own", "mixstyle")
    for rows in (own, variant):
        assert not rows[name].is_built_in
        assert name not in {row.builds_on for row in rows.values()}
