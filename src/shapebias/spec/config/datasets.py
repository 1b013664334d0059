"""The keys of a dataset in a study file."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, model_validator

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


class Augmentation(Section):
    color_jitter: Annotated[Number, Field(le=0.5)] = 0.0
    """The strength of random changes to brightness, contrast, saturation and hue, up to 0.5."""
    rotation: Annotated[Number, Field(le=180)] = 0.0
    """Enables a rotation by up to this many degrees, and then a centre crop at native size."""
    min_crop: Share = 0.33
    """The least share of the area that a random resized crop covers. Stylized images get 0.5."""
    plain_crop: bool = True
    """Enables a crop at native size. Turn it off for images far larger than `image_size`."""
    vertical_flip: bool = False
    """Also turns half of the images upside down."""
    right_angle_turns: bool = False
    """Shows each image in any of its eight flips and turns, for images that have no "up"."""


def _in_percent(value: float) -> float:
    if value <= 1:
        raise ValueError(f"is in percent, so write 85 and not 0.85, but is {value:g}")
    return value


Finite = Annotated[float, Field(allow_inf_nan=False)]
Percent = Annotated[Number, Field(le=100), AfterValidator(_in_percent)]


class GoodEnough(Section):
    accuracy: Percent | None = None
    """The top-1 accuracy in percent. By default 10 points below the best in distribution."""
    recall: Percent | None = None
    """The least recall of every class, in percent."""


class PathOrRender(Section):
    path: UserPath | None = None
    """The folder, archive or file that holds the images."""
    render: Count | None = None
    """Generates this many synthetic images (of dice: for each class) in place of a `path`."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.path and self.render:
            raise ValueError("has both `path` and `render`; remove `render`, or set it to null")
        return self


# Setting one of these keys implies the layout beside it.
LAYOUT_KEYS = {"label_column": "table", "class_folder": "folders", "label_pattern": "names"}


class LayoutKeys(Section):
    """How to read a set's labels, where `path` is not enough."""

    layout: Literal["folders", "names", "table"] | None = None
    """Where the labels are, if the files offer several labellings."""
    class_folder: Literal["outer", "inner"] | None = None
    """Which folder names the class in a path such as `cat/indoor/1.jpg`."""
    label_pattern: Pattern | None = None
    """A regular expression whose first parentheses extract the class from a file's name."""
    table: Several[UserPath] = ()
    """The label table, or several, if it lies elsewhere or is one of many."""
    sheet: str | None = None
    """The workbook's sheet that holds the table."""
    id_column: str | None = None
    """The column of file names. If the table has no header, give a number such as `'2'`."""
    label_column: str | None = None
    """The column of labels."""
    group_column: str | None = None
    """The column of groups, such as patients."""
    split_column: str | None = None
    """The column that gives the dataset's own split."""
    skip: Several[str] = ()
    """Folders and files to leave out, as in `[blurry, '*_small.png']`."""
    rename: dict[str, str] = {}
    """New names for classes, as in `{Cat: cat}`. Classes that get one name are merged."""
    missing: Several[str] = ()
    """Further labels that mean that an image has no label, as in `[unknown]`."""
    combined_labels: bool = False
    """Makes a class of each combination of labels, such as `sea;sun`."""

    def _layouts(self) -> set[str]:
        implied = {layout for key, layout in LAYOUT_KEYS.items() if getattr(self, key)}
        return implied | ({self.layout} if self.layout else set())

    @property
    def names_a_table(self) -> bool:
        """Whether any key refers to a table, which may give only groups or splits."""
        columns = (self.id_column, self.label_column, self.group_column, self.split_column)
        return any((self.table, self.sheet, *columns))

    @property
    def implied_layout(self) -> str | None:
        """Where the keys say that the labels are, or None if that is to be detected."""
        return next(iter(self._layouts()), None)

    @model_validator(mode="after")
    def _one_layout(self) -> Self:
        layouts = self._layouts()
        if len(layouts) > 1:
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
    white_level: Annotated[Count, Field(le=65535)] | None = None
    """For 16-bit images, the value that becomes 255. By default it is found from the files."""
    value_range: Annotated[tuple[Finite, Finite], AfterValidator(_ascending)] | None = None
    """For DICOM, float and signed images, the values of black and white, as in `[-160, 240]`."""
    pages: Annotated[Several[Count], Field(max_length=3)] = ()
    """The one to three pages to read from a stack, counted from 1."""
    max_rejected: Annotated[Number, Field(le=1)] | None = None
    """The share of a set that may be unusable. By default 0.05, but at least 5 images."""

    @property
    def conversion(self) -> Conversion:
        return Conversion(**self.model_dump(include=set(Conversion.model_fields)))


