"""From a model's answers on a probe to its measures. Studies and audits share this."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from shapebias.evaluation import statistics
from shapebias.evaluation.probes.evidence import hits_of
from shapebias.evaluation.probes.items import CLEAN, CONFLICT, CONTROL, Checks
from shapebias.spec.catalogue import CUES

ALL = "all"


class Measure(NamedTuple):
    values: pd.DataFrame  # seeds by images; their mean is the estimate
    units: list[str]
    trials: float | None  # for one seed, where the estimate is a share of so many
    rests_on: float | None = None  # the hits in a ratio's denominator
    limits: statistics.Limits = statistics.SHARE
    is_graded: bool = False  # a trial can be part of a hit

    def estimate(self) -> statistics.Estimate:
        values = self.values.to_numpy()
        if self.trials:
            share = statistics.graded_proportion if self.is_graded else statistics.proportion
            return share(values, self.units, self.trials)
        return statistics.mean(values, self.units, self.limits)

    def minus(self, other: "Measure") -> statistics.Estimate | None:
        """Paired by image, over the seeds that both have."""
        if not len(seeds := self.values.index.intersection(other.values.index)):
            return None
        first, second = (each.values.loc[seeds].to_numpy() for each in (self, other))
        return statistics.difference(first, second, self.units, self.limits)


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
    paths, units = followed.values.columns, followed.units
    others = np.maximum(len(units) - np.unique(units, return_counts=True)[1], 1)
    hits = {seed: hits_of(table[table.condition == CONFLICT]) for seed, table in answers.items()}

    def share(cue: int, of_hits: bool = False) -> Measure:
        """Of the conflicts, or else of both cues' hits."""
        values = {}
        for seed, (whole, without) in hits.items():
            total, rest = (whole.sum(), without.sum(axis=1)) if of_hits else (len(units), others)
            with np.errstate(invalid="ignore"):  # no hits give no ratio
                shares = whole[cue] / total, without[:, cue] / rest
            values[seed] = statistics.jackknifed(*shares, units)
        return Measure(by_seed(values).set_axis(paths, axis=1), units, len(units), is_graded=True)

    bias, shape, texture = share(0, of_hits=True), share(0), share(1)
    counts = (each.sum(axis=1).mean() for each in (shape.values + texture.values, followed.values))
    return {
        "shape_bias": bias._replace(rests_on=round(min(counts))),
        "shape_hits": shape,
        "texture_hits": texture,
        "followed_a_cue": followed,
    }


def _all(probe: str, answers: Mapping[int, pd.DataFrame]) -> Iterator[tuple[str, str, Measure]]:
    first = next(iter(answers.values()))

    def per_image(rows: pd.Series, cue: str = "label") -> pd.DataFrame:
        """The share of an image's versions on which the answer is that cue."""
        hits = {
            s: (a.predicted == a[cue])[rows].groupby(a.path[rows]).mean()
            for s, a in answers.items()
        }
        return by_seed(hits)

    def measure(values: pd.DataFrame, is_share: bool) -> Measure:
        units = first.groupby("path").unit.first()[values.columns]
        return Measure(values, list(units), values.shape[1] if is_share else None)

    def above_chance(hits: pd.DataFrame) -> pd.DataFrame:
        labels = first.groupby("path").label.first()[hits.columns]
        values = statistics.above_chance(hits.to_numpy(), list(labels))
        return pd.DataFrame(values, hits.index, hits.columns)

    def ratio(above: pd.DataFrame, below: pd.DataFrame, is_share: bool) -> Measure:
        values = statistics.linearised(above.to_numpy(), below.to_numpy())
        hits = float(below.sum(axis=1).mean())
        whole = measure(pd.DataFrame(values, above.index, above.columns), False)
        if is_share:
            return whole._replace(trials=hits, rests_on=hits)
        return whole._replace(rests_on=hits, limits=statistics.UNLIMITED)

    for condition in first.condition.unique():
        hits = per_image(first.condition == condition)
        if probe == CUES and condition == CONFLICT:
            followed = measure(hits + per_image(first.condition == condition, "texture"), True)
            for name, found in _compared(answers, followed).items():
                yield condition, name, found
        elif probe == "cue_conflict" and not condition.endswith(CONTROL):
            texture = per_image(first.condition == condition, "texture")
            yield condition, "shape_bias", ratio(hits, hits + texture, True)
            for name, part in (
                ("shape", hits),
                ("texture", texture),
                ("neither", 1 - hits - texture),
            ):
                yield condition, f"{name}_hits", measure(part, True)
        elif probe == CUES:
            yield condition, "accuracy", measure(hits, True)
            clean = above_chance(per_image(first.condition == CLEAN))
            if condition == CLEAN:
                chance = 1 / first.label.nunique()
                lead = measure(clean / (1 - chance), False)._replace(limits=(-1, 1))
                yield condition, "lead_over_chance", lead
            else:
                yield condition, "kept", ratio(above_chance(hits), clean, False)
        elif probe == "suppression" and condition != CLEAN:
            chance, clean = 1 / first.label.nunique(), per_image(first.condition == CLEAN)
            yield condition, "kept", ratio(hits - chance, clean - chance, False)
        else:
            yield condition, "accuracy", measure(hits, probe != "separability")
    if probe == "corruptions":
        kinds = first.condition.str.rpartition(" ")[0]
        for kind in (*kinds.unique(), ALL):
            yield kind, "mean_accuracy", measure(per_image((kinds == kind) | (kind == ALL)), False)
