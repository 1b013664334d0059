"""The job that downloads the paper's datasets and paintings."""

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
from shapebias.study.stages import data

NEEDS_TOKEN = (
    "Kaggle needs an API token, in KAGGLE_API_TOKEN or ~/.kaggle. You must also accept the "
    "competition's rules on Kaggle."
)


def _catalogue_entry(task: data.Download) -> Download:
    return DATASETS[task.dataset] if task.dataset else PAINTINGS


def _download_error(task: data.Download, cause: str, hint: str = "") -> UserError:
    wanted = _catalogue_entry(task)
    key = f"datasets.{task.dataset}.path" if task.dataset else "styles.path"
    return UserError(
        f"Cannot download {wanted.title}: {cause}.\nFetch {wanted.file or 'it'} from "
        f"{wanted.page}, and set `{key}` to the archive or its folder. {hint}".strip()
    )


def check_ready(tasks: Sequence[data.Download]) -> None:
    """Check that there is disk space for all the downloads, and a Kaggle token if one is needed."""
    needed = 0.0
    for task in tasks:
        wanted = _catalogue_entry(task)
        try:
            if wanted.host == "kaggle competition" and not get_kaggle_credentials():
                raise _download_error(task, "no token was found", NEEDS_TOKEN)
        except ValueError as error:
            raise _download_error(task, str(error), NEEDS_TOKEN) from error
        # An archive that gets unpacked briefly takes twice its size on disk.
        is_unpacked = wanted.host != "url" and not wanted.file
        drafts = task.folder.parent.glob(f".{task.folder.name}.*.partial")
        needed += (1 + is_unpacked) * wanted.gigabytes * 1e9 - sum(map(fetching.bytes_in, drafts))
        place = next(folder for folder in task.folder.absolute().parents if folder.exists())
        free = shutil.disk_usage(place).free
        if free < needed:
            cause = f"{needed / 1e9:,.1f} GB are needed, but {place} has {free / 1e9:,.1f} GB free"
            raise _download_error(task, cause, "Or set `cache` to a folder on a larger disk.")


def download(task: data.Download) -> None:
    wanted = _catalogue_entry(task)

    def make(folder: Path) -> Digests | None:
        check_ready([task])
        (folder / UNFINISHED).mkdir(exist_ok=True)
        try:
            fetched = _fetch(wanted, folder / UNFINISHED)
        except Exception as error:  # Each download library raises its own exception types.
            is_refused = wanted.host != "url" and fetching.status_of(error) in (401, 403)
            kept = "Or run the same command to resume." if fetching.bytes_in(folder) else ""
            hint = NEEDS_TOKEN if is_refused else kept
            raise _download_error(task, fetching.cause_of(error), hint) from error
        if fetched.is_file():
            return _move_archive(fetched, folder)
        # Unpacked files are not kept for a later attempt, because that attempt would not notice if
        # the cluster had purged some of them.
        part = fetched / wanted.folder
        (part if part.is_dir() else fetched).rename(folder / inputs.IMAGES)
        return None

    inputs.fill(task, wanted.title, make)


def _move_archive(archive: Path, draft: Path) -> Digests:
    """Hash first, as that takes minutes, and a job killed after the move loses the archive."""
    digests = digests_of(archive.parent, [archive.name])
    (draft / inputs.IMAGES).mkdir()
    archive.rename(draft / inputs.IMAGES / archive.name)
    return {f"{inputs.IMAGES}/{archive.name}": digests[archive.name]}


def _fetch(wanted: Download, folder: Path) -> Path:
    if wanted.host == "url":
        return fetching.fetch_url(wanted.handle, wanted.sha256, folder)
    # kagglehub resumes a download only in its own cache. With `output_dir`, it refuses to write to
    # a file that exists.
    os.environ["KAGGLEHUB_CACHE"] = str(folder.absolute())

    def attempt() -> str:
        with _raise_on_stall(folder), _raise_on_http_error():
            if wanted.host == "kaggle dataset":
                return str(kagglehub.dataset_download(wanted.handle))
            return str(kagglehub.competition_download(wanted.handle, path=wanted.file))

    path = Path(fetching.with_retries(attempt, folder))
    if wanted.file and not zipfile.is_zipfile(path):
        shutil.rmtree(folder)
        raise fetching.WrongContent("the downloaded file is not a valid zip file")
    return path


@contextmanager
def _raise_on_http_error() -> Iterator[None]:
    """Otherwise kagglehub appends an error page to a resumed download, and then deletes it all."""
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
def _raise_on_stall(folder: Path) -> Iterator[None]:
    """Raise a timeout if the download folder stops growing while this process is idle.

    kagglehub's first request has no timeout of its own. Checksumming a large partial download keeps
    the CPU busy, so it does not count as a stall.
    """
    size, cpu_time, period = -1, time.process_time(), fetching.STALL_SECONDS

    def check_progress(*_: object) -> None:
        nonlocal size, cpu_time
        is_idle = time.process_time() - cpu_time < period / 20
        now = fetching.bytes_in(folder)
        if now == size and is_idle:
            raise requests.Timeout("timed out")
        size, cpu_time = now, time.process_time()

    earlier = signal.signal(signal.SIGALRM, check_progress)
    signal.setitimer(signal.ITIMER_REAL, period, period)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
