"""Errors that are shown without a traceback, and parts of their messages."""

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
    """End with a message and the status 1. A full disk or a missing permission is no bug."""
    try:
        yield
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(1) from None


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence with the choice nearest to a mistyped word, or else with all choices."""
    known = sorted(choices)
    # With many choices, even a poor guess helps more than the full list.
    cutoff = 0.6 if len(known) <= 20 else 0
    if nearest := difflib.get_close_matches(word.lower(), known, n=1, cutoff=cutoff):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(known)}."


def first_line(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return lines[0][:200] if lines else type(error).__name__


def describe_failure(error: Exception) -> str:
    """Return the line that `shapebias status` shows for a job's exception."""
    if isinstance(error, UserError | Interrupted):
        return " ".join(str(error).splitlines())
    line = f"{type(error).__name__}: {first_line(error)}"
    if "MemoryError" in type(error).__name__ or "can't allocate memory" in str(error):
        return f"out of memory: {line}"
    return line


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def first_few(names: Iterable[str], most: int = 3) -> str:
    listed = sorted(names)
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest
