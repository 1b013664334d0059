"""The jobs that make a probe's images, and that test a search's best run on them."""

import logging
from pathlib import Path

from shapebias.common.digests import problems_in
from shapebias.common.files import write_text
from shapebias.common.hardware.devices import choose_device
from shapebias.common.hashing import digest
from shapebias.data.io.shards import Shards
from shapebias.data.sampling import spread_over_classes
from shapebias.data.transforms.framing import Framing
from shapebias.evaluation.predictions import predict_stimuli
from shapebias.evaluation.probes.cues.judge import Judge
from shapebias.evaluation.probes.probe import FeatureInputs, ProbeInputs, probe_named
from shapebias.evaluation.probes.stimuli import read_checks, write_stimuli
from shapebias.jobs import inputs
from shapebias.jobs.stages.given import open_model
from shapebias.jobs.stages.style import open_style_source
from shapebias.models.classifier import Classifier
from shapebias.spec.registry.probes import KINDS
from shapebias.spec.registry.regimes import DOMAINS
from shapebias.study.stages.evaluate import Probe, ProbeImages
from shapebias.study.stages.train import Train
from shapebias.study.storage import damage

log = logging.getLogger(__name__)


def probe_images(task: ProbeImages) -> None:
    spec = task.spec
    framing = Framing.named(spec.framing, spec.size)

    def make(folder: Path) -> None:
        shards, every = Shards(inputs.ready(task.photos).entries), task.photos.table().split("test")
        probe_inputs = ProbeInputs(
            spread_over_classes(every, spec.split.seed, spec.most),
            {sample.id: sample.unit for sample in every},
            lambda sample: framing.image(shards[sample.id]),
            spec.split.seed,
            _open_judge(task),
            open_style_source(task.stylizer) if task.stylizer else None,
            shards,
            every=every,
            device=choose_device(task.study.config.train.device),
        )
        write_stimuli(folder, probe_named(spec.probe).images(probe_inputs), probe_inputs.checks)

    inputs.fill(task, f"{spec.probe}: {task.photos.dataset}", make)


def _open_judge(task: ProbeImages) -> Judge | None:
    networks = [(w.spec, inputs.weights_file(w)) for w in (task.judge, task.partner) if w]
    device = choose_device(task.study.config.train.device)
    return Judge.load(networks, task.spec.size, device) if networks else None


def probe(task: Probe) -> None:
    """Each pair of run and probe has its own file, so adding a probe does not repeat the others."""
    selection, files, checks = task.selection, {}, {}
    if run := selection.winner():
        record, device = run.record(), choose_device(task.study.config.train.device)
        assert record
        model, _ = open_model(run, record["classes"], device)
        test_set = selection.stylized and selection.stylized.spec.digest
        for name, identity in task.spec.probes:
            files[name] = f"answers/{name}-{digest(run.fingerprint(), test_set, identity)[:16]}.csv"
            path = task.folder.parent / files[name]
            if KINDS[name].needs_judge:
                checks[name] = read_checks(inputs.ready(task.images[name]).folder)
            if _is_intact(task, files[name]):
                continue
            if name in task.images:
                table = predict_stimuli(model, record["classes"], task.images[name].folder, device)
            else:
                assert isinstance(run, Train)
                assert isinstance(model, Classifier)
                shards, images = inputs.open_domains(selection, DOMAINS), selection.photos.table()
                limit, size = task.study.config.probe_limit(name), task.study.size_of(None)
                dataset = FeatureInputs(run.spec, images, shards, limit, size)
                table = probe_named(name).predict_from_features(model, dataset)
            write_text(path, table.to_csv(index=False))
            log.info("%s: %d images", name, len(table))
    outputs = [f"../{file}" for file in files.values()]
    task.write_record({"seed": run and run.spec.seed, "files": files, "checks": checks}, outputs)


def _is_intact(task: Probe, file: str) -> bool:
    """Return whether an earlier job wrote this file of predictions, and it has not changed."""
    for other in task.folder.parent.glob(f"*/{Path(task.output).name}"):
        record = damage.read_if_intact(other)
        stored = damage.digests_in(other, record).get(f"../{file}") if record else None
        if stored:
            return not any(problems_in(task.folder.parent, {file: stored}))
    return False
