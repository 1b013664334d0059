"""The job that trains several runs, each in its own forked process.

The runs share the parent's imports and decoded images, and a failed run does not affect the others.
For forking to be safe, the parent must not initialise CUDA or PyTorch's thread pool.
"""

import logging
import os
import signal
import sys
from collections import deque
from collections.abc import Sequence
from itertools import groupby
from multiprocessing.connection import wait
from multiprocessing.context import ForkProcess
from pathlib import Path

import numpy as np
import torch._dynamo  # noqa: F401 - Otherwise each run's optimiser takes seconds to import it.

from shapebias.common.errors import describe_failure
from shapebias.common.files import write_bytes, write_json
from shapebias.common.hardware.devices import expects_gpu, host_memory
from shapebias.common.parallel import thread_count
from shapebias.data.loading.decoded import Layout
from shapebias.data.loading.loader import HOST_SHARE, Shared
from shapebias.jobs import START_AGAIN, attempts
from shapebias.jobs.running import attempt
from shapebias.jobs.stages.train import subsets, train
from shapebias.spec.constants import STREAM
from shapebias.spec.registry.regimes import KINDS
from shapebias.spec.specs import RunSpec
from shapebias.study.stages.train import Train, TrainTogether
from shapebias.training.stopping import REASONS, StopRequest, stop_on_signals

FULL_BATCH_PIXELS = 64 * 224**2  # an estimate of the batch size, in pixels, that saturates a GPU
MAX_SIDE_BY_SIDE = 4

log = logging.getLogger(__name__)


def train_together(task: TrainTogether) -> None:
    """Retry each failed run once on its own. Only an interruption makes the job fail."""
    with stop_on_signals() as stop:
        for _, group in groupby(task.runs, _images_of):
            runs = list(group)
            decoded = _decode(runs[0]) if len(runs) > 1 else None
            failed = _train(task, runs, Shared(_side_by_side(runs), decoded), stop)
            for run in _train(task, failed, Shared(1, decoded), stop):
                log.error("A run failed. See its log, %s", run.log)
            del decoded
    write_json(Path(task.output), {"runs": task.spec.runs})


def _images_of(run: Train) -> object:
    """Return a key that is equal for runs that can share the same decoded training images."""
    spec = run.spec
    shared = {"split", "stylized", "unlabelled", "labelled", "augmentation", "image_size"}
    return KINDS[spec.regime].domains, spec.model_dump(include=shared)


def _side_by_side(runs: Sequence[Train]) -> int:
    pixels = max(run.spec.batch_size * run.spec.image_size**2 for run in runs)
    fitting = min(FULL_BATCH_PIXELS // pixels, MAX_SIDE_BY_SIDE, thread_count())
    return min(len(runs), runs[0].study.config.speed.side_by_side or max(1, fitting))


def _decode(run: Train) -> np.ndarray | None:
    """Decode the training images for the children to share, unless they are to be streamed."""
    config = run.study.config
    wanted = config.speed.keep_images
    if not isinstance(run.spec, RunSpec):
        return None
    if wanted == STREAM or (wanted == "auto" and not expects_gpu(config.train.device)):
        return None
    try:
        layout = Layout(subsets(run)[0], run.spec.augmentation)
        return layout.on_host() if layout.bytes <= HOST_SHARE * host_memory() else None
    # Only the runs that use these images should fail, and each will hit the error itself.
    except Exception as error:
        log.warning("The runs cannot share decoded images: %s", describe_failure(error))
        return None


def _train(job: TrainTogether, runs: list[Train], shared: Shared, stop: StopRequest) -> list[Train]:
    """Train the runs in forked processes, a few at a time, and return the runs that failed."""
    waiting, failed = deque(runs), []
    running: dict[ForkProcess, Train] = {}
    while running or (waiting and not stop.reason):
        while waiting and len(running) < shared.concurrent_runs and not stop.reason:
            run = waiting.popleft()
            child = ForkProcess(target=_train_in_child, args=(job, run, shared))
            child.start()
            running[child] = run
        wait([process.sentinel for process in running], timeout=1)
        for process in list(running):
            if process.is_alive():
                # Forward the signal, because it may have reached only the parent process.
                if stop.reason and process.pid:
                    os.kill(process.pid, next(n for n in REASONS if REASONS[n] == stop.reason))
                continue
            run, code = running.pop(process), process.exitcode or 0
            if code < 0:
                attempts.failed(run.output, f"killed by {signal.Signals(-code).name}")
            if code == START_AGAIN:  # The run has noted what to do differently in a new process.
                waiting.appendleft(run)
            elif code:
                _record_copy(run).unlink(missing_ok=True)
                failed.append(run)
    stop.check()
    return failed


def _record_copy(run: Train) -> Path:
    """Return where a run leaves a copy of its record, for the rule `collect_run`."""
    return run.folder / f".{Path(run.output).name}"


def _train_in_child(job: TrainTogether, run: Train, shared: Shared) -> None:
    def work() -> None:
        if not run.is_done():
            train(run, shared)
        run.align_output(done=True)
        write_bytes(_record_copy(run), Path(run.output).read_bytes())

    sys.exit(attempt(run, work, within=job))
