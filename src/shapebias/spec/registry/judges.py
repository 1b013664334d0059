"""Which networks make the conflicts.

The judge checks their cues, and grows their textures in turns with its partner. A model that
started from the weights of either would see more texture than others do, so each has a deputy.
"""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from shapebias.common.errors import UserError

if TYPE_CHECKING:
    from shapebias.spec.config.sections import Model

JUDGE, SECOND_JUDGE, JUDGE_SIZE = "efficientnet_b0.ra_in1k", "mobilenetv3_large_100.ra_in1k", 224
PARTNER, SECOND_PARTNER = "densenet121.ra_in1k", "resnet18.tv_in1k"
# In the order of choice, each with the names that rule it out. `ResNet` is torchvision's class.
PARTNERS = {PARTNER: "densenet", SECOND_PARTNER: "resnet(18|$)", "resnet50.a1_in1k": "resnet50"}
# Networks that are built of the same blocks.
FAMILIES = ("efficientnet|mobilenet.?v3", "mobilenet", "densenet", "res2?nex?t", "regnet")


def _any_is(pattern: str, names: Sequence[str]) -> bool:
    return any(re.search(pattern, name, re.IGNORECASE) for name in names)


def choose(under_test: Sequence[str], judge: "Model", partner: "Model") -> tuple[str, str]:
    """Return the architectures of the judge and its partner, given those of the tested models.

    Local weights without an architecture are those of the usual network, so it is not replaced.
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
    """As a pattern. A network of no known family is related to its own architecture alone."""
    known = (family for family in FAMILIES if _any_is(family, [architecture]))
    return next(known, re.escape(architecture.partition(".")[0]))


def same_family_warnings(names: Sequence[str], synthesis_networks: Sequence[str]) -> list[str]:
    """`names` tell the architectures under test."""
    return [
        f"A model under test is related to {grower}, which grows the textures of the conflicts, so "
        "its shape bias can read too low. Read the cues alone too."
        for grower in synthesis_networks
        if _any_is(_family_of(grower), names)
    ]
