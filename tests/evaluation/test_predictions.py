"""The probabilities that are stored with each prediction."""

import io

import pandas as pd
import pytest
import torch

from shapebias.evaluation.predictions import probability_columns


def test_stored_probabilities_sum_to_one_and_keep_confident_predictions_apart():
    logits = torch.tensor([[gap, 0.0, -1.0] for gap in (0.0, 16.0, 17.0, 25.0)])
    text = probability_columns(logits, ["NA", "007", "a,b"]).to_csv(index=False)
    stored = pd.read_csv(io.StringIO(text))
    assert list(stored) == ["p_NA", "p_007", "p_a,b"]
    assert stored.to_numpy() == pytest.approx(logits.double().softmax(dim=1).numpy(), rel=1e-5)
    assert list(stored.sum(axis=1)) == pytest.approx([1] * 4, abs=1e-12)
    assert (stored.p_NA.diff()[1:] > 0).all()
