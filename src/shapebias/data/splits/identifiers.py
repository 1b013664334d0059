"""Identifiers that images share, such as a patient's number or a video's name.

An identifier may be a column of a table, a level of folders or a part of the file names. Any of
these counts, unless it is a measurement, a category or a counter. The lists of words below only say
which identifiers must be kept together at any cost, and which things are no identifiers at all.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from shapebias.common.grouping import group_by
from shapebias.data.layouts.labelled import clean, split_named
from shapebias.data.layouts.rows import MARKER
from shapebias.data.splits.augmented import own_name
from shapebias.data.splits.partition import Sample

PEOPLE = "patient|paciente|participant|proband|donor|volunteer|person|individual|subject|mrn"
INDIVIDUALS = f"{PEOPLE}|pat|pt|pid|subj|sub|case|animal"
SPECIES = "mouse|rat|cow|cattle|calf|pig|sheep|goat|horse|dog|cat|bird|fish|whale|monkey"
RECORDINGS = "video|vid|clip|movie|recording|burst|lesion|slide|wsi|specimen|biopsy|exam|accession"
SITES = "site|hospital|cent(?:er|re)|clinic|institution|lab|location|station|camera|cam|scanner"
SITES += "|device|source|domain"
COUNTERS = "tile|patch|crop|frame|slice|view|part|page|rep|replicate|visit|trial|[xyzt]|ch|field"
NO_IDENTIFIERS = re.compile(
    rf"(?:{COUNTERS}|age|width|height|weight|size|length|area|bytes|bmi|score|count|confidence|date"
    "|time|timepoint|timestamp|year|month|week|day|season|sex|gender|side|laterality|position|angle"
    "|pose|type|stain|magnification|quality|weather|grade|stage|race|ethnicity|modality|format|fold"
    "|split|set|label|class|category|breed|species|target|diagnosis|dx|disease|finding|licen[cs]e"
    "|note|comment|is|has|[xy]m(?:in|ax)|[wh])s?"
)
ID = "id|no|nr|num|number|name|code|uu?id|key|idx"
NO_VALUE = re.compile(rf"{MARKER.pattern}|\W*|na|none|unknown|missing|-1")
CATEGORIES = {"0", "1", "true", "false", "yes", "no", "m", "f", "male", "female"}
VIEWS = {"left", "right", "front", "back", "top", "side", "frontal", "lateral", "dorsal", "ventral"}
CATEGORIES |= {"l", "r", "ap", "pa", *VIEWS}
# As `field_id`, such a word names a thing. By itself it counts or dates the images.
THINGS = {"field", "trial", "visit", "page", "date", "day"}
# These start the names of files from one camera or collection, as `n02103406` does ImageNet's.
SOURCES = re.compile(r"img|image|dsc[a-z]?|pxl|pic|photo|frame|screenshot|n\d{8}")
# These folders only divide a download.
PARTS = re.compile(r"(?i).*\.parquet|(.*[ _-])?(part|shard|chunk|fold|images?)[ _-]?\d*")
HASH = re.compile(r"(?=.*\d)[0-9a-f]{8,}")
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Kind(IntEnum):
    """What an identifier names. The kinds are joined in this order, and the first two always."""

    INDIVIDUAL = 0  # A person or an animal.
    RECORDING = 1
    CODE = 2  # Something else that is titled or written as an id.
    OTHER = 3
    SITE = 4


class Identifier(NamedTuple):
    title: str  # Where it comes from, such as "the column patient_id".
    kind: Kind
    values: dict[int, str]  # By the position of each image that has one.

    @property
    def groups(self) -> list[list[int]]:
        shared = group_by(self.values, self.values.__getitem__).values()
        return [group for group in shared if len(group) > 1]


@lru_cache(maxsize=2**16)
def normalised(text: str) -> str:
    """Give all spellings of an id one form, so that `P-003` is `p3` and `3.0` is `3`."""
    runs = re.findall(r"\d+|[^\W\d_]+", re.sub(r"(?<=\d)[.,]0+$", "", text.casefold()))
    return " ".join(run.lstrip("0") or "0" for run in runs)


def bare(value: str) -> str:
    """Return an id without a word such as `patient`, which only one of two sets may write."""
    return re.sub(rf"^(?:{INDIVIDUALS}|{RECORDINGS}|p) ", "", value)


def in_columns(
    samples: Sequence[Sample], columns: Mapping[str, Mapping[str, str]], declared: str | None
) -> list[Identifier]:
    """Return the columns that may identify something. `declared` is the user's `group_column`."""
    found, classes = [], len({sample.label for sample in samples})
    for title, by_path in columns.items():
        cells = {n: by_path.get(sample.path, "") for n, sample in enumerate(samples)}
        cells = {n: cell for n, cell in cells.items() if not NO_VALUE.fullmatch(cell)}
        kind = _kind_of(title, set(cells.values()), classes)
        if declared and normalised(title) == normalised(declared):
            kind = Kind.INDIVIDUAL
        if kind is not None and cells:
            values = {n: normalised(cell) for n, cell in cells.items()}
            found.append(Identifier(f"the column {title}", kind, values))
    return [one for one in found if not any(_counts_within(one, other) for other in found)]


