"""This module declares the job that tests a cluster's GPU before any costly job starts."""

from pathlib import Path

from shapebias.spec import specs
from shapebias.study.storage.damage import read_if_intact
from shapebias.study.tasks import Machine, Task


class CheckGpu(Task[specs.GpuSpec]):
    """This job checks that a GPU can be used, if the SLURM profile asks for GPUs.

    Downloads and GPU jobs wait for the check to pass.
    """

    rule = "check_gpu"
    function = "gpu_check:check_gpu"
    machine = Machine.GPU
    like = "train_pilot"

    def is_done(self) -> bool:
        return bool(read_if_intact(Path(self.output)))
