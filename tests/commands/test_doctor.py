"""`shapebias doctor`, with a smaller model and fewer images than usual."""

import json
import re

import pytest

from shapebias.commands import doctor
from shapebias.data.transforms import batch_augment
from shapebias.driver.planning.costs import START
from shapebias.driver.planning.hardware import Hardware
from shapebias.driver.planning.plan import study_plan


@pytest.fixture(autouse=True)
def _small(monkeypatch):
    monkeypatch.setitem(doctor.TRIALS, "cpu", ("squeezenet1_1", 64, 4, 2))


def test_plan_uses_the_speed_that_doctor_measured(study, cli):
    found = json.loads(cli("doctor", "--json", "--device=cpu", cwd=study.folder).stdout)
    assert list(found["faults"].values()) == [None, None]
    assert found["networks"] == {"squeezenet1_1 at 32 px": ""}
    checkup = study.folder / ".shapebias/doctor.json"
    checkup.write_text(json.dumps(json.loads(checkup.read_text()) | {"device": "H100"}))
    plan = study_plan(study.graph(), Hardware.cluster(1))
    (train,) = (stage for stage in plan["stages"] if stage["stage"] == "train")
    assert train["basis"] == "doctor on H100"
    # The factors are the training share, 24 images, 2 epochs, and 1 domain for base plus 2 for
    # DANN.
    images = 0.64 * 24 * 2 * (1 + 2)
    seconds = 3600 * train["gpu_hours"] - 2 * START
    assert seconds == pytest.approx(images / (4 * found["images_per_second"]), rel=0.05)
    assert plan["advised_runs_per_job"] == 2


def test_doctor_reports_an_optimised_path_that_fails(cli, monkeypatch):
    right = batch_augment.augment_batch
    monkeypatch.setattr(batch_augment, "augment_batch", lambda *given: right(*given).flip(2))
    result = cli("doctor", "--device=cpu")
    assert result.exit_code == 1
    assert re.search("FAILED .* device: .* off by", result.stdout)
