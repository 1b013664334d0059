"""The job that records a round's decision. Snakemake then learns what the cell runs next."""

import logging

from shapebias.common.errors import UserError
from shapebias.study.stages.train import Halve, Widen

DELETED = "A run has been deleted since the study started. Run it again."

log = logging.getLogger(__name__)


def halve(task: Halve) -> None:
    if not (rung_results := task.rung_results()):
        raise UserError(DELETED)
    for setting, goes_on, reason in rung_results:
        log.info("%s %s: %s", setting.label, "goes on" if goes_on else "stops", reason)
    rows = [
        {**r.setting.model_dump(), "goes_on": r.goes_on, "reason": r.reason} for r in rung_results
    ]
    task.write_record({"settings": rows})


def widen(task: Widen) -> None:
    if not (decision := task.decision()):
        raise UserError(DELETED)
    for step in decision.steps:
        log.info("Trying %s, as %s", step.setting.label, step.reason)
    if decision.stop:
        log.info("The search ends: %s", decision.stop)
    steps = [{**step.setting.model_dump(), "reason": step.reason} for step in decision.steps]
    winner = decision.winner and decision.winner.model_dump()
    task.write_record({"winner": winner, "next": steps, "stop": decision.stop})
