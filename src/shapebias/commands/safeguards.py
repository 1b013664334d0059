"""Gives a loaded model its calibration and familiarity, and fits them if its run lacks them.

A study fits both for each run that it tests. Other runs, and those of earlier releases, get them
here from the images in their study's cache.
"""

import contextlib
import sys

import torch

from shapebias.common.errors import UserError
from shapebias.data.io.shards import Shards
from shapebias.evaluation.safeguards import RunImages, fit_calibration, fit_familiarity, is_complete
from shapebias.models.familiarity import Familiarity
from shapebias.models.trained import TrainedModel
from shapebias.spec import records
from shapebias.study.inputs.sets import pack_of
from shapebias.study.inputs.trained_on import origin_of

REMEDY = "Use the run inside its study, after `shapebias run splits`."
NOT_CALIBRATED = "The confidence is not calibrated."
NO_FAMILIARITY = "The column `unfamiliar` stays empty."
NO_SITES = "The column `unfamiliar` does not count the model's target images as familiar."


def images_of(model: TrainedModel) -> RunImages:
    """Return a run's images. Finding or opening them raises a `UserError` if they are gone."""
    record = records.read_record(model.folder / records.RUN)
    spec = records.fitted_spec_of(record) if record else None
    origin = origin_of(model.folder, spec) if spec else None
    if not (spec and origin):
        raise UserError(f"No study lists the images of {model.folder}.")

    def open_pack(name: str) -> Shards:
        with contextlib.chdir(origin.folder):
            return Shards([pack_of(origin.study, origin.dataset, name).absolute()])

    return RunImages(origin.study, origin.dataset, origin.table, spec, open_pack)


def with_safeguards(model: TrainedModel, device: torch.device) -> Familiarity | None:
    """Set the model's calibration, and return its familiarity. Print what cannot be had."""
    familiarity = Familiarity.read(model.folder)
    record = records.read_record(model.folder / records.RUN)
    spec = record and records.fitted_spec_of(record)
    if record and not model.calibration:
        with contextlib.suppress(UserError):
            model.calibration = fit_calibration(model.classifier, images_of(model), device)
            with contextlib.suppress(OSError):  # A colleague's study may be read-only.
                model.calibration.write(model.folder, record)
    if spec and not is_complete(familiarity, spec):
        with contextlib.suppress(UserError):
            images = images_of(model)
            print("Describing the training images, to tell unfamiliar ones.", file=sys.stderr)
            familiarity = fit_familiarity(model.classifier, images, device)
            with contextlib.suppress(OSError):
                familiarity.write(model.folder)
    lacks = [] if model.calibration else [NOT_CALIBRATED]
    if not familiarity:
        lacks.append(NO_FAMILIARITY)
    elif spec and not is_complete(familiarity, spec):
        lacks.append(NO_SITES)
    if lacks:
        remedy = "Export the model again."
        if record:
            remedy = f"The run's images are not in its study's cache. {REMEDY}"
        print("note:", *lacks, remedy, file=sys.stderr)
    return familiarity
