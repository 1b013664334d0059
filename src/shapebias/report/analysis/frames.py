"""The content of most CSV files under `results/tables/`, with accuracies in percent.

`spec/registry/tables.py` names the function of each file.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from math import nan
from typing import Any

import pandas as pd

from shapebias.evaluation import statistics
from shapebias.evaluation.causes.evidence import COLUMNS as CAUSE_COLUMNS
from shapebias.evaluation.statistics import Estimate
from shapebias.report.analysis.left_out import score_notes
from shapebias.report.analysis.outcomes import CELL, FINAL, MISSING, PROVISIONAL, RANKS, Outcome
from shapebias.report.results import Results, under_grid_models
from shapebias.report.text import answer_text
from shapebias.spec.records import MODEL
from shapebias.spec.registry.regimes import BASE, CROPPED, DOMAINS, STYLIZED

RECORDED = ("best_epoch", "epochs", "updates", "val_top1", "val_top5", "val_loss", "seconds")
COUNTS = ("best_epoch", "epochs", "updates", "round", "rung", "seeds", "images", "units", "hits")
MEASURES = ("accuracy", "low", "high", "sd", *RANKS, "balanced")

TableRow = dict[str, Any]


def frame_of(rows: Iterable[TableRow], columns: Sequence[str] | None = None) -> pd.DataFrame:
    """Return a data frame whose counts stay integers even where some are missing."""
    frame = pd.DataFrame(list(rows), columns=columns)
    counts = (n for n in frame if n in COUNTS or n.endswith(("n_test", "n_left_out")))
    return frame.astype(dict.fromkeys(counts, "Int64"))


def in_percent(estimate: Estimate | None, name: str, prefix: str = "") -> TableRow:
    """Return an estimate as the column `name`, and its interval as `low` and `high`."""
    numbers = estimate.in_percent().values() if estimate else (nan, nan, nan)
    return dict(zip((name, f"{prefix}low", f"{prefix}high"), numbers, strict=True))


def answer(results: Results) -> pd.DataFrame:
    """Each dataset's verdict. If no model is good enough, its row names the closest."""
    rows = []
    for own in results.answers.values():
        leaks = score_notes(own.dataset, own.table, asked_for=False)
        row = own.best.cell._asdict() if own.best else {"dataset": own.dataset}
        row |= {
            "run": own.run,
            "is_good_enough": bool(own.chosen),
            "least_accuracy": own.good_enough if own.best else None,
            "least_recall": own.wanted.recall,
            **in_percent(own.gain, "gain"),
            "p": own.gain.p if own.gain else nan,
            "verdict": answer_text.verdict(own),
            "evidence": " ".join(answer_text.evidence(own)),
            "warnings": "\n".join([*leaks, *answer_text.warnings(own)]),
        }
        rows.append(row)
    return frame_of(rows, list(dict.fromkeys([*CELL, *rows[0]])))


def summary(results: Results) -> pd.DataFrame:
    return frame_of(map(_summary_row, results.outcomes))


def _summary_row(outcome: Outcome) -> TableRow:
    row = {**outcome.cell._asdict(), "metric": outcome.metric, "n_test": None}
    row |= {f"{domain}_{name}": nan for name in MEASURES for domain in DOMAINS}
    for domain in DOMAINS:
        if measure := outcome.accuracy_on(domain):
            labels = outcome.first_seed(domain).label
            row |= {"n_test": len(labels), **_accuracy(outcome, domain)}
            row[f"{domain}_balanced"] = 100 * measure.values.mean().groupby(labels).mean().mean()
            for metric in RANKS:
                hits = outcome.accuracy_on(domain, metric)
                row[f"{domain}_{metric}"] = hits and 100 * hits.values.to_numpy().mean()
    updates = [record["updates"] for run in outcome.selected if (record := outcome.runs[run])]
    row |= {
        "seeds": len(outcome.files),
        "settings_tried": sum(bool(outcome.runs[run]) for run in outcome.jobs.tried),
        "updates": round(sum(updates) / len(updates)) if updates else None,
        "state": outcome.state,
        "runs_done": len(outcome.records),
        "runs_planned": len(outcome.runs),
        "run": outcome.winner.folder.as_posix() if outcome.winner else None,
        **_provenance(outcome),
        **_control(outcome),
        "n_left_out": outcome.left_out(BASE),
    }
    for name in outcome.study.extra_columns:
        is_scored = name in outcome.predictions
        row |= _accuracy(outcome, name)
        row[f"{name}_n_test"] = len(outcome.first_seed(name)) if is_scored else nan
        row[f"{name}_n_left_out"] = outcome.left_out(name) if is_scored else nan
    record = outcome.best_record
    seconds = record.get("seconds", nan) + record.get("feature_seconds", 0)
    row["megabytes"] = record.get("digests", {}).get(MODEL, [nan])[0] / 1e6
    row["training_minutes"] = seconds / 60 if outcome.row.is_fitted else nan
    if outcome.study.config.folds:
        row["folds"] = outcome.study.config.folds
    return row


def _accuracy(outcome: Outcome, name: str) -> TableRow:
    measure = outcome.accuracy_on(name)
    row = in_percent(measure.estimate() if measure else None, f"{name}_accuracy", f"{name}_")
    return row | {f"{name}_sd": 100 * measure.values.mean(axis=1).std() if measure else nan}


def _control(outcome: Outcome) -> TableRow:
    """Return the accuracy on unstylized crops and the effect of style, once every seed has both."""
    cropped, stylized = outcome.accuracy_on(CROPPED), outcome.accuracy_on(STYLIZED)
    accuracy, gap, name = None, None, f"stylized_minus_{CROPPED}"
    if cropped and stylized and len(cropped.values) == len(outcome.files):
        accuracy, gap = cropped.estimate(), stylized.minus(cropped)
    row = in_percent(accuracy, f"{CROPPED}_accuracy", f"{CROPPED}_")
    return row | in_percent(gap, name, f"{name}_")


def _provenance(outcome: Outcome) -> TableRow:
    study, (dataset, model, regime) = outcome.study, outcome.cell
    data, weights = study.datasets[dataset].title, study.weights_title(model, regime)
    return {"data": data, "weights": weights, "stylizer": study.stylizer(regime)}


def row_frame(results: Results, name: str) -> pd.DataFrame:
    """Return one row's part of the summary, with its differences from any row that it builds on."""
    study, whole = results.study, results.frame("summary")
    frame = whole[whole.regime == name].reset_index(drop=True)
    if reference := study.config.rows[name].builds_on:
        keys = ["dataset", "model"]
        others = under_grid_models(study, whole[whole.regime == reference])
        other = under_grid_models(study, frame)[keys].merge(others, how="left", on=keys)
        place = frame.columns.get_loc("stylized_accuracy") + 1
        frame.insert(frame.columns.get_loc("state") + 1, f"{reference}_state", other.state)
        for domain in reversed(DOMAINS):
            gain = frame[f"{domain}_accuracy"] - other[f"{domain}_accuracy"]
            frame.insert(place, f"{domain}_minus_{reference}", gain)
    return frame


def comparisons(results: Results) -> pd.DataFrame:
    """Compare each row with `base`, and with any that it builds on, as `dann` does on `mixed`."""
    rows = []
    for outcome in results.outcomes:
        for name in dict.fromkeys((BASE, outcome.row.method.builds_on, outcome.row.builds_on)):
            if name and (other := results.beside(outcome, name)):
                test_sets = results.study.test_sets_of(outcome.cell.dataset)
                rows += [_comparison(outcome, other, test_set) for test_set in test_sets]
    columns = [*CELL, "against", "test_set", "metric", "difference", "low", "high", "p", "p_holm"]
    frame = frame_of(rows, [*columns, "n_test", "units", "seeds", "covers", "state"])
    return frame.assign(p_holm=statistics.holm(frame.p.astype(float)))


def _comparison(outcome: Outcome, other: Outcome, test_set: str) -> TableRow:
    row = {**outcome.cell._asdict(), "against": other.cell.regime, "test_set": test_set}
    row["metric"] = outcome.metric if test_set in DOMAINS else "top1"
    first, second = outcome.accuracy_on(test_set), other.accuracy_on(test_set)
    gap = first.minus(second) if first and second else None
    if not (first and second and gap):
        return row | {"seeds": 0, "state": MISSING}
    seeds = len(first.paired(second)[0])
    covers = "images and seeds" if seeds > 1 else "images, not training noise"
    if outcome.study.fold:
        covers = "images, folds and seeds" if seeds > 1 else "images and folds"
    row |= in_percent(gap, "difference") | {"p": gap.p, "seeds": seeds, "covers": covers}
    row |= {"n_test": len(first.group_ids), "units": len(set(first.group_ids))}
    return row | {"state": FINAL if outcome.state == other.state == FINAL else PROVISIONAL}


def metrics(results: Results) -> pd.DataFrame:
    rows = []
    for each in results.metrics:
        shared = each.outcome.cell._asdict() | {"test_set": each.test_set}
        shared["seeds"] = len(each.outcome.predictions[each.test_set])
        for label, images, estimates in each.by_label:
            own = shared | {"label": label, "images": images, "state": each.outcome.state}
            rows += [own | {"metric": name, **e._asdict()} for name, e in estimates.items()]
    columns = ["test_set", "metric", "label", "value", "low", "high", "images", "seeds", "state"]
    return frame_of(rows, [*CELL, *columns])


