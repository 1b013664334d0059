"""Try weights and model names as the jobs will. The driver runs this, to stay free of torch."""

import json
import sys

from shapebias.errors import UserError
from shapebias.study import catalogue
from shapebias.study.frozen import Weights
from shapebias.style import compact, vgg
from shapebias.training import models
from shapebias.weights import read_state


def check(weights: Weights, image_size: int) -> None:
    architecture, path = weights.spec.architecture, weights.path
    if weights.key.startswith("models."):
        models.check_name(architecture)
        if path:
            model = models.pretrained(architecture, read_state(path), classes=2, seed=0)
        else:
            model = models.Classifier(architecture, 2, models.expected_normalisation(architecture))
        models.check_runs(model, image_size)
    elif path:
        {
            catalogue.VGG_ENCODER: vgg.load_encoder,
            catalogue.VGG_DECODER: vgg.load_decoder,
            catalogue.COMPACT_ENCODER: lambda file: compact.Encoder(read_state(file)),
            catalogue.COMPACT_DECODER: compact.load_decoder,
        }[architecture](path)


def main() -> int:
    request = json.load(sys.stdin)
    for weights in map(Weights.model_validate_json, request["weights"]):
        try:
            check(weights, request["image_size"])
        except UserError as error:
            print(f"{weights.key if weights.path else 'grid.models'}: {error}")
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