def _kind_of(title: str, cells: set[str], classes: int) -> Kind | None:
    """Return what a column names, or None if it is a measurement, a category or a counter."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).casefold())
    is_id = any(re.fullmatch(ID, word) for word in words) or "".join(words).endswith("id")
    *_, last = "", *(word for word in words if not re.fullmatch(ID, word))
    values = set(map(normalised, cells))
    is_numbered = is_id or 2 * sum(value[-1:].isdigit() for value in values) > len(values)
    named = {Kind.INDIVIDUAL: f"{INDIVIDUALS}|{SPECIES}", Kind.RECORDING: RECORDINGS}
    for kind, names in named.items():
        is_titled = re.fullmatch(f"(?:{names})(?:{ID})?", last) and not {"is", "has"} & set(words)
        # Without numbers, `lesion` may hold kinds of lesion, and `subject` what the images show.
        are_names = re.fullmatch(PEOPLE, last) and len(values) > classes
        if is_titled and (is_id or not values <= CATEGORIES) and (is_numbered or are_names):
            return kind
        if all(re.fullmatch(rf"(?:{names}) \d+", value) for value in values):
            return kind
    words = [word for word in words if not (is_id and word in THINGS)]
    is_measured = any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*(e-?\d+)?", cell) for cell in cells)
    if is_measured or values <= CATEGORIES or any(map(NO_IDENTIFIERS.fullmatch, words)):
        return None
    if re.fullmatch(f"(?:{SITES})(?:{ID})?", last):
        return Kind.SITE
    return Kind.CODE if is_id or (is_numbered and not all(map(str.isdigit, values))) else Kind.OTHER


def _counts_within(one: Identifier, other: Identifier) -> bool:
    """Return whether a column such as `lesion` starts at 1 again for most values of another."""
    first = None if one is other or one.kind == Kind.INDIVIDUAL else _first_number(one)
    if not first:
        return False
    owners = set(other.values.values())
    # If both count from 1, as a video's number and a frame's do, neither is known to be the id.
    is_an_id = len(owners) > len(set(one.values.values())) and not _first_number(other)
    with_first = {other.values.get(n) for n, value in one.values.items() if value == first}
    return (is_an_id or other.kind == Kind.INDIVIDUAL) and 2 * len(with_first) > max(2, len(owners))


def _first_number(one: Identifier) -> str | None:
    """Return a column's first value if it counts from 0 or 1."""
    return min((v for v in set(one.values.values()) if bare(v) in ("0", "1")), default=None)


