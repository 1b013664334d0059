"""Convert the frozen studies of earlier releases. `migrations.py` converts every other file."""

import contextlib
import csv
import posixpath
from pathlib import Path

from shapebias.common.errors import UserError
from shapebias.common.files import read_json
from shapebias.common.hashing import digest
from shapebias.common.memos import remembered
from shapebias.spec.config.datasets import BUILT_IN
from shapebias.spec.config.study_file import Config
from shapebias.spec.migrations import REMOVED_PROBE, Json, index_to_2
from shapebias.spec.paths import DATA_FILES, STATE
from shapebias.spec.registry.model_sources import CLIP
from shapebias.spec.specs import PackSpec, Source, SplitSpec

FIRST_PROBE_VERSIONS = {"cues": 4} | dict.fromkeys(
    ("suppression", "unseen_styles", "corruptions", "separability", "extra"), 2
)


def migrate_study(raw: Json, folder: Path) -> Json:
    """Convert the frozen study of the study in `folder` to format 3. Its runs keep their names."""
    first = raw.get("format")
    if first == 1:
        raw = _study_to_2(raw)
    if raw.get("format") != 2:
        return raw
    # The teacher was CLIP unless the study file named another.
    raw["config"]["train"]["teacher"] = raw["config"]["train"].get("teacher") or CLIP
    config = Config.model_validate(raw["config"])
    teachers = raw.get("teachers", {})  # One on the Hub was listed by its place, not by a name.
    teachers |= {
        n: teachers[m.architecture]
        for n, m in config.models.items()
        if m.architecture in teachers and ":" in str(m.architecture)
    }
    folders: dict[str, Json] = {name: {} for name in raw["datasets"]}
    targets: dict[str, Json] = {name: {} for name in raw["datasets"]}
    for role, key in (("unlabelled", "unlabelled"), ("validation", "target_validation")):
        for name, target in raw.get(key, {}).items():
            parts = {
                f"extra_{p['test_set']}" if p["test_set"] else role: p for p in target["parts"]
            }
            targets[name][role] = target | {"files": {n: p["files"] for n, p in parts.items()}}
            if part := parts.get(role):
                source = {"kind": "folder", "id": target["spec"]["id"], **part["conversion"]}
                images = {"source": source, "count": len(part["files"]), "size": 0}
                folders[name][role] = images | {"title": target["title"], "path": part["path"]}
    for name, images in raw["datasets"].items():
        split = config.split(name)
        if split.finds_copies:
            images |= _stored_copies(folder, config, name, Source(**images["source"]), split)
    tables = {name: digest(raw, name)[:16] for name in raw["datasets"]}
    new = {"first_format": first, "target_folders": folders, "targets": targets, "tables": tables}
    return raw | new | {"old_recipes": {"adapt": 1}, "predict_version": 1, "format": 3}


def _stored_copies(
    folder: Path, config: Config, name: str, source: Source, split: SplitSpec
) -> Json:
    """Return the split that `similar` or `copies` made before release 0.4, with its groups.

    Another search for duplicates found those groups, so they are read from the pack, or else from
    the manifest. If both are gone, the result is empty, and the dataset is split anew.
    """
    pack = PackSpec(source=source, version=1, needs_turned=split.mode == "copies").digest
    files = {key: folder / path.format(dataset=name) for key, path in DATA_FILES.items()}

    def find() -> Json:
        with contextlib.suppress(OSError, UserError, KeyError):
            entry = folder / config.cache / "pack" / pack
            index = index_to_2(read_json(entry / "index.json"), entry)
            pairs = index["similar"] + (index["turned"] if split.mode == "copies" else [])
            return {"groups": [[index["samples"][n][0] for n in pair] for pair in pairs]}
        with contextlib.suppress(OSError, UserError, KeyError):
            last = read_json(folder / read_json(folder / STATE / "last_started.json")["study"])
            is_last = Source(**last["datasets"][name]["source"]) == source and last["format"] < 3
            if is_last and read_json(files["facts"])["split"] == split.mode:
                with files["manifest"].open(newline="", encoding="utf-8") as file:
                    units = {row["path"]: row["unit"] for row in csv.DictReader(file)}
                above = posixpath.commonpath([posixpath.dirname(path) for path in units])
                pairs = [[posixpath.relpath(p, above or ".") for p in two] for two in units.items()]
                return {"groups": [pair for pair in pairs if pair[0] != pair[1]]}
        return {}

    found = remembered(folder / STATE / "migrated" / f"{digest(pack, split.mode)[:20]}.json", find)
    return found and found | {"split": split.model_dump() | {"version": 1}}


def _study_to_2(raw: Json) -> Json:
    config = raw["config"]
    for name, entry in config["datasets"].items():  # Format 1 had other default splits.
        is_papers = name in BUILT_IN and not (entry["group_column"] or entry["group_pattern"])
        default = "official" if entry["split_column"] else "plain" if is_papers else "grouped"
        entry["split"] = entry["split"] or default
    for images in raw["datasets"].values():
        images["found"] = images.pop("seen", None)
    config["probes"] = [name for name in config["probes"] if name != REMOVED_PROBE]
    config.get("probe_images_for", {}).pop(REMOVED_PROBE, None)
    judge = raw.get("judge") if "cues" in config["probes"] else None
    return raw | {"format": 2, "judge": judge, "probe_versions": FIRST_PROBE_VERSIONS}
