"""Trying the cluster, before anything costly."""

from collections.abc import Mapping
from pathlib import Path

from shapebias.spec import specs
from shapebias.study.storage.damage import read_if_intact
from shapebias.study.tasks import Machine, Task


class CheckGpu(Task[specs.GpuSpec]):
    """Downloads and GPU jobs wait for it, where the profile asks for GPUs."""

    rule = "check_gpu"
    function = "gpu_check:check_gpu"
    machine = Machine.GPU
    like = "train_pilot"
    job_pattern = "{key}"
    output_pattern = "results/receipts/{rule}/{job}.json"

    @property
    def wildcards(self) -> Mapping[str, object]:
        return {"key": self.spec.digest}

    def is_done(self) -> bool:
        return bool(read_if_intact(Path(self.output)))
