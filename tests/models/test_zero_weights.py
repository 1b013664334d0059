import pytest
import torch

from shapebias.models.classifier import pretrained

IMAGES = torch.rand(2, 3, 160, 160, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("name", ["squeezenet1_1", "test_resnet.r160_in1k", "test_vit.r160_in1k"])
def test_a_network_built_without_a_seed_draws_nothing_and_loads_the_same_body(name):
    seeded = pretrained(name, None, 2, 0).eval()
    before = torch.get_rng_state()
    quick = pretrained(name, seeded.net.state_dict(), 2, None).eval()
    assert torch.equal(torch.get_rng_state(), before)
    assert not quick.head.weight.any()
    assert torch.equal(quick(IMAGES)[1], seeded(IMAGES)[1])
