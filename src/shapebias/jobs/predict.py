"""The job that chooses a cell's winner on validation data, and then predicts both test sets."""

import logging

from shapebias.data.index import read_index
from shapebias.data.loading import Subset
from shapebias.devices import choose_device
from shapebias.errors import UserError
from shapebias.evaluation.predictions import predict_subset
from shapebias.files import write_json, write_text
from shapebias.jobs import inputs
from shapebias.study import records
from shapebias.study.frozen import Study
from shapebias.study.graph import Task
from shapebias.study.regimes import DOMAINS
from shapebias.training.run import load_trained

log = logging.getLogger(__name__)


def predict(study: Study, task: Task) -> None:
    runs = {run.spec.folder: run for run in task.needs.values() if run.rule == "train"}
    found = {name: record for name, run in runs.items() if (record := run.record())}
    if len(found) < len(runs):
        raise UserError("A run has been deleted since the study started. Run it again.")
    if winner := records.choose_winner(found):
        run = runs[winner]
        device = choose_device(study.config.train.device)
        shards = inputs.open_domains(study, task, DOMAINS)
        index = read_index(task.needs["photos"].folder)
        test = Subset.of(index, "test", run.spec.split, shards, run.spec.image_size)
        model = load_trained(run.folder, found[winner])
        table = predict_subset(model, test, run.spec.batch_size, device)
        write_text(task.folder / records.PREDICTIONS, table.to_csv(index=False))
    log.info("Selected %s", winner or "no run: all diverged")
    selection = {"format": records.RECORD_FORMAT, "winner": winner, "spec": task.spec.model_dump()}
    write_json(task.folder / records.SELECTION, selection)
