"""The job that trains several runs, each in a process forked from this one.

They share its imports and its decoded images, and a run that fails takes no other with it. So this
process must touch neither CUDA nor PyTorch's threads.
"""

import logging
import multiprocessing
import os
import signal
import sys
from collections import deque
from collections.abc import Sequence
from itertools import groupby
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

import numpy as np
import torch._dynamo  # noqa: F401 - the first optimiser of each run would import it, for seconds

from shapebias.common.errors import describe_failure
from shapebias.common.files import write_bytes, write_json
from shapebias.common.hardware.devices import expects_gpu, host_memory
from shapebias.common.parallel import thread_count
from shapebias.data.loading.decoded import Layout
from shapebias.data.loading.loader import HOST_SHARE, Shared
from shapebias.jobs import attempts
from shapebias.jobs.running import attempt
from shapebias.jobs.stages.train import subsets, train
from shapebias.spec.constants import STREAM
from shapebias.spec.registry.regimes import KINDS
from shapebias.study.stages.train import Train, TrainTogether
from shapebias.training.stopping import REASONS, StopRequest, stop_on_signals

FULL_BATCH_PIXELS = 64 * 224**2  # a guess at what keeps a GPU busy
MOST_SIDE_BY_SIDE = 4

log = logging.getLogger(__name__)


def train_together(task: TrainTogether) -> None:
    """A run that fails is tried once more, alone. Only an interruption fails the job itself."""
    with stop_on_signals() as stop:
        for _, group in groupby(task.runs, _images_of):
            runs = list(group)
            decoded = _decode(runs[0]) if len(runs) > 1 else None
            failed = _train(task, runs, Shared(_side_by_side(runs), decoded), stop)
            for run in _train(task, failed, Shared(1, decoded), stop):
                log.error("Failed: see %s", run.log)
            del decoded
    write_json(Path(task.output), {"runs": task.spec.runs})


def _images_of(run: Train) -> object:
    spec = run.spec
    return KINDS[spec.regime].domains, spec.stylized, spec.augmentation


def _side_by_side(runs: Sequence[Train]) -> int:
    pixels = max(run.spec.batch_size * run.spec.image_size**2 for run in runs)
    fitting = min(FULL_BATCH_PIXELS // pixels, MOST_SIDE_BY_SIDE, thread_count())
    return min(len(runs), runs[0].study.config.speed.side_by_side or max(1, fitting))


def _decode(run: Train) -> np.ndarray | None:
    config = run.study.config
    wanted = config.speed.keep_images
    if wanted == STREAM or (wanted == "auto" and not expects_gpu(config.train.device)):
        return None
    try:
        layout = Layout(subsets(run)[0], run.spec.augmentation)
        return layout.on_host() if layout.bytes <= HOST_SHARE * host_memory() else None
    except Exception as error:  # each of these runs then meets it itself, and no other run does
        log.warning("The runs share no images: %s", describe_failure(error))
        return None


def _train(job: TrainTogether, runs: list[Train], shared: Shared, stop: StopRequest) -> list[Train]:
    """Those that failed."""
    waiting, failed = deque(runs), []
    running: dict[BaseProcess, Train] = {}
    while running or (waiting and not stop.reason):
        while waiting and len(running) < shared.concurrent_runs and not stop.reason:
            run = waiting.popleft()
            child = multiprocessing.get_context("fork").Process(
                target=_one, args=(job, run, shared)
            )
            child.start()
            running[child] = run
        wait([process.sentinel for process in running], timeout=1)
        for process in list(running):
            if process.is_alive():
                if stop.reason and process.pid:  # a signal may have reached this process alone
                    os.kill(process.pid, next(n for n in REASONS if REASONS[n] == stop.reason))
                continue
            run, code = running.pop(process), process.exitcode or 0
            if code < 0:
                attempts.failed(run.output, f"killed by {signal.Signals(-code).name}")
            if code:
                _spare(run).unlink(missing_ok=True)
                failed.append(run)
    stop.check()
    return failed


def _spare(run: Train) -> Path:
    """What `collect_run` copies."""
    return run.folder / f".{Path(run.output).name}"


def _one(job: TrainTogether, run: Train, shared: Shared) -> None:
    def work() -> None:
        if not run.is_done():
            train(run, shared)
        run.align_output(done=True)
        write_bytes(_spare(run), Path(run.output).read_bytes())

    sys.exit(attempt(run, work, within=job))
