"""The jobs that make a probe's images, and that show them to a selected run."""

import hashlib
import logging
from pathlib import Path

import pandas as pd
import torch

from shapebias.common.digests import problems_in
from shapebias.common.errors import UserError
from shapebias.common.files import write_text
from shapebias.common.hardware.devices import channels_last, choose_device
from shapebias.common.hashing import digest
from shapebias.data.io.depth import rescaled
from shapebias.data.io.images import UnreadableImage, encode
from shapebias.data.io.shards import Shards
from shapebias.data.io.trees import open_tree
from shapebias.data.layouts.labelled import match_classes
from shapebias.data.layouts.recognise import find_labelled
from shapebias.data.loading.batches import Example, Subset
from shapebias.data.sampling import spread_over_classes
from shapebias.data.transforms.framing import Framing
from shapebias.evaluation.probes import separability, unseen_styles
from shapebias.evaluation.probes.cues.judge import Judge
from shapebias.evaluation.probes.probe import ProbeInputs
from shapebias.evaluation.probes.stimuli import Stimuli, Stimulus, read_checks, write_stimuli
from shapebias.jobs import inputs
from shapebias.jobs.stages.given import open_model
from shapebias.jobs.stages.style import open_style_source
from shapebias.models.classifier import Classifier, pretrained
from shapebias.models.weight_files import read_state
from shapebias.spec.frozen import ImageSet
from shapebias.spec.registry.judges import JUDGE, JUDGE_SIZE, SECOND_JUDGE
from shapebias.spec.registry.regimes import BASE, DOMAINS, STYLIZED
from shapebias.study.inputs import scan
from shapebias.study.stages.data import FetchWeights
from shapebias.study.stages.evaluate import Probe, ProbeImages
from shapebias.study.stages.train import Run
from shapebias.study.storage import damage
from shapebias.style.crops import crop_content

log = logging.getLogger(__name__)


def probe_images(task: ProbeImages) -> None:
    spec = task.spec
    framing = Framing.named(spec.framing, spec.size)

    def make(folder: Path) -> None:
        device = choose_device(task.study.config.train.device)
        index, shards = inputs.open_index(task.photos), Shards(task.photos.entries)
        if task.extra_test:
            write_stimuli(folder, _extra_test(task.extra_test, index.classes, framing), {})
            return
        material = ProbeInputs(
            spread_over_classes(index.samples_in("test", spec.split), spec.split.seed, spec.most),
            index.partition(spec.split).group_ids,
            lambda sample: framing.image(shards[sample.id]),
            spec.split.seed,
            _open_judge(task.judge, task.partner, spec.size, device) if task.judge else None,
            open_style_source(task.stylizer) if task.stylizer else None,
            shards,
        )
        write_stimuli(folder, unseen_styles.MAKERS[spec.probe](material), material.checks)

    inputs.fill(task, f"{spec.probe}: {task.photos.dataset}", make)


def _open_judge(
    judge: FetchWeights, partner: FetchWeights | None, size: int, device: torch.device
) -> Judge:
    size = JUDGE_SIZE if judge.spec.architecture in (JUDGE, SECOND_JUDGE) else size
    return Judge(
        _frozen(judge, device).resized(size), size, _frozen(partner, device) if partner else None
    )


def _frozen(weights: FetchWeights, device: torch.device) -> Classifier:
    spec, state = weights.spec, read_state(inputs.weights_file(weights))
    model = pretrained(spec.architecture, state, classes=2, seed=0, config=spec.config)
    channels_last(model, device)
    return model


def _extra_test(pictures: ImageSet, classes: list[str], framing: Framing) -> Stimuli:
    """All of its images. One that cannot be read is an error, as no table would tell of it."""
    assert pictures.path
    tree = open_tree(pictures.path)
    found, digests = find_labelled(tree), {}
    known = match_classes(found.labels.values(), classes)
    for name, read in tree.read(found.labels):
        try:
            digests[name] = hashlib.sha256(data := read()).hexdigest()
            image = framing.image(rescaled(data, pictures.source.white_level))
        except UnreadableImage as error:
            raise UserError(f"{pictures.path / name}: {error}. Mend or remove it.") from error
        yield Stimulus("all images", name, digests[name], known[found.labels[name]]), image
    if scan.dataset_identity(found, digests) != pictures.source.id:
        raise inputs.changed(pictures)


def probe(task: Probe) -> None:
    """Answers are kept by run and probe, so that adding a probe repeats no other."""
    selection, files, checks = task.selection, {}, {}
    if run := selection.winner():
        record, device = run.record(), choose_device(task.study.config.train.device)
        assert record
        model, _ = open_model(run, record["classes"], device)
        test_set = selection.stylized and selection.stylized.spec.digest
        for name, identity in task.spec.probes:
            files[name] = f"answers/{name}-{digest(run.fingerprint(), test_set, identity)[:16]}.csv"
            path = task.folder.parent / files[name]
            if name in task.images:
                checks[name] = read_checks(inputs.ready(task.images[name]).folder)
            if _is_whole(task, name, files[name]):
                continue
            if name == "separability":
                assert isinstance(model, Classifier)
                table = _separability(task, run, model)
            else:
                table = separability.answer(
                    model, record["classes"], task.images[name].folder, device
                )
            write_text(path, table.to_csv(index=False))
            log.info("%s: %d images", name, len(table))
    left = [f"../{file}" for file in files.values()]
    task.write_record({"seed": run and run.spec.seed, "files": files, "checks": checks}, left)


def _is_whole(task: Probe, probe: str, file: str) -> bool:
    """By the record of a job that wrote it. Without one it is not trusted."""
    path = task.folder.parent / file
    for other in task.folder.parent.glob(f"*/{Path(task.output).name}"):
        record = damage.read_if_intact(other) or {}
        if stored := record.get("digests", {}).get(f"../{file}"):
            return not any(problems_in(path.parent, {path.name: stored}))
        if file in record.get("files", {}).values() and (rows := task.answers_to(probe)):
            return not any(damage.in_old_table(path, rows))
    return False


class _Crops(Shards):
    """Photos that are cropped and compressed as stylized ones are, so only the style differs."""

    def __init__(self, samples: Shards, size: int) -> None:
        self.samples, self.size = samples, size

    def __getitem__(self, image_id: str) -> bytes:
        return encode(crop_content(self.samples[image_id], self.size), "jpeg")


def _separability(task: Probe, run: Run, model: Classifier) -> pd.DataFrame:
    shards, split = inputs.open_domains(task.selection, DOMAINS), run.spec.split
    index = task.selection.photos.index()

    size = run.spec.image_size
    like_stylized = {BASE: _Crops(shards[BASE], size), STYLIZED: shards[STYLIZED]}

    def subset(name: str) -> Subset:
        samples = spread_over_classes(
            index.samples_in(name, split), split.seed, task.study.config.probe_limit("separability")
        )
        examples = [Example(domain, sample) for domain in DOMAINS for sample in samples]
        return Subset(examples, index.classes, like_stylized, Framing(size))

    return separability.separability(
        model, subset("train"), subset("test"), index.partition(split).group_ids
    )
