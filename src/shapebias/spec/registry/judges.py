"""The choice of the two networks that make the images for measuring shape bias.

Each such image has the shape of one class and the texture of another. The judge checks that an
image shows both, and takes turns with the partner at synthesising the textures. A tested model that
started from the weights of either would recognise those textures more easily than other models do,
so each has a fallback network.
"""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from shapebias.common.errors import UserError

if TYPE_CHECKING:
    from shapebias.spec.config.sections import Model

JUDGE, SECOND_JUDGE, JUDGE_SIZE = "efficientnet_b0.ra_in1k", "mobilenetv3_large_100.ra_in1k", 224
PARTNER, SECOND_PARTNER = "densenet121.ra_in1k", "resnet18.tv_in1k"
# The partners are in order of preference, each with a pattern for the models that rule it out. The
# pattern also matches a bare `ResNet`, which is the name of torchvision's class.
PARTNERS = {PARTNER: "densenet", SECOND_PARTNER: "resnet(18|$)", "resnet50.a1_in1k": "resnet50"}
# Each pattern matches a model family, whose networks are built from the same blocks.
FAMILIES = ("efficientnet|mobilenet.?v3", "mobilenet", "densenet", "res2?nex?t", "regnet")


def _any_is(pattern: str, names: Sequence[str]) -> bool:
    return any(re.search(pattern, name, re.IGNORECASE) for name in names)


def choose(under_test: Sequence[str], judge: "Model", partner: "Model") -> tuple[str, str]:
    """Return the architectures of the judge and the partner.

    Local weights with no architecture are taken to fit the default, even if that is under test.
    """
    # torchvision's class is called `EfficientNet`, which does not tell B0 from the others.
    is_taken = _any_is(r"efficientnet(.b0|$)", under_test) and not judge.weights
    first = judge.architecture or (SECOND_JUDGE if is_taken else JUDGE)
    free = (name for name, same in PARTNERS.items() if not _any_is(same, [*under_test, first]))
    second = partner.architecture or (PARTNER if partner.weights else next(free, PARTNER))
    if first == second:
        raise UserError(f"partner: {second} is the judge already. Name another architecture.")
    return first, second


def _family_of(architecture: str) -> str:
    """Return the pattern of a network's family, or else of its own architecture."""
    known = (family for family in FAMILIES if _any_is(family, [architecture]))
    return next(known, re.escape(architecture.partition(".")[0]))


def same_family_warnings(names: Sequence[str], synthesis_networks: Sequence[str]) -> list[str]:
    """Warn of each synthesis network that shares a family with one of the tested `names`."""
    return [
        f"A tested model is related to {network}, which synthesises the textures of the conflict "
        "images, so its shape bias may be too low. Also check its accuracy with each cue alone."
        for network in synthesis_networks
        if _any_is(_family_of(network), names)
    ]
