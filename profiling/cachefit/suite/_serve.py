"""The program that computes cells, one after another, for as long as its standard input stays open.

It runs as two processes. The child computes. The parent only waits, and when the child or the run ends,
however that happens, it kills every descendant and removes their temporary files.
"""

import contextlib
import ctypes
import faulthandler
import importlib
import os
import signal
import sys
import tempfile
import threading
import traceback
import typing
from multiprocessing.connection import Connection

import msgspec
import psutil

from cachefit.suite.messages import Failure, Request, pack

PR_SET_CHILD_SUBREAPER = 36
BAD_INPUT = (ValueError, FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError)
EXPLAINED = (*BAD_INPUT, RuntimeError, OSError, ArithmeticError)


def compute(request: Request) -> bytes | Failure:
    try:
        os.chdir(request.folder)
        function = getattr(importlib.import_module(request.module), request.function)
        spec_type = next(iter(typing.get_type_hints(function).values()))
        return pack(function(msgspec.msgpack.decode(request.spec, type=spec_type)))
    except Exception as error:
        if isinstance(error, EXPLAINED):
            return Failure(str(error) or type(error).__name__, bad_input=isinstance(error, BAD_INPUT))
        traceback.print_exc()
        return Failure(f"{type(error).__name__}: {error}")


def serve(connection: Connection) -> None:
    faulthandler.enable()
    cpus = os.sched_getaffinity(0)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            answer = compute(msgspec.msgpack.decode(connection.recv_bytes(), type=Request))
            os.sched_setaffinity(0, cpus)
            kill_descendants()
            sys.stdout.flush()
            connection.send_bytes(pack(answer))


def kill_descendants() -> None:
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(descendants, timeout=0.1)


def adopt_orphans() -> None:
    """Makes a program that detaches itself stay among this process's descendants."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def supervise(child: int) -> int:
    def kill_when_the_run_ends() -> None:
        os.read(0, 1)
        with contextlib.suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)

    threading.Thread(target=kill_when_the_run_ends, daemon=True).start()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    kill_descendants()
    return status if status >= 0 else 128 - status


def main() -> None:
    descriptor, *sys.path[:] = sys.argv[1:]
    adopt_orphans()
    with tempfile.TemporaryDirectory(prefix="cachefit-", ignore_cleanup_errors=True) as scratch:
        if (child := os.fork()) == 0:
            adopt_orphans()
            tempfile.tempdir = scratch
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.set_inheritable(int(descriptor), False)
            serve(Connection(int(descriptor)))
            os._exit(0)
        os.close(int(descriptor))
        status = supervise(child)
    sys.exit(status)


if __name__ == "__main__":
    main()
