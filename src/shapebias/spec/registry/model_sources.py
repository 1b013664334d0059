"""Where a model's name leads. A new source is an entry here and its class in `training`."""

import re
from dataclasses import dataclass

from shapebias.spec.registry.judges import JUDGE, PARTNERS, SECOND_JUDGE

TORCHVISION_WEIGHTS = "IMAGENET1K_V1"  # the paper's; `DEFAULT` changes between releases
# timm serves these of torchvision's weights too, tensor for tensor.
TORCHVISION_IN_TIMM = {"resnet18": "resnet18.tv_in1k", "resnet34": "resnet34.tv_in1k"}
# Names that need no check, which spares a dry run from importing torch.
KNOWN_MODELS = frozenset(
    {"resnet34", "squeezenet1_1", "resnet18.a1_in1k", "resnet50.a1_in1k", JUDGE, SECOND_JUDGE}
    | set(PARTNERS)
    | set(TORCHVISION_IN_TIMM.values())
)


@dataclass(frozen=True)
class ModelSource:
    names: str  # a regular expression; the first source that fits a name has it
    library: str  # its class in `shapebias.training`
    publisher: str  # part of every run's name, so it never changes
    title: str  # for people, with {} for the model's name


# A model that timm saved is known by its architecture and this tag, wherever it came from.
TIMM_PLACES, SAVED_TAG = ("hf-hub:", "local-dir:"), ".as_saved"
MODEL_SOURCES = (
    ModelSource(f".*{re.escape(SAVED_TAG)}", "libraries:SavedByTimm", "timm", "timm {}"),
    # timm's names carry the tag of their weights after a dot; torchvision's have none.
    ModelSource(r".*\..*", "libraries:Timm", "timm", "timm {}"),
    ModelSource(
        r".*",
        "libraries:Torchvision",
        f"torchvision {TORCHVISION_WEIGHTS}",
        f"torchvision {{}} {TORCHVISION_WEIGHTS}",
    ),
)


def source_of(architecture: str) -> ModelSource:
    return next(s for s in MODEL_SOURCES if re.fullmatch(s.names, architecture, re.DOTALL))


def torchvision_name(architecture: str) -> str:
    """`resnet34` for `resnet34.tv_in1k`, which is the same model. Other names stay as they are."""
    return next(
        (k for k, name in TORCHVISION_IN_TIMM.items() if name == architecture), architecture
    )
