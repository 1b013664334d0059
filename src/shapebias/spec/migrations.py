"""The conversion of what earlier releases stored to the current formats.

Other modules know only the current formats. No stored file is rewritten, because the names of later
results are derived from the digests of earlier files.
"""

import contextlib
import csv
import json
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from shapebias.common.digests import Digests, digests_of
from shapebias.common.errors import UserError
from shapebias.common.files import read_json, write_json
from shapebias.common.hashing import digest
from shapebias.spec.paths import RESULTS, STATE
from shapebias.spec.specs import ModelSpec, ProbingSpec, SelectionSpec

Json = dict[str, Any]
REMOVED_PROBE = "cue_conflict"


def migrate_activations(raw: Json) -> Json:
    """Name QuickGELU in OpenAI's CLIP weights. Release 0.3 did so only for a frozen network."""
    for weights in (*raw.get("models", {}).values(), *raw.get("teachers", {}).values()):
        named = weights["spec"]
        quick = re.sub(r"^(vit_\w+_clip)(_\d+\.openai)$", r"\1_quickgelu\2", named["architecture"])
        if quick != named["architecture"]:
            weights.update(spec=named | {"architecture": quick}, as_named=named)
    return raw


def migrate_index(raw: Json, folder: Path) -> Json:
    """Return the index of the pack in `folder` in format 3, which lists no duplicates."""
    raw = index_to_2(raw, folder)
    if raw.get("format") != 2:
        return raw
    kept = {key: raw[key] for key in ("layout", "samples", "orphans", "skipped")}
    return kept | {"format": 3, "rejected": read_json(folder / "rejected.json")["rejected"]}


def index_to_2(raw: Json, folder: Path) -> Json:
    if raw.get("format") != 1:
        return raw
    raw["turned"] = read_json(folder / "turned.json") if (folder / "turned.json").exists() else []
    raw["samples"] = raw.pop("photos")
    return raw | {"format": 2}


def migrate_run_spec(spec: Json) -> Json:
    is_cosine, is_plateau = spec.get("warmup_epochs") is not None, spec.get("plateau_epochs")
    return {"schedule": "cosine" if is_cosine else "plateau" if is_plateau else "milestones"} | spec


def without_placeholders(spec: Json, kind: type[ModelSpec]) -> Json:
    """Drop the training fields that release 0.3 made up for linear heads and given models."""
    return {key: value for key, value in spec.items() if key in kind.model_fields}


def migrate_export(config: Json, card: Path) -> Json:
    """Return an exported model's config in format 3. Any other model's config is left as it is.

    Format 1 had no version number. It stated the model's library, and the value of white in 16-bit
    images, only in the model card (`README.md`). Format 3 added models of several backbones.
    """
    if config.get("shapebias", {}).get("format") == 2:
        return config | {"shapebias": config["shapebias"] | {"format": 3}}
    text = card.read_text(encoding="utf-8", errors="replace") if card.is_file() else ""
    if "shapebias" in config or "\nMade by shapebias " not in text:
        return config
    white = re.search(r"Scale 16-bit files so that (\d+) is white", text)
    library = "timm" if "library_name: timm" in text else "torchvision"
    own = {"format": 3, "library": library, "white_level": white and int(white[1])}
    return config | {"shapebias": own}


def migrate_marker(marker: Json, entry: Path) -> Json:
    """Add each file's SHA-256 to a cache entry's marker, which release 0.1 left out."""
    if "sha256" in marker:
        return marker
    digests = _first_seen(entry, list(marker["files"]), [entry.name, marker])
    return marker | {"sha256": {name: sha256 for name, (_, sha256) in digests.items()}}


def migrate_record(record: Json, folder: Path) -> Json:
    """Add the checksums of a record's tables, which release 0.1 left out."""
    if "digests" in record:
        return record
    names = [f"../{file}" for file in record.get("files", {}).values()]
    if record.get("epochs"):
        names.append("history.csv")
    if "run" in record and record["winner"]:
        names.append("predictions.csv")
    return record | {"digests": _first_seen(folder, names, record, record) if names else {}}


def _first_seen(folder: Path, names: list[str], key: object, record: Json | None = None) -> Digests:
    """Return the checksums that old files had when they were first found complete.

    An incomplete table gets one that matches no file, so it is reported as damaged.
    """
    memo = STATE / "migrated" / f"{digest(key)[:20]}.json"
    with contextlib.suppress(OSError, UserError):
        return dict(read_json(memo))
    if broken := [name for name in names if record and not _is_complete(folder / name, record)]:
        return dict.fromkeys(broken, (0, "no file has this digest"))
    digests = digests_of(folder, names)
    with contextlib.suppress(OSError):  # The study may be a colleague's, and read-only.
        write_json(memo, digests)
    return digests


def _is_complete(table: Path, record: Json) -> bool:
    data = table.read_bytes() if table.exists() else b""
    if b"\0" in data or not data.endswith(b"\n"):
        return False
    with table.open(newline="", encoding="utf-8", errors="replace") as file:
        sizes = list(Counter(row.get("test_set") for row in csv.DictReader(file)).values())
    if "epochs" in record:
        return sizes == [record["epochs"]]
    test_sets = 1 + bool(record["spec"].get("stylized"))
    return bool(sizes) and sizes == sizes[:1] * test_sets


def migrate_folders() -> None:
    """Copy the folders of old test results to the names that this release looks for.

    Nothing is moved, because an earlier release may still be running the study. A selection's
    digest now covers the control crops, which release 0.1 did not test. That of its probes depends
    on it, and no longer lists `cue_conflict`.
    """
    renamed = {}
    for path, spec in _specs("selected/*/*/*/*/selection.json"):
        if spec["stylized"] and not spec.get("with_control"):
            new = SelectionSpec(**spec | {"with_control": True}).digest
            renamed[SelectionSpec(**spec).digest] = new
            _place(path.parent, new)
    for path, spec in _specs("probes/*/*/*/*/probes.json"):
        probes = tuple(tuple(pair) for pair in spec["probes"] if pair[0] != REMOVED_PROBE)
        selection = renamed.get(spec["selection"], spec["selection"])
        new = ProbingSpec.model_validate({"selection": selection, "probes": probes}).digest
        if probes and (selection != spec["selection"] or len(probes) < len(spec["probes"])):
            _place(path.parent, new)


def _specs(pattern: str) -> Iterator[tuple[Path, Json]]:
    for path in sorted(RESULTS.glob(pattern)):
        with contextlib.suppress(OSError, ValueError):  # A damaged record is made again anyway.
            yield path, json.loads(path.read_bytes())["spec"]


def _place(folder: Path, name: str) -> None:
    if not (target := folder.with_name(name)).exists():
        # The study may be a colleague's, and read-only.
        with contextlib.suppress(OSError), TemporaryDirectory(dir=folder.parent) as work:
            Path(shutil.copytree(folder, Path(work, name))).rename(target)
