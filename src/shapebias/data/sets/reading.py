"""Reading a set of images: a dataset, an extra test set, target images, or a command's input."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from shapebias import __version__
from shapebias.common.errors import UserError, first_few, suggest
from shapebias.common.hashing import digest
from shapebias.common.memos import remembered
from shapebias.data.index import read_index
from shapebias.data.io.depth import FULL_RANGE, rescaled
from shapebias.data.io.formats.dicom import patient_tags
from shapebias.data.io.images import too_many
from shapebias.data.io.shards import Shards
from shapebias.data.io.survey import NEARLY_BLACK, USUAL_WHITES, Survey, survey
from shapebias.data.io.trees import FEWEST_IMAGES, Folder, ReadFile, Tree, signature
from shapebias.data.layouts.labelled import Labelled, clean
from shapebias.data.layouts.recognise import find_labelled
from shapebias.data.layouts.unwanted import without_skipped
from shapebias.data.sets.decoding import Decoded, Read, decode_all
from shapebias.data.sets.metadata import Columns, columns_of
from shapebias.data.splits.duplicates import Thumbnails
from shapebias.data.splits.partition import Sample
from shapebias.spec.config.datasets import ImageKeys
from shapebias.spec.specs import PLAIN, Conversion, Source


@dataclass
class Images:
    """The usable images of one set, sorted by id, with one row of `thumbnails` for each."""

    samples: list[Sample]
    thumbnails: Thumbnails
    read: Read  # Yields each listed path with a function that returns its 8-bit image file.
    found: Labelled  # Its `rejected` lists the images that have no label or cannot be decoded.
    columns: Columns = field(default_factory=dict)
    tags: Columns = field(default_factory=dict)  # DICOM's identify people, so none is ever stored.

    def only(self, paths: Collection[str]) -> "Images":
        rows = [row for row, sample in enumerate(self.samples) if sample.path in paths]
        return Images([self.samples[n] for n in rows], self.thumbnails[rows], self.read, self.found)

    def load(self, samples: Iterable[Sample]) -> dict[str, bytes]:
        return {path: read() for path, read in self.read({sample.path for sample in samples})}


@dataclass
class Files:
    """The files of one set, with their labels and their scale. They are decoded on first use."""

    tree: Tree
    keys: ImageKeys
    found: Labelled
    pixels: Survey
    scale: Conversion | None  # It is None for files that are used as they are.
    used: set[str]  # The entries of `skip` and `rename` that applied to this set.
    memo: Path | None

    @property
    def conversion(self) -> Conversion:
        return self.scale or PLAIN

    def read(self, names: Collection[str]) -> Iterator[tuple[str, ReadFile]]:
        return ((name, partial(self._in_8_bits, load)) for name, load in self.tree.read(names))

    def _in_8_bits(self, load: ReadFile) -> bytes:
        return rescaled(load(), self.conversion)

    @cached_property
    def _decoded(self) -> tuple[list[Sample], dict[str, Decoded], Thumbnails]:
        listed = sorted(self.found.samples())
        versions = _versions(self.tree, [sample.path for sample in listed])
        convert = partial(rescaled, conversion=self.scale) if self.scale else bytes
        memo = self.memo and self.memo.with_suffix(f".{self.scale and self.scale.digest}.arrow")
        return listed, *decode_all(versions, self.tree.read, convert, memo)

    @property
    def digests(self) -> dict[str, str]:
        """Return the SHA-256 of each labelled file, also of those that cannot be decoded."""
        return {name: own.sha256 for name, own in self._decoded[1].items()}

    @cached_property
    def images(self) -> Images:
        listed, facts, thumbnails = self._decoded
        rows = [row for row, sample in enumerate(listed) if not facts[sample.path].problem]
        samples = []
        for sample in (listed[row] for row in rows):
            sha256, width, height, _ = facts[sample.path]
            samples.append(sample._replace(sha256=sha256, width=width, height=height))
        unreadable = {name: own.problem for name, own in facts.items() if own.problem}
        rejected = dict(sorted((self.found.rejected | unreadable).items()))
        notes = [*self.found.notes, *self.pixels.notes(self.conversion)]
        found = replace(self.found, rejected=rejected, notes=notes)
        thumbnails = thumbnails[rows] if unreadable else thumbnails  # A copy doubles the memory.
        names = [sample.path for sample in listed]
        columns, tags = columns_of(self.tree, names, self.keys), patient_tags(self.tree, names)
        return Images(samples, thumbnails, self.read, found, columns, tags)

    @property
    def source(self) -> Source:
        found = self.found
        rejected = sorted(found.rejected)
        identity = digest(found.labels, rejected, found.groups, found.official, self.digests)
        return Source(
            kind="folder", id=identity, reader=self.pixels.reader, **self.conversion.model_dump()
        )


def read_set(
    tree: Tree,
    keys: ImageKeys,
    *,
    like: Conversion | None = None,
    classes: Collection[str] | None = None,
    labelled: bool = True,
    scaled: bool = True,
    names: list[str] | None = None,
    memos: Path | None = None,
) -> Files:
    """Find the images in a file tree, or take those in `names`, with their labels and their scale.

    A set that stands beside a dataset or a model gets its scale as `like`, and its `classes` as far
    as they are known. Paintings are not `scaled`, but used as Pillow shows them.
    Slow results are remembered in the folder `memos`.
    """
    names = names or tree.images
    wanted, skipped = without_skipped(names, keys.skip)
    if labelled:
        found = find_labelled(tree, keys, names, classes)
    else:
        found = Labelled("no labels", dict.fromkeys(wanted, ""), skipped=list(skipped.values()))
    given = keys.conversion.with_defaults(like) if like else keys.conversion
    memo = memos and memos / digest(str(tree.root.resolve()))[:16]
    pages = given.pages if scaled else None
    key = digest(_versions(tree, list(found.labels)), pages, str(memo), Survey._fields)[:16]
    measured = remembered(
        memos and memos / f"{key}.json",
        lambda: survey(tree, found.labels, pages)._asdict(),
        keep=lambda: not tree.failed,
    )
    pixels = Survey(**measured)
    if like and not keys.white_level and _has_another_depth(pixels, given.white_level):
        given = given.model_copy(update={"white_level": None})
    conversion = pixels.conversion(given)
    if not (like or keys.white_level):
        pixels.check_white(conversion)
    # A few files may all be flat on a dataset's range, and say nothing against that range.
    if not keys.value_range and (not given.value_range or len(pixels.spans) >= FEWEST_IMAGES):
        pixels.check_range(conversion)
    used = {*skipped, *found.renamed}
    return Files(tree, keys, found, pixels, conversion if scaled else None, used, memo)


def _has_another_depth(pixels: Survey, white: int | None) -> bool:
    """Return whether most 16-bit files clearly have another bit depth than a dataset's."""
    count = len(pixels.brightness)
    if white == FULL_RANGE:
        dark = sum(value < NEARLY_BLACK * white for value in pixels.brightness)
        return count >= FEWEST_IMAGES and 2 * dark > count
    return white in USUAL_WHITES and 2 * sum(v > (white or 0) for v in pixels.brightness) > count


