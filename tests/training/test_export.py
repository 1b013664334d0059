"""This test checks that an exported model matches `predict`, without importing shapebias."""

import io
import json
import re
import subprocess
import sys

import pandas as pd
import pytest
import timm
import torch

import shapebias
from shapebias.common.errors import UserError
from shapebias.study.inputs import identify

CASES = {
    "squeezenet1_1": "crop",
    "resnet18": "squash",
    "test_resnet.r160_in1k": "crop",
    "test_vit.r160_in1k": "squash",
}
WITHOUT_TORCH = """
import runpy, sys
sys.modules.update(torch=None, shapebias=None)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def check_script(export, photos, wanted):
    """Run the exported script on a folder, and on a file that it cannot read."""
    least = wanted.confidence.median()
    arguments = [export / "predict.py", photos, export / "config.json", f"--min-confidence={least}"]
    command = [sys.executable, "-c", WITHOUT_TORCH, *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert "config.json" in result.stderr
    found = pd.read_csv(io.StringIO(result.stdout))
    assert found[["path", "predicted"]].equals(wanted[["path", "predicted"]])
    assert list(found.confidence) == pytest.approx(list(wanted.confidence), abs=3e-4)
    is_clear = found.confidence != round(least, 4)
    assert found.low_confidence[is_clear].equals(found.confidence[is_clear] < least)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as piped:
        piped.stdout.close()
        assert b"BrokenPipe" not in piped.stderr.read()
    assert b"site-packages" not in (export / "model.onnx").read_bytes()


def test_the_model_cards_code_repeats_predict(study, cli, inputs, tmp_path, monkeypatch):
    monkeypatch.setattr(identify, "check_weights", lambda *_: None)
    images, script, wanted = sorted((inputs / "photos").rglob("*.jpg")), ["import os, sys"], []
    for name, framing in CASES.items():
        weights = inputs / f"{name}.pth"
        if "." in name:
            torch.manual_seed(0)
            torch.save(timm.create_model(name).state_dict(), weights := tmp_path / "weights.pth")
        study.change(models={name: {"weights": str(weights)}}, styles={"test": False})
        study.change(grid={"models": [name], "regimes": ["base"]})
        study.change(train={"framing": framing, "image_size": 48})
        run = study.folder / study.work(lambda graph: graph.all_runs).all_runs[0].folder
        wanted.append(pd.read_csv(io.StringIO(cli("predict", run, *images).stdout)))
        if framing == "squash":  # Converting is slow, and another test has a squashing ViT.
            cli("export", run, name)
        else:
            cli("export", run, name, "--onnx")
            check_script(tmp_path / name, inputs / "photos", wanted[-1])
        (code,) = re.findall(r"```python(.*)```", (tmp_path / name / "README.md").read_text(), re.S)
        paths = list(map(str, images))
        script += [f"os.chdir({str(tmp_path / name)!r})", code]
        script.append(f"print(json.dumps([classify(path) for path in {paths!r}]))")

        model = shapebias.load(run)
        logits = model(torch.stack([model.read(image) for image in images]))
        assert [model.classes[n] for n in logits.argmax(dim=1)] == list(wanted[-1].predicted)
    script.append("assert 'shapebias' not in sys.modules")
    lines = subprocess.check_output([sys.executable, "-c", "\n".join(script)]).splitlines()
    for line, ours in zip(lines, wanted, strict=True):
        labels, confidences = zip(*json.loads(line), strict=True)
        assert list(labels) == list(ours.predicted)
        assert confidences == pytest.approx(list(ours.confidence), abs=3e-3)
    with pytest.raises(UserError, match="not an empty folder"):
        cli("export", run, name)
