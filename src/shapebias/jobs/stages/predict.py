"""The job that picks a search's best run, and stores its predictions on every test set."""

import logging
from dataclasses import replace

import pandas as pd
import torch

from shapebias.common.files import write_text
from shapebias.common.grouping import group_by
from shapebias.common.hardware.devices import choose_device
from shapebias.data.io.shards import Shards
from shapebias.data.loading.batches import Example, Subset
from shapebias.data.transforms.framing import Framing
from shapebias.evaluation.predictions import predict_subset
from shapebias.evaluation.safeguards import RunImages, fit_calibration, fit_familiarity, is_complete
from shapebias.jobs import inputs
from shapebias.jobs.stages.features import open_features
from shapebias.jobs.stages.given import open_model
from shapebias.models.classifier import Classifier
from shapebias.models.familiarity import Familiarity
from shapebias.spec import records
from shapebias.spec.calibration import Calibration
from shapebias.spec.constants import USUAL_CROP
from shapebias.spec.registry.regimes import BASE, CROPPED, STYLIZED
from shapebias.study.stages.evaluate import Predict
from shapebias.study.stages.train import Train
from shapebias.style.crops import Crops
from shapebias.training.frozen.features import Features

log = logging.getLogger(__name__)


def predict(task: Predict) -> None:
    files: dict[str, list[pd.DataFrame]] = {}
    calibration = None
    if run := task.winner():
        device = choose_device(task.study.config.train.device)
        shards, table = inputs.open_domains(task, task.study.domains), task.photos.table()
        model, framing = open_model(run, table.classes, device)
        test = Subset.of(table, "test", shards, framing)
        stored = open_features(task.features) if task.features else None
        if isinstance(run, Train) and isinstance(model, Classifier):
            calibration = _fit_safeguards(task, run, model, device, stored)
        temperature = calibration.temperature if calibration else 1
        by_domain = group_by(test.examples, lambda example: example.domain).items()
        subsets = [(records.PREDICTIONS, d, replace(test, examples=own)) for d, own in by_domain]
        # Stylized images are centre crops. Testing on the same crops without stylization separates
        # the effect of the style from the effect of the crop.
        if task.stylized:
            samples = [example for example in test.examples if example.domain == BASE]
            size = task.stylized.spec.bank.size
            control = replace(test, examples=samples, framing=Framing(size, USUAL_CROP))
            if isinstance(model, Classifier) and framing.size != size:
                crops = {BASE: Crops(shards[BASE], size)}  # Resized as the stylized ones are.
                control = replace(control, shards=crops, framing=Framing(framing.size))
            subsets.append((records.CONTROL, CROPPED, control))
        for pack in task.extra_tests:
            rows = [Example(BASE, row) for row in table.images_of(pack.set) if row.role == "test"]
            extra = replace(test, examples=rows, shards={BASE: Shards(inputs.ready(pack).entries)})
            subsets.append((records.EXTRA_TESTS, pack.set, extra))
        for file, name, subset in subsets:
            if subset.examples:
                own = None if name in (STYLIZED, CROPPED) else stored
                found = predict_subset(model, subset, run.spec.batch_size, device, own, temperature)
                files.setdefault(file, []).append(found.assign(test_set=name))
        for file, parts in files.items():
            write_text(task.folder / file, pd.concat(parts).to_csv(index=False))
    log.info("Selected %s", run.spec.folder if run else "no run, because all runs diverged")
    facts = {
        "winner": run and run.spec.folder,
        "run": run and run.fingerprint(),
        "calibration": calibration and calibration._asdict(),
    }
    task.write_record(facts, files)


def _fit_safeguards(
    task: Predict, run: Train, model: Classifier, device: torch.device, stored: Features | None
) -> Calibration:
    """Store a run's familiarity and calibration now, as a cluster may purge its images later."""
    packs, record = {pack.set: pack for pack in (task.photos, *task.targets)}, run.record()
    assert record

    def open_pack(name: str) -> Shards:
        return Shards(inputs.ready(packs[name]).entries)

    images = RunImages(task.study, task.cell.dataset, task.photos.table(), run.spec, open_pack)
    if not is_complete(Familiarity.read(run.folder), run.spec):
        fit_familiarity(model, images, device, stored).write(run.folder)
    if not (calibration := Calibration.of_run(run.folder, record)):
        calibration = fit_calibration(model, images, device, stored)
        calibration.write(run.folder, record)
    log.info("Temperature %.2f, fitted on %s", calibration.temperature, calibration)
    return calibration
