"""The job that trains one run. It opens the train and validation splits alone."""

import logging

from shapebias.data.index import read_index
from shapebias.data.loading import Subset
from shapebias.devices import choose_device
from shapebias.files import locked, remove_partial_files
from shapebias.jobs import inputs
from shapebias.jobs.style import open_bank, open_stylizer
from shapebias.study import records
from shapebias.study.frozen import Study
from shapebias.study.regimes import REGIMES
from shapebias.study.tasks import Task
from shapebias.training.models import pretrained
from shapebias.training.objectives import Painter
from shapebias.training.run import train_run
from shapebias.weights import read_state

log = logging.getLogger(__name__)


def train(study: Study, task: Task) -> None:
    spec = task.spec
    with locked(task.folder / ".lock"):
        if records.restore_record(task.folder):
            log.info("This run had already finished. Delete its folder to train it again.")
            return
        remove_partial_files(task.folder)
        device = choose_device(study.config.train.device)
        own = REGIMES[spec.regime].domains
        uses = {"train": own, "val": spec.validation or own}
        shards = inputs.open_domains(study, task, {*own, *uses["val"]})
        index = read_index(inputs.ready(task.needs["photos"]).folder)
        train, val = (
            Subset.of(index, split, spec.split, {d: shards[d] for d in domains}, spec.image_size)
            for split, domains in uses.items()
        )
        painter = spec.online and Painter(
            open_stylizer(study, task, spec.online.bank), open_bank(task)
        )
        weights = read_state(inputs.weights_file(inputs.ready(task.needs["weights"]).folder))
        model = pretrained(spec.model.architecture, weights, len(index.classes), spec.seed)
        log.info("%s on %s, %d training images", spec.setting.label, device, len(train.examples))
        train_run(spec, model, train, val, device, task.folder, painter)
