"""These tests cover faults that would first show on a GPU, by provoking them on a CPU."""

import contextlib
import shutil
from types import SimpleNamespace

import pytest
import torch
from support import JobFailed

from shapebias.common.errors import Interrupted
from shapebias.data.transforms import batch_augment
from shapebias.evaluation.probes import smoothing
from shapebias.evaluation.probes.cues import conflicts
from shapebias.jobs.stages import together
from shapebias.spec import records
from shapebias.spec.specs import TogetherSpec
from shapebias.training.loop import Trainer
from shapebias.training.stopping import StopRequest


def test_a_rotation_never_reads_past_the_end_of_its_image():
    size = 224
    angles = torch.rand(150, generator=torch.Generator().manual_seed(0)) * 90 - 45
    corner, pixels = round((227 - size) / 2), torch.zeros(227 * 227, 3, dtype=torch.uint8)
    geometry = torch.tensor(
        [[corner, corner, 0, 0, 1, angle] for angle in (11.1395227083989, *angles)]
    )
    cropped, _ = batch_augment._crop(pixels, torch.tensor([[0, 227, 227]] * 151), geometry, size)
    assert cropped.shape == (151, 3, size, size)


def test_smoothing_does_not_depend_on_the_order_in_which_a_gpu_adds(monkeypatch):
    pixels = torch.randint(256, (96, 96), dtype=torch.uint8).numpy()
    add, same = torch.Tensor.index_add_, []

    def in_both_orders(grid, axis, cells, values):
        order = torch.randperm(len(cells))
        shuffled = add(grid.clone(), axis, cells[order], values[:, order])
        same.append(add(grid, axis, cells, values).equal(shuffled))

    monkeypatch.setattr(torch.Tensor, "index_add_", in_both_orders)
    smoothing.smooth(pixels, sigma=24, passes=3, edge=9)
    assert same == [True] * 3


def test_a_checkpoint_in_another_memory_layout_resumes_to_the_same_weights(study, monkeypatch):
    def weights():
        study.work(lambda graph: graph.all_runs)
        return study.runs()[0].with_name(records.MODEL).read_bytes()

    def check(_):
        if next(checks) == 2:
            raise Interrupted("time limit")

    study.change(grid={"regimes": ["base"]}, styles={"test": False})
    expected, checks = weights(), iter(range(99))
    shutil.rmtree(study.folder / "results/runs")
    monkeypatch.setattr(StopRequest, "check", check)
    with pytest.raises(JobFailed, match="time limit"):
        weights()
    (path,) = study.folder.rglob("checkpoint.pt")
    state = torch.load(path)
    for moments in state["optimizer"]["state"].values():
        moments |= {name: tensor.contiguous() for name, tensor in moments.items()}
    torch.save(state, path)
    assert weights() == expected


def test_synthesis_halves_its_batch_until_it_fits(monkeypatch):
    def synthesise(_, shapes, *__):
        if len(shapes) > 2:
            raise torch.OutOfMemoryError
        return shapes

    monkeypatch.setattr(conflicts, "synthesise_texture", synthesise)
    batch = torch.arange(7, dtype=torch.uint8).view(7, 1, 1, 1).expand(7, 3, 2, 2)
    made = conflicts._in_parts(
        SimpleNamespace(synthesis_networks=[]), [batch] * 3, torch.device("cpu")
    )
    assert [image.getpixel((0, 0))[0] for image in made] == list(range(7))


def test_a_run_that_twice_runs_out_of_memory_in_a_shared_job_gets_its_plain_retry(
    study, monkeypatch
):
    step = Trainer._step

    def fits_only_plainly(trainer, batch):
        if trainer.speed.replay_steps:
            raise torch.OutOfMemoryError
        step(trainer, batch)

    monkeypatch.setattr(Trainer, "_step", fits_only_plainly)
    monkeypatch.setattr(together, "_side_by_side", len)
    study.change(grid={"regimes": ["base"], "weight_decay": [0, 0.1]}, styles={"test": False})
    graph = study.work(lambda graph: [*graph.packs.values(), *graph.downloads])
    with contextlib.chdir(study.folder):
        runs = tuple(run.output for run in graph.all_runs)
        together.train_together(graph.together(TogetherSpec(runs=runs, driver="test")))
    assert [records.read_record(path)["state"] for path in study.runs()] == ["finished"] * 2
