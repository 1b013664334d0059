"""What the cells of a label table mean, beyond their text."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from decimal import Decimal
from statistics import median

from shapebias.common.errors import UserError, first_few
from shapebias.data.layouts.labelled import Labelled, advice
from shapebias.spec.config.datasets import LayoutKeys

NUMBER = re.compile(r"[+-]?\d+(?:[.,]\d*)?(?:[eE][+-]?\d{1,3})?")
WHOLE = re.compile(r"(-?\d+)[.,]0+")
MARKER = re.compile(
    r"(?i)#(?:n/?a|nv|null|ref|value|name|num|div/0)[!?]?|nan|nat|n/a|n\.a\.?|<na>|\(?null\)?|\\n"
    r"|unlabell?ed|undefined|\(blank\)"
)
PUNCTUATION = re.compile(r"\?+|[-\u2013\u2014]+|\.")
DOUBTFUL = re.compile(
    r"NA|na|None|NONE|-(?:1|99+)(?:\.0)?|(?i:missing)"
)  # each is also some people's class
LIST, SPACES = re.compile(r"\s*(?:[|;,&]|(?<!\d)[+/])\s*"), re.compile(r"\s+")


def number_in(text: str) -> Decimal | None:
    return Decimal(text.replace(",", ".")) if NUMBER.fullmatch(text) else None


def same_labels(labels: Collection[str]) -> dict[str, str]:
    """`3.0` becomes `3` where both occur: a table with a gap makes floats of its numbers."""
    wholes = {label: WHOLE.fullmatch(label) for label in labels}
    return {label: m[1] if m and m[1] in labels else label for label, m in wholes.items()}


def same_groups(groups: Iterable[str]) -> dict[str, str]:
    """Doubtful spellings are safer together. A marker is no group."""
    first: dict[object, str] = {}
    same = {}
    for group in sorted(groups, key=lambda group: (len(group), group)):
        number = number_in(group)
        is_whole = number is not None and number == number.to_integral()  # 1.1 is not 1.10
        key = number if is_whole else " ".join(group.split())
        same[group] = "" if MARKER.fullmatch(group) else first.setdefault(key, group)
    return same


def drop_missing(found: Labelled, keys: LayoutKeys) -> None:
    """Reject the images whose label says that there is none. `rename` keeps such a class."""
    classes = set(found.labels.values())
    are_characters = 2 * sum(len(label) == 1 for label in classes) > len(classes) + 1
    are_characters |= classes == {"+", "-"}
    markers = {
        label
        for label in classes - keys.rename.keys()
        if label in keys.missing
        or MARKER.fullmatch(label)
        or (PUNCTUATION.fullmatch(label) and not are_characters)
    }
    for name in [name for name, label in found.labels.items() if label in markers]:
        found.rejected[name] = f"its label '{found.labels.pop(name)}' marks a missing value"
        found.groups.pop(name, None)
        found.official.pop(name, None)


def check_labels(found: Labelled, keys: LayoutKeys) -> None:
    counts = Counter(found.labels.values())
    for label in sorted(counts.keys() - keys.rename.keys()):
        is_doubtful = DOUBTFUL.fullmatch(label) or PUNCTUATION.fullmatch(label)
        others = [count for other, count in counts.items() if is_doubtful and other != label]
        if len(others) > 1 and 2 * counts[label] <= median(others):
            raise UserError(
                f"'{label}' could mark a missing label, or be a class. For the first, set "
                f"{advice(missing=[*keys.missing, label])}; for a class, "
                f"{advice(rename=keys.rename | {label: label})}."
            )
    if not keys.combined_labels and (combined := _combinations(counts.keys() - keys.rename.keys())):
        raise UserError(
            f"This looks like multi-label data: {first_few(map(repr, combined))} combine other "
            "labels, and shapebias gives each image one class. Give each image one label, or make "
            f"a class of every combination with {advice(combined_labels=True)}."
        )


def _combinations(labels: Collection[str]) -> list[str]:
    """Those made only of other labels' words, in a way that `red apple` and `red pear` are not."""
    for separator in (LIST, SPACES):
        words = {label: separator.split(re.sub(r"[][{}'\"]", "", label)) for label in labels}
        alone = {parts[0] for parts in words.values() if len(parts) == 1}
        several = {label: parts for label, parts in words.items() if len(parts) > 1}
        holders = Counter(word for parts in words.values() for word in set(parts))
        places = Counter(w for w, _ in {(w, n) for p in words.values() for n, w in enumerate(p)})
        sure = [label for label, parts in several.items() if set(parts) <= alone]
        likely = [
            label
            for label, parts in several.items()
            if all(word and holders[word] > 1 for word in parts)
            if alone & set(parts) or (separator is LIST and any(places[w] > 1 for w in parts))
        ]
        if separator is LIST:
            barred = [name for name in several if "|" in name and alone]
            if found := sorted({*sure, *likely, *barred}):
                return found
        # Among many names of several words, a few fit by chance.
        elif 10 * len(sure) >= len(labels) or 3 * len(likely) >= len(labels):
            return sorted({*sure, *likely})
    return []