def every_prediction(results: Results) -> Iterator[tuple[TableRow, pd.DataFrame]]:
    """Yield the names of each cell and test set, with the predictions of all its seeds."""
    for outcome in results.outcomes:
        for test_set, by_seed in outcome.by_test_set().items():
            yield outcome.cell._asdict() | {"test_set": test_set}, pd.concat(by_seed.values())


def per_class(results: Results) -> pd.DataFrame:
    rows = []
    for names, predictions in every_prediction(results):
        for label, own in predictions.groupby("label"):
            top5 = 100 * (own["rank"] <= RANKS["top5"]).mean() if "rank" in own else None
            numbers = {"top1": 100 * (own.predicted == label).mean(), "top5": top5}
            rows.append(names | {"label": label, "images": own.path.nunique(), **numbers})
    return frame_of(rows, [*CELL, "test_set", "label", "images", *RANKS])


def confusion(results: Results) -> pd.DataFrame:
    """The counts are summed over the seeds. A pair of classes that never occurs has no row."""
    rows = (
        names | {"label": label, "predicted": predicted, "count": count}
        for names, predictions in every_prediction(results)
        for (label, predicted), count in predictions.groupby(["label", "predicted"]).size().items()
    )
    return frame_of(rows, [*CELL, "test_set", "label", "predicted", "count"])


def label_curve(results: Results) -> pd.DataFrame:
    """The accuracy that `frozen_adapt` would reach with more and more target labels."""
    rows, names = [], {stored: name for name, stored in results.study.extra_columns.items()}
    for outcome in results.outcomes:
        task = outcome.jobs.label_curve
        if task and task.is_done():
            for point in (task.record() or {})["points"]:
                where = {"dataset": outcome.cell.dataset, "test_set": names[point["test_set"]]}
                rows.append(point | where | {"accuracy": point["value"]})
    return frame_of(rows, ["dataset", "test_set", "labels", "accuracy", "low", "high"])


def causes(results: Results) -> pd.DataFrame:
    rows = [
        {**cell._asdict(), "test_set": title, **row}
        for cell, sets in results.causes.items()
        for title, found in sets.items()
        for row in found.explanation.rows()
    ]
    return pd.DataFrame(rows, columns=[*CELL, "test_set", *CAUSE_COLUMNS])


def runs(results: Results) -> pd.DataFrame:
    """Every run, including those that are missing."""
    return frame_of(_in_each_fold(results, _runs))


def search(results: Results) -> pd.DataFrame:
    """Every decision of the search, with its reason."""
    columns = [*CELL, "round", "winner", "val_top1", "next", "reason", "rung", "setting"]
    if results.study.config.folds:
        columns.append("fold")
    return frame_of(_in_each_fold(results, _decisions), columns)


def _in_each_fold(
    results: Results, rows: Callable[[Outcome], Iterator[TableRow]]
) -> Iterator[TableRow]:
    for one in (fold for outcome in results.outcomes for fold in outcome.each_fold):
        fold = {"fold": one.jobs.fold} if one.jobs.fold else {}
        yield from (one.cell._asdict() | row | fold for row in rows(one))


def _runs(outcome: Outcome) -> Iterator[TableRow]:
    rounds: dict[object, int] = dict.fromkeys(outcome.jobs.at_rungs, 0)
    rounds |= {run: n for n, one in enumerate(outcome.jobs.rounds) for run in one.runs}
    for run in outcome.jobs.runs:
        record = outcome.runs[run]
        yield {
            **run.spec.hyperparameters,
            "seed": run.spec.seed,
            "round": rounds.get(run),
            "state": record["state"] if record else MISSING,
            "selected": run in outcome.selected,
            **{key: record[key] if record else None for key in RECORDED},
            "folder": run.folder.as_posix(),
            **_provenance(outcome),
        }


def _decisions(outcome: Outcome) -> Iterator[TableRow]:
    scores = {run.spec.name: outcome.runs[run] for run in outcome.jobs.tuning}
    for rung in outcome.jobs.rungs:
        reached, row = rung.job.tried(), {"round": 0, "rung": rung.job.spec.epochs}
        for setting, goes_on, reason in rung.rung_results:
            scored = {"setting": setting.label, "val_top1": reached[setting]["val_top1"]}
            yield row | scored | {"next": "go on" if goes_on else "pause", "reason": reason}
    for number, (_, _, decision) in enumerate(outcome.jobs.rounds):
        if decision:
            best = decision.winner and scores[decision.winner.label]
            own = {"round": number, "val_top1": best and best["val_top1"]}
            own["winner"] = decision.winner and decision.winner.label
            for step in decision.steps:
                yield own | {"next": step.setting.label, "reason": step.reason}
            if decision.stop:
                yield own | {"next": "stop", "reason": decision.stop}
