"""The last two checkpoints of an unfinished run."""

import logging
import zipfile
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

from shapebias.common.errors import first_line
from shapebias.common.files import atomic, check_format
from shapebias.common.hardware.devices import copy_to_host

CHECKPOINT_FORMAT = 1

log = logging.getLogger(__name__)


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.latest = folder / "checkpoint.pt"
        self.previous = folder / "checkpoint.previous.pt"
        self.folder = folder
        self._writing: Future[None] | None = None

    def start_saving(self, state: dict[str, Any], device: torch.device) -> None:
        """Write a checkpoint on another thread. `wait` raises any error."""
        self.wait()
        copied, writer = copy_to_host(state, device), ThreadPoolExecutor(1)
        self._writing = writer.submit(lambda: self.save(copied()))
        writer.shutdown(wait=False)

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def save(self, state: dict[str, Any]) -> None:
        with atomic(self.latest, keep_old_as=self.previous) as draft, draft.open("wb") as file:
            try:
                torch.save({"format": CHECKPOINT_FORMAT, **state}, file)
            except RuntimeError as error:  # torch hides a full disk's OSError behind its own error.
                raise error.__context__ or error from None

    def load(self) -> dict[str, Any] | None:
        """Return the newest valid checkpoint. Rename damaged ones, so that none displaces it."""
        for path in (self.latest, self.previous):
            if not path.exists():
                continue
            try:
                state = _read(path)
            except (MemoryError, PermissionError):
                raise
            except Exception as error:  # A damaged archive can raise many kinds of error.
                log.warning("%s is damaged and is set aside: %s", path, first_line(error))
                path.replace(path.with_suffix(".damaged"))
                continue
            check_format(path, state.get("format"), CHECKPOINT_FORMAT)
            return state
        return None

    def damaged(self) -> list[str]:
        return sorted(path.name for path in self.latest.parent.glob("checkpoint*.damaged"))

    def remove(self) -> None:
        self.latest.unlink(missing_ok=True)
        self.previous.unlink(missing_ok=True)


def _read(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:  # torch.load does not verify the checksums.
        if member := archive.testzip():
            raise ValueError(f"wrong checksum in {member}")
    state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
    return state
