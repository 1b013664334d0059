"""From a model's answers on a probe to its measures. Studies and audits share this."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from shapebias.evaluation import statistics
from shapebias.evaluation.probes.cues.evidence import hits_of
from shapebias.evaluation.probes.stimuli import CLEAN, CONFLICT, CONTROL, Checks
from shapebias.spec.registry.catalogue import CUES

ALL = "all"


class Measure(NamedTuple):
    values: pd.DataFrame  # seeds by images; their mean is the estimate
    group_ids: list[str]
    trials: float | None  # for one seed, where the estimate is a share of so many
    rests_on: float | None = None  # the hits in a ratio's denominator
    limits: statistics.Limits = statistics.SHARE
    is_graded: bool = False  # a trial can be part of a hit
    donors: list[str] | None = None  # for conflicts, the group that gave each one its texture
    only_prediction: str | None = None  # the class, if the model predicts one for every image

    def estimate(self) -> statistics.Estimate:
        values = self.values.to_numpy()
        if self.trials:
            share = statistics.graded_proportion if self.is_graded else statistics.proportion
            return share(values, self.group_ids, self.trials, self.donors)
        return statistics.mean(values, self.group_ids, self.limits, self.donors)

    def minus(self, other: "Measure") -> statistics.Estimate | None:
        """Paired by image, over the seeds that both have."""
        if not len(seeds := self.values.index.intersection(other.values.index)):
            return None
        first, second = (each.values.loc[seeds].to_numpy() for each in (self, other))
        return statistics.difference(first, second, self.group_ids, self.limits, self.donors)


Measures = dict[tuple[str, str], Measure]  # by condition and name


def by_seed(values: Mapping[int, "pd.Series | statistics.Values"]) -> pd.DataFrame:
    return pd.DataFrame(values).T.astype(float)


def has_both_cues(checks: Checks, condition: str) -> bool:
    """A conflict that no judge has seen does not pass."""
    return condition in checks and all(cue["is_there"] for cue in checks[condition].values())


def measures_of(probe: str, answers: Mapping[int, pd.DataFrame], checks: Checks) -> Measures:
    """From the answers of each seed. A conflict that lacks a cue gets no shape bias."""
    found = {(condition, name): measure for condition, name, measure in _all(probe, answers)}
    for condition, name in found:
        if name == "shape_bias" and not has_both_cues(checks, condition):
            measure = found[condition, name]
            found[condition, name] = measure._replace(values=measure.values * float("nan"))
    return found


def _compared(answers: Mapping[int, pd.DataFrame], followed: Measure) -> dict[str, Measure]:
    """Comparisons come out even for a model that sees neither cue. So the ratio rests on no more
    than the answers that have `followed` one.
    """
    paths, count = followed.values.columns, len(followed.group_ids)
    hits = {
        seed: hits_of(table[table.condition == CONFLICT].set_index("path").loc[paths])
        for seed, table in answers.items()
    }

    def share(cue: int, of_hits: bool = False) -> Measure:
        """Of the conflicts, or else of both cues' hits."""
        values = {}
        for seed, (whole, without) in hits.items():
            total, rest = (whole.sum(), without.sum(axis=1)) if of_hits else (count, count - 1)
            with np.errstate(invalid="ignore"):  # no hits give no ratio
                values[seed] = statistics.jackknifed(whole[cue] / total, without[:, cue] / rest)
        return followed._replace(values=by_seed(values).set_axis(paths, axis=1), is_graded=True)

    bias, shape, texture = share(0, of_hits=True), share(0), share(1)
    counts = (each.sum(axis=1).mean() for each in (shape.values + texture.values, followed.values))
    return {
        "shape_bias": bias._replace(rests_on=round(min(counts))),
        "shape_hits": shape,
        "texture_hits": texture,
        "followed_a_cue": followed,
    }


def _only_prediction(answers: Mapping[int, pd.DataFrame], condition: str) -> str | None:
    """Return the class that the model predicts for every image of a condition, if there is one."""
    said = {
        name for table in answers.values() for name in table.predicted[table.condition == condition]
    }
    return said.pop() if len(said) == 1 else None


def _all(probe: str, answers: Mapping[int, pd.DataFrame]) -> Iterator[tuple[str, str, Measure]]:
    first = next(iter(answers.values()))
    images = first.groupby("path").first()

    def per_image(rows: pd.Series, cue: str = "label") -> pd.DataFrame:
        """The share of an image's versions on which the answer is that cue."""
        hits = {
            s: (a.predicted == a[cue])[rows].groupby(a.path[rows]).mean()
            for s, a in answers.items()
        }
        return by_seed(hits)

    def measure(values: pd.DataFrame, is_share: bool, condition: str = "") -> Measure:
        own = first[first.condition == condition].set_index("path")
        has_donors = "donor" in own and len(own) and own.donor.astype(bool).all()
        return Measure(
            values,
            list(images.unit[values.columns]),
            values.shape[1] if is_share else None,
            donors=list(own.donor[values.columns]) if has_donors else None,
        )

    def above_chance(hits: pd.DataFrame) -> pd.DataFrame:
        values = statistics.above_chance(hits.to_numpy(), list(images.label[hits.columns]))
        return pd.DataFrame(values, hits.index, hits.columns)

    def ratio(above: pd.DataFrame, below: pd.DataFrame, condition: str) -> Measure:
        values = statistics.linearised(above.to_numpy(), below.to_numpy())
        whole = measure(pd.DataFrame(values, above.index, above.columns), False, condition)
        return whole._replace(rests_on=float(below.sum(axis=1).mean()))

    def kept(hits: pd.DataFrame, condition: str) -> Measure:
        """The share of the balanced accuracy above chance that is left."""
        clean = above_chance(per_image(first.condition == CLEAN))
        return ratio(above_chance(hits), clean, condition)._replace(
            limits=statistics.UNLIMITED, only_prediction=_only_prediction(answers, condition)
        )

    for condition in first.condition.unique():
        hits = per_image(rows := first.condition == condition)
        if probe == CUES and condition == CONFLICT:
            followed = measure(hits + per_image(rows, "texture"), True, condition)
            for name, found in _compared(answers, followed).items():
                yield condition, name, found
        elif probe == "cue_conflict" and not condition.endswith(CONTROL):
            texture = per_image(rows, "texture")
            bias = ratio(hits, hits + texture, condition)
            yield condition, "shape_bias", bias._replace(trials=bias.rests_on)
            for name, part in (
                ("shape", hits),
                ("texture", texture),
                ("neither", 1 - hits - texture),
            ):
                yield condition, f"{name}_hits", measure(part, True, condition)
        elif probe == CUES:
            yield condition, "accuracy", measure(hits, True)
            if condition == CLEAN:
                chance = 1 / first.label.nunique()
                lead = measure(above_chance(hits) / (1 - chance), False)._replace(limits=(-1, 1))
                yield condition, "lead_over_chance", lead
            else:
                yield condition, "kept", kept(hits, condition)
        elif probe == "suppression" and condition != CLEAN:
            yield condition, "kept", kept(hits, condition)
        else:
            yield condition, "accuracy", measure(hits, probe != "separability")
    if probe == "corruptions":
        kinds = first.condition.str.rpartition(" ")[0]
        for kind in (*kinds.unique(), ALL):
            yield kind, "mean_accuracy", measure(per_image((kinds == kind) | (kind == ALL)), False)