class ImageKeys(LayoutKeys, ReadingKeys):
    """How to read a set of images, and how to find its groups."""

    group_pattern: Pattern | None = None
    """A regular expression whose first parentheses extract a group from an image's path."""
    duplicates: bool = True
    """Whether to search all sets for copies and video frames by their likeness."""

    def for_further_sets(self) -> "ImageKeys":
        """Return the keys that also hold for extra test sets and target images."""
        shared = {"skip", "rename", "missing", "group_pattern", *ReadingKeys.model_fields}
        return ImageKeys(**self.model_dump(include={*shared, "duplicates"}))


class Dataset(PathOrRender, ImageKeys):
    metric: Literal["top1", "top5"] = "top1"
    """The accuracy that is reported. Top-5 never chooses an epoch or a setting."""
    good_enough: GoodEnough = GoodEnough()
    augmentation: Augmentation = Augmentation()
    split: Literal["auto", "plain", "grouped", "similar", "copies", "video", "official"] | None = (
        None
    )
    """What stays together in one split. The default is `auto`."""
    keep_split: UserPath | None = None
    """An earlier manifest, whose images stay in their splits."""
    extra_tests: dict[Name, UserPath] = {}
    """Further test sets by name, as in `{sketches: /data/sketches}`."""
    skip_other_classes: bool = False
    """Leaves out a further set's images of classes that the dataset lacks, instead of stopping."""
    shared_ids: bool | tuple[str, ...] | None = None
    """Whether equal ids in two sets mean the same patient, or a list of the sets where they do."""
    unlabelled: Annotated[tuple[str, ...] | Path | None, BeforeValidator(_folder_or_sets)] = None
    """Target images without labels: a folder, or a list of extra test sets to take half of."""
    labelled: Annotated[dict[str, int] | Path | None, BeforeValidator(_folder_or_counts)] = None
    """Labelled target images to train on: a folder, or numbers to draw, as in `{field: 30}`."""
    validation: Annotated[dict[str, int] | Path | None, BeforeValidator(_folder_or_counts)] = None
    """Labelled target images that replace the validation split, given like `labelled`."""

    @model_validator(mode="before")
    @classmethod
    def _one_set_needs_no_list(cls, raw: Any) -> Any:
        """Read `unlabelled: field` as `unlabelled: [field]` if `field` is an extra test set."""
        if not isinstance(raw, dict):
            return raw
        tests, name = raw.get("extra_tests"), raw.get("unlabelled")
        is_set = isinstance(tests, dict) and isinstance(name, str) and name in tests
        return raw | {"unlabelled": [name]} if is_set else raw

    @model_validator(mode="after")
    def _sets_are_defined(self) -> Self:
        for key in ("unlabelled", "labelled", "validation"):
            value = getattr(self, key)
            names = value if isinstance(value, tuple | dict) else ()
            for name in (name for name in names if name not in self.extra_tests):
                hint = f" {suggest(name, self.extra_tests)}" if self.extra_tests else ""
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
        return self.split not in (None, "auto")

    @model_validator(mode="after")
    def _no_ignored_key(self) -> Self:
        own_files = (*LayoutKeys.model_fields, "keep_split", "white_level", "value_range", "pages")
        given = [key for key in own_files if getattr(self, key)]
        if self.extra_tests or self.unlabelled or self.labelled or self.validation:
            given = [key for key in given if not getattr(self.for_further_sets(), key, None)]
        if not self.duplicates and self.split in ("similar", "copies"):
            raise ValueError(f"has `duplicates: false`, but `split: {self.split}` needs the search")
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
