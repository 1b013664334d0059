"""The job that tests why a model fails on each shifted set."""

import logging
from functools import partial

import pandas as pd
import torch

from shapebias.common.files import write_bytes, write_text
from shapebias.common.hardware.devices import choose_device
from shapebias.data.io.shards import Shards
from shapebias.evaluation.causes.experiment import Drawn, Experiment
from shapebias.jobs import inputs
from shapebias.jobs.stages.given import open_model
from shapebias.spec import records
from shapebias.spec.frozen import EXTRA
from shapebias.spec.registry.regimes import BASE
from shapebias.study.stages.evaluate import FindCauses

log = logging.getLogger(__name__)


def find_causes(task: FindCauses) -> None:
    """Store the estimated differences, the predictions on edited images, and some pictures."""
    photos, regime = task.photos, task.cell.regime
    table, run = photos.table(), task.selection.winner()
    if not (run and table.scored(BASE, regime)):
        task.write_record({"sets": {}})
        return
    device = choose_device(task.study.config.train.device)
    model, framing = open_model(run, table.classes, device)
    model.eval()

    def predict(images: torch.Tensor) -> list[str]:
        return [table.classes[n] for n in model(images)[0].argmax(dim=1).tolist()]

    load = partial(inputs.files_of, Shards(inputs.ready(photos).entries))
    experiment = Experiment(predict, Drawn(table.scored(BASE, regime), load, framing), device)
    sets, tables, files = {}, [], list[str]()
    for pack in task.shifted:
        samples = table.scored(pack.set, regime)
        if not pack.set.startswith(EXTRA):  # These may share a patient with the training images.
            samples = [sample._replace(label="") for sample in table.images_of(pack.set)]
        if not samples:
            continue
        load = partial(inputs.files_of, Shards(inputs.ready(pack).entries))
        trial = experiment.on(Drawn(samples, load, framing))
        log.info("%s: %s", pack.set, trial.differences)
        pictures = {name: f"{pack.set}-{name}.jpg" for name in trial.pictures}
        for name, data in trial.pictures.items():
            write_bytes(task.folder / pictures[name], data)
        sets[pack.set] = {"differences": trial.differences, "pictures": pictures}
        tables.append(trial.predictions.assign(test_set=pack.set))
        files += pictures.values()
    if tables:
        write_text(task.folder / records.PREDICTIONS, pd.concat(tables).to_csv(index=False))
        files.append(records.PREDICTIONS)
    task.write_record({"sets": sets}, files)
