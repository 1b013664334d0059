"""This module defines the keys that describe a dataset in a study file."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FiniteFloat,
    TypeAdapter,
    model_validator,
)

from shapebias.common.errors import suggest
from shapebias.spec.config.fields import (
    Axis,
    Count,
    Name,
    Number,
    Pattern,
    Section,
    Several,
    Share,
    UserPath,
)
from shapebias.spec.specs import Conversion

DATASET = "dataset"  # `shared_ids` and `images.csv` call a dataset's own images by this name.
SplitName = Literal["auto", "plain", "grouped", "similar", "copies", "video", "official"]


class Augmentation(Section):
    color_jitter: Annotated[Number, Field(le=0.5)] = 0.0
    rotation: Annotated[Number, Field(le=180)] = 0.0
    min_crop: Share = 0.33
    plain_crop: bool = True
    vertical_flip: bool = False
    right_angle_turns: bool = False


def _in_percent(value: float) -> float:
    if value <= 1:
        raise ValueError(f"is in percent, so write 85 and not 0.85, but is {value:g}")
    return value


Percent = Annotated[Number, Field(le=100), AfterValidator(_in_percent)]


class GoodEnough(Section):
    """What a model must reach on each shifted set for the report to recommend it."""

    accuracy: Percent | None = None
    recall: Percent | None = None  # of every class


class PathOrRender(Section):
    """These keys say where images come from: the user's `path`, or `render` for synthetic ones."""

    path: UserPath | None = None
    render: Count | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.path and self.render:
            raise ValueError("has both `path` and `render`; remove `render`, or set it to null")
        return self


# Setting one of these keys implies the layout beside it.
LAYOUT_KEYS = {"label_column": "table", "class_folder": "folders", "label_pattern": "names"}


class LayoutKeys(Section):
    """These keys say how to read a dataset's labels, for cases where `path:` is not enough."""

    layout: Literal["folders", "names", "table"] | None = None
    class_folder: Literal["outer", "inner"] | None = None
    label_pattern: Pattern | None = None
    table: Several[UserPath] = ()
    sheet: str | None = None
    id_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    split_column: str | None = None
    skip: Several[str] = ()
    rename: dict[str, str] = {}
    missing: Several[str] = ()  # These label values mean that an image has no label.
    combined_labels: bool = False

    def _layouts(self) -> set[str]:
        implied = {layout for key, layout in LAYOUT_KEYS.items() if getattr(self, key)}
        return implied | ({self.layout} if self.layout else set())

    @property
    def names_a_table(self) -> bool:
        """Return whether any key refers to a table, such as a spreadsheet of labels.

        A table may also give only groups or splits, while the labels come from folders or file
        names.
        """
        columns = (self.id_column, self.label_column, self.group_column, self.split_column)
        return any((self.table, self.sheet, *columns))

    @property
    def implied_layout(self) -> str | None:
        """Return the source of labels that the user has configured: folders, names or table.

        The result is None if the user has not chosen one. It is then detected from the files.
        """
        return next(iter(self._layouts()), None)

    @model_validator(mode="after")
    def _one_layout(self) -> Self:
        if len(layouts := self._layouts()) > 1:
            raise ValueError(f"mixes keys of layouts {' and '.join(sorted(layouts))}; choose one")
        return self


def _folder_or_sets(value: Any) -> Any:
    kind: Any = Axis[Name] if isinstance(value, list | tuple) else UserPath | None
    return TypeAdapter(kind).validate_python(value)


def _folder_or_counts(value: Any) -> Any:
    if isinstance(value, list | tuple):
        raise ValueError("should be a folder, or a number of images for a set, as in {field: 30}")
    kind: Any = dict[Name, Count] if isinstance(value, dict) else UserPath | None
    return TypeAdapter(kind).validate_python(value)


def _ascending(ends: tuple[float, float]) -> tuple[float, float]:
    if not ends[0] < ends[1]:
        raise ValueError("should give the value of black and then the higher one of white")
    return ends


class ReadingKeys(Section):
    """These keys say how to read image files that are not plain 8-bit pictures."""

    white_level: Annotated[Count, Field(le=65535)] | None = None
    value_range: Annotated[tuple[FiniteFloat, FiniteFloat], AfterValidator(_ascending)] | None = (
        None
    )
    pages: Annotated[Several[Count], Field(max_length=3)] = ()
    max_rejected: Annotated[Number, Field(le=1)] | None = None

    @property
    def conversion(self) -> Conversion:
        return Conversion(**self.model_dump(include=set(Conversion.model_fields)))


