"""The images and the measures of the probe `cues`, which studies and audits both run."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from shapebias.evaluation import statistics
from shapebias.evaluation.probes.cues import verdict
from shapebias.evaluation.probes.cues.evidence import has_both_cues, hits_of
from shapebias.evaluation.probes.cues.isolation import single_cue_images
from shapebias.evaluation.probes.cues.verdict import FOLLOWS, OF_CLASS, WITH_IT, WITHOUT_IT
from shapebias.evaluation.probes.measures import Measure, Measures, Predictions, by_seed
from shapebias.evaluation.probes.probe import Probe, ProbeInputs
from shapebias.evaluation.probes.stimuli import (
    CLEAN,
    CONFLICT,
    SAME_CLASS,
    SWAPPED,
    Checks,
    Stimuli,
)
from shapebias.spec.frozen import Study


class Cues(Probe):
    title = "What each model relies on"
    explanation = (
        "First the model sees each cue alone, and the table gives the share of its accuracy above "
        "chance that it keeps. A prediction follows a swapped background if it changes to the "
        "class that the background came from. Last come cue conflicts, which have the shape of one "
        "class and the texture of another. Shape bias is how often the model scores a class higher "
        "in a conflict with that class's shape than in one with its texture. The measure is "
        "calibrated on ImageNet classifiers."
    )
    caption = "Accuracy above chance that is kept with each cue alone, and shape bias in conflicts"
    method = (
        "showed shape, texture, colour and background alone, swapped backgrounds between classes, "
        "and showed one image's shape under the texture of another class (after Geirhos et al., "
        "2019), synthesised by matching Gram matrices (after Gatys et al., 2016)"
    )
    has_references = True

    def images(self, inputs: ProbeInputs) -> Stimuli:
        from shapebias.evaluation.probes.cues import conflicts  # timm is slow to import.

        yield from single_cue_images(inputs)
        sources = conflicts.conflict_sources(inputs.every, inputs.seed, len(inputs.samples))
        yield from conflicts.conflict_images(replace(inputs, samples=sources))

    def measures(self, predictions: Predictions, checks: Checks) -> Measures:
        found: Measures = {}
        pasted = (CONFLICT, SWAPPED, SAME_CLASS)
        for condition in (name for name in predictions.conditions if name not in pasted):
            found[condition, "accuracy"] = predictions.accuracy(condition)
            if condition == CLEAN:
                chance = 1 / predictions.rows.label[predictions.rows.condition == CLEAN].nunique()
                lead = predictions.mean(predictions.above_chance(CLEAN) / (1 - chance))
                found[CLEAN, "lead_over_chance"] = lead._replace(limits=(-1, 1))
            else:
                found[condition, "kept"] = predictions.kept(condition)
        if SWAPPED in predictions.conditions:
            found |= _of_backgrounds(predictions)
        if CONFLICT in predictions.conditions:
            found |= _of_conflicts(predictions, has_both_cues(checks))
        return found

    def verdict(self, measures: Measures) -> str:
        return verdict.verdict_of(measures).name

    def in_table(self, measure: str) -> bool:
        return measure not in (WITH_IT, WITHOUT_IT)  # Their class differs from model to model.

    def methods_text(self, study: Study) -> Iterator[str]:
        assert study.judge
        assert study.partner
        yield (
            f"A second network ({study.judge.title}) checked whether shape alone and texture alone "
            "each tell the classes apart, and we give a shape bias only if they do. It alternated "
            f"with a third ({study.partner.title}) to synthesise the textures."
        )
        yield (
            "The background was a plain backdrop that reached the edge, or else a border of 7% of "
            "the side. Shape alone was shown on the background of a random class."
        )
        yield (
            "Shape bias is how often a class's logit, minus the mean logit, was higher in a "
            "conflict with its shape than in one with its texture, with ties left out. Classes "
            "were weighted by their numbers of conflicts."
        )


def _of_backgrounds(predictions: Predictions) -> Measures:
    """Return how much more often a class is predicted once an image has that class's background.

    The control is a background of the image's own class, so a model that gives all edited images
    one class shows no effect. Two further measures describe the class with the clearest effect.
    """
    rows = predictions.rows[predictions.rows.condition == SWAPPED].set_index("path")
    hits = [predictions.hits([name], "texture") for name in (SWAPPED, SAME_CLASS)]

    def shares(paths: pd.Index) -> list[Measure]:
        means = (predictions.mean(each[paths]) for each in hits)
        return [each._replace(trials=len(paths), donors=list(rows.donor[paths])) for each in means]

    def least_rise(name: str) -> float:
        rise = Measure.minus(*by_class[name])
        return rise.low if rise and not np.isnan(rise.low) else -1

    by_class = {str(name): shares(own.index) for name, own in rows.groupby("texture")}
    (swapped, control), name = shares(hits[0].columns), max(by_class, key=least_rise)
    rise = swapped._replace(values=swapped.values - control.values, trials=None, limits=(-1, 1))
    own = zip((WITH_IT, WITHOUT_IT), by_class[name], strict=True)
    return {(SWAPPED, FOLLOWS): rise} | {(f"{OF_CLASS}{name}", key): m for key, m in own}


def _of_conflicts(predictions: Predictions, has_cues: bool) -> Measures:
    """Return each cue's share of the conflicts, and the shape bias if the images have both cues."""
    tables = {
        seed: table[table.condition == CONFLICT].set_index("path")
        for seed, table in predictions.tables.items()
    }
    either = predictions.hits([CONFLICT]) + predictions.hits([CONFLICT], "texture")
    paths, count, rows = either.columns, either.shape[1], next(iter(tables.values()))
    donors = list(rows.donor[paths]) if "donor" in rows and all(rows.donor) else None
    followed = predictions.mean(either)._replace(trials=count, donors=donors)
    hits = {seed: hits_of(table.loc[paths]) for seed, table in tables.items()}

    def share(cue: int, of_hits: bool = False) -> Measure:
        """Return a cue's share of all conflicts, or of those that either cue wins."""
        values = {}
        for seed, (every, without) in hits.items():
            total, rest = (every.sum(), without.sum(axis=1)) if of_hits else (count, count - 1)
            with np.errstate(invalid="ignore"):  # Without any hits there is no ratio.
                values[seed] = statistics.jackknifed(every[cue] / total, without[:, cue] / rest)
        return followed._replace(values=by_seed(values).set_axis(paths, axis=1), is_graded=True)

    bias, shape, texture = share(0, of_hits=True), share(0), share(1)
    # A model that recognises neither cue still wins half of the comparisons with each. So the count
    # behind the shape bias is at most the number of predictions that matched a cue.
    counts = (each.sum(axis=1).mean() for each in (shape.values + texture.values, followed.values))
    values = bias.values if has_cues else bias.values * np.nan
    return {
        (CONFLICT, "shape_bias"): bias._replace(values=values, denominator_hits=round(min(counts))),
        (CONFLICT, "shape_hits"): shape,
        (CONFLICT, "texture_hits"): texture,
        (CONFLICT, "followed_a_cue"): followed,
    }
