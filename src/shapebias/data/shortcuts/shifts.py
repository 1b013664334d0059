"""This module describes how the images of an extra test set differ from the training dataset's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shapebias.data.shortcuts.findings import class_aucs, column
from shapebias.data.shortcuts.properties import Properties

DIFFERENT_AUC = 0.75  # A property differs if it tells the two sets apart at least this well.
# For each property, these are the words for a lower and for a higher value than the source's.
DIRECTIONS = {
    "brightness": ("darker", "brighter"),
    "saturation": ("paler", "more saturated"),
    "scale": ("their structures are smaller", "their structures are larger"),
    "sharpness": ("they are more blurred", "they are sharper"),
}


class Difference(NamedTuple):
    """A `Difference` says how two sets of images differ in one aspect, such as colour."""

    aspect: str  # This is colour, scale, sharpness or background.
    auc: float  # This says how well that aspect alone tells the two sets apart.
    words: str  # This clause describes the difference, and is empty if there is no clear one.


def differences(source: Sequence[Properties], shifted: Sequence[Properties]) -> list[Difference]:
    """Compare two sets of images in colour, scale, sharpness and background.

    The result is empty if either set is too small.
    """
    both, sets = [*source, *shifted], np.repeat(["source", "shifted"], [len(source), len(shifted)])
    colour, background = (
        class_aucs(column(both, n), sets).get("shifted") for n in ("centre", "border")
    )
    if colour is None or background is None:
        return []
    from sklearn.metrics import roc_auc_score  # scikit-learn is slow to import.

    def ordered(name: str, *confirming: str) -> Difference:
        """Say whether a property, such as sharpness, is higher or lower in the second image set.

        A difference counts only as far as the properties in `confirming` differ in the same
        direction.
        """
        aucs = [
            roc_auc_score(sets == "shifted", column(both, n).sum(axis=1))
            for n in (name, *confirming)
        ]
        auc = float(np.median([0.5, min(aucs), max(aucs)]))
        return _if_clear(name, max(auc, 1 - auc), DIRECTIONS[name][auc > 0.5])

    how = " and ".join(filter(None, (ordered(name).words for name in ("brightness", "saturation"))))
    return [
        _if_clear("colour", colour, "their colours differ" + f" ({how})" * bool(how)),
        ordered("scale"),
        # Clutter lowers the share of fine detail too, but unlike blur it does not remove any.
        ordered("sharpness", "fine_detail"),
        _if_clear("background", background, "their backgrounds differ"),
    ]


def _if_clear(aspect: str, auc: float, words: str) -> Difference:
    return Difference(aspect, round(auc, 3), words if auc >= DIFFERENT_AUC else "")
