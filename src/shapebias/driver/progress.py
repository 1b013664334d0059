"""What `shapebias run` shows in place of Snakemake's output, which stays in Snakemake's log."""

import atexit
import logging
import os
import re
import sys
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from shapebias.common.progress import QUIET, duration
from shapebias.driver.planning.costs import Estimator, Time
from shapebias.driver.planning.hardware import Hardware
from shapebias.report.last_lines import answer
from shapebias.spec import paths
from shapebias.study.graph import Graph

EARLY_REPORT = "early_report"
SCRIPTS = {
    "write_manifest": "the data sheet",
    "draw_examples": "the example images",
    EARLY_REPORT: "the first report",
    "write_tables": "the report",
    "partial": "the report",
}
# Snakemake says the first three of every failed job, whose cause `status.last_words` gives, and the
# last after an early report.
ECHOES = re.compile(
    r"RuleException:\nCalledProcessError|Exiting because a job|WorkflowError:\nAt least one job"
    r"|Warning: the following output files of rule write_tables"
)
TRUSTED_SECONDS = 30  # The estimates count as much as this much of the real time so far.


class Step(NamedTuple):
    title: str
    expected: Time


class Progress(logging.Handler):
    """Follows Snakemake's log: a line for each finished job, and a bar on a terminal."""

    def __init__(self, workflow: Any, graph: Graph, logger: logging.Logger) -> None:
        super().__init__()
        self.workflow, self.graph = workflow, graph
        self.steps: dict[int, Step] = {}  # by Snakemake's job id
        self.running: dict[int, float] = {}  # when each job started
        self.done: set[int] = set()
        self.listed: set[int] = set()  # also the jobs that only stand for others, such as `all`
        self.bar: tqdm | None = None
        self.has_failed = False
        for handler in logger.handlers:
            if handler.name == "DefaultStreamHandler":
                handler.addFilter(self._is_for_snakemake)
        logger.addHandler(self)
        atexit.register(self._finish)

    @property
    def _is_executing(self) -> bool:
        """Return False under a flag such as --summary or --unlock, which runs no jobs."""
        return self.workflow.execution_settings is not None

    def _is_for_snakemake(self, record: logging.LogRecord) -> bool:
        return not (self._is_executing or record.getMessage().startswith("Assuming unrestricted"))

    def start(self, hardware: Hardware) -> None:
        self.estimator, self.started = Estimator(self.graph, hardware), time.monotonic()
        if not hardware.is_cluster:
            os.environ[QUIET] = "1"
        self._list_jobs()
        self._say(f"{len(self.steps)} jobs to run on {hardware}: about {duration(self._left())}.")
        self._say("Each job's log is in logs/, and Snakemake's in .snakemake/log/.")
        if sys.stderr.isatty():
            layout = "{percentage:3.0f}% |{bar:20}| {desc}"
            self.bar = tqdm(total=1, bar_format=layout, leave=False, dynamic_ncols=True)
            threading.Thread(target=self._keep_drawing, daemon=True).start()

    def _list_jobs(self) -> None:
        """Add the jobs that are new. A search adds jobs as it goes."""
        for job in self.workflow.dag.needrun_jobs():
            self.listed.add(job.jobid)
            task = self.graph.known(str(job.output[0])) if job.output else None
            if task and job.jobid not in self.steps:
                title = re.sub(r"-[0-9a-f]{16}", "", task.title)
                self.steps[job.jobid] = Step(title, self.estimator.time(task, job.threads))
            elif job.name in SCRIPTS:
                title = " of ".join([SCRIPTS[job.name], *job.wildcards])
                self.steps[job.jobid] = Step(title, self.estimator.script(job.name))

    def emit(self, record: logging.LogRecord) -> None:
        event, facts = getattr(record, "event", None), vars(record)
        if not self._is_executing:
            return
        self.has_failed = self.has_failed or record.levelno >= logging.ERROR
        if event == "job_info" and facts["jobid"] in self.steps:
            self.running[facts["jobid"]] = time.monotonic()
        elif event == "job_finished" and facts["job_id"] in self.running:
            self._finished(facts["job_id"])
        elif event == "job_error":
            self.running.pop(facts["jobid"], None)
            step = self.steps.get(facts["jobid"])
            self._say(f"Failed: {step.title if step else facts['rule_name']}")
        elif event == "job_started" and not self.listed.issuperset(facts["jobs"]):
            self._list_jobs()
        elif record.levelno >= logging.WARNING and not ECHOES.match(record.getMessage()):
            self._say(record.getMessage())

    def _finished(self, job: int) -> None:
        took, title = time.monotonic() - self.running.pop(job), self.steps[job].title
        self.done.add(job)
        line = f"[{len(self.done)}/{len(self.steps)}] {title}: {duration(took)}"
        if self.bar is None and len(self.done) < len(self.steps):
            line += f" (about {duration(self._left())} left)"
        self._say(line)
        if title == SCRIPTS[EARLY_REPORT]:
            self._say("\n".join(["So far, with rows still to come:", *answer()]))

    def _work(self) -> tuple[float, float]:
        """Return the work that is done and all of it, in expected seconds on the whole hardware."""
        now, done, total = time.monotonic(), 0.0, 0.0
        for job, (_, expected) in self.steps.items():
            total += expected.share * expected.seconds
            if job in self.done:
                done += expected.share * expected.seconds
            elif job in self.running:
                done += expected.share * min(now - self.running[job], 0.9 * expected.seconds)
        return done, total

    def _left(self) -> float:
        done, total = self._work()
        slowness = (time.monotonic() - self.started + TRUSTED_SECONDS) / (done + TRUSTED_SECONDS)
        waiting = self.steps.keys() - self.done - self.running.keys()
        longest = max((self.steps[job].expected.seconds for job in waiting), default=0)
        return max((total - done) * slowness, longest)

    def _keep_drawing(self) -> None:
        while self.bar is not None:
            with self.lock:  # type: ignore[union-attr]  # Logging holds it during `emit`.
                done, total = self._work()
                titles = ", ".join(self.steps[job].title for job in self.running)
                if self.bar is not None and total:
                    self.bar.n = done / total
                    self.bar.set_description_str(f"{duration(self._left())} left: {titles}")
            time.sleep(1)

    def _say(self, text: str) -> None:
        tqdm.write(text, file=sys.stderr)

    def stop(self) -> None:
        with self.lock:  # type: ignore[union-attr]
            if self.bar is not None:
                self.bar.close()
            self.bar = None

    def _finish(self) -> None:
        self.stop()
        if self.has_failed or not self._is_executing:
            return
        targets = set(self.workflow.dag_settings.targets)
        lines = ["Done." if self.steps else "Nothing to be done."]
        if "splits" in targets:
            sheets = (paths.DATA_FILES["page"].format(dataset=n) for n in self.graph.packs)
            lines += [f"Data sheet: {Path(sheet).absolute()}" for sheet in sheets]
        if not targets or targets & {"all", "partial"}:
            lines += answer()
        print("", *lines, sep="\n")
