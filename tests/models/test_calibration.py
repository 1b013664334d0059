import pytest
import torch

from shapebias.models.calibration import calibrate
from shapebias.spec.calibration import SOURCE, Calibration


@pytest.mark.parametrize("temperature", [0.25, 1, 4])
def test_the_true_temperature_is_found(temperature):
    logits = 2 * torch.randn(3000, 4)
    labels = torch.multinomial(logits.softmax(dim=1), 1)[:, 0]
    found = calibrate(temperature * logits, labels, SOURCE)
    assert found == (pytest.approx(temperature, rel=0.1), SOURCE, 3000)


def test_a_few_images_without_a_mistake_do_not_give_certainty():
    labels = torch.arange(10) % 2
    logits = 3.0 * torch.nn.functional.one_hot(labels)
    temperature = calibrate(logits, labels, SOURCE).temperature
    assert 0.9 < (logits / temperature).softmax(dim=1).max() < 0.98


def test_a_stored_calibration_counts_only_for_its_own_weights(tmp_path):
    (stored := Calibration(2, SOURCE, 10)).write(tmp_path, {"model_sha256": "a"})
    assert Calibration.of_run(tmp_path, {"model_sha256": "a"}) == stored
    assert Calibration.of_run(tmp_path, {"model_sha256": "b"}) is None
    (tmp_path / "calibration.json").write_text("{")
    assert Calibration.of_run(tmp_path, {"model_sha256": "a"}) is None
