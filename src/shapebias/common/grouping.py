"""This module sorts items into groups that share a key."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")
K = TypeVar("K")


def group_by(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """Group the items by a key function. Groups and their items keep the order of `items`."""
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def in_turns(items: list[T], key: Callable[[T], K]) -> list[T]:
    """Interleave groups of items, so that a1, a2, b1, b2 becomes a1, b1, a2, b2."""
    turn = {item: n for group in group_by(items, key).values() for n, item in enumerate(group)}
    return sorted(items, key=turn.__getitem__)
