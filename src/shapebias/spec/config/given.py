"""The keys of a model that is already trained, under `given` or as flags of `shapebias audit`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from shapebias.common.files import read_json
from shapebias.spec.config.fields import Count, Name, Number, PositiveNumber, Section, UserPath
from shapebias.spec.records import RUN, read_record


class InputOptions(Section):
    size: Annotated[Count, Field(ge=16)] | None = None
    """The model's input size in pixels."""
    framing: Literal["squash", "crop", "center"] | None = None
    """How an image gets that size, as for the audit's `--framing`."""
    channels: Literal["rgb", "bgr", "grey"] | None = None
    """The model's input channels."""
    mean: tuple[Number, Number, Number] | None = None
    """The means that normalise the three channels, on a scale of 0..1."""
    std: tuple[PositiveNumber, PositiveNumber, PositiveNumber] | None = None
    """The standard deviations that normalise them."""


class Given(InputOptions):
    model: Annotated[str, Field(min_length=1)]
    """Any model that `shapebias audit` takes: a folder, a file, a name or `file.py:function`."""
    architecture: Name | None = None
    """The architecture of a checkpoint that does not name its own."""
    classes: UserPath | None = None
    """A text file with the class of each output, one on each line."""

    @property
    def path(self) -> Path | None:
        """The model's file or folder, if it exists."""
        name = self.model.removeprefix("local-dir:").removesuffix(f":{self.function}")
        path = Path(name).expanduser()
        return path if path.exists() else None

    @property
    def function(self) -> str | None:
        """The function's name, if `model` is `file.py:function`."""
        file, _, name = self.model.rpartition(":")
        return name if file.endswith(".py") else None

    def stated_architecture(self) -> str:
        """Return what the user or the files state, or "". A file's name is no evidence."""
        if self.architecture or not self.path:
            return self.architecture or self.model
        folder = self.path.parent if self.path.name == RUN else self.path
        if folder.is_dir() and (run := read_record(folder / RUN)):
            return str(run["spec"]["model"]["architecture"])
        config = read_json(folder / "config.json") if (folder / "config.json").exists() else {}
        return str(config.get("architecture") or config.get("model_type", ""))


class GivenRow(Given):
    dataset: Name | None = None
    """The only dataset to test the model on. By default it is tested on all."""
