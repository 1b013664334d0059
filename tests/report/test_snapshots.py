"""The visible text of each page, rendered from fixed results, against its stored snapshot.

After an intended change, renew the snapshots and read their diff before you commit them:

    RENEW_SNAPSHOTS=1 pytest tests/report/test_snapshots.py
"""

import contextlib
import html
import os
import re
import shutil
from collections import Counter
from pathlib import Path
from unittest import mock

import pytest
from stored import predictions, store
from support import StudyFolder, picture, save

from shapebias import __version__
from shapebias.evaluation.audit.result import Audit, Example
from shapebias.evaluation.causes.evidence import Cause, Explanation
from shapebias.evaluation.probes.stimuli import CLEAN, CONFLICT
from shapebias.evaluation.statistics import Estimate
from shapebias.report.figures import charts
from shapebias.report.pages import galleries
from shapebias.report.pages.audit_page import audit_page
from shapebias.report.pages.datasheet import write_datasheet
from shapebias.report.text import card_results
from shapebias.spec.calibration import Calibration

SNAPSHOTS = Path(__file__).with_name("snapshots")
BASE = {"base": 90, "stylized": 50, "field": 55, "recoloured": 70}
ACCURACIES = {
    "base": BASE,
    "mixed": BASE | {"base": 89, "stylized": 80, "field": 58},
    "shape": BASE | {"base": 88, "stylized": 60, "field": 75},
}
CALIBRATION = Calibration(1.5, "validation", 400)


def visible_text(page):
    """Return a page's text with a line for each block, without the study's configuration."""
    body = page.partition("<body>")[2].partition("<summary>The study's configuration")[0]
    body = re.sub(r"</t[dh]>", " | ", " ".join(body.split()))
    body = re.sub(r"</(p|h\d|li|tr|pre|figure|summary|nav)>", "\n", body).replace("<br>", "; ")
    lines = html.unescape(re.sub(r"<[^>]*>", "", body)).splitlines()
    return "".join(f"{' '.join(line.split())}\n" for line in lines if line.strip())


def check(name, text):
    text = re.sub(r"(?<=[ _])[0-9a-f]{8,}\b", "HASH", text)
    text = text.replace(__version__, "VERSION")
    if os.environ.get("RENEW_SNAPSHOTS"):
        (SNAPSHOTS / name).write_text(text)
    assert text == (SNAPSHOTS / name).read_text(), __doc__


@pytest.fixture(scope="module")
def stored(tiny_config, checked, inputs, made_once):
    def make(folder):
        shutil.copytree(checked, folder / ".shapebias")
        photos = shutil.copytree(inputs / "photos", folder / "photos")
        shutil.copy(photos / "cat/0.jpg", photos / "cat/copy.jpg")
        (photos / "dog/cut.jpg").write_bytes(b"\xff\xd8\xff")
        for number in range(8):
            save(folder / f"field/{'cat' if number % 2 else 'dog'}/{number}.jpg")
        study = StudyFolder(folder, tiny_config).change(
            datasets={"pets": {"path": "photos", "extra_tests": {"field": "field"}}},
            grid={"regimes": list(ACCURACIES), "seeds": [0, 1]},
        )
        graph = study.work(lambda graph: [*graph.packs.values(), *graph.extra_packs["pets"]])
        with contextlib.chdir(folder):
            write_datasheet(graph, "pets")
        with (
            mock.patch.object(Calibration, "within", return_value=CALIBRATION),
            mock.patch.object(charts, "save", return_value=[]),
            mock.patch.multiple(galleries, MISTAKES=2, DISAGREEMENTS=2),
        ):
            store(study, ACCURACIES)

    return StudyFolder.at(made_once("snapshots", make))


@pytest.mark.parametrize("page", ["report.html", "data/pets/datasheet.html"])
def test_a_studys_page(stored, page):
    text = visible_text((stored.folder / "results" / page).read_text())
    check(f"{Path(page).stem}.txt", text.replace(str(stored.folder), "STUDY"))


def test_the_methods_text(stored):
    check("methods.txt", (stored.folder / "results/methods.md").read_text())


def test_the_model_card(stored, finished_once, cli, monkeypatch):
    """The model is a trained one, whose own scores depend on the machine."""
    results = card_results.card_results(stored.folder / stored.table("tables/answer.csv").run[0], 0)
    monkeypatch.setattr(card_results, "card_results", lambda *_: results)
    cli("export", finished_once.folder / finished_once.table("tables/summary.csv").run[0], "out")
    lines = Path("out/README.md").read_text().splitlines(keepends=True)
    trained = re.compile("Selected epoch|Validation top-1|temperature|is calibrated on")
    check("model_card.txt", "".join(line for line in lines if not trained.search(line)))


def test_the_audits_page():
    scores = {"accuracy": 90, "accuracy_in_grey": 80, "shape_bias": 20, "follows_background": 5}
    reliance = {"shape": 30, "texture": 85}
    rows = predictions(90, 0, ["cat", "dog"])
    row = {"path": "0.jpg", "label": "cat", "predicted": "dog", "confidence": 0.9, "texture": "dog"}
    clean, conflict = (Example(picture(0), row | {"condition": c}) for c in (CLEAN, CONFLICT))
    scale = Cause("scale", "2 times as large", 2, Estimate(25, 18, 31), Estimate(28, 20, 35), True)
    audit = Audit(
        *("model.pt", "photos", ["Images are resized to 224 px."], 400, 380, 0),
        warnings=["A warning."],
        **scores,
        edited_images=200,
        verdict="texture",
        reason="The reason for the verdict.",
        reliance=reliance,
        intervals={name: [value - 4, value + 3] for name, value in (scores | reliance).items()},
        probe_photos=100,
        conflicts=60,
        judge={cue: {"value": 80, "chance": 50, "is_there": True} for cue in reliance},
        examples=[clean, conflict],
        mistakes=[clean],
        confusion=Counter(zip(rows.label, rows.predicted, strict=True)),
        explanations={"field": Explanation([scale], 90, 60, 2, (100, 80), True)},
        pictures={"field": {"source": b"", "shifted": b""}},
    )
    check("audit.txt", visible_text(audit_page(audit, "identity")))
