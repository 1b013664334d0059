"""Classify images with the model.onnx beside this script, and print the predictions as CSV.

It needs only `pip install onnxruntime numpy pillow`.
"""

import argparse
import csv
import json
import os
import signal
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads this when it is imported.

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF")
NOT_IMAGES = (".csv", ".tsv", ".xlsx", ".txt", ".md", ".json", ".xml", ".yaml", ".db", ".ini")


def check(image: Image.Image, path: Path) -> None:
    """Refuse a file that Pillow opens, but with other pixels than the model's study would get."""
    with path.open("rb") as file:
        start = file.read(132)
    if start[128:] == b"DICM":
        raise ValueError("it is a DICOM file")
    if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:  # MPO is a phone's JPEG.
        raise ValueError("it has several pages or frames")
    if image.format == "PNG" and start[24] > 8:
        raise ValueError("it has 16 bits per channel")
    if tags := getattr(image, "tag_v2", None):
        # These tags are the bits per channel, the colour space, the planes and the number type.
        kind = tags.get(258), tags.get(262), tags.get(284, 1), set(tags.get(339, [1]))
        is_plain = kind in (((8,), 1, 1, {1}), ((8, 8, 8), 2, 1, {1}))
        if not is_plain or path.suffix.lower() not in (".tif", ".tiff"):
            raise ValueError("it is not a plain 8-bit grey or RGB TIFF file")


def resize_rows(pixels: np.ndarray, size: int) -> np.ndarray:
    """Resize the first axis bilinearly. This rounds as PyTorch does, and Pillow does not."""
    scale = len(pixels) / size
    offsets = np.arange(len(pixels)) + 0.5 - scale * (np.arange(size)[:, None] + 0.5)
    weights = np.maximum(0, 1 - abs(offsets) / max(1, scale))
    weights /= weights.sum(axis=1, keepdims=True)
    unit = 2 ** int(np.log2(32767.5 / weights.max()))  # PyTorch's weights are 16-bit integers.
    weights = (np.floor(weights * unit + 0.5) / unit).astype(np.float32)
    return np.floor(np.tensordot(weights, pixels, 1) + 0.5).clip(0, 255)


def read(path: Path, size: int, shorter_side: int | None) -> np.ndarray:
    """Return an image as RGB floats in 0..1, of shape (3, size, size)."""
    with Image.open(path, formats=FORMATS) as opened:
        check(opened, path)
        if not shorter_side:
            opened.draft(None, (2 * size, 2 * size))  # A large JPEG is decoded at a reduced size.
        image = ImageOps.exif_transpose(opened)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    if not shorter_side:
        columns = resize_rows(np.asarray(image, np.float32).swapaxes(0, 1), size)
        return resize_rows(columns.swapaxes(0, 1), size).transpose(2, 0, 1) / 255
    width, height = (int(shorter_side * side / min(image.size)) for side in image.size)
    left, top = round((width - size) / 2), round((height - size) / 2)
    image = image.resize((width, height), Image.Resampling.BILINEAR)
    pixels = np.asarray(image.crop((left, top, left + size, top + size)), np.float32)
    return pixels.transpose(2, 0, 1) / 255


def files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    shown = (p for p in sorted(path.iterdir()) if not p.name.startswith((".", "__MACOSX")))
    return [file for p in shown for file in files_in(p) if file.suffix.lower() not in NOT_IMAGES]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="+", type=Path, help="image files, or folders of them")
    parser.add_argument("--min-confidence", type=float, help="add the column low_confidence")
    arguments = parser.parse_args()
    least, marks = arguments.min_confidence, arguments.min_confidence is not None
    if marks and not 0 <= least <= 1:
        parser.error("--min-confidence must lie between 0 and 1")
    files = [file for path in arguments.images for file in files_in(path)]
    if not files:
        parser.error("no images were found")
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()  # By default, idle threads keep their cores busy.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(Path(__file__).with_name("model.onnx"), options)
    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    writer, refused = csv.writer(sys.stdout, lineterminator="\n"), 0
    writer.writerow(["path", "predicted", "confidence", *(["low_confidence"] if marks else [])])
    for path in files:
        try:
            image = read(path, about["image_size"], about["shorter_side"])
        except Exception as error:  # Pillow raises many types of exception on damaged files.
            print(f"refused {path}: {error}", file=sys.stderr)
            refused += 1
            continue
        probabilities = session.run(None, {"images": image[None]})[0][0]
        # A spreadsheet would take a name such as =1.jpg for a formula.
        name = f"./{path}" if str(path).startswith(("=", "+", "-", "@")) else path
        row = [name, about["classes"][probabilities.argmax()], f"{probabilities.max():.4f}"]
        writer.writerow([*row, str(probabilities.max() < least).lower()] if marks else row)
    if refused:
        advice = "Use `shapebias predict` for DICOM, HEIC, 16-bit files and stacks."
        print(f"{refused} of {len(files)} files have no prediction. {advice}", file=sys.stderr)
    return 1 if refused else 0


if __name__ == "__main__":
    if hasattr(signal, "SIGPIPE"):  # End quietly when a reader such as `head` has had enough.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    sys.exit(main())
