"""These tests check that a model is opened as its file describes it, for each kind of file."""

import argparse
import json
import re
import textwrap

import numpy as np
import onnx
import pytest
import timm
import torch
import torchvision
from PIL import Image
from safetensors.torch import save_file
from torch import nn

from shapebias.common.errors import UserError
from shapebias.data.io.images import encode
from shapebias.data.transforms.colour import LUMA
from shapebias.evaluation.preflight import describe
from shapebias.models.given.functions import of_callable
from shapebias.models.given.model import GivenModel
from shapebias.models.given.row import GivenClassifier
from shapebias.models.given.sources import open_given
from shapebias.models.preprocessing import IMAGENET
from shapebias.spec.config.given import Given, InputOptions

CPU, NAMES = torch.device("cpu"), ["dog", "10", "cat"]
IMAGES = torch.rand(3, 3, 48, 48, generator=torch.Generator().manual_seed(0))


def opened(model, **keys):
    return open_given(Given(model=str(model), **keys), CPU)


def resnet(**options):
    return timm.create_model("test_resnet", num_classes=3, **options).eval()


def assert_gives(model, wanted):
    torch.testing.assert_close(model.logits(IMAGES), wanted, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "more",
    [
        {"class_to_idx": {"cat": 2, "dog": 0, "10": 1}},
        {"classes": sorted(NAMES), "class_to_idx": {"cat": 2, "dog": 0, "10": 1}},
        {"idx_to_class": {2: "cat", 1: "10", 0: "dog"}},
        {"meta": {"dataset_meta": {"classes": tuple(NAMES)}}},
        {"hyper_parameters": {"id2label": dict(zip("012", NAMES, strict=True))}},
        {"args": argparse.Namespace(labels="labels.csv", class_names=NAMES)},
    ],
)
def test_a_checkpoint_states_its_architecture_and_classes(tmp_path, more):
    torch.save({"arch": "test_resnet", "model": resnet().state_dict(), **more}, tmp_path / "a.pt")
    assert opened(tmp_path / "a.pt").classes == NAMES


def test_safetensors_and_whole_models_state_their_classes_too(tmp_path):
    net = resnet()
    net.class_to_idx = {name: number for number, name in enumerate(NAMES)}
    torch.save(net, tmp_path / "a.pt")
    save_file(net.state_dict(), tmp_path / "a.safetensors", {"classes": json.dumps(NAMES)})
    for name in ("a.pt", "a.safetensors"):
        assert opened(tmp_path / name, architecture="test_resnet").classes == NAMES


def test_a_checkpoint_states_its_size_and_normalisation(tmp_path):
    args = {"img_size": [64, 96], "mean": [127.5] * 3, "std": [51] * 3}
    torch.save({"model": resnet().state_dict(), "config": args}, tmp_path / "a.pt")
    found = opened(tmp_path / "a.pt", architecture="test_resnet").preprocessing
    assert found.pixels(encode(Image.new("RGB", (99, 70)), "png")).shape == (3, 64, 96)
    assert (found.normalisation.mean, found.normalisation.std) == ((0.5,) * 3, (0.2,) * 3)


@pytest.mark.parametrize("key", ["state_dict_ema", "model_ema"])
def test_the_averaged_weights_are_used_as_timm_would(tmp_path, key):
    average = resnet()
    wrapped = torch.optim.swa_utils.AveragedModel(average) if key == "model_ema" else average
    torch.save({"state_dict": resnet().state_dict(), key: wrapped.state_dict()}, tmp_path / "a.pt")
    model = opened(tmp_path / "a.pt", architecture="test_resnet")
    assert_gives(model, average(model.preprocessing.normalisation(IMAGES)))
    assert key in model.notes[0]


def test_a_partial_average_leaves_the_trained_weights_and_a_stated_size_stays(tmp_path):
    net, options = resnet(), InputOptions(size=128, mean=(0, 0, 0))
    saved = {"model": net.state_dict(), "ema": dict(resnet().named_parameters()), "img_size": 48}
    torch.save(saved, tmp_path / "a.pt")
    model = opened(tmp_path / "a.pt", architecture="test_resnet")
    assert_gives(model, net(model.preprocessing.normalisation(IMAGES)))
    shared = model.preprocessing.where_assumed(options)
    assert (shared.framing.size, shared.normalisation.mean) == (48, (0, 0, 0))


