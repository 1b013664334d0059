"""The stage that tests the GPU before any costly job starts."""

from pathlib import Path

from shapebias.spec import specs
from shapebias.study.storage.damage import read_if_intact
from shapebias.study.tasks import Machine, Task


class CheckGpu(Task[specs.GpuSpec]):
    """Checks that the GPU computes the study's networks correctly. Downloads also wait for it."""

    rule = "check_gpu"
    function = "gpu_check:check_gpu"
    machine = Machine.GPU
    like = "train_pilot"

    def is_done(self) -> bool:
        return bool(read_if_intact(Path(self.output)))

    def contiguous(self) -> list[str]:
        """Return the architectures that passed the check only in contiguous memory."""
        return list((read_if_intact(Path(self.output)) or {}).get("contiguous", ()))
