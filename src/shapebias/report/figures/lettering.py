"""This module finds substitutes for class names that the figures' font cannot show.

Matplotlib's own font lacks many alphabets, and would draw their letters as boxes.
"""

from collections.abc import Iterable
from functools import cache

from matplotlib import font_manager


@cache
def _letters() -> frozenset[int]:
    """Return the numeric codes of all characters that Matplotlib's default font can draw."""
    return frozenset(font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_charmap())


def stand_ins(classes: Iterable[str]) -> dict[str, str]:
    """Return a substitute, such as "class 3", for each class name that the font cannot draw.

    The report has a list of which class each substitute means.
    """
    return {
        name: f"class {number}"
        for number, name in enumerate(sorted(set(classes)), 1)
        if not _letters().issuperset(map(ord, name))
    }