@pytest.mark.parametrize(
    ("size", "shape"), [([32, 64], (32, 64)), ((3, 40, 40), (40, 40)), (np.int64(48), (48, 48))]
)
def test_a_callable_states_its_size_in_any_usual_form(size, shape):
    (net := nn.Flatten()).size = size
    assert of_callable("net", net).preprocessing.framing.shape == shape


def test_new_weights_behind_a_saturated_output_change_a_functions_identity(tmp_path):
    code = (
        "import torch\ndef load():\n    net = torch.load({!r}, weights_only=False)\n"
        "    return lambda x: net(x.mean(dim=(2, 3))).sigmoid()"
    )
    (tmp_path / "model.py").write_text(code.format(str(tmp_path / "net.pt")))
    found = []
    for bias in (100, 100, 200):
        net = nn.Linear(3, 1)
        nn.init.zeros_(net.weight), nn.init.constant_(net.bias, bias)
        torch.save(net, tmp_path / "net.pt")
        found.append(describe(Given(model=f"{tmp_path}/model.py:load"))["outputs"])
    assert found[0] == found[1] != found[2]


def test_a_name_that_both_libraries_have_fits_either(tmp_path):
    net = timm.create_model("efficientnet_b0", num_classes=3).eval()
    torch.save(net.state_dict(), tmp_path / "a.pt")
    assert_gives(opened(tmp_path / "a.pt", architecture="efficientnet_b0"), net(IMAGENET(IMAGES)))


def test_a_grey_model_gets_one_channel(tmp_path):
    net, grey = resnet(in_chans=1), torch.einsum("nchw,c->nhw", IMAGES, torch.tensor(LUMA))[:, None]
    torch.save(net.state_dict(), tmp_path / "a.pt")
    keys = {"mean": (0.4,) * 3, "std": (0.2,) * 3}
    assert_gives(
        opened(tmp_path / "a.pt", architecture="test_resnet", **keys), net((grey - 0.4) / 0.2)
    )
    net.pretrained_cfg |= {"input_size": (1, 48, 160), "mean": (0.4,), "std": (0.2,)}
    labels = {"label_names": dict(zip("210", NAMES[::-1], strict=True))}
    timm.models._hub.save_for_hf(net, tmp_path / "folder", labels, {"in_chans": 1}, True)
    model = opened(tmp_path / "folder")
    assert_gives(model, net((grey - 0.4) / 0.2))
    assert (model.classes, model.preprocessing.framing.shape) == (NAMES, (48, 160))


def test_a_timm_model_that_transformers_saved(tmp_path):
    import transformers

    config = transformers.TimmWrapperConfig(
        architecture="test_resnet", label_names=NAMES, num_labels=3
    )
    config.pretrained_cfg = resnet().pretrained_cfg
    net = transformers.TimmWrapperForImageClassification(config).eval()
    net.save_pretrained(tmp_path)
    model = opened(tmp_path)
    assert_gives(model, net(model.preprocessing.normalisation(IMAGES)).logits)
    assert (model.classes, model.architecture) == (NAMES, "test_resnet")


