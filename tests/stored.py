"""Helpers that write a study's runs and predictions directly, so that a test sets each result."""

import contextlib
import html
import re
from unittest import mock

import numpy as np
import pandas as pd
from support import picture

from shapebias.common.digests import digests_of
from shapebias.common.files import write_text
from shapebias.common.hashing import derive_seed
from shapebias.report.analysis.outcomes import Outcome
from shapebias.report.pages import galleries
from shapebias.report.publish import write_tables
from shapebias.spec import records
from shapebias.spec.frozen import EXTRA
from shapebias.study.graph import Graph

IMAGES = 400


def predictions(share, seed, classes):
    """Return a table of predictions of which `share` percent are correct.

    The correct images are the first ones for every regime, except for a few that the seed swaps.
    """
    labels = np.resize(classes, IMAGES)
    right = np.arange(IMAGES) < round(share * IMAGES / 100)
    swapped = np.random.default_rng(derive_seed(seed)).choice(IMAGES, 12, replace=False)
    right[swapped] = right[swapped[::-1]]
    return pd.DataFrame(
        {
            "path": [f"{n:03d}.jpg" for n in range(IMAGES)],
            "label": labels,
            "predicted": np.where(right, labels, "other"),
            "confidence": 0.9,
            "rank": np.where(right, 1, 2),
            "unit": range(IMAGES),
        }
    )


def store(study, accuracies, classes=("cat", "dog")):
    """Write a study's runs, predictions and report, and return its `results` folder.

    `accuracies` maps each regime to its accuracy in percent on each test set, or to None if the
    regime has not run, or to "diverged".
    """
    frozen = study.graph().study
    with contextlib.chdir(study.folder):
        for _ in range(3):  # Tuning runs, repeats and tests each follow from the pass before.
            for jobs in Graph(frozen).cell_jobs:
                if wanted := accuracies[jobs.cell.regime]:
                    _runs(jobs, wanted == "diverged", classes)
                    _tests(frozen, jobs, wanted, classes)
                    _causes(frozen, jobs, wanted, classes)
        with every_prediction_scored():
            write_tables(Graph(frozen))
    return study.folder / "results"


@contextlib.contextmanager
def every_prediction_scored():
    """Score and show made-up predictions, although the study's image table does not list them."""
    image = picture(0, (8, 8))
    with (
        mock.patch.object(Outcome, "_scored", lambda _, rows, *__: rows),
        mock.patch.object(galleries, "_files", return_value=lambda path: image),
    ):
        yield


def _runs(jobs, diverged, classes):
    for run in jobs.runs:
        scores = {"val_top1": 90.0, "val_top5": 100.0, "val_loss": 0.3}
        counts = {"best_epoch": 1, "epochs": 1, "updates": 9, "seconds": 1.0}
        facts = {"device": "cpu", "versions": {}, "classes": sorted(set(classes))}
        state = records.DIVERGED if diverged else records.FINISHED
        history = pd.DataFrame([{"epoch": 1, "train_loss": 1, **scores}])
        write_text(run.folder / records.HISTORY, history.to_csv(index=False))
        facts["digests"] = digests_of(run.folder, [records.HISTORY])
        records.write_record(run.folder, {"state": state, **scores, **counts, **facts})


def _tests(study, jobs, wanted, classes):
    for task in jobs.selections:
        if not all(run.is_done() for run in task.runs):
            return
        run = task.winner()
        if run:
            names = {name: name for name in study.domains}
            names |= {name: EXTRA + name for name in study.extra_tests[jobs.cell.dataset]}
            tables = [
                predictions(wanted[name], (jobs.cell, run.spec.seed), classes).assign(test_set=key)
                for name, key in names.items()
            ]
            write_text(task.folder / records.PREDICTIONS, pd.concat(tables).to_csv(index=False))
        facts = {"winner": run and run.spec.folder, "run": run and run.fingerprint()}
        task.write_record(facts, [records.PREDICTIONS] if run else [])


def _causes(study, jobs, wanted, classes):
    """Store an experiment in which undoing the colours gives the accuracy `recoloured`, if any."""
    if not ((task := jobs.causes) and task.selection.is_done() and wanted != "diverged"):
        return
    sets, tables = {}, []
    for name, key in study.shifted_sets(jobs.cell.dataset).items():
        scores = {("applied", "none"): wanted["base"], ("undone", "none"): wanted[name]}
        scores["undone", "colour"] = wanted.get("recoloured", wanted[name])
        for (direction, edit), accuracy in scores.items():
            table = predictions(accuracy, (jobs.cell, 0), classes)
            tables.append(table.assign(test_set=key, direction=direction, edit=edit))
        sizes = {"scale": 1, "sharpness": 1, "colour": 9, "mean_rgb": [[0] * 3, [9] * 3]}
        sets[key] = {"differences": sizes | {"is_whole": False}, "pictures": {}}
    write_text(task.folder / records.PREDICTIONS, pd.concat(tables).to_csv(index=False))
    task.write_record({"sets": sets}, [records.PREDICTIONS])


def check_statistics(results):
    """Assert that the methods text names a statistic if, and only if, a table holds it."""
    summary, pairs, answers = (
        pd.read_csv(results / f"tables/{name}.csv") for name in ("summary", "comparisons", "answer")
    )
    file = results / "tables/probes.csv"
    measures = set(pd.read_csv(file).dropna(subset="value").measure) if file.exists() else set()
    metrics = set(pd.read_csv(results / "tables/metrics.csv").dropna(subset="value").metric)
    is_exact = (pairs.seeds == 1) & (pairs.units == pairs.n_test)
    has_exact, has_others = (pairs.p[rows].notna().any() for rows in (is_exact, ~is_exact))
    is_clustered = has_others or (summary.seeds > 1).any()
    is_in_a_table = {
        "Wilson": summary.base_low.notna().any(),
        **dict.fromkeys(("McNemar", "Agresti and Min"), has_exact),
        **dict.fromkeys(("Obuchowski and Rockette", "Hillis", "Bell and McCaffrey"), is_clustered),
        "Holm": pairs.p_holm.notna().any(),
        "Andrews et al.": answers.gain.notna().any(),
        "Cameron et al.": "shape_bias" in measures,
        "Pedregosa et al.": bool(metrics),
        "DeLong et al.": "auroc" in metrics,
    }
    text = (results / "methods.md").read_text().partition("**Statistics.**")[2].partition("\n")[0]
    named = set(re.findall(r"[(;] ?([^();]+), \d{4}", text))
    assert named == {name for name, is_there in is_in_a_table.items() if is_there}
    assert ("good enough" in text) == answers.least_accuracy.notna().any()
    assert ("linearised ratio" in text) == ("kept" in measures)
    file = results / "tables/causes.csv"
    is_tested = file.exists() and pd.read_csv(file).p_holm.notna().any()
    assert ("number of edits" in (results / "methods.md").read_text()) == is_tested
    for gain in answers.gain.dropna():
        assert f"{gain:+.1f} [" in text_of(results / "report.html")


def text_of(page, section=None):
    """Return the visible text of an HTML page, or of the section with the given id."""
    markup = page.read_text().partition("<body>")[2]
    if section:
        markup = re.split("</section>|<h2", markup.partition(f'id="{section}">')[2])[0]
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", markup)).split())
