"""These tests check the GPU code against the CPU's. They need a GPU, but do not start Snakemake."""

import shutil
from random import Random

import pytest
import torch
from safetensors.torch import load_file
from support import picture

from shapebias.data.loading.batches import Batch
from shapebias.data.transforms.colour import Jitter
from shapebias.data.transforms.tensors import stack
from shapebias.spec import records
from shapebias.spec.specs import NetworkSpec
from shapebias.style.stylizer import Stylizer
from shapebias.training.gradient_check import needs_contiguous

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
CPU, CUDA = torch.device("cpu"), torch.device("cuda")


def test_colour_jitter_matches_the_cpus_and_never_waits_for_the_device():
    images = stack((picture(n, (32, 32)) for n in range(16)), pinned=True)
    jitters = [Jitter.draw(0.25, Random(n)) for n in range(16)]
    labels = torch.zeros(16, pin_memory=True)
    batch = Batch(images, labels, labels, (images, jitters))
    torch.cuda.set_sync_debug_mode("error")
    try:
        made = batch.to(CUDA).images
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert (made.cpu() - batch.to(CPU).images).abs().max() < 1.5 / 255


def test_vgg_is_within_2_of_255_of_the_cpus(inputs):
    made = []
    for device in (CPU, CUDA):
        stylizer = Stylizer(
            "vgg", inputs / "vgg_normalised.pth", inputs / "decoder.pth", 224, device
        )
        ((_, style),) = stylizer.embed([(0, picture(0, (224, 224)))])
        ((_, image),) = stylizer.stylize([(0, picture(1, (224, 224)), style)], 1.0, "float32")
        made.append(stack([image]).int())
    assert (made[0] - made[1]).abs().max() <= 2


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_every_kind_of_regime_trains_is_probed_and_repeats(study, precision):
    study.change(
        datasets={"pets": {"augmentation": {"color_jitter": 0.25}}},
        grid={"regimes": ["dann", "online_dann", "mixstyle", "shape", "trivial_augment"]},
        train={"device": "cuda", "precision": precision},
        probes=["cues", "separability"],
    )
    models = []
    for _ in range(2):
        shutil.rmtree(study.folder / "results", ignore_errors=True)
        study.work()
        models.append([path.with_name(records.MODEL).read_bytes() for path in study.runs()])
    assert models[0] == models[1]
    assert records.read_record(study.runs()[0])["device"] == torch.cuda.get_device_name()


def test_every_optimised_path_passes_the_doctors_checks(cli):
    result = cli("doctor", "--device=cuda")
    assert result.exit_code == 0, result.stdout
    assert "ok      replayed steps" in result.stdout


@pytest.mark.parametrize("name", ["resnet34", "inception_v3", "poolformer_s12.sail_in1k"])
def test_gradients_match_the_cpus_in_some_layout(name):
    is_contiguous = needs_contiguous(NetworkSpec(architecture=name, config=None, size=224), CUDA)
    assert not is_contiguous or name != "resnet34"


def test_cuda_graphs_give_the_same_weights_as_plain_steps(study):
    models = []
    for replay in (True, False):
        shutil.rmtree(study.folder / "results", ignore_errors=True)
        study.change(train={"device": "cuda"}, speed={"replay_steps": replay})
        study.work(lambda graph: graph.all_runs)
        (path,) = records.read_record(study.runs()[0])["paths"]
        assert (path["images"], path["steps"]) == ("device", "replayed" if replay else "plain")
        models.append(load_file(study.runs()[0].with_name(records.MODEL)))
    torch.testing.assert_close(*models, atol=1e-4, rtol=1e-3)
