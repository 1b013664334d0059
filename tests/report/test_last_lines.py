"""The lines with which `shapebias run` ends."""

import pandas as pd
import pytest

from shapebias.evaluation.causes.evidence import CLASS_SHARES, TOGETHER
from shapebias.report import last_lines


@pytest.mark.parametrize(
    ("cause", "words"), [(TOGETHER, "a combination of differences"), (CLASS_SHARES, "class shares")]
)
def test_a_cause_is_named_in_words(monkeypatch, cause, words):
    tables = {
        "answer": [],
        "summary": [{"regime": "base", "metric": "top1", "base_accuracy": "90"}],
        "causes": [{"named": "True", "test_set": "field", "cause": cause, "points_won_back": ""}],
    }
    monkeypatch.setattr(last_lines, "_rows", tables.get)
    assert f"A cause of the drop on field: {words}." in last_lines.answer()


@pytest.mark.parametrize(
    ("models", "metric", "first_row"),
    [
        (["small"], "top1", "base 90.0%"),
        (["small", "large"], "top1", "pets small base 90.0%"),
        (["small"], "top5", "base top5 90.0%"),
    ],
)
def test_each_accuracy_says_what_it_belongs_to(tmp_path, monkeypatch, models, metric, first_row):
    monkeypatch.chdir(tmp_path)
    tables = tmp_path / "results/tables"
    tables.mkdir(parents=True)
    names = {"dataset": "pets", "model": models, "regime": "base", "metric": metric}
    pd.DataFrame(names | {"base_accuracy": 90}).to_csv(tables / "summary.csv", index=False)
    (tables / "answer.csv").write_text("dataset,verdict,evidence,warnings\npets,Use Base.,,\n")
    assert next(last_lines.answer()).splitlines()[2].split() == first_row.split()
