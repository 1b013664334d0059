"""Measures on conflicts whether a model's logits depend more on shape or on texture.

Counting top-1 predictions would confuse the answer with a preference for one class: a model that
predicts "dog" for most of these unusual images matches the shape as often as the texture. So we
compare each class's logits on the conflicts that have its shape with those that have its texture.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from shapebias.evaluation.probes.stimuli import CONFLICT, Checks, Stimulus
from shapebias.evaluation.statistics import Values

SHAPE_EVIDENCE, TEXTURE_EVIDENCE = "shape_evidence", "texture_evidence"
CERTAIN = 1e4  # Logits are clipped to this size, since the log of a zero probability is infinite.
MOST_CLASSES = 32  # If a dataset has more classes, its conflicts are made from only some of them.

Counts = int | NDArray[Any]


def conflict_classes(items: Sequence[Stimulus], classes: Sequence[str]) -> Sequence[str]:
    """Return the classes that a conflict may be given: all, or only those shown if too many."""
    shown = {item.label for item in items if item.condition == CONFLICT}
    return sorted(shown) if len(classes) > MOST_CLASSES else classes


def prediction_rows(
    items: Sequence[Stimulus],
    logits: NDArray[Any],
    classes: Sequence[str],
    in_conflicts: Sequence[str] = (),
) -> list[dict[str, Any]]:
    """Return a row for each image, with the prediction and the true class's rank.

    A conflict's row also holds the evidence for its two classes, which is the class's logit minus
    the mean logit. If `in_conflicts` is given, only those classes count for a conflict.
    """
    rows, names = [], in_conflicts or classes
    columns = [classes.index(name) for name in names]
    for item, row in zip(items, logits, strict=True):
        order = np.argsort(-row, kind="stable").tolist()
        confidence = round(float(softmax(row.astype(float).clip(-CERTAIN, CERTAIN)).max()), 6)
        scored = {"confidence": confidence, "rank": 1 + order.index(classes.index(item.label))}
        rows.append(item._asdict() | {"predicted": classes[order[0]], **scored})
        if item.condition == CONFLICT:
            scores = row[columns].astype(float).clip(-CERTAIN, CERTAIN)
            rows[-1]["predicted"] = names[scores.argmax()]
            for column, name in ((SHAPE_EVIDENCE, item.label), (TEXTURE_EVIDENCE, item.texture)):
                rows[-1][column] = scores[names.index(name)] - scores.mean()
    return rows


def has_both_cues(checks: Checks) -> bool:
    """Return whether the judge tells the classes apart by shape alone and by texture alone."""
    return CONFLICT in checks and all(cue["is_there"] for cue in checks[CONFLICT].values())


def hits_of(conflicts: pd.DataFrame) -> tuple[Values, Values]:
    """Count the conflicts that shape and texture win: in total, and with each one left out."""
    by_shape, by_texture = conflicts[[SHAPE_EVIDENCE, TEXTURE_EVIDENCE]].to_numpy(float).T
    total, without = np.zeros(2), np.zeros((len(conflicts), 2))
    for name in sorted({*conflicts.label} & {*conflicts.texture}):
        shapes, textures = (conflicts.label == name).values, (conflicts.texture == name).values
        gaps = by_shape[shapes, None] - by_texture[textures]
        rows, columns = gaps.shape
        for cue, wins in enumerate((gaps > 0, gaps < 0)):
            lost = np.zeros(len(conflicts))
            lost[shapes], lost[textures] = wins.sum(axis=1), wins.sum(axis=0)
            total[cue] += _hits(wins.sum(), rows, columns)
            without[:, cue] += _hits(wins.sum() - lost, rows - shapes, columns - textures)
    return total, without


def _hits(wins: Counts, shapes: Counts, textures: Counts) -> Values:
    """Return how many conflicts a cue wins for one class, from its `wins` among the comparisons.

    Each conflict is worth a half, since it belongs to two classes. The cue gets the same share of
    their total as it wins of the comparisons, so a tie counts for neither cue.
    """
    return np.asarray((shapes + textures) / 2 * wins / np.maximum(shapes * textures, 1))
