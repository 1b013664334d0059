"""The folders that `shapebias export` writes."""

from pathlib import Path
from typing import Any

from shapebias.common.files import check_format, read_json
from shapebias.spec.migrations import migrate_export

EXPORT_FORMAT = 3
CONFIG, CARD = "config.json", "README.md"
ONNX, SCRIPT = "model.onnx", "predict.py"
OWN = "shapebias"  # The config holds under this key what timm's own format has no place for.


def read_config(folder: Path) -> dict[str, Any] | None:
    """Return the config of an exported model, or None if the folder is not an export."""
    if not (folder / CONFIG).is_file():
        return None
    config = migrate_export(read_json(folder / CONFIG), folder / CARD)
    if OWN not in config:
        return None
    check_format(folder / CONFIG, config[OWN].get("format"), EXPORT_FORMAT)
    return config
