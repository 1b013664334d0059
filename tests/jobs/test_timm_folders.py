"""These tests check training from a model folder that timm saved."""

import pytest
import timm
import torch
from safetensors.torch import load_file

from shapebias.common.errors import UserError
from shapebias.models.trained import load_trained


def test_training_uses_the_folders_weights_arguments_and_normalisation(study, tmp_path):
    arguments = {"depth": 1, "img_size": 64}
    net = timm.create_model("vit_tiny_patch16_224", num_classes=5, **arguments)
    net.pretrained_cfg |= {"mean": (0.1, 0.2, 0.3)}
    timm.models._hub.save_for_hf(
        net, tmp_path / "my net", model_args=arguments, safe_serialization=True
    )
    grid = {"models": [f"local-dir:{tmp_path / 'my net'}"], "learning_rates": [[1e-3, 1e-9]]}
    (run,) = study.change(grid=grid | {"regimes": ["base"]}, styles={"test": False}).work().all_runs
    assert run.cell.model == "my_net"
    trained = load_trained(study.folder / run.folder)
    assert trained.mean.flatten().tolist() == pytest.approx([0.1, 0.2, 0.3])
    assert len(trained.net.blocks) == 1
    key = "blocks.0.attn.qkv.weight"
    given = load_file(tmp_path / "my net/model.safetensors")
    torch.testing.assert_close(trained.net.state_dict()[key], given[key])


def test_a_folder_without_timms_config_is_an_error(study, tmp_path):
    with pytest.raises(UserError, match="should hold timm's config"):
        study.change(grid={"models": [f"local-dir:{tmp_path}"]}).graph()
