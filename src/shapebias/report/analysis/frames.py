"""This module computes a study's result tables from its training runs and their predictions.

Each table is a data frame, with accuracies in percent. A cell is one combination of dataset, model
and regime (training method).
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd

from shapebias.evaluation import statistics
from shapebias.report.analysis.outcomes import FINAL, MISSING, PROVISIONAL, RANKS, Outcome
from shapebias.spec.frozen import Study
from shapebias.spec.records import MODEL
from shapebias.spec.registry.regimes import BASE, CROPPED, DOMAINS, STYLIZED
from shapebias.study.grid import Cell

RECORDED = ("best_epoch", "epochs", "updates", "val_top1", "val_top5", "val_loss", "seconds")
COUNTS = ("best_epoch", "epochs", "updates", "round", "rung", "seeds", "images", "units", "hits")
CELL = ["dataset", "model", "regime"]
MEASURES = ("accuracy", "low", "high", "sd", *RANKS, "balanced")

Rows = Iterator[dict[str, Any]]


def frame_of(rows: Rows, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """Return the rows as a data frame whose counts stay integers even where some are missing."""
    frame = pd.DataFrame(list(rows), columns=columns)
    counts = (n for n in frame if n in COUNTS or n.endswith(("n_test", "n_left_out")))
    return frame.astype(dict.fromkeys(counts, "Int64"))


def _provenance(study: Study, outcome: Outcome) -> dict[str, str]:
    """Return the columns that say which data, weights and style-transfer network a model used."""
    return {
        "data": study.datasets[outcome.cell.dataset].title,
        "weights": study.weights_title(outcome.cell.model, outcome.cell.regime),
        "stylizer": study.stylizer(outcome.cell.regime),
    }


def runs_frame(study: Study, outcomes: Sequence[Outcome]) -> pd.DataFrame:
    """Return a table with one row for each training run, including those that are missing."""

    def rows(outcome: Outcome) -> Rows:
        rounds: dict[object, int] = dict.fromkeys(outcome.jobs.at_rungs, 0)
        rounds |= {run: n for n, one in enumerate(outcome.jobs.rounds) for run in one.runs}
        for run in outcome.jobs.runs:
            record = outcome.runs[run]
            yield {
                **outcome.cell._asdict(),
                **run.spec.hyperparameters,
                "seed": run.spec.seed,
                "round": rounds.get(run),
                "state": record["state"] if record else MISSING,
                "selected": run in outcome.selected,
                **{key: record[key] if record else None for key in RECORDED},
                "folder": run.folder.as_posix(),
                **_provenance(study, outcome),
            }

    return frame_of(_in_each_fold(outcomes, rows))


def _in_each_fold(outcomes: Sequence[Outcome], rows: Callable[[Outcome], Rows]) -> Rows:
    for one in (fold for outcome in outcomes for fold in outcome.each_fold):
        for row in rows(one):
            yield row | {"fold": one.jobs.fold} if one.jobs.fold else row


def summary_frame(study: Study, outcomes: Sequence[Outcome]) -> pd.DataFrame:
    """Return a table of test accuracies, with a row for each dataset, model and training method."""
    return frame_of(_summary_row(study, outcome) for outcome in outcomes)


def _summary_row(study: Study, outcome: Outcome) -> dict[str, Any]:
    row = {**outcome.cell._asdict(), "metric": outcome.metric, "n_test": None}
    row |= {f"{domain}_{name}": float("nan") for name in MEASURES for domain in DOMAINS}
    for domain in outcome.domains:
        hits, images = outcome.hits(domain), outcome.images
        estimate = statistics.proportion(
            hits.to_numpy(), images.unit, folds=outcome.folds_of(domain)
        )
        shares = (
            *estimate[:3],
            hits.mean(axis=1).std(ddof=1),
            *(outcome.hits(domain, metric).to_numpy().mean() for metric in RANKS),
            hits.mean().groupby(images.label).mean().mean(),
        )
        row |= {f"{domain}_{n}": 100 * share for n, share in zip(MEASURES, shares, strict=True)}
        row["n_test"] = len(images)
    updates = [record["updates"] for run in outcome.selected if (record := outcome.runs[run])]
    return row | {
        "seeds": len(outcome.files),
        "settings_tried": sum(bool(outcome.runs[run]) for run in outcome.jobs.tried),
        "updates": round(sum(updates) / len(updates)) if updates else None,
        "state": outcome.state,
        "runs_done": outcome.done,
        "runs_planned": len(outcome.runs),
        "run": outcome.winner.folder.as_posix() if outcome.winner else None,
        **_provenance(study, outcome),
        **_control(outcome),
        "n_left_out": outcome.left_out(),
        **_extra_tests(study, outcome),
        **_costs(outcome),
        **({"folds": study.config.folds} if study.config.folds else {}),
    }


def _costs(outcome: Outcome) -> dict[str, float]:
    """Return the size of the best run's model file, and the time that making that model took.

    The time includes computing the features of a frozen backbone or a teacher.
    """
    record = (outcome.winner and outcome.runs[outcome.winner]) or {}
    size = record.get("digests", {}).get(MODEL, [float("nan")])[0]
    seconds = record["seconds"] + record.get("feature_seconds", 0) if record else float("nan")
    minutes = seconds / 60 if outcome.row.is_fitted else float("nan")
    return {"megabytes": size / 1e6, "training_minutes": minutes}


def _extra_tests(study: Study, outcome: Outcome) -> dict[str, float]:
    """Return a model's top-1 accuracy on each of the user's extra test sets, as summary columns."""
    row: dict[str, float] = {}
    for name, key in study.extra_columns.items():
        numbers = [float("nan")] * 4
        if measure := outcome.accuracy_on(study, name):
            numbers = [
                100 * x for x in (*measure.estimate()[:3], measure.values.mean(axis=1).std())
            ]
        row |= {f"{name}_{end}": x for end, x in zip(MEASURES, numbers, strict=False)}
        row[f"{name}_n_test"] = len(measure.group_ids) if measure else float("nan")
        row[f"{name}_n_left_out"] = outcome.left_out(key) if measure else float("nan")
    return row


def _control(outcome: Outcome) -> dict[str, float]:
    """Return the accuracy on unstylized centre crops, and how stylizing the same crops changes it.

    The values are NaN unless every seed has predictions for the crops.
    """
    names = [f"{CROPPED}_{name}" for name in ("accuracy", "low", "high")]
    names += [f"stylized_minus_{CROPPED}{end}" for end in ("", "_low", "_high")]
    if not outcome.files or len(outcome.predictions.get(CROPPED, ())) < len(outcome.files):
        return dict.fromkeys(names, float("nan"))
    cropped, stylized = (outcome.hits(name).to_numpy() for name in (CROPPED, STYLIZED))
    group_ids, folds = outcome.images.unit, outcome.folds_of(BASE)
    both = (
        statistics.proportion(cropped, group_ids, folds=folds),
        statistics.difference(stylized, cropped, group_ids, folds=folds),
    )
    return dict(zip(names, (x for one in both for x in one.in_percent().values()), strict=True))


def regime_frame(study: Study, summary: pd.DataFrame, regime: str) -> pd.DataFrame:
    """Return the rows of the summary table that belong to one regime (training method).

    Some methods extend another, as `dann` extends `mixed`. Their rows also get the differences in
    accuracy from that other method.
    """
    frame = summary[summary.regime == regime].reset_index(drop=True)
    if reference := study.config.rows[regime].builds_on:
        keys = ["dataset", "model"]
        own, others = (
            under_grid_models(study, f) for f in (frame, summary[summary.regime == reference])
        )
        other = own[keys].merge(others, how="left", on=keys)
        place = frame.columns.get_loc("stylized_accuracy") + 1
        frame.insert(frame.columns.get_loc("state") + 1, f"{reference}_state", other.state)
        for domain in reversed(DOMAINS):
            gain = frame[f"{domain}_accuracy"] - other[f"{domain}_accuracy"]
            frame.insert(place, f"{domain}_minus_{reference}", gain)
    return frame


def beside(study: Study, cell: Cell, row: str) -> Cell:
    """Return the cell of the training method `row` with which another cell is compared."""
    config = study.config
    own = config.rows[row].model if row in config.rows else None
    return Cell(cell.dataset, own or config.shown_under(cell.model), row)


def under_grid_models(study: Study, frame: pd.DataFrame) -> pd.DataFrame:
    """Return a table in which each row has the model of the grid that it is shown beside."""
    return frame.assign(model=list(map(study.config.shown_under, frame.model)))


def pairs_to_compare(
    study: Study, outcomes: Sequence[Outcome]
) -> Iterator[tuple[Outcome, Outcome]]:
    """Yield the pairs of results to compare, each for two training methods.

    Every method is paired with ordinary training (`base`), and with any method that it extends. For
    example, `dann` is compared with `base` and with `mixed`.
    """
    cells = {outcome.cell: outcome for outcome in outcomes}
    for cell, outcome in cells.items():
        row = study.config.rows[cell.regime]
        for name in dict.fromkeys((BASE, row.method.builds_on, row.builds_on)):
            if name and name != cell.regime and (other := cells.get(beside(study, cell, name))):
                yield outcome, other.on_images_of(outcome)


def comparisons_frame(study: Study, outcomes: Sequence[Outcome]) -> pd.DataFrame:
    """Return the paired differences in accuracy between training methods, by test set."""

    def rows(outcome: Outcome, other: Outcome) -> Rows:
        for test_set in study.test_sets_of(outcome.cell.dataset):
            first, second = (each.accuracy_on(study, test_set) for each in (outcome, other))
            row = {**outcome.cell._asdict(), "against": other.cell.regime, "test_set": test_set}
            row |= {"metric": outcome.metric if test_set in DOMAINS else "top1"}
            row |= {"seeds": 0, "state": MISSING}
            if first and second and (gap := first.minus(second)):
                seeds = len(first.paired(second)[0])
                row |= dict(
                    zip(("difference", "low", "high"), gap.in_percent().values(), strict=True)
                )
                row |= {"p": gap.p, "seeds": seeds}
                row |= {"n_test": len(first.group_ids), "units": len(set(first.group_ids))}
                row["state"] = FINAL if outcome.state == other.state == FINAL else PROVISIONAL
                row["covers"] = "images and seeds" if seeds > 1 else "images, not training noise"
                if study.fold:
                    row["covers"] = "images, folds and seeds" if seeds > 1 else "images and folds"
            yield row

    columns = [*CELL, "against", "test_set", "metric", "difference", "low", "high", "p", "p_holm"]
    columns += ["n_test", "units", "seeds", "covers", "state"]
    pairs = pairs_to_compare(study, outcomes)
    frame = frame_of((row for pair in pairs for row in rows(*pair)), columns)
    return frame.assign(p_holm=statistics.holm(frame.p.astype(float)))


def _every_prediction(
    study: Study, outcomes: Sequence[Outcome]
) -> Iterator[tuple[dict[str, str], pd.DataFrame]]:
    """Yield all seeds' predictions for each dataset, model, training method and test set.

    Each table of predictions comes with a dict of those four names.
    """
    for outcome in outcomes:
        for test_set, tables in outcome.by_test_set(study).items():
            yield outcome.cell._asdict() | {"test_set": test_set}, pd.concat(tables.values())


def per_class_frame(study: Study, outcomes: Sequence[Outcome]) -> pd.DataFrame:
    """Return each class's top-1 and top-5 accuracy on every test set."""

    def rows(names: dict[str, str], predictions: pd.DataFrame) -> Rows:
        for label, own in predictions.groupby("label"):
            top5 = 100 * (own["rank"] <= RANKS["top5"]).mean() if "rank" in own else None
            numbers = {"top1": 100 * (own.predicted == label).mean(), "top5": top5}
            yield names | {"label": label, "images": own.path.nunique(), **numbers}

    columns = [*CELL, "test_set", "label", "images", *RANKS]
    return frame_of(
        (r for each in _every_prediction(study, outcomes) for r in rows(*each)), columns
    )