def _versions(tree: Tree, names: Sequence[str]) -> dict[str, str]:
    """Return for each file a text that changes when the file is edited."""
    if isinstance(tree, Folder):
        return {name: f"{__version__} {tree.signatures[name]} {name}" for name in names}
    files = sorted(tree.root.rglob("*")) if tree.root.is_dir() else [tree.root]
    archives = digest(__version__, list(map(signature, files)))[:16]
    return {name: f"{archives} {name}" for name in names}


def read_pack(entry: Path, memos: Path) -> Images:
    """Read a set from its copy in the cache, which is all that may be left of a download."""
    index, shards = read_index(entry), Shards([entry])
    ids = {sample.path: sample.id for sample in index.samples}

    def read(paths: Collection[str]) -> Iterator[tuple[str, ReadFile]]:
        return ((path, partial(shards.__getitem__, ids[path])) for path in paths)

    thumbnails = decode_all(ids, read, bytes, memos / f"{entry.name}.arrow")[1]
    labels = {sample.path: sample.label for sample in index.samples}
    found = Labelled(index.layout, labels, index.rejected, index.orphans, skipped=index.skipped)
    return Images(index.samples, thumbnails, read, found)


def check_keys_are_used(keys: ImageKeys, sets: Collection[Files]) -> None:
    used = {entry for files in sets for entry in files.used}
    for pattern in set(keys.skip) - used:
        raise UserError(f"`skip` has '{pattern}', which matches no image.")
    for old in set(map(clean, keys.rename)) - used:
        classes = {label for files in sets for label in files.found.labels.values() if label}
        raise UserError(f"`rename` has '{old}', which is not a class. {suggest(old, classes)}")


def too_many_rejected(kept: int, rejected: Mapping[str, str], limit: float | None) -> str | None:
    """Return the sentence to stop with if more images are unusable than `max_rejected` allows."""
    total = kept + len(rejected)
    if kept and not too_many(len(rejected), total, limit):
        return None
    examples = first_few(f"{name} ({reason})" for name, reason in rejected.items())
    share = len(rejected) / total
    return f"{len(rejected):,} of {total:,} images ({share:.1%}) are rejected: {examples}."
