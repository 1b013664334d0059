"""Fetching the paper's datasets and paintings."""

import os
import shutil
import signal
import time
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import kagglehub
import requests
from kagglehub.config import get_kaggle_credentials

from shapebias.common import fetching
from shapebias.common.cache import UNFINISHED
from shapebias.common.digests import Digests, digests_of
from shapebias.common.errors import UserError
from shapebias.jobs import inputs
from shapebias.spec.registry.catalogue import DATASETS, PAINTINGS, Download
from shapebias.study import stages

NEEDS_TOKEN = (
    "Kaggle needs an API token, in KAGGLE_API_TOKEN or ~/.kaggle, and the competition's rules "
    "accepted."
)


def _wanted(task: stages.data.Download) -> Download:
    return DATASETS[task.dataset] if task.dataset else PAINTINGS


def _refusal(task: stages.data.Download, cause: str, hint: str = "") -> UserError:
    wanted = _wanted(task)
    key = f"datasets.{task.dataset}.path" if task.dataset else "styles.path"
    return UserError(
        f"Cannot download {wanted.title}: {cause}.\nFetch {wanted.file or 'it'} from "
        f"{wanted.page}, and set `{key}` to the archive or its folder. {hint}".strip()
    )


def check_ready(tasks: Sequence[stages.data.Download]) -> None:
    """Before the first byte: the token, and room for them all."""
    needed = 0.0
    for task in tasks:
        wanted = _wanted(task)
        try:
            if wanted.host == "kaggle competition" and not get_kaggle_credentials():
                raise _refusal(task, "no token was found", NEEDS_TOKEN)
        except ValueError as error:
            raise _refusal(task, str(error), NEEDS_TOKEN) from error
        is_unpacked = wanted.host != "url" and not wanted.file  # so for a while it is there twice
        drafts = task.folder.parent.glob(f".{task.folder.name}.*.partial")
        needed += (1 + is_unpacked) * wanted.gigabytes * 1e9 - sum(map(fetching.bytes_in, drafts))
        place = next(folder for folder in task.folder.absolute().parents if folder.exists())
        if (free := shutil.disk_usage(place).free) < needed:
            cause = f"the downloads need {needed / 1e9:,.1f} GB, and {place} has {free / 1e9:,.1f}"
            raise _refusal(task, cause, "Or set `cache` to a larger disk.")


def download(task: stages.data.Download) -> None:
    wanted = _wanted(task)

    def make(folder: Path) -> Digests | None:
        check_ready([task])
        (unfinished := folder / UNFINISHED).mkdir(exist_ok=True)
        try:
            fetched = _fetch(wanted, unfinished)
        except Exception as error:  # each client has errors of its own
            is_refused = wanted.host != "url" and fetching.status_of(error) in (401, 403)
            kept = "Or run the same command: it goes on from there." * bool(
                fetching.bytes_in(folder)
            )
            hint = NEEDS_TOKEN if is_refused else kept
            raise _refusal(task, fetching.cause_of(error), hint) from error
        if fetched.is_file():
            return _move_archive(fetched, folder)
        # Unpacked files are not left to a later attempt, which would not notice a purged one.
        part = fetched / wanted.folder
        (part if part.is_dir() else fetched).rename(folder / inputs.IMAGES)
        return None

    inputs.fill(task, wanted.title, make)


def _move_archive(archive: Path, draft: Path) -> Digests:
    """Reading takes minutes, so it comes first: what has been moved does not outlast a kill."""
    digests = digests_of(archive.parent, [archive.name])
    (draft / inputs.IMAGES).mkdir()
    archive.rename(draft / inputs.IMAGES / archive.name)
    return {f"{inputs.IMAGES}/{archive.name}": digests[archive.name]}


def _fetch(wanted: Download, folder: Path) -> Path:
    if wanted.host == "url":
        return fetching.fetch_url(wanted.handle, wanted.sha256, folder)
    # kagglehub resumes only in its own cache. With `output_dir` it refuses a file that is there.
    os.environ["KAGGLEHUB_CACHE"] = str(folder.absolute())

    def attempt() -> str:
        with _stalling_raises(folder), _refusals_raise():
            if wanted.host == "kaggle dataset":
                return str(kagglehub.dataset_download(wanted.handle))
            return str(kagglehub.competition_download(wanted.handle, path=wanted.file))

    path = Path(fetching.with_retries(attempt, folder))
    if wanted.file and not zipfile.is_zipfile(path):
        shutil.rmtree(folder)
        raise fetching.WrongContent("what arrived is no whole zip file")
    return path


@contextmanager
def _refusals_raise() -> Iterator[None]:
    """When it resumes, kagglehub would append an error page, and then delete the whole file."""
    write = kagglehub.clients._download_file

    def checked(response: requests.Response, *arguments: object) -> None:
        response.raise_for_status()
        write(response, *arguments)

    kagglehub.clients._download_file = checked
    try:
        yield
    finally:
        kagglehub.clients._download_file = write


@contextmanager
def _stalling_raises(folder: Path) -> Iterator[None]:
    """kagglehub's first request has no timeout. Checking a large part is work, and no stall."""
    size, worked, period = -1, time.process_time(), fetching.STALL_SECONDS

    def look(*_: object) -> None:
        nonlocal size, worked
        is_idle = time.process_time() - worked < period / 20
        if (now := fetching.bytes_in(folder)) == size and is_idle:
            raise requests.Timeout("timed out")
        size, worked = now, time.process_time()

    earlier = signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, period, period)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