def label_curve_frame(study: Study, outcomes: Sequence[Outcome]) -> pd.DataFrame:
    """Return the accuracy that `frozen_adapt` would reach with more and more target labels."""
    names = {stored: name for name, stored in study.extra_columns.items()}
    tasks = (task for o in outcomes if (task := o.jobs.label_curve) and task.is_done())
    rows = (
        point
        | {
            "dataset": task.cell.dataset,
            "test_set": names[point["test_set"]],
            "accuracy": point["value"],
        }
        for task in tasks
        for point in (task.record() or {})["points"]
    )
    return frame_of(rows, ["dataset", "test_set", "labels", "accuracy", "low", "high"])


def confusion_frame(study: Study, outcomes: Sequence[Outcome]) -> pd.DataFrame:
    """Return how often each true class was predicted as each class, summed over the seeds.

    Pairs of classes that never occur have no row.
    """
    rows = (
        names | {"label": label, "predicted": predicted, "count": count}
        for names, predictions in _every_prediction(study, outcomes)
        for (label, predicted), count in predictions.groupby(["label", "predicted"]).size().items()
    )
    return frame_of(rows, [*CELL, "test_set", "label", "predicted", "count"])


def search_frame(outcomes: Sequence[Outcome]) -> pd.DataFrame:
    """Return a table of every decision of the hyperparameter search, with its reason."""

    def rows(outcome: Outcome) -> Rows:
        scores = {run.spec.name: outcome.runs[run] for run in outcome.jobs.tuning}
        for rung in outcome.jobs.rungs:
            reached = rung.job.tried()
            for setting, goes_on, reason in rung.rung_results:
                yield outcome.cell._asdict() | {
                    "round": 0,
                    "rung": rung.job.spec.epochs,
                    "setting": setting.label,
                    "val_top1": reached[setting]["val_top1"],
                    "next": "go on" if goes_on else "pause",
                    "reason": reason,
                }
        for number, (_, _, decision) in enumerate(outcome.jobs.rounds):
            if decision:
                best = decision.winner and scores[decision.winner.label]
                row = outcome.cell._asdict() | {
                    "round": number,
                    "val_top1": best and best["val_top1"],
                }
                row["winner"] = decision.winner and decision.winner.label
                for step in decision.steps:
                    yield row | {"next": step.setting.label, "reason": step.reason}
                if decision.stop:
                    yield row | {"next": "stop", "reason": decision.stop}

    columns = [*CELL, "round", "winner", "val_top1", "next", "reason", "rung", "setting"]
    if outcomes[0].later_folds:
        columns.append("fold")
    return frame_of(_in_each_fold(outcomes, rows), columns)
