"""The texts of the regimes that fit a linear head. `training/frozen/` carries them out."""

from shapebias.spec.specs import FittedSpec
from shapebias.training.frozen.adapted import AVERAGED
from shapebias.training.frozen.head import PENALTIES, PENALTY_MAY_COST
from shapebias.training.regimes.regime import Regime

NO_SEED = "The fit uses no random numbers, so one run stands for every seed"


class Frozen(Regime):
    title, caption = "Frozen", "fitting a linear head to a frozen backbone"

    @classmethod
    def methods_text(cls, spec: FittedSpec) -> list[str]:
        return [
            f"fitted a linear head to the features of unaugmented images at {spec.image_size} px: "
            "a logistic regression, with the strongest L2 penalty among "
            f"{', '.join(map(str, PENALTIES))} whose validation accuracy was within "
            f"{PENALTY_MAY_COST} point of the best. {NO_SEED}"
        ]


class FrozenAdapt(Regime):
    title = "Frozen, adapted"
    caption = "fitting a linear head to frozen features of source and target images"

    @classmethod
    def methods_text(cls, spec: FittedSpec) -> list[str]:
        return [f"fitted {adapted_head(spec)}. {NO_SEED}"]


def adapted_head(spec: FittedSpec) -> str:
    """Describe the head of `frozen_adapt`, which is also the teacher of `adapt`."""
    text = (
        f"a linear head on the frozen features of unaugmented images at {spec.backbones[0].size} px"
    )
    if spec.more_features:
        text += " (each backbone's pooled features, and a transformer's maximum over its patches)"
    text += ". The head was a ridge regression on one-hot labels"
    if spec.labelled:
        text += (
            ". Leave-one-out validation on the labelled target images chose the "
            "source's weight, and whether to ignore the directions between the sites' mean "
            f"features; the best {AVERAGED} heads were averaged"
        )
    else:
        text += ". It ignored the directions between the sites' mean features"
    if spec.unlabelled:
        text += ". The head was then self-trained on any target images that had no label"
    return (
        f"{text}. Last, it was fitted to the source images again, with a penalty on changing its "
        "outputs for the target images"
    )
