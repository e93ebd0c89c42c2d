"""One process for cells to run in, so that a crash or a time-out costs a single cell."""

import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime

import msgspec

from cachefit.suite.messages import Failure, Reply, Request, pack

THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS")
STDERR_BYTES = 4000
POLL_SECONDS = 0.2


class CellProcess:
    """Unlike ``multiprocessing``'s workers it never imports the caller's main script."""

    def __init__(self) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "cachefit.suite._serve", str(theirs.fileno()), *sys.path],
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                env=os.environ | dict.fromkeys(THREAD_LIMITS, "1"),
                # Out of reach of a signal to the command's group, which would leave nobody to clean up.
                start_new_session=True,
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def run(self, request: Request, abandoned: Callable[[], bool]) -> Reply:
        """Compute one cell, unless it runs out of time or ``abandoned()`` turns true."""
        self._log.truncate(self._log.seek(0))
        start = time.monotonic()
        answer = self._answer(request, abandoned)
        where_and_when = socket.gethostname(), datetime.now(UTC), time.monotonic() - start
        if isinstance(answer, bytes):
            return Reply(*where_and_when, result=answer)
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - STDERR_BYTES))
        stderr = self._log.read().decode(errors="replace").strip()
        return Reply(*where_and_when, failure=msgspec.structs.replace(answer, stderr=stderr))

    def close(self) -> None:
        self._stop()
        self._connection.close()
        self._log.close()

    def _answer(self, request: Request, abandoned: Callable[[], bool]) -> bytes | Failure:
        start = time.monotonic()
        try:
            self._connection.send_bytes(pack(request))
            while not self._connection.poll(POLL_SECONDS):
                if abandoned() or time.monotonic() - start > (request.timeout or float("inf")):
                    self._stop()
                    return Failure(f"timed out after {time.monotonic() - start:.0f} s; raise --timeout")
            answer: bytes | Failure = msgspec.msgpack.decode(
                self._connection.recv_bytes(), type=bytes | Failure
            )
        except (EOFError, OSError):
            return Failure(_cause_of_death(self._stop()))
        return answer

    def _stop(self) -> int:
        assert self._process.stdin
        self._process.stdin.close()
        return self._process.wait()


def _cause_of_death(status: int) -> str:
    number = status - 128 if status > 128 else -status
    if number not in signal.valid_signals():
        return f"its process ended with status {status}"
    hint = "; if memory ran out, lower --jobs" if number == signal.SIGKILL else ""
    return f"its process died of signal {number} ({signal.strsignal(number)}){hint}"