class ImageKeys(LayoutKeys, ReadingKeys):
    """These keys say how to read a set of images, and how to find its related images."""

    group_pattern: Pattern | None = None
    duplicates: bool = True  # Whether to search for copies and sequences by their likeness.

    def for_further_sets(self) -> "ImageKeys":
        """Return the keys that also hold for extra test sets and target images."""
        shared = {"skip", "rename", "missing", "group_pattern", *ReadingKeys.model_fields}
        return ImageKeys(**self.model_dump(include={*shared, "duplicates"}))


class Dataset(PathOrRender, ImageKeys):
    metric: Literal["top1", "top5"] = "top1"
    good_enough: GoodEnough = GoodEnough()
    augmentation: Augmentation = Augmentation()
    split: SplitName | None = None
    keep_split: UserPath | None = None
    extra_tests: dict[Name, UserPath] = {}
    skip_other_classes: bool = (
        False  # Whether a further set may have classes that the dataset lacks.
    )
    # Whether equal ids in two sets mean the same patient, or the names of the sets where they do.
    shared_ids: bool | tuple[str, ...] | None = None
    # This is a folder of target images, or the names of extra test sets to take half of.
    unlabelled: Annotated[tuple[str, ...] | Path | None, BeforeValidator(_folder_or_sets)] = None
    # Each is a folder of labelled target images, or how many to take from each extra test set.
    labelled: Annotated[dict[str, int] | Path | None, BeforeValidator(_folder_or_counts)] = None
    validation: Annotated[dict[str, int] | Path | None, BeforeValidator(_folder_or_counts)] = None

    @model_validator(mode="before")
    @classmethod
    def _one_set_needs_no_list(cls, raw: Any) -> Any:
        """Read `unlabelled: field` as `unlabelled: [field]` if `field` is an extra test set."""
        if not (isinstance(raw, dict) and isinstance(tests := raw.get("extra_tests"), dict)):
            return raw
        is_set = isinstance(name := raw.get("unlabelled"), str) and name in tests
        return raw | {"unlabelled": [name]} if is_set else raw

    @model_validator(mode="after")
    def _sets_are_defined(self) -> Self:
        for key in ("unlabelled", "labelled", "validation"):
            names = () if isinstance(value := getattr(self, key), Path) else value or ()
            for name in (name for name in names if name not in self.extra_tests):
                hint = f" {suggest(name, self.extra_tests)}" * bool(self.extra_tests)
                raise ValueError(
                    f"has '{name}' in `{key}`, but not under `extra_tests`.{hint} "
                    f"To use a folder, write `{key}: FOLDER`"
                )
        sets = [DATASET, *self.extra_tests, "unlabelled", "labelled", "validation"]
        for name in self.shared_ids if isinstance(self.shared_ids, tuple) else ():
            if name not in sets:
                raise ValueError(f"has '{name}' in `shared_ids`. {suggest(name, sets)}")
        return self

    @property
    def names_its_split(self) -> bool:
        """Return whether the user has chosen how to split the dataset, instead of the default."""
        return self.split not in (None, "auto")

    @model_validator(mode="after")
    def _no_ignored_key(self) -> Self:
        own_files = (*LayoutKeys.model_fields, "keep_split", "white_level", "value_range", "pages")
        given = [key for key in own_files if getattr(self, key)]
        if self.extra_tests or self.unlabelled or self.labelled or self.validation:
            given = [key for key in given if not getattr(self.for_further_sets(), key, None)]
        if not self.duplicates and self.split in ("similar", "copies"):
            raise ValueError(
                f"has `duplicates: false`, but `split: {self.split}` needs that search"
            )
        if given and not self.path:
            raise ValueError(f"has `{given[0]}`, which needs a `path:`")
        groups = [key for key in ("group_column", "group_pattern") if getattr(self, key)]
        if len(groups) > 1:
            raise ValueError("has both `group_column` and `group_pattern`; choose one")
        if groups and self.split in ("plain", "video"):
            raise ValueError(f"has `{groups[0]}`, which `split: {self.split}` would ignore")
        if self.split_column and self.split not in (None, "auto", "official"):
            raise ValueError(f"has `split_column`, which `split: {self.split}` would ignore")
        if self.keep_split and (self.split == "official" or self.split_column):
            raise ValueError("has both `keep_split` and the dataset's own split; choose one")
        return self


BUILT_IN = {
    "dice": Dataset(augmentation=Augmentation(color_jitter=0.25, rotation=45)),
    "dvc": Dataset(augmentation=Augmentation(color_jitter=0.25)),
    "dbi": Dataset(metric="top5", augmentation=Augmentation(min_crop=0.5)),
    "food101": Dataset(metric="top5"),
}
