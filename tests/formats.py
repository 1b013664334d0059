"""These helpers write an image in the formats of microscopes, scanners and the Hugging Face Hub."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pydicom
import tifffile

from shapebias.data.io.depth import Rescaled
from shapebias.data.sets.reading import read_set
from shapebias.spec.config.datasets import ImageKeys
from shapebias.spec.specs import PLAIN


def scaled_to_8_bits(tree, given=PLAIN):
    """Return a tree whose images are converted as a command converts them, and the notes."""
    files = read_set(tree, ImageKeys(), like=given, labelled=False)
    return Rescaled(tree, files.conversion), list(files.pixels.notes(files.conversion))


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
