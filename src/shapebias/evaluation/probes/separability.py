"""The probe that tests whether a model's features reveal that an image was stylized."""

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from shapebias.data.loading.batches import Example, Subset
from shapebias.data.sampling import spread_over_classes
from shapebias.data.transforms.framing import Framing
from shapebias.evaluation.probes.measures import Measures, Predictions
from shapebias.evaluation.probes.probe import FeatureInputs, Probe
from shapebias.evaluation.probes.stimuli import Checks, Stimulus
from shapebias.models.classifier import Classifier
from shapebias.spec.registry.regimes import BASE, DOMAINS
from shapebias.style.crops import Crops

BATCH_SIZE = 32
CONDITION = "linear probe"
PENALTY = 1.0  # The L2 penalty on the classifier's weights, added to the summed loss.


class Separability(Probe):
    title = "Domain separability"
    explanation = (
        "A new linear classifier tries to tell the centre crops of images from their stylized "
        "versions, by the model's frozen features. At 50% the two domains look alike to the "
        "model, and at 100% they are fully separable."
    )
    caption = "Accuracy of telling original images from stylized ones"
    method = (
        "fitted a linear classifier to the features, to tell the centre crops of images from "
        "their stylized versions"
    )

    def predict_from_features(self, model: Classifier, inputs: FeatureInputs) -> pd.DataFrame:
        table, split, size = inputs.table, inputs.run.split, inputs.run.image_size
        shards = {**inputs.shards, BASE: Crops(inputs.shards[BASE], inputs.stylized_size)}

        def subset(name: str) -> Subset:
            samples = spread_over_classes(table.split(name), split.seed, inputs.limit)
            examples = [Example(domain, sample) for domain in DOMAINS for sample in samples]
            return Subset(examples, table.classes, shards, Framing(size))

        return separability(model, subset("train"), subset("test"))

    def measures(self, predictions: Predictions, checks: Checks) -> Measures:
        return {(CONDITION, "accuracy"): predictions.mean(predictions.hits([CONDITION]))}


@torch.no_grad()
def _features(model: Classifier, subset: Subset) -> tuple[Tensor, Tensor]:
    """Return the model's features for each image, and a 0 or 1 that says whether it is stylized."""
    device = model.mean.device
    parts = [
        (model(b.to(device).images)[1].cpu(), b.domains)
        for b in subset.in_order(BATCH_SIZE, device)
    ]
    features, domains = (torch.cat(column).double() for column in zip(*parts, strict=True))
    return features, domains


def separability(model: Classifier, train: Subset, test: Subset) -> pd.DataFrame:
    """Fit a logistic regression to the frozen features of `train`, and predict `test`'s domains."""
    (features, domains), (unseen, _) = _features(model, train), _features(model, test)
    mean, std = features.mean(0), features.std(0) + 1e-3 * features.std() + 1e-12
    linear = torch.nn.Linear(features.shape[1], 1, dtype=torch.float64)
    for parameter in linear.parameters():
        torch.nn.init.zeros_(parameter)
    optimizer = torch.optim.LBFGS(linear.parameters(), max_iter=300, line_search_fn="strong_wolfe")
    scaled = (features - mean) / std

    def loss() -> Tensor:
        optimizer.zero_grad()
        fit = binary_cross_entropy_with_logits(linear(scaled)[:, 0], domains, reduction="sum")
        total = fit + PENALTY / 2 * linear.weight.square().sum()
        total.backward()
        return total

    optimizer.step(loss)
    guesses = (linear((unseen - mean) / std)[:, 0] > 0).tolist()
    items = [Stimulus(CONDITION, e.sample.path, e.sample.unit, e.domain) for e in test.examples]
    return pd.DataFrame(items).assign(predicted=[DOMAINS[stylized] for stylized in guesses])
