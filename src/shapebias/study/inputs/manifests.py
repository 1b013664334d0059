"""Keeps a study's earlier manifests, and warns when test images leave the test set."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from shapebias.common.errors import UserError
from shapebias.common.files import write_bytes
from shapebias.data.splits.kept_split import EarlierSplit
from shapebias.data.splits.partition import Sample
from shapebias.spec import paths


def _kept(dataset: str) -> list[Path]:
    """Return the copies of the manifest, oldest first."""
    files = Path(paths.MANIFESTS.format(dataset=dataset)).glob("*.csv")
    return sorted((file for file in files if file.stem.isdecimal()), key=lambda f: int(f.stem))


def keep_manifest(dataset: str) -> None:
    """Save a numbered copy of the manifest, unless the latest copy is identical."""
    current, kept = Path(paths.DATA_FILES["manifest"].format(dataset=dataset)), _kept(dataset)
    if current.exists() and not (kept and kept[-1].read_bytes() == current.read_bytes()):
        number = int(kept[-1].stem) + 1 if kept else 1
        folder = Path(paths.MANIFESTS.format(dataset=dataset))
        write_bytes(folder / f"{number}.csv", current.read_bytes())


def moved_tests(
    dataset: str, manifest: str, samples: Sequence[Sample], keep_split: Path | None, can_keep: bool
) -> str | None:
    """Warn if the last split's test images are now in use. `manifest` is today's CSV text."""
    earlier = [file for file in _kept(dataset) if file.read_bytes() != manifest.encode()]
    with contextlib.suppress(UserError, IndexError):
        before = EarlierSplit(earlier[-1]).of(samples)
        kept = EarlierSplit(keep_split).of(samples) if keep_split else {}
        if any(before.get(key, split) != split for key, split in kept.items()):
            return None  # The user has replaced that split on purpose, with `keep_split`.
        tested = [sample for sample in samples if before.get(sample.id) == "test"]
        if moved := sum(sample.role != "test" for sample in tested):
            remedy = f" To keep that split, set `keep_split: {earlier[-1]}`." if can_keep else ""
            return (
                f"{moved:,} of the {len(tested):,} test images of the last split have moved into "
                "training or validation, so results from before and after are not comparable."
            ) + remedy
    return None
