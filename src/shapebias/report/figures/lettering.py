"""Class names in figures. Matplotlib's own font lacks many scripts, and would draw boxes."""

from collections.abc import Iterable
from functools import cache

from matplotlib import font_manager


@cache
def _letters() -> frozenset[int]:
    return frozenset(font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_charmap())


def key(classes: Iterable[str]) -> dict[str, str]:
    """What stands for each name that cannot be drawn. The page lists these pairs."""
    return {
        name: f"class {number}"
        for number, name in enumerate(sorted(set(classes)), 1)
        if not _letters().issuperset(map(ord, name))
    }
