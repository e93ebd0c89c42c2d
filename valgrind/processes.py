"""Child processes that never outlive their caller, and whose failures quote what they printed."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

GUARD = Path(__file__).with_name("_guard.py")
QUOTED_BYTES = 4000


class ProcessError(RuntimeError):
    """A child failed or ran out of time. ``stderr`` is the end of what it wrote there."""

    def __init__(self, summary: str, stderr: str = "") -> None:
        super().__init__(f"{summary}:\n{stderr}" if stderr else summary)
        self.summary = summary
        self.stderr = stderr


def check_command(command: Sequence[str]) -> None:
    if not command:
        raise ValueError("no command to run")
    if shutil.which(command[0]) is None:
        cause = "is not an executable file" if Path(command[0]).exists() else "was not found"
        raise ValueError(f"the program {command[0]!r} {cause}")


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="cachefit-") as folder:
        yield Path(folder).resolve()


@contextmanager
def started(
    command: Sequence[str], *, scratch: Path | None = None, **options: Any
) -> Iterator["subprocess.Popen[bytes]"]:
    """Like `subprocess.Popen`, but the command and its descendants end with the block, or with this process.

    If this process is killed, the folder ``scratch`` is removed too.
    """
    guarded = [sys.executable, "-I", "-S", str(GUARD), str(os.getpid()), str(scratch or ""), *command]
    # In a group of its own, the guard survives a signal sent to all of ours. A session of its own would also
    # be scheduled apart, whatever our niceness.
    with subprocess.Popen(guarded, process_group=0, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.wait()


def run(
    command: Sequence[str], *, name: str | None = None, timeout: float | None = None, **options: Any
) -> str:
    """Run a command to its end and return the tail of its stderr; raise `ProcessError` unless it succeeds."""
    name = name or command[0]
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, **options}
    with tempfile.TemporaryFile() as stderr:
        try:
            with started(command, stderr=stderr, **options) as process:
                code = process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise ProcessError(f"{name} did not finish within {timeout:g} s", tail(stderr)) from None
        if code != 0:
            raise ProcessError(f"{name} {describe_exit(code)}", tail(stderr))
        return tail(stderr)


def version_of(program: str) -> str | None:
    """What ``program --version`` prints, or None if it does not run."""
    with tempfile.TemporaryFile() as printed:
        try:
            run([program, "--version"], stdout=printed, timeout=60)
        except ProcessError:
            return None
        return tail(printed)


def describe_exit(code: int) -> str:
    if code < 0:
        return f"was ended by signal {-code} ({signal.strsignal(-code)})"
    return f"exited with status {code}"


def tail(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - QUOTED_BYTES))
    return file.read().decode(errors="replace").strip()
