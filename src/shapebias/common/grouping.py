"""This module sorts items into groups that share a key."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")
K = TypeVar("K")


def group_by(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """Return the items that have each key. Groups and their items keep the order of `items`."""
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def in_turns(items: list[T], key: Callable[[T], K]) -> list[T]:
    """Reorder items so that the first of every group comes first, then every second, and so on."""
    turn = {item: n for group in group_by(items, key).values() for n, item in enumerate(group)}
    return sorted(items, key=turn.__getitem__)