def mean_colour(path, dtype, shape, metadata=None):
    """Write an ONNX model whose outputs are a label, and then the mean of each channel."""
    helper, types = onnx.helper, onnx.TensorProto
    nodes = [
        helper.make_node("Cast", ["x"], ["real"], to=types.FLOAT),
        helper.make_node("ReduceMean", ["real"], ["y"], axes=[2, 3], keepdims=0),
        helper.make_node("ArgMax", ["y"], ["label"], axis=1),
    ]
    ports = [("x", dtype, shape), ("label", types.INT64, None), ("y", types.FLOAT, None)]
    port, *outputs = (helper.make_tensor_value_info(*each) for each in ports)
    graph = helper.make_graph(nodes, "mean colour", [port], outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return opened(path)


@pytest.mark.parametrize(
    ("dtype", "metadata", "scale"),
    [
        (onnx.TensorProto.FLOAT16, None, IMAGENET),
        (onnx.TensorProto.UINT8, None, lambda images: 255 * images),
        (onnx.TensorProto.FLOAT, {"author": "Ultralytics"}, lambda images: images),
    ],
)
def test_an_onnx_file_states_its_data_type_and_maker(tmp_path, dtype, metadata, scale):
    model = mean_colour(tmp_path / "a.onnx", dtype, [1, 3, 48, 48], metadata)
    assert np.allclose(model.scores(IMAGES), scale(IMAGES).mean(dim=(2, 3)), rtol=1e-3, atol=1e-3)


def test_an_onnx_file_states_its_classes_and_an_oblong_size(tmp_path):
    metadata = {"names": str(dict(enumerate(NAMES)))}
    model = mean_colour(tmp_path / "a.onnx", onnx.TensorProto.FLOAT, ["N", 3, 32, 80], metadata)
    assert (model.classes, model.preprocessing.framing.shape) == (NAMES, (32, 80))


@pytest.mark.parametrize(
    "form",
    [
        lambda logits: logits.softmax(dim=1),
        lambda logits: logits.softmax(dim=1).half(),
        lambda logits: logits.log_softmax(dim=1).numpy(),
        lambda logits: (logits.argmax(dim=1), logits),
        lambda logits: (logits.argmax(dim=1, keepdim=True).float(), logits),
        lambda logits: {"aux_logits": -logits, "output": logits},
        lambda logits: {"features": logits.repeat(1, 5), "logits": logits},
    ],
)
def test_every_form_of_output_gives_the_same_probabilities(inputs, form):
    logits = 20 * IMAGES.mean(dim=(2, 3))
    preprocessing = opened(inputs / "resnet18.pth", architecture="resnet18").preprocessing
    found = GivenModel("net", lambda _: form(logits), preprocessing).logits(IMAGES)
    assert torch.allclose(found.softmax(dim=1), logits.softmax(dim=1), atol=1e-3)


@pytest.mark.parametrize("kind", ["hidden_head.pt", "script.pt", "exported.pt2"])
def test_a_refusal_shows_a_function_that_opens_the_model(tmp_path, kind):
    path, net = tmp_path / kind, torchvision.models.squeezenet1_1(num_classes=3).eval()
    build = "torchvision.models.squeezenet1_1(num_classes=3); net.extra = torch.nn.Linear(2, 2)"
    if kind == "hidden_head.pt":
        net.extra = nn.Linear(2, 2)
        torch.save(net.state_dict(), path)
    elif kind == "script.pt":
        torch.jit.script(net).save(path)
    else:
        torch.export.save(torch.export.export(net, (IMAGES[:1],)), path)
    with pytest.raises(UserError, match=r"model\.py:load") as refusal:
        opened(path, architecture="squeezenet1_1")
    code = textwrap.dedent(re.search(r"(?s)\n( +# model.py.*)", str(refusal.value))[1])
    (tmp_path / "model.py").write_text("import torchvision\n" + code.replace("...", build))
    assert_gives(opened(f"{tmp_path}/model.py:load", size=48), net(IMAGENET(IMAGES)))


def test_an_error_in_a_function_names_its_line(tmp_path):
    (tmp_path / "model.py").write_text("def load():\n    return 1 / 0\n")
    with pytest.raises(UserError, match=r"model\.py, line 2: ZeroDivisionError"):
        opened(f"{tmp_path}/model.py:load")


def test_clip_classifies_by_the_class_names_alone():
    """This test downloads CLIP."""
    model, names = opened("timm/vit_base_patch32_clip_224.openai"), ["blue_square", "red_square"]
    images = torch.eye(3)[[0, 2], :, None, None].expand(2, 3, 224, 224)
    assert GivenClassifier(model, names, None, CPU)(images)[0].argmax(dim=1).tolist() == [1, 0]
    with pytest.raises(UserError, match="words, unlike 0, 1"):
        GivenClassifier(model, ["0", "1"], None, CPU)
