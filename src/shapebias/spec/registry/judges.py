"""Which networks make the conflicts.

The judge checks their cues, and grows their textures in turns with its partner. A model that
started from the weights of either would see more texture than others do, so each has a deputy.
"""

import re
from collections.abc import Sequence

JUDGE, SECOND_JUDGE, JUDGE_SIZE = "efficientnet_b0.ra_in1k", "mobilenetv3_large_100.ra_in1k", 224
PARTNER, SECOND_PARTNER = "densenet121.ra_in1k", "resnet18.tv_in1k"
# In the order of choice, each with the names that rule it out. `ResNet` is torchvision's class.
PARTNERS = {PARTNER: "densenet", SECOND_PARTNER: "resnet(18|$)", "resnet50.a1_in1k": "resnet50"}
# Networks that are built of the same blocks.
FAMILIES = ("efficientnet|mobilenet.?v3", "mobilenet", "densenet", "res2?nex?t", "regnet")


def _any_is(pattern: str, names: Sequence[str]) -> bool:
    return any(re.search(pattern, name, re.IGNORECASE) for name in names)


def judge_for(names: Sequence[str]) -> str:
    """The bare name is that of torchvision's class, which does not tell B0 from the others."""
    return SECOND_JUDGE if _any_is(r"efficientnet(.b0|$)", names) else JUDGE


def partner_for(names: Sequence[str]) -> str:
    """`names` hold the judge's too. If they rule out all, the warning on relatives is left."""
    return next((name for name, kin in PARTNERS.items() if not _any_is(kin, names)), PARTNER)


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
