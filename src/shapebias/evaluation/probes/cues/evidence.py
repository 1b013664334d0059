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

from shapebias.evaluation.probes.stimuli import CONFLICT, Checks, Stimulus
from shapebias.evaluation.statistics import Values

SHAPE_EVIDENCE, TEXTURE_EVIDENCE = "shape_evidence", "texture_evidence"
CERTAIN = 1e4  # stands for an infinite logit, such as the logarithm of a probability of zero

Counts = int | NDArray[Any]


def prediction_rows(
    items: Sequence[Stimulus], logits: NDArray[Any], classes: Sequence[str]
) -> list[dict[str, Any]]:
    """Each item with the model's answer. A conflict also gets the evidence for its two classes.

    The evidence for a class is its logit, less the mean logit of all classes.
    """
    rows = []
    for item, row in zip(items, logits, strict=True):
        rows.append(item._asdict() | {"predicted": classes[row.argmax()]})
        if item.condition == CONFLICT:
            scores = row.astype(float).clip(-CERTAIN, CERTAIN)
            for column, name in ((SHAPE_EVIDENCE, item.label), (TEXTURE_EVIDENCE, item.texture)):
                rows[-1][column] = scores[classes.index(name)] - scores.mean()
    return rows


def has_both_cues(checks: Checks) -> bool:
    """Return whether the judge could tell the classes apart by shape alone and by texture alone."""
    return CONFLICT in checks and all(cue["is_there"] for cue in checks[CONFLICT].values())


def hits_of(conflicts: pd.DataFrame) -> tuple[Values, Values]:
    """Return the hits of shape and of texture, and the same without each conflict in turn."""
    by_shape, by_texture = (
        conflicts[column].to_numpy(float) for column in (SHAPE_EVIDENCE, TEXTURE_EVIDENCE)
    )
    whole, without = np.zeros(2), np.zeros((len(conflicts), 2))
    for name in sorted({*conflicts.label} & {*conflicts.texture}):
        shapes, textures = (conflicts.label == name).values, (conflicts.texture == name).values
        gaps = by_shape[shapes, None] - by_texture[textures]
        rows, columns = gaps.shape
        for cue, wins in enumerate((gaps > 0, gaps < 0)):
            lost = np.zeros(len(conflicts))
            lost[shapes], lost[textures] = wins.sum(axis=1), wins.sum(axis=0)
            whole[cue] += _hits(wins.sum(), rows, columns)
            without[:, cue] += _hits(wins.sum() - lost, rows - shapes, columns - textures)
    return whole, without


def _hits(wins: Counts, shapes: Counts, textures: Counts) -> Values:
    """A conflict brings half a hit to each of its two classes. A cue gets as much of a class's
    hits as it wins of its comparisons, so a tie goes to neither.
    """
    return np.asarray((shapes + textures) / 2 * wins / np.maximum(shapes * textures, 1))
