"""This module holds the class of the probe `cues`, which `shapebias audit` runs too."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from shapebias.evaluation import statistics
from shapebias.evaluation.probes.cues.evidence import has_both_cues, hits_of
from shapebias.evaluation.probes.cues.isolation import single_cue_images
from shapebias.evaluation.probes.cues.verdict import verdict_of
from shapebias.evaluation.probes.measures import Measure, Measures, Predictions, by_seed
from shapebias.evaluation.probes.probe import Probe, ProbeInputs
from shapebias.evaluation.probes.stimuli import CLEAN, CONFLICT, Checks, Stimuli
from shapebias.spec.frozen import Study


class Cues(Probe):
    """Show a model shape, texture and colour alone, and then set shape against texture."""

    title = "What each model relies on"
    explanation = (
        "First the model sees each cue alone, and the table gives the share of its accuracy above "
        "chance that it keeps. Then it sees cue conflicts, which have the shape of one class and "
        "the texture of another. Shape bias is how often the model scores a class higher in a "
        "conflict with that class's shape than in one with its texture. The measure is calibrated "
        "on ImageNet classifiers."
    )
    caption = "Accuracy above chance that is kept with each cue alone, and shape bias in conflicts"
    method = (
        "showed shape, texture and colour alone, and one image's shape under the texture of "
        "another class (after Geirhos et al., 2019), synthesised by matching Gram matrices (after "
        "Gatys et al., 2016)"
    )
    has_references = True

    def images(self, inputs: ProbeInputs) -> Stimuli:
        from shapebias.evaluation.probes.cues import conflicts  # timm is slow to import.

        yield from single_cue_images(inputs)
        sources = conflicts.conflict_sources(inputs.every, inputs.seed, len(inputs.samples))
        yield from conflicts.conflict_images(replace(inputs, samples=sources))

    def measures(self, predictions: Predictions, checks: Checks) -> Measures:
        found: Measures = {}
        for condition in (name for name in predictions.conditions if name != CONFLICT):
            found[condition, "accuracy"] = predictions.accuracy(condition)
            if condition == CLEAN:
                chance = 1 / predictions.rows.label[predictions.rows.condition == CLEAN].nunique()
                lead = predictions.mean(predictions.above_chance(CLEAN) / (1 - chance))
                found[CLEAN, "lead_over_chance"] = lead._replace(limits=(-1, 1))
            else:
                found[condition, "kept"] = predictions.kept(condition)
        if CONFLICT in predictions.conditions:
            found |= _of_conflicts(predictions, has_both_cues(checks))
        return found

    def verdict(self, measures: Measures) -> str:
        return verdict_of(measures).name

    def methods_text(self, study: Study) -> Iterator[str]:
        assert study.judge
        assert study.partner
        yield (
            f"A second network ({study.judge.title}) checked that shape alone and texture alone "
            f"each tell the classes apart. It alternated with a third ({study.partner.title}) to "
            "synthesise the textures."
        )
        yield (
            "Shape bias is how often a class's logit, minus the mean logit, was higher in a "
            "conflict with its shape than in one with its texture, with ties left out. Classes "
            "were weighted by their numbers of conflicts, and the variance is from the jackknife, "
            "with the conflicts clustered both by shape and by texture (Cameron et al., 2011)."
        )


def _of_conflicts(predictions: Predictions, has_cues: bool) -> Measures:
    """Return the shape bias on cue conflicts, and the hit rates from which it is computed.

    The shape bias is NaN unless the judge recognised both cues (`has_cues`).
    """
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
        """Return one cue's hits as a share of all conflicts, or with `of_hits` of all hits."""
        values = {}
        for seed, (every, without) in hits.items():
            total, rest = (every.sum(), without.sum(axis=1)) if of_hits else (count, count - 1)
            with np.errstate(invalid="ignore"):  # Without any hits there is no ratio.
                values[seed] = statistics.jackknifed(every[cue] / total, without[:, cue] / rest)
        return followed._replace(values=by_seed(values).set_axis(paths, axis=1), is_graded=True)

    bias, shape, texture = share(0, of_hits=True), share(0), share(1)
    # A model that recognises neither cue still wins half of the comparisons with each. So we cap
    # the count behind the shape bias at the number of predictions that matched the shape or the
    # texture.
    counts = (each.sum(axis=1).mean() for each in (shape.values + texture.values, followed.values))
    values = bias.values if has_cues else bias.values * np.nan
    return {
        (CONFLICT, "shape_bias"): bias._replace(values=values, denominator_hits=round(min(counts))),
        (CONFLICT, "shape_hits"): shape,
        (CONFLICT, "texture_hits"): texture,
        (CONFLICT, "followed_a_cue"): followed,
    }
