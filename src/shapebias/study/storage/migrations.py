"""Bringing what an earlier release stored up to today's format. Readers know only today's."""

from typing import Any

from shapebias.spec.config.datasets import BUILT_IN


def migrate_study(raw: dict[str, Any]) -> dict[str, Any]:
    """Return a frozen study in format 2. Its jobs and results keep their names.

    Format 1 left out the split where it was the default of that time, and the probes' revision.
    """
    if raw.get("format") != 1:
        return raw
    for name, entry in raw["config"]["datasets"].items():
        is_papers = name in BUILT_IN and not (entry["group_column"] or entry["group_pattern"])
        default = "official" if entry["split_column"] else "plain" if is_papers else "grouped"
        entry["split"] = entry["split"] or default
    return raw | {"format": 2, "probe_revision": 0}
