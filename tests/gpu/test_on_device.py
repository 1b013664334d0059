"""Jobs and commands on `cuda`, which is a real GPU or the one of `test_simulated.py`.

They download the judge, its partner and ResNet-18.
"""

import contextlib
import io
import json
import shutil
from collections import Counter
from functools import partial

import pytest
import timm
import torch
from PIL import ImageFilter
from safetensors.torch import load_file
from support import JobFailed, StudyFolder, make_paintings, make_photos, picture, read_csv, save
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry

import shapebias
from shapebias.commands import doctor
from shapebias.common.errors import Interrupted
from shapebias.evaluation.probes.cues import synthesis
from shapebias.models.given.sources import open_given
from shapebias.spec import records
from shapebias.spec.config.given import Given
from shapebias.spec.registry.probes import PROBES
from shapebias.spec.registry.regimes import KINDS, REGIMES
from shapebias.spec.registry.views import VIEWS
from shapebias.study.graph import Graph
from shapebias.style import fit
from shapebias.training.regimes import supervised
from shapebias.training.stopping import StopRequest

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
aten, CUDA = torch.ops.aten, torch.device("cuda")
# By default a GPU computes these with atomic additions, whose order changes from run to run.
UNORDERED = {aten.reflection_pad2d_backward, aten.upsample_bilinear2d_backward}
NETWORKS = {"cnn": "test_resnet.r160_in1k", "vit": "test_vit.r160_in1k"}
VARIANTS = {
    "on_target": {"regime": "dann", "train": {"dann_domain": "unlabelled", "dann_head": "mlp"}},
    "joined": {"regime": "frozen_adapt", "model": list(NETWORKS)},
    "without_labels": {"regime": "adapt", "train": {"use_labelled": False}},
    "mine": {"regime": "flat"},
    "options": {
        "regime": "shape",
        "train": {
            "views": dict.fromkeys(VIEWS, 1),
            "batch_size": 2 * len(VIEWS),
            "class_weights": True,
            "frozen_stages": 1,
            "optimizer": "sgd",
            "precision": "bfloat16",
            "select_by": "balanced",
            "validate_on": "shifted",
        },
    },
}
OWN_REGIME = """
import shapebias
class Flat(shapebias.Regime):
    def loss(self, features, labels):
        return features.var()
"""
# Like an ONNX file, this model computes on the CPU whatever the device.
ON_THE_CPU = """
def load():
    model = lambda images: images.numpy().mean(axis=(2, 3))[:, :2]
    model.size = 32
    return model
"""


class Watch(TorchDispatchMode):
    """Counts the multiplications of layers and matrices on each device."""

    def __init__(self):
        super().__init__()
        self.flops, self.unordered = Counter(), set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result, family = operation(*args, **(kwargs or {})), operation.overloadpacket
        if count := flop_registry.get(family):
            device = next(filter(torch.is_tensor, tree_leaves(args))).device
            self.flops[device.type] += count(*args, **(kwargs or {}), out_val=result)
        if family in UNORDERED and not torch.are_deterministic_algorithms_enabled():
            self.unordered.add(family)
        return result


@contextlib.contextmanager
def on_the_gpu():
    """Assert that a block does three quarters of its arithmetic on the GPU, and repeatably."""
    with Watch() as watch:
        yield
    assert watch.flops["cuda"] > 3 * watch.flops["cpu"], f"It ran on the CPU: {watch.flops}"
    assert not watch.unordered


@pytest.fixture(scope="module", autouse=True)
def _short_synthesis():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(synthesis, "STEPS", 2)
        yield


