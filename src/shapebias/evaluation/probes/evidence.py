"""Which cue of the conflicts weighs more with a model.

Counting its answers would mix that up with its liking for a class: one that calls most of these
odd pictures a dog is right by shape as often as by texture. So each class is taken by itself, and
the conflicts with its shape are compared with those that have its texture.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shapebias.evaluation.probes.items import CONFLICT, Item

SHAPE_EVIDENCE, TEXTURE_EVIDENCE = "shape_evidence", "texture_evidence"
CERTAIN = 1e4  # stands for an infinite logit, such as the logarithm of a probability of zero


def answer_rows(
    items: Sequence[Item], logits: NDArray[Any], classes: Sequence[str]
) -> list[dict[str, Any]]:
    """Each item with the model's answer. A conflict also gets the evidence for its two classes.

    The evidence for a class is its logit, less the mean logit of all classes.
    """
    scores = np.nan_to_num(logits.astype(float), posinf=CERTAIN, neginf=-CERTAIN)
    rows = []
    for item, row in zip(items, scores - scores.mean(axis=1, keepdims=True), strict=True):
        rows.append(item._asdict() | {"predicted": classes[row.argmax()]})
        if item.condition == CONFLICT:
            rows[-1][SHAPE_EVIDENCE] = row[classes.index(item.label)]
            rows[-1][TEXTURE_EVIDENCE] = row[classes.index(item.texture)]
    return rows


def hits_of(conflicts: pd.DataFrame) -> pd.DataFrame:
    """By path, the shares of a conflict's comparisons that `shape` and `texture` win.

    A conflict is compared once for each of its two classes, and both count alike. A tie is no hit.
    """
    by_shape, by_texture = (
        conflicts[column].to_numpy(float) for column in (SHAPE_EVIDENCE, TEXTURE_EVIDENCE)
    )
    hits = np.zeros((len(conflicts), 2))
    for name in sorted({*conflicts.label} & {*conflicts.texture}):
        shapes, textures = (conflicts.label == name).values, (conflicts.texture == name).values
        gaps = by_shape[shapes, None] - by_texture[textures]
        wins = np.stack([gaps > 0, gaps < 0], axis=2)
        hits[shapes] += wins.mean(axis=1) / 2
        hits[textures] += wins.mean(axis=0) / 2
    return pd.DataFrame(hits, conflicts.path, ["shape", "texture"]).sort_index()
