"""The tutorial's commands work, and print what it shows.

To save time, the test shrinks the study file after the tutorial's own edit: both networks become a
ResNet-18 with random weights, on 32 px images and for one epoch. It compares no accuracy or time.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import yaml
from support import ROOT, StudyFolder, read_csv

BEFORE, EDIT, AFTER = re.split(r"(?s)```diff\n(.*?)```", (ROOT / "docs/tutorial.md").read_text())


def follow(text, folder):
    """Run the text's commands in one shell, and look for the shown lines that cannot vary."""
    blocks = "".join(re.findall(r"(?s)```console\n(.*?)```", text))
    lines = blocks.replace("\\\n", "").splitlines()
    script = "\n".join(line.removeprefix("$ ") for line in lines if line.startswith("$ "))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    result = subprocess.run(
        ["bash", "-ec", f"exec 2>&1\n{script}"],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
    )
    assert result.returncode == 0, result.stdout
    printed = " ".join(result.stdout.split())
    for line in lines:
        if re.fullmatch(r"[A-Za-z]\D*|our_lab.*", line):
            for part in line.split("..."):
                assert " ".join(part.split()) in printed


def edited(text):
    """Apply the page's diff, in which an added line replaces the removed line before it."""
    for old, new in re.findall(r"(?m)^-(.*\n)(?:\+(.*\n))?", EDIT):
        assert text.count(old) == 1
        text = text.replace(old, new)
    return text


def test_the_tutorial_leads_from_folders_to_a_model_at_a_partner_lab(tmp_path, inputs):
    follow(BEFORE, tmp_path)
    folder = tmp_path / "mystudy"
    study = StudyFolder(folder, yaml.safe_load(edited((folder / "study.yaml").read_text())))
    small = {"architecture": "resnet18", "weights": str(inputs / "resnet18.pth")}
    study.change(
        models=dict.fromkeys(study.config["models"].keys() | study.config["grid"]["models"], small),
        variants={name: {"train": {"image_size": 32}} for name in study.config["variants"]},
        train={"image_size": 32, "max_epochs": 1, "precision": "float32"},
    )
    follow(AFTER, tmp_path)

    assert set(study.table("tables/summary.csv").regime) == {"base", "frozen_dino", "frozen_adapt"}
    ours, theirs = read_csv(folder / "predictions.csv"), read_csv(tmp_path / "theirs.csv")
    assert len(ours) == 40
    assert list(ours.predicted) == list(theirs.predicted)
