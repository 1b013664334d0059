"""`runs.csv` and `summary.csv`, from run records and per-image predictions."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from shapebias.report.outcomes import MISSING, Outcome
from shapebias.study.frozen import Study
from shapebias.study.regimes import DOMAINS

RANKS = {"top1": 1, "top5": 5}
RECORDED = ("best_epoch", "epochs", "updates", "val_top1", "val_top5", "val_loss", "seconds")
COUNTS = ("best_epoch", "epochs", "updates", "n_test")


def _frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    frame = pd.DataFrame(rows)
    return frame.astype({name: "Int64" for name in COUNTS if name in frame})


def _provenance(study: Study, outcome: Outcome) -> dict[str, str]:
    return {
        "data": study.datasets[outcome.cell.dataset].title,
        "weights": study.models[outcome.cell.model].title,
        "stylizer": study.stylizer,
    }


def runs_frame(study: Study, outcomes: Sequence[Outcome]) -> pd.DataFrame:
    return _frame(
        [
            {
                **outcome.cell._asdict(),
                **run.spec.setting.model_dump(),
                "seed": run.spec.seed,
                "state": record["state"] if record else MISSING,
                "selected": run is outcome.winner,
                **{key: record[key] if record else None for key in RECORDED},
                "folder": run.folder.as_posix(),
                **_provenance(study, outcome),
            }
            for outcome in outcomes
            for run, record in outcome.runs.items()
        ]
    )


def summary_frame(study: Study, outcomes: Sequence[Outcome]) -> pd.DataFrame:
    return _frame([_summary_row(study, outcome) for outcome in outcomes])


def _summary_row(study: Study, outcome: Outcome) -> dict[str, Any]:
    metric = study.config.datasets[outcome.cell.dataset].metric
    row = {**outcome.cell._asdict(), "metric": metric, "n_test": None}
    row |= {f"{domain}_accuracy": float("nan") for domain in DOMAINS}
    if outcome.predictions is not None:
        for domain, images in outcome.predictions.groupby("test_set"):
            row["n_test"] = len(images)
            row[f"{domain}_accuracy"] = (
                100 * int((images["rank"] <= RANKS[metric]).sum()) / len(images)
            )
    return row | {
        "state": outcome.state,
        "runs_done": outcome.done,
        "runs_planned": len(outcome.runs),
        "run": outcome.winner.folder.as_posix() if outcome.winner else None,
        **_provenance(study, outcome),
    }
