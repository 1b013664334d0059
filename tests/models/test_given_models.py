"""These tests check that users' models predict here as they do in their own libraries."""

import json

import numpy as np
import onnx
import pytest
import timm
import torch
from safetensors.torch import save_file
from support import picture
from torchvision import transforms

from shapebias.common.errors import UserError
from shapebias.data.io.images import encode
from shapebias.data.transforms.framing import Framing
from shapebias.models.given.classes import map_classes, read_class_file
from shapebias.models.given.model import GivenModel
from shapebias.models.given.sources import open_given
from shapebias.models.preprocessing import UNSCALED, Preprocessing
from shapebias.spec.config.given import Given

CPU = torch.device("cpu")
IMAGE = picture(0, (152, 101))


def logits_of(model, count=1, **keys):
    given = open_given(Given(model=str(model), **keys), CPU)
    return given, given.logits(
        given.preprocessing.framing(encode(IMAGE, "png")).expand(count, -1, -1, -1) / 255
    )


@pytest.mark.parametrize(
    ("framing", "steps"),
    [
        ("crop", [transforms.Resize(256), transforms.CenterCrop(224)]),
        ("squash", [transforms.Resize((224, 224))]),
    ],
)
def test_the_framings_are_torchvisions_pixel_for_pixel(framing, steps):
    ours = Framing.named(framing, 224, "bilinear").image(encode(IMAGE, "png"))
    assert ours.tobytes() == transforms.Compose(steps)(IMAGE).tobytes()


def test_a_timm_folder_brings_its_size_crop_scaling_and_classes(tmp_path):
    net = timm.create_model("test_resnet", num_classes=2).eval()
    stated = {"input_size": [3, 64, 64], "crop_pct": 0.9, "interpolation": "bicubic"}
    stated |= {"mean": [0.1, 0.2, 0.3], "std": [0.5, 0.5, 0.5]}
    config = {"architecture": "test_resnet", "num_classes": 2, "label_names": ["dog", "cat"]}
    (tmp_path / "config.json").write_text(json.dumps(config | {"pretrained_cfg": stated}))
    save_file(net.state_dict(), tmp_path / "model.safetensors")
    given, logits = logits_of(tmp_path)
    assert torch.allclose(logits, net(timm.data.create_transform(**stated)(IMAGE)[None]), atol=1e-5)
    assert map_classes(given, ["cat", "dog"], None, CPU).outputs == {"cat": [1], "dog": [0]}
    assert "assumed" not in " ".join(given.preprocessing.lines())


def test_a_transformers_folder_brings_its_preprocessing_and_classes(tmp_path):
    import transformers

    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8], depths=[1], id2label={0: "dog", 1: "cat"}
    )
    net = transformers.ResNetForImageClassification(config).eval()
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 56}, crop_pct=0.875)
    for part in (net, processor):
        part.save_pretrained(tmp_path)
    given, logits = logits_of(tmp_path)
    assert torch.allclose(logits, net(**processor(IMAGE, return_tensors="pt")).logits, atol=2e-3)
    assert given.classes == ["dog", "cat"]
    net.half().save_pretrained(tmp_path)
    assert torch.allclose(logits_of(tmp_path)[1], logits, atol=1e-2)


@pytest.mark.parametrize(("shape", "axes"), [(["N", 3, 40, 40], [2, 3]), ([2, 40, 40, 3], [1, 2])])
def test_an_onnx_file_may_have_any_batch_size_and_channel_order(tmp_path, shape, axes):
    helper, real = onnx.helper, onnx.TensorProto.FLOAT
    graph = helper.make_graph(
        [helper.make_node("ReduceMean", ["x"], ["y"], axes=axes, keepdims=0)],
        "mean colour",
        [helper.make_tensor_value_info("x", real, shape)],
        [helper.make_tensor_value_info("y", real, [shape[0], 3])],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    onnx.save(model, tmp_path / "net.onnx")
    keys = {"framing": "squash", "mean": (0, 0, 0), "std": (1, 1, 1)}
    given, logits = logits_of(tmp_path / "net.onnx", 3, **keys)
    assert given.preprocessing.framing.size == 40
    assert np.allclose(logits, [np.mean(IMAGE, axis=(0, 1)) / 255] * 3, atol=0.01)


def test_a_checkpoint_says_what_was_assumed_and_needs_its_architecture(inputs):
    given, _ = logits_of(inputs / "squeezenet1_1.pth", architecture="squeezenet1_1")
    assert all(line.endswith("(assumed)") for line in given.preprocessing.lines())
    with pytest.raises(UserError, match="--architecture resnet18"):
        logits_of(inputs / "squeezenet1_1.pth")
    with pytest.raises(UserError, match=r"mine\.pth does not exist"):
        logits_of("mine.pth")


def with_outputs(count):
    return GivenModel(
        "net", lambda images: torch.zeros(len(images), count), Preprocessing(Framing(32), UNSCALED)
    )


def test_classes_may_be_a_subset_and_several_outputs_may_share_one(tmp_path):
    (tmp_path / "classes.txt").write_bytes(
        "\ufeffBird\r\ngreat_dane \r\nCat\r\nCat\r\n\r\n".encode()
    )
    listed = read_class_file(tmp_path / "classes.txt")
    classes = map_classes(with_outputs(4), ["cat", "Great Dane"], listed, CPU)
    assert classes.outputs == {"Great Dane": [1], "cat": [2, 3]}
    logits = torch.tensor([[0.4, 0.25, 0.2, 0.15]]).log()
    assert classes.choices(logits).exp()[0].tolist() == pytest.approx([0.25, 0.175])


def test_imagenets_classes_are_known_by_id_synonym_and_category():
    classes = map_classes(with_outputs(1000), ["n01440764", "goldfish", "elephant"], None, CPU)
    assert classes.outputs == {"elephant": [385, 386], "goldfish": [1], "n01440764": [0]}


@pytest.mark.parametrize(
    ("count", "listed", "message"),
    [
        (3, None, "3 outputs, .* 2 classes"),
        (3, ["cat", "dog"], "3 outputs, .* 2 class names"),
        (2, ["cats", "dog"], "'cat'.*'cats'"),
    ],
)
def test_classes_that_do_not_fit_are_refused(count, listed, message):
    with pytest.raises(UserError, match=message):
        map_classes(with_outputs(count), ["cat", "dog"], listed, CPU)
