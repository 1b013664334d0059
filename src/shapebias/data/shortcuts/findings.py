"""Classes that can be predicted from a simple property, such as image size.

A nearest-neighbour classifier sees one property at a time, and predicts each image's class from all
the other images. Some correlation is natural, as houses usually have sky above them. So a property
is reported only if it predicts a class almost perfectly.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shapebias.data.shortcuts.properties import Properties

BACKGROUND = "background"
# For each cue, this completes the sentence "The class can be told from ...".
CUES = {
    BACKGROUND: "the background along the images' border",
    "size": "the size of the images",
    "aspect_ratio": "the aspect ratio of the images",
    "format": "the file format",
    "quality": "the JPEG quality",
    "sharpness": "the sharpness of the images",
    "brightness": "the brightness of the images",
}
NEIGHBOURS, LEAST_IMAGES, LEAST_AUC = 9, 10, 0.97
# The border counts as background if it tells a class better than the centre does by this margin,
# or if what marks the class there reaches no more than this AUC in the centre.
MARGIN, ELSEWHERE_AUC = 0.02, 0.8

Numbers = NDArray[np.float64]


class Shortcut(NamedTuple):
    cue: str
    label: str
    auc: float  # the area under the ROC curve

    def __str__(self) -> str:
        return f"'{self.label}' can be told from {CUES[self.cue]} alone (AUC {self.auc:.3f})"


def find_shortcuts(images: Sequence[Properties], labels: Sequence[str]) -> list[Shortcut]:
    """Return the properties that predict a class. The images must include no duplicates."""
    found = list(_in_the_border(images, labels))
    for cue in (name for name in CUES if name in images[0]):
        values = column(images, cue)
        known = ~np.isnan(values).any(axis=1)
        aucs = class_aucs(values[known], np.asarray(labels)[known])
        found += (Shortcut(cue, label, auc) for label, auc in aucs.items() if auc >= LEAST_AUC)
    return found


def _in_the_border(images: Sequence[Properties], labels: Sequence[str]) -> Iterator[Shortcut]:
    """Yield the classes that the border tells apart, unless their object fills the image."""
    names, centres = np.asarray(labels), column(images, "centre")
    in_centre, best = class_aucs(centres, names), dict[str, float]()
    for borders in (column(images, "border"), column(images, "edge")):
        elsewhere = class_aucs(borders, names, centres)
        for label, auc in class_aucs(borders, names).items():
            is_apart = auc >= in_centre[label] + MARGIN or elsewhere[label] <= ELSEWHERE_AUC
            if auc >= LEAST_AUC and is_apart:
                best[label] = max(auc, best.get(label, 0))
    return (Shortcut(BACKGROUND, label, auc) for label, auc in sorted(best.items()))


def column(images: Sequence[Properties], name: str) -> Numbers:
    return np.stack([image[name] for image in images])


def class_aucs(
    values: Numbers, labels: NDArray[np.str_], queries: Numbers | None = None
) -> dict[str, float]:
    """Return each class's leave-one-out ROC AUC, if it and the rest have enough images.

    `queries` replaces the features of the image being classified, but not those of its neighbours.
    """
    names, counts = np.unique(labels, return_counts=True)
    tested = names[np.minimum(counts, len(labels) - counts) >= LEAST_IMAGES]
    if not tested.size:
        return {}
    from sklearn.metrics import roc_auc_score  # scikit-learn is slow to import.
    from sklearn.neighbors import NearestNeighbors

    # Without noise, the neighbours among equal values would follow the order of the files.
    noise = np.random.default_rng(0).normal(0, 1e-4, values.shape)
    search = NearestNeighbors(n_neighbors=NEIGHBOURS + 1, algorithm="kd_tree").fit(values + noise)
    queries = values if queries is None else queries
    near = search.kneighbors(queries + noise, return_distance=False)
    is_self = near == np.arange(len(near))[:, None]
    others = np.take_along_axis(near, is_self.argsort(axis=1, kind="stable"), 1)[:, :NEIGHBOURS]
    return {
        str(name): float(roc_auc_score(labels == name, (labels[others] == name).mean(axis=1)))
        for name in tested
    }
