import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from shapebias.common import forkserver

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux gets a server.")

WORK = """
import json, os, signal, sys, time
import numpy, threadpoolctl
IMPORTED_BY = os.getpid()
def describe(code):
    threads = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
    facts = [IMPORTED_BY, os.getpid(), os.getcwd(), os.getenv("WORD"), input(), *threads]
    print(json.dumps(facts))
    return int(code)
def fail():
    raise ValueError("no such thing")
def wait():
    signal.signal(signal.SIGURG, lambda *_: sys.exit(75))
    print(os.getpid(), flush=True)
    time.sleep(200)
"""
DRIVER = """
import os
from shapebias.common import forkserver
forkserver.start("work", "a_missing_module")
print(os.environ[forkserver.ADDRESS], flush=True)
input()
"""
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


@pytest.fixture(autouse=True)
def driver(tmp_path, monkeypatch):
    (tmp_path / "work.py").write_text(WORK)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with subprocess.Popen([sys.executable, "-c", DRIVER], **PIPES) as process:
        monkeypatch.setenv(forkserver.ADDRESS, process.stdout.readline().strip())
        yield process
        if process.poll() is None:
            process.communicate("\n", timeout=100)


def describe(code, **options):
    command = forkserver.command("work:describe", str(code))
    done = subprocess.run(command, input="typed", capture_output=True, text=True, **options)
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout)


def waiting():
    caller = subprocess.Popen(forkserver.command("work:wait"), stderr=subprocess.DEVNULL, **PIPES)
    return caller, psutil.Process(int(caller.stdout.readline()))


def test_forks_share_the_imports_and_take_all_else_from_their_callers(tmp_path):
    first = describe(0, cwd=tmp_path, env=os.environ | {"WORD": "a", "OMP_NUM_THREADS": "2"})
    second = describe(3, cwd="/", env=os.environ | {"OMP_NUM_THREADS": "1"})
    assert first[0] == second[0] not in (first[1], second[1])
    assert first[2:] == [str(tmp_path), "a", "typed", 2]
    assert second[2:] == ["/", None, "typed", 1]


def test_an_exception_is_shown_by_the_caller():
    done = subprocess.run(forkserver.command("work:fail"), input="", capture_output=True, text=True)
    assert done.returncode == 1
    assert "ValueError: no such thing" in done.stderr


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGURG, 75), (signal.SIGTERM, -15), (signal.SIGKILL, -9)]
)
def test_a_signal_to_the_caller_reaches_its_fork(number, code):
    caller, fork = waiting()
    caller.send_signal(number)
    caller.communicate(timeout=100)
    assert caller.returncode == code
    fork.wait(100)


def test_a_job_outlives_a_killed_driver_and_then_the_server_ends(driver):
    caller, fork = waiting()
    server = fork.parent()
    driver.kill()
    driver.wait()
    fork.kill()
    caller.communicate(timeout=100)
    assert caller.returncode == -9
    assert driver.stdout.read() == ""  # The server held this pipe open.
    assert not os.path.exists(os.environ[forkserver.ADDRESS])  # noqa: PTH110
    imported_by, worked_in, *_ = describe(0)
    assert imported_by == worked_in != server.pid
