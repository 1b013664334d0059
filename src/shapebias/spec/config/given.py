"""These keys describe a classifier that a user has already trained.

They serve both as the arguments of `shapebias audit` and as a study file's `given` entries.
"""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from shapebias.common.files import read_json
from shapebias.spec.config.fields import (
    Name,
    NonNegativeInt,
    Number,
    PositiveNumber,
    Section,
    UserPath,
)
from shapebias.spec.records import RUN, read_record


class InputOptions(Section):
    """These keys let a user state how images must be prepared for their model."""

    size: Annotated[NonNegativeInt, Field(ge=16)] | None = None
    framing: Literal["squash", "crop", "center"] | None = None
    channels: Literal["rgb", "bgr", "grey"] | None = None
    mean: tuple[Number, Number, Number] | None = None
    std: tuple[PositiveNumber, PositiveNumber, PositiveNumber] | None = None


class Given(InputOptions):
    # This is a run's folder, a weights file, a model folder, the name of a published model, or
    # `file.py:function`.
    model: Annotated[str, Field(min_length=1)]
    architecture: Name | None = None
    classes: UserPath | None = None

    @property
    def path(self) -> Path | None:
        """Return the model's file or folder, or None if `model` is not an existing path."""
        name = self.model.removeprefix("local-dir:").removesuffix(f":{self.function}")
        return path if (path := Path(name).expanduser()).exists() else None

    @property
    def function(self) -> str | None:
        """Return the name of the user's function if `model` is `file.py:function`, or else None."""
        file, _, name = self.model.rpartition(":")
        return name if file.endswith(".py") else None

    def stated_architecture(self) -> str:
        """Return the architecture that the user or the model's own files state, or "" if none.

        The name of a file or folder is not used, because it says nothing reliable about the model.
        """
        if self.architecture or not self.path:
            return self.architecture or self.model
        folder = self.path.parent if self.path.name == RUN else self.path
        if run := folder.is_dir() and read_record(folder / RUN):
            return str(run["spec"]["model"]["architecture"])
        config = read_json(folder / "config.json") if (folder / "config.json").exists() else {}
        return str(config.get("architecture") or config.get("model_type", ""))


class GivenRow(Given):
    dataset: Name | None = None  # None means that the model is tested on every dataset of the grid.
