"""These tests check job monitoring and GPU install advice, with a mocked SLURM and mocked GPUs."""

import asyncio
import os
import re
from types import SimpleNamespace
from unittest import mock

import pytest

from shapebias.common.errors import UserError
from shapebias.common.hardware.builds import Gpu, install_advice
from shapebias.driver.slurm import cluster, queue, watch
from shapebias.spec.config.validation import validate


@pytest.mark.parametrize(
    ("gpu", "advice"),
    [
        (Gpu("V100", "580.65.06", "7.0"), "--torch-backend=cu126 .*'torch<2.15'"),
        (Gpu("A100", "535.104.05", "8.0"), "--torch-backend=cu126"),
        (Gpu("H100", "590.44", "9.0"), "--torch-backend=cu130"),
        (Gpu("B200", "570.86", "10.0"), "driver 580 or later"),
        (Gpu("P100", "470.57", "6.0"), "driver 525 or later"),
        (Gpu("K80", "470.57", "3.7"), "No current build"),
    ],
)
def test_install_advice_matches_the_gpu_and_its_driver(gpu, advice):
    assert re.search(advice, install_advice(gpu))


def test_every_wait_ends_or_is_explained(monkeypatch, capsys):
    states = {"1": "RUNNING", "2": "NODE_FAIL", "3": "PREEMPTED", "4": "PENDING"}
    jobs = [queue.Job(key, state, "", "PartitionTimeLimit") for key, state in states.items()]
    clock = [0]

    def refuse(*_):
        raise UserError("Requested operation is presently disabled")

    monkeypatch.setattr(watch, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(queue, "jobs", lambda _: jobs)
    monkeypatch.setattr(queue, "slurm", refuse)
    watcher, clock[0] = watch.Watch(), 60
    assert watcher.ended("12345") == {"2": "NODE_FAIL", "3": "PREEMPTED"}
    assert "4 (PENDING, PartitionTimeLimit)" in capsys.readouterr().err
    clock[0] += watch.LOST_SECONDS + 1
    assert watcher.ended("145") == {"5": "LOST"}
    monkeypatch.setattr(queue, "jobs", refuse)
    clock[0] += queue.REMINDER_SECONDS + 1
    assert watcher.ended("14") == {}
    assert "SLURM is not responding" in capsys.readouterr().err


def test_jobs_stay_active_after_a_failed_poll(tmp_path, monkeypatch):
    async def poll(jobs):
        """Imitate the SLURM plugin, which silently drops any job that it cannot query."""
        executor.report_job_success(jobs[0])
        for job in ():
            yield job

    async def still_active(jobs):
        return [job.external_jobid async for job in executor.check_active_jobs(jobs)]

    monkeypatch.chdir(tmp_path)
    executor = SimpleNamespace(check_active_jobs=poll, report_job_success=id, report_job_error=id)
    watch.watch(executor)
    assert asyncio.run(still_active([SimpleNamespace(external_jobid=n) for n in "12"])) == ["2"]


def workflow(defaults, **rules):
    return SimpleNamespace(
        resource_settings=SimpleNamespace(default_resources=defaults, overwrite_resources=rules),
        deployment_settings=SimpleNamespace(deployment_method=[SimpleNamespace(name="CONDA")]),
    )


def test_the_environment_follows_the_profile():
    with mock.patch.dict(os.environ, SQUEUE_PARTITION="mine"):
        cluster.let_squeue_see_our_jobs(workflow({"clusters": "'big'"}))
        assert (os.environ["SLURM_CLUSTERS"], os.getenv("SQUEUE_PARTITION")) == ("big", None)
        with pytest.raises(UserError, match="several clusters"):
            cluster.let_squeue_see_our_jobs(workflow({}, train={"clusters": "big"}))
        assert cluster.gpu_setup(workflow({}), validate({"train": {"device": "auto"}})) is None
        assert "CONDA_OVERRIDE_CUDA" not in os.environ
        assert cluster.gpu_setup(
            workflow({}, train={"gpu": 1}), validate({"train": {"device": "auto"}})
        )
        assert os.environ["CONDA_OVERRIDE_CUDA"] == cluster.CONDA_CUDA
