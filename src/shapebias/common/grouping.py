"""Groups of items that share a key, in the order of the items."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")
K = TypeVar("K")


def group_by(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def in_turns(items: list[T], key: Callable[[T], K]) -> list[T]:
    """Interleave groups of items, so that a1, a2, b1, b2 becomes a1, b1, a2, b2."""
    turn = {item: n for group in group_by(items, key).values() for n, item in enumerate(group)}
    return sorted(items, key=turn.__getitem__)
