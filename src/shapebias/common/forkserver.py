"""A server that imports PyTorch and the other libraries once, and forks a process for each job.

Those imports take longer than most jobs of a small study. The process that Snakemake starts stands
in for the fork: it hands over its files, folder and environment, passes on signals, and ends as the
fork does. Without a server, it does the work itself. It must import little, and so must this file.

A fork's libraries saw only the driver's environment when they were imported. A job that sets a
variable which they read at import, such as HF_HUB_OFFLINE, must therefore also tell them.
"""

import atexit
import contextlib
import gc
import importlib
import json
import multiprocessing
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from shapebias.common.parallel import let_waiting_threads_sleep, thread_count

ADDRESS = "SHAPEBIAS_FORK_SERVER"  # This variable holds the path of the server's socket.
SERVE = "shapebias.common.forkserver:serve"
FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGURG)
STREAMS = [0, 1, 2]
# Otherwise glibc returns large tensors to the kernel, and each step has to fault them in again.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**32)}
# A thread pool does not survive a fork, so each fork starts its own.
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "MKL", "OPENBLAS")}
FORK = multiprocessing.get_context("fork")


def command(function: str, *arguments: str) -> list[str]:
    """Return a command line that calls a function, named as "module:name", through `call`."""
    return [sys.executable, "-m", "shapebias.common.forkserver", function, *arguments]


def call(function: str, *arguments: object) -> int:
    """Call a function, in a fork if there is a server, and return its result as an exit code."""
    with socket.socket(socket.AF_UNIX) as server:
        sent = 0
        with contextlib.suppress(KeyError, OSError):
            server.connect(os.environ[ADDRESS])
            sent = socket.send_fds(server, [b"."], STREAMS)
        if not sent:  # In an `except` block, each traceback of the function would show our error.
            return int(resolve_name(function)(*arguments) or 0)
        request = [function, arguments, str(Path.cwd()), dict(os.environ)]
        server.sendall(json.dumps(request).encode() + b"\n")
        # Until the fork has started, a signal ends this process, as it would a job's imports.
        server.recv(1)
        for number in FORWARDED:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda received, _: server.send(bytes([received])))
        code = int(server.recv(8) or 1)
    if code < 0:
        with contextlib.suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    return code


def start(*modules: str) -> None:
    """Start a server for this process's children. It imports `modules` when it is first called."""
    os.environ.pop(ADDRESS, None)
    folder = tempfile.mkdtemp(prefix="shapebias-")  # Only this user can reach a socket in it.
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            listener.bind(f"{folder}/socket")
        except OSError:  # The path may be too long for a socket.
            shutil.rmtree(folder)
            return
        listener.listen()
        server = subprocess.Popen(
            command(SERVE, str(listener.fileno()), *modules),
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            env={**KEEP_FREED_MEMORY, **os.environ, **ONE_THREAD},
        )
    os.environ[ADDRESS] = f"{folder}/socket"
    atexit.register(server.communicate)  # This closes the server's input, and waits for it.


def serve(descriptor: str, *modules: str) -> None:
    """Fork for each caller, until standard input is closed and the last fork has ended."""
    signal.pthread_sigmask(signal.SIG_BLOCK, FORWARDED)  # After Ctrl-C, the forks still need it.
    let_waiting_threads_sleep()
    gc.disable()  # Looking for garbage would take a quarter of the imports' time.
    listener, forks = socket.socket(fileno=int(descriptor)), dict[socket.socket, BaseProcess]()
    folder, watched = Path(listener.getsockname()).parent, [listener, sys.stdin.fileno()]
    while watched or forks:
        ready = wait([*watched, *forks, *(fork.sentinel for fork in forks.values())])
        for caller in [c for c in forks if c in ready or forks[c].sentinel in ready]:
            if not _follow(forks[caller], caller, has_ended=forks[caller].sentinel in ready):
                forks.pop(caller).close()
                caller.close()
        if listener in ready:
            caller = listener.accept()[0]
            with contextlib.suppress(OSError, ValueError):  # The caller may have been killed.
                forks[caller] = _fork(caller, modules, [listener, caller, *forks])
            if caller not in forks:
                caller.close()
        elif sys.stdin.fileno() in ready:
            shutil.rmtree(folder, ignore_errors=True)
            watched = []
    os._exit(0)  # Unloading the libraries would take half a second.


def _fork(
    caller: socket.socket, modules: tuple[str, ...], sockets: list[socket.socket]
) -> BaseProcess:
    for module in modules:
        with contextlib.suppress(Exception):  # A job that needs the module will report the error.
            importlib.import_module(module)
    gc.freeze()
    streams = socket.recv_fds(caller, 1, len(STREAMS))[1]
    try:
        with caller.makefile("rb") as file:
            request = json.loads(file.readline())
        caller.sendall(b".")
        fork = FORK.Process(target=_work, args=(sockets, streams, *request))
        fork.start()
        return fork
    finally:
        for stream in streams:
            os.close(stream)


def _follow(fork: BaseProcess, caller: socket.socket, has_ended: bool) -> bool:
    """Pass a signal to a fork, or its exit code to its caller. Return whether it still runs."""
    with contextlib.suppress(OSError):
        if not has_ended and (received := caller.recv(1)):
            os.kill(fork.pid, received[0])  # type: ignore[arg-type]
            return True
    if not has_ended:  # The caller was killed.
        fork.kill()
    fork.join()
    with contextlib.suppress(OSError):
        caller.sendall(str(fork.exitcode).encode())
    return False


def _work(
    sockets: list[socket.socket],
    streams: list[int],
    function: str,
    arguments: list[Any],
    folder: str,
    environment: dict[str, str],
) -> None:
    """Make this fork like a process that its caller has started, and call the function."""
    from threadpoolctl import threadpool_limits

    for inherited in sockets:
        inherited.close()
    for stream, number in zip(streams, STREAMS, strict=True):
        os.dup2(stream, number)
    sys.stdin, tempfile.tempdir = os.fdopen(0, closefd=False), None
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    threadpool_limits(thread_count())
    if torch := sys.modules.get("torch"):
        import psutil

        # By itself, PyTorch takes no more threads than there are physical cores.
        torch.set_num_threads(min(thread_count(), psutil.cpu_count(logical=False) or 1))
    gc.enable()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, FORWARDED)
    sys.exit(resolve_name(function)(*arguments))


if __name__ == "__main__":
    sys.exit(call(*sys.argv[1:]))
