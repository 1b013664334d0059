"""Downloads that resume after a dropped connection, and explain their failures."""

import errno
import logging
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar

import requests
import tenacity

from shapebias.common.errors import first_line
from shapebias.common.hashing import file_digest

T = TypeVar("T")
STALL_SECONDS = 60
MAX_STALLED_TRIES = 8  # in a row, without a new byte
FIRST_PAUSE, LONGEST_PAUSE = 2.0, 600.0  # in seconds
CHUNK = 2**16
CONNECTION_ERRORS = (requests.ConnectionError, requests.exceptions.ChunkedEncodingError)

log = logging.getLogger(__name__)


class WrongContent(Exception):
    """A download finished, but its content is not the expected file."""


def bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def status_of(error: BaseException) -> int:
    """Return the HTTP status behind an exception, or 0."""
    response = getattr(error, "response", None)
    return response.status_code if isinstance(response, requests.Response) else 0


def cause_of(error: BaseException) -> str:
    if status := status_of(error):
        names = {known.value: known.phrase for known in HTTPStatus}
        return f"the server answered {status} {names.get(status, '')}".strip()
    if isinstance(error, requests.Timeout) or "timed out" in str(error):
        return "the connection stalled"
    if isinstance(error, requests.exceptions.SSLError):
        return f"the server's certificate was not accepted ({first_line(error)})"
    if isinstance(error, CONNECTION_ERRORS):
        return f"the connection failed or dropped ({first_line(error)})"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"the disk is full ({error.strerror})"
    return first_line(error)


def _is_transient(error: BaseException) -> bool:
    status = status_of(error)
    is_network = isinstance(error, (*CONNECTION_ERRORS, requests.Timeout))
    is_permanent = isinstance(error, requests.exceptions.SSLError) and "CERTIFICATE" in str(error)
    return status in (408, 429) or status >= 500 or (is_network and not is_permanent)


def with_retries(attempt: Callable[[], T], folder: Path) -> T:
    """Retry a download after transient errors, for as long as the files in `folder` grow."""
    largest, failures = bytes_in(folder), 0

    def pause(state: tenacity.RetryCallState) -> float:
        nonlocal largest, failures
        error = state.outcome and state.outcome.exception()
        assert error
        size = bytes_in(folder)
        largest, failures = max(largest, size), 0 if size > largest else failures + 1
        asked = getattr(getattr(error, "response", None), "headers", {}).get("Retry-After", "")
        seconds = float(asked) if asked.isdecimal() else FIRST_PAUSE * 2 ** min(failures, 5)
        log.warning("The download stopped after %.0f MB: %s.", size / 1e6, cause_of(error))
        return min(seconds, LONGEST_PAUSE)

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_transient),
        wait=pause,
        stop=lambda _: failures >= MAX_STALLED_TRIES,
        reraise=True,
    )(attempt)


def fetch_url(url: str, sha256: str | None, folder: Path) -> Path:
    """Download a file into `folder`, resuming any part of it that is there."""
    folder.mkdir(exist_ok=True)
    path = folder / url.rpartition("/")[2]
    path.touch()

    def fetch_remainder() -> None:
        headers = {"Range": f"bytes={path.stat().st_size}-", "Accept-Encoding": "identity"}
        with requests.get(url, headers=headers, stream=True, timeout=STALL_SECONDS) as response:
            if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return  # The file was already complete.
            response.raise_for_status()
            is_part = response.status_code == HTTPStatus.PARTIAL_CONTENT
            with path.open("ab" if is_part else "wb") as file:
                file.writelines(response.iter_content(CHUNK))

    with_retries(fetch_remainder, folder)
    if sha256 and file_digest(path) != sha256:
        path.unlink()
        raise WrongContent("the downloaded file does not have the published SHA-256")
    return path
