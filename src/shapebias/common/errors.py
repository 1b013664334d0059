"""This module defines errors that are shown without a traceback, and helps to word messages."""

import difflib
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UserError(Exception):
    """The input is bad or a resource is missing. The message names the cause and the fix."""


class Interrupted(Exception):
    """The job was told to stop, for example by a signal, and can be resumed later."""


class RestartNeeded(Exception):
    """The job must restart in a new process, for example after a failed CUDA graph capture."""


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """Turn a `UserError` or `OSError` into a short message and the exit status 1."""
    try:
        yield
    # A full disk or a missing permission is not a bug, so it needs no traceback.
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(1) from None


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the valid choice closest to a mistyped word.

    If no choice is close, the sentence lists the valid choices.
    """
    known = sorted(choices)
    # With many choices, even a poor guess helps more than the full list.
    cutoff = 0.6 if len(known) <= 20 else 0
    if nearest := difflib.get_close_matches(word.lower(), known, n=1, cutoff=cutoff):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(known)}."


def first_line(error: BaseException) -> str:
    """Return the first line of an exception's message, shortened so that it can be quoted."""
    lines = str(error).strip().splitlines()
    return lines[0][:200] if lines else type(error).__name__


def describe_failure(error: Exception) -> str:
    """Return a one-line description of a job's exception, which `shapebias status` shows."""
    if isinstance(error, UserError | Interrupted):
        return " ".join(str(error).splitlines())
    line = f"{type(error).__name__}: {first_line(error)}"
    if "MemoryError" in type(error).__name__ or "can't allocate memory" in str(error):
        return f"out of memory: {line}"
    return line


def first_few(names: Iterable[str], most: int = 3) -> str:
    """Return the first few names in sorted order, followed by a count of the others."""
    listed = sorted(names)
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest
