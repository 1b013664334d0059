"""The jobs that record a search's decisions."""

import logging

from shapebias.common.errors import UserError
from shapebias.study.stages.train import Halve, Widen

DELETED = "A run has been deleted since the study started. Run the same command again."

log = logging.getLogger(__name__)


def halve(task: Halve) -> None:
    if not (results := task.rung_results()):
        raise UserError(DELETED)
    for setting, goes_on, reason in results:
        log.info("%s %s: %s", setting.label, "continues" if goes_on else "stops", reason)
    rows = [{**r.setting.model_dump(), "goes_on": r.goes_on, "reason": r.reason} for r in results]
    task.write_record({"settings": rows})


def widen(task: Widen) -> None:
    if not (decision := task.decision()):
        raise UserError(DELETED)
    for step in decision.steps:
        log.info("Trying %s, because %s", step.setting.label, step.reason)
    if decision.stop:
        log.info("The search ends: %s", decision.stop)
    steps = [{**step.setting.model_dump(), "reason": step.reason} for step in decision.steps]
    winner = decision.winner and decision.winner.model_dump()
    task.write_record({"winner": winner, "next": steps, "stop": decision.stop})