def in_paths(samples: Sequence[Sample], rename: Mapping[str, str]) -> Iterator[Identifier]:
    """Yield the levels of folders, and the parts of the file names, that may identify something."""
    folders, names = [], []
    for sample in samples:
        *above, file = sample.id.split("/")
        above = [part for part in above if rename.get(clean(part), clean(part)) != sample.label]
        folders.append([p.casefold() for p in above if not (split_named(p) or PARTS.fullmatch(p))])
        parts, label = _parts_of(own_name(file).casefold()), normalised(sample.label)
        parts = [part for part in parts if normalised(part) != label or part.isdigit()]
        # In `front_104.jpg` or `front/104.jpg` the id is 104, so the view is put after it.
        views = [part for part in (*folders[-1], *parts) if part in VIEWS]
        folders[-1] = [part for part in folders[-1] if part not in VIEWS]
        names.append([part for part in parts if part not in VIEWS] + views)
    yield from _in_parts("the folders", folders, samples, is_name=False)
    yield from _in_parts("the file names", names, samples, is_name=True)


def _parts_of(name: str) -> list[str]:
    """Split a name such as `patient_7_view2` or `p07v2` into its words, each with its number."""
    name = UUID.sub(lambda match: match[0].replace("-", ""), name)
    name = re.sub(rf"(?<![a-z])({INDIVIDUALS}|{RECORDINGS}|{COUNTERS})[ _-]+(?=\d)", r"\1", name)
    parts = []
    for part in re.findall(r"[^\W_]+", name):
        if re.fullmatch(r"([a-z]+\d+){2,3}", part) and not HASH.fullmatch(part):
            parts += re.findall(r"[a-z]+\d+", part)
        elif re.fullmatch(r"[a-z]*\d+[a-z]", part) and not HASH.fullmatch(part):
            parts += [part[:-1], part[-1]]  # The letter in `104a` counts the images of 104.
        else:
            parts.append(part)
    return parts


def _in_parts(
    source: str, rows: Sequence[Sequence[str]], samples: Sequence[Sample], is_name: bool
) -> Iterator[Identifier]:
    """Yield the identifiers in the parts of paths, which are either folders or parts of a name.

    A person is known wherever the part stands. Anything else is known by all the parts up to it,
    since `study1` only counts within `patient7`. A name's last part usually counts the images.
    """
    found: dict[tuple[str, Kind], dict[int, str]] = defaultdict(dict)
    for row, parts in enumerate(rows):
        for place, part in enumerate(parts):
            word, start = normalised(part), " / ".join(map(normalised, parts[: place + 1]))
            individuals = f"{INDIVIDUALS}|p" if place == 0 and len(part) < 6 else INDIVIDUALS
            individuals += "" if is_name else f"|{SPECIES}"
            has_number = any(map(str.isdigit, part))
            if re.fullmatch(rf"(?:{individuals}) (?:id )?\d+", word):
                found[source, Kind.INDIVIDUAL].setdefault(row, word)
            elif re.fullmatch(rf"(?:{RECORDINGS}) \d+", word):
                found[source, Kind.RECORDING].setdefault(row, start)
            elif not is_name or (place < len(parts) - 1 and not SOURCES.fullmatch(part)):
                kind = Kind.SITE if re.match(rf"(?:{SITES})\b", word) else Kind.OTHER
                found[f"part {place + 1} of {source}", kind][row] = start
            if place and has_number and not re.fullmatch(rf"(?:{COUNTERS}) \d+", word):
                found[f"part {place + 1} of {source}, alone", Kind.OTHER][row] = word
    sizes = Counter(sample.label for sample in samples)
    for (title, kind), values in found.items():
        if title.endswith("alone"):
            # In `0001_A17.jpg` an id follows a counter. In `A17_0001.jpg` a counter follows an id.
            place = int(title.split()[1]) - 1
            starts = {tuple(rows[row][:place]) for row in values}
            if len(starts) < 0.9 * len(values) or 4 * len(set(values.values())) > 3 * len(values):
                continue
        if is_name and kind > Kind.RECORDING:
            # A prefix that much of a class has names the images' source, or the class itself.
            counts = Counter((value, samples[row].label) for row, value in values.items())
            common = {value for (value, label), n in counts.items() if 3 * n > max(6, sizes[label])}
            values = {row: value for row, value in values.items() if value not in common}
        yield Identifier(title.removesuffix(", alone"), kind, values)
