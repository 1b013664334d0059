"""The lines with which `shapebias run` ends."""

import pytest

from shapebias.evaluation.causes.evidence import CLASS_SHARES, TOGETHER
from shapebias.report import last_lines


@pytest.mark.parametrize(
    ("cause", "words"), [(TOGETHER, "a combination of differences"), (CLASS_SHARES, "class shares")]
)
def test_a_cause_is_named_in_words(monkeypatch, cause, words):
    tables = {
        "answer": [],
        "summary": [{"regime": "base", "base_accuracy": "90"}],
        "causes": [{"named": "True", "test_set": "field", "cause": cause, "points_won_back": ""}],
    }
    monkeypatch.setattr(last_lines, "_rows", tables.get)
    assert f"A cause of the drop on field: {words}." in last_lines.answer()
