"""The stages that pick the best run of each search, and test it."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

from shapebias.common.errors import UserError
from shapebias.common.hashing import digest
from shapebias.spec import records, specs
from shapebias.spec.registry.probes import KINDS, PROBES
from shapebias.study.grid import Cell
from shapebias.study.stages.data import FetchWeights, Pack
from shapebias.study.stages.style import StylizerParts
from shapebias.study.stages.train import Embed, Run
from shapebias.study.storage import damage
from shapebias.study.tasks import CachedTask, CellTask, Machine, S


class Predict(CellTask[specs.SelectionSpec]):
    rule = "predict"
    function = "predict:predict"
    inputs = ("runs", "photos", "stylized", "extra_tests", "targets", "features")
    machine = Machine.GPU
    threads = 4
    output_pattern = "results/selected/{job}/selection.json"

    runs: tuple[Run, ...]
    photos: Pack
    stylized: CachedTask[specs.StylizedSpec] | None
    extra_tests: tuple[Pack, ...]
    features: tuple[Embed, ...]  # A linear head is tested on these, without its backbones.
    targets: tuple[Pack, ...]  # The best run must find these target images familiar.

    def winner(self) -> Run | None:
        """Return the run with the best recorded validation result, or None if all runs diverged."""
        runs = {run: run.record() for run in self.runs}
        if not all(runs.values()):
            raise UserError("A run has been deleted since the study started. Run it again.")
        return next(iter(records.ranked(runs, lambda run: run.spec.name)), None)


class LabelCurve(CellTask[specs.LabelCurveSpec]):
    """Estimates what labels would buy, from its cell's frozen features. It needs no run."""

    rule = "label_curve"
    function = "features:draw_label_curve"
    inputs = ("photos", "features")
    threads = 4
    output_pattern = "results/label_curves/{job}/curve.json"

    photos: Pack
    features: tuple[Embed, ...]


class FindCauses(CellTask[specs.CausesSpec]):
    rule = "find_causes"
    function = "causes:find_causes"
    inputs = ("selection", "photos", "shifted")
    machine = Machine.GPU
    threads = 4
    output_pattern = "results/causes/{job}/causes.json"

    selection: Predict
    shifted: tuple[Pack, ...]

    @property
    def photos(self) -> Pack:
        return self.selection.photos


class ProbeImages(CachedTask[specs.ProbeImagesSpec]):
    rule = "probe_images"
    function = "probes:probe_images"
    inputs = ("photos", "stylizer", "judge", "partner")
    machine = Machine.GPU
    threads = 4

    photos: Pack
    stylizer: StylizerParts | None
    judge: FetchWeights | None
    partner: FetchWeights | None


class FollowUp(CellTask[S]):
    """A job that further examines each search's best run. Every subclass joins the study."""

    selection: Predict

    @classmethod
    def after(cls, selection: Predict, probe_images: Mapping[str, ProbeImages]) -> Self | None:
        """Return the job of this kind for a search's best run, or None if it is not wanted."""
        raise NotImplementedError


class Probe(FollowUp[specs.ProbingSpec]):
    rule = "probe"
    function = "probes:probe"
    inputs = ("selection", "probe_images", "test_sets")
    machine = Machine.GPU
    threads = 4
    output_pattern = "results/probes/{job}/probes.json"

    images: Mapping[str, ProbeImages]  # The keys are the probes' names in the tables.

    @classmethod
    def after(cls, selection: Predict, probe_images: Mapping[str, ProbeImages]) -> Self | None:
        study = selection.study
        probes = {name: task.spec.digest for name, task in probe_images.items()}
        for name in study.config.probes:
            if version := PROBES[name].predictions_version:
                probes[name] = digest(probes[name], version)[:16]
            # We have no access to the features of a given model.
            if PROBES[name].uses_features and study.config.rows[selection.cell.regime].is_fitted:
                limit = study.config.probe_limit(name)
                probes[name] = digest(limit, study.probe_versions[name])[:16]
        if not probes:
            return None
        spec = specs.ProbingSpec(
            selection=selection.spec.digest, probes=tuple(sorted(probes.items()))
        )
        return cls(
            study=study, spec=spec, cell=selection.cell, selection=selection, images=probe_images
        )

    @property
    def probe_images(self) -> list[ProbeImages]:
        return list(self.images.values())

    @property
    def feature_probes(self) -> list[str]:
        return [name for name, _ in self.spec.probes if KINDS[name].uses_features]

    @property
    def test_sets(self) -> list[CachedTask[specs.Spec]]:
        """The original and stylized images, which only a probe of features needs."""
        both = (self.selection.photos, self.selection.stylized)
        return [task for task in both if task and self.feature_probes]


def stored_selections(cell: Cell) -> Iterator[records.Record]:
    """Yield each intact selection, including those of other study files in this folder."""
    pattern = Predict.output_path().format(**cell._asdict(), key="*")
    return filter(None, map(damage.read_if_intact, Path().glob(pattern)))