@pytest.fixture(scope="module")
def prepared(tiny_config, tmp_path_factory):
    """Return a study with a row of every kind, in which all that training needs is done."""
    folder = tmp_path_factory.mktemp("on_device")
    for tint, label in enumerate(("cat", "dog")):
        for n in range(16):
            blurred = picture((label, n, "field"), tint=tint).filter(ImageFilter.BoxBlur(3))
            save(folder / f"field/{label}/{n}.png", blurred.point(lambda value: value // 2))
    for name, architecture in NETWORKS.items():
        torch.save(timm.create_model(architecture).state_dict(), folder / f"{name}.pth")
    theirs = timm.create_model(NETWORKS["cnn"], num_classes=2).state_dict()
    torch.save({"model": theirs, "classes": ["cat", "dog"]}, folder / "theirs.pth")
    (folder / "flat.py").write_text(OWN_REGIME)
    pets = {
        "path": str(make_photos(folder / "photos", count=20)),
        "extra_tests": {"field": "field"},
        "unlabelled": ["field"],
        "labelled": {"field": 6},
        "augmentation": {"color_jitter": 0.25, "rotation": 10, "right_angle_turns": True},
    }
    study = StudyFolder(folder, tiny_config).change(
        datasets={"pets": pets},
        models={
            name: {"architecture": a, "weights": f"{name}.pth"} for name, a in NETWORKS.items()
        },
        styles={"path": str(make_paintings(folder / "paintings", count=20))},
        grid={"models": ["cnn"], "regimes": list(REGIMES)},
        regimes={"flat": {"class": "flat.py:Flat"}},
        variants=VARIANTS,
        given={"theirs": {"model": "theirs.pth", "architecture": NETWORKS["cnn"], "size": 32}},
        train={"device": "cuda", "teacher": list(NETWORKS), "batch_size": 12, "max_epochs": 1},
    )
    graph = study.work(lambda graph: [*graph.downloads, *graph.packs.values()])
    for task in {need: None for run in graph.all_runs for need in run.needs}:
        work(study, task, watched=task.rule in ("embed", "style_bank", "stylize"))
    return study


@pytest.fixture
def study(prepared, tmp_path):
    shutil.copytree(prepared.folder, tmp_path / "copy", symlinks=True)
    return StudyFolder(tmp_path / "copy", prepared.config)


def work(study, task, watched=True):
    """Do a job and all that it needs, and assert that the job itself computes on the GPU."""
    study.do(*task.needs)
    with contextlib.chdir(study.folder):
        is_done = task.is_done()
    with on_the_gpu() if watched and not is_done else contextlib.nullcontext():
        study.do(task)


def jobs_of(study, row):
    (jobs,) = (jobs for jobs in study.graph().cell_jobs if jobs.cell.regime == row)
    return jobs


def train_and_predict(study, row):
    jobs = jobs_of(study, row)
    for task in (*jobs.runs, *jobs.selections):
        work(study, task)


@pytest.mark.parametrize("row", [*REGIMES, *VARIANTS, "theirs"])
def test_a_regime_trains_and_predicts_on_the_gpu(prepared, row):
    train_and_predict(prepared, row)


def test_no_kind_of_regime_is_left_out(prepared):
    assert {row.regime for row in prepared.graph().study.config.rows.values()} == set(KINDS)


@pytest.mark.parametrize("place", ["host", "stream"])
def test_images_that_are_not_kept_on_the_gpu_reach_it(study, place):
    study.change(grid={"seeds": [1]}, speed={"keep_images": place})
    (run,) = jobs_of(study, "on_target").runs
    work(study, run)
    assert records.read_record(study.folder / run.output)["paths"][0]["images"] == place


class MixesDevices(supervised.Base):
    def transform(self, images):
        return images * torch.rand(len(images), 1, 1, 1)


class StaysOnTheCpu(supervised.Base):
    """It trains on the CPU without any error, and hands the model back for validation."""

    def before_training(self, run):
        run.model.register_forward_pre_hook(
            lambda model, inputs: model.to(inputs[0].device) and None
        )

    def prepare_batch(self, batch, progress):
        return batch._replace(images=batch.images.cpu(), labels=batch.labels.cpu())


@pytest.mark.parametrize(
    ("regime", "error", "cause"),
    [(MixesDevices, JobFailed, "same device"), (StaysOnTheCpu, AssertionError, "on the CPU")],
)
def test_a_planted_fault_in_a_regime_is_found(study, monkeypatch, regime, error, cause):
    monkeypatch.setattr(supervised, "Base", regime)
    study.change(grid={"seeds": [1]}, speed={"replay_steps": False})
    with pytest.raises(error, match=cause):
        train_and_predict(study, "base")


@pytest.mark.parametrize("row", ["base", "frozen", "frozen_adapt"])
def test_a_planted_choice_of_the_cpu_is_found(study, row):
    study.change(grid={"seeds": [1]}, train={"device": "cpu"})
    shutil.rmtree(study.folder / "results/runs", ignore_errors=True)
    with pytest.raises(AssertionError, match="on the CPU"):
        train_and_predict(study, row)


def test_every_probe_and_every_other_job_leads_to_the_report(study):
    study.config = study.config | {"variants": {"joined": VARIANTS["joined"]}}
    study.change(grid={"regimes": ["base"]}, probes=list(PROBES))
    graph = study.graph()
    work(study, graph.probe_images["pets"]["cues"])
    for jobs in graph.cell_jobs:
        for task in filter(None, [*jobs.follow_ups, jobs.causes]):
            work(study, task)
    study.publish()
    probes = study.table("tables/probes.csv")
    assert set(probes.probe) >= set(PROBES)
    assert "conflict" in set(probes.condition)
    assert set(probes.state) == {"final"}
    assert set(study.table("tables/causes.csv").test_set) == {"field"}
    assert set(study.table("tables/label_curve.csv").test_set) == {"field"}


@pytest.mark.parametrize("contiguous", [[], [NETWORKS["cnn"]]], ids=["same", "new layout"])
def test_a_run_resumes_after_the_check_of_the_gpu(study, monkeypatch, contiguous):
    def check(_):
        if next(checks) == 2:
            raise Interrupted("time limit")

    study.config = study.config | {"variants": {}}
    with contextlib.chdir(study.folder):
        planned = study.change(grid={"regimes": ["dann"]}).graph().study
        graph = Graph(planned.model_copy(update={"gpu_setup": "this GPU"}))
    run, checks = graph.all_runs[0], iter(range(99))
    study.do(graph.gpu_check, run)
    model, found = study.folder / run.folder / records.MODEL, study.folder / graph.gpu_check.output
    expected, record = load_file(model), json.loads(found.read_text())
    assert (record["device"], record["contiguous"]) == (torch.cuda.get_device_name(), [])

    shutil.rmtree(model.parent)
    monkeypatch.setattr(StopRequest, "check", check)
    with pytest.raises(JobFailed, match="time limit"):
        study.do(run)
    found.write_text(json.dumps(record | {"contiguous": contiguous}))
    work(study, run)
    assert "0 epochs and 2 steps" in (study.folder / run.log).read_text()
    # Another layout rounds differently.
    torch.testing.assert_close(load_file(model), expected, rtol=0, atol=0.01 if contiguous else 0)


@pytest.mark.parametrize("row", ["base", "joined"])
def test_predict_gives_the_cpus_answers(prepared, cli, row):
    train_and_predict(prepared, row)
    command = ("predict", jobs_of(prepared, row).runs[0].folder, "field/cat", "--probabilities")
    with on_the_gpu():
        found = cli(*command, "--device=cuda", cwd=prepared.folder)
    wanted = cli(*command, "--device=cpu", cwd=prepared.folder)
    found, wanted = (read_csv(io.StringIO(result.stdout)) for result in (found, wanted))
    assert len(found) == 16
    assert list(found.p_cat.astype(float)) == pytest.approx(
        list(wanted.p_cat.astype(float)), abs=0.01
    )


def test_an_audit_explains_a_shift(prepared, inputs, cli):
    flags = ["--shifted=field", "--images=8", "--conflicts=2", "--device=cuda", "--json"]
    flags += [f"--architecture={NETWORKS['cnn']}", "--size=32", "--against=on_cpu.py:load"]
    (prepared.folder / "on_cpu.py").write_text(ON_THE_CPU)
    with on_the_gpu():
        result = cli("audit", "theirs.pth", inputs / "photos", *flags, cwd=prepared.folder)
    found = json.loads(result.stdout)
    assert (found["n"], found["conflicts"]) == (24, 2)
    assert found["causes"]
    assert found["against"][0]["accuracy"] == 100


def test_an_audit_from_python_computes_where_the_model_is(prepared):
    train_and_predict(prepared, "base")
    model = shapebias.load(prepared.folder / jobs_of(prepared, "base").runs[0].folder).to(CUDA)
    with on_the_gpu():
        assert shapebias.audit(model, prepared.folder / "field", images=8, conflicts=2).n == 32


def test_doctor_finds_no_fault(cli, monkeypatch):
    monkeypatch.setitem(doctor.TRIALS, "cuda", (NETWORKS["cnn"], 32, 4, 2))
    found = json.loads(cli("doctor", "--device=cuda", "--json").stdout)
    assert found["device"] == torch.cuda.get_device_name()
    assert not any(found["faults"].values())


def test_a_decoder_is_trained_and_then_stylizes(inputs, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "Recipe", partial(fit.Recipe, style_views=8, batch_size=2))
    flags = [
        "--styles",
        inputs / "paintings",
        "--encoder",
        inputs / "resnet18.pth",
        "--device=cuda",
    ]
    cli("train-decoder", "made.safetensors", inputs / "photos", "--steps=1", *flags)
    flags += ["--engine=compact", "--decoder=made.safetensors", "--size=32"]
    with on_the_gpu():
        cli("stylize", inputs / "photos", "stylized", *flags)
    assert len(list(tmp_path.glob("stylized/*/*.png"))) == 24


class WithPlainTensor(nn.Module):
    def __init__(self):
        super().__init__()
        self.head, self.mean = nn.Linear(3, 2), torch.rand(3)

    def forward(self, images):
        colours = images.to(torch.float32).mean(dim=(2, 3)) - self.mean
        return self.head(colours) + torch.arange(2, device=images.device)


@pytest.mark.parametrize("is_exported", [False, True])
def test_a_users_module_moves_to_the_gpu_whole(tmp_path, is_exported):
    net, images, path = WithPlainTensor(), torch.rand(2, 3, 32, 32), str(tmp_path / "net.pt2")
    if is_exported:
        torch.export.save(torch.export.export(net, (images,)), path)
        loading = f"torch.export.load({path!r}).module()"
    else:
        torch.save(net, path)
        loading = f"torch.load({path!r}, weights_only=False)"
    (tmp_path / "model.py").write_text(f"import torch\ndef load(): return {loading}")
    model = open_given(Given(model=f"{tmp_path}/model.py:load", size=32), CUDA)
    with on_the_gpu():
        found = model.scores(images.to(CUDA))
    torch.testing.assert_close(found.cpu(), net(images), atol=1e-3, rtol=0)
