"""These helpers write an image in the formats of microscopes, scanners and the Hugging Face Hub."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pydicom
import tifffile

from shapebias.data.io.depth import rescaled
from shapebias.data.io.images import decode
from shapebias.data.io.opening import open_tree
from shapebias.data.io.survey import Survey, survey
from shapebias.spec.specs import Conversion


def surveyed(folder, pages=()):
    """Return the survey of a folder as a study has it, after a trip through JSON."""
    tree = open_tree(folder)
    return Survey(**json.loads(json.dumps(survey(tree, tree.images, pages)._asdict())))


def pixels(folder, conversion):
    tree = open_tree(folder)
    files = (rescaled(load(), conversion) for _, load in tree.read(tree.images))
    return [np.asarray(decode(file), int) for file in files]


def read(folder, **keys):
    """Return the pixels that a dataset with these keys gets."""
    given = Conversion(**keys)
    found = surveyed(folder, given.pages)
    conversion = found.conversion(given)
    if not given.value_range:
        found.check_range(conversion)
    return pixels(folder, conversion)


def gap(found, wanted):
    return np.abs(found - (wanted if wanted.ndim == 3 else wanted[..., None])).max()


def save_tiff(path, values, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, values, **options)
    return path


def save_dicom(path, values, kind="MONOCHROME2", bits=12, **tags):
    scan = pydicom.Dataset()
    scan.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    scan.SOPInstanceUID = pydicom.uid.generate_uid()
    scan.set_pixel_data(np.ascontiguousarray(values), kind, bits)
    scan.update(tags)
    path.parent.mkdir(parents=True, exist_ok=True)
    scan.save_as(path, enforce_file_format=True)
    return path


def cell(image, path=None):
    image.save(data := io.BytesIO(), "png")
    return {"bytes": data.getvalue(), "path": path}


def save_parquet(path, rows, **class_names):
    features = {key: {"names": names, "_type": "ClassLabel"} for key, names in class_names.items()}
    about = {"huggingface": json.dumps({"info": {"features": features}})}
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows, metadata=about), path, row_group_size=5)
    return path
