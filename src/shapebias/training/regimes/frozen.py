"""This module describes the regime `frozen`. The modules in `training/frozen/` carry it out."""

from shapebias.spec.specs import RunSpec
from shapebias.training.frozen.head import PENALTIES, PENALTY_MAY_COST
from shapebias.training.regimes.regime import Regime

HOW_FITTED = (
    f"a logistic regression, with the strongest L2 penalty among {', '.join(map(str, PENALTIES))} "
    f"whose validation accuracy was within {PENALTY_MAY_COST} point of the best"
)


class Frozen(Regime):
    """Fit a linear head to the features of a pretrained backbone, which is not trained further."""

    title, caption = "Frozen", "fitting a linear head to a frozen backbone"

    @classmethod
    def methods_text(cls, spec: RunSpec) -> list[str]:
        return [
            f"fitted a linear head to the features of unaugmented images at {spec.image_size} px: "
            f"{HOW_FITTED}. The fit uses no random numbers, so one run stands for every seed"
        ]
