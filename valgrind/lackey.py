"""Streams a command's memory accesses from Valgrind's Lackey tool, with no trace on disk."""

import io
import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from valgrind import processes, tools

OPTIONS = [
    "--trace-mem=yes",
    "--basic-counts=no",
    "--child-silent-after-fork=yes",
    # Cachegrind's own setting. Without it Lackey keeps a few dead loads that Cachegrind drops.
    "--px-default=sp-at-mem-access",
    "--px-file-backed=sp-at-mem-access",
]
STDERR = 2


class _Pipe(io.RawIOBase):
    """Remembers how the stream ended: only a complete trace closes with a message from Valgrind."""

    def __init__(self, file: io.FileIO) -> None:
        self.file = file
        self.last_bytes = b""
        self.ended = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self.file.readinto(buffer) or 0
        self.last_bytes = self.last_bytes[-64:] + bytes(memoryview(buffer)[max(0, count - 64) : count])
        self.ended = count == 0
        return count


@contextmanager
def trace(command: Sequence[str]) -> Iterator[io.BufferedReader]:
    """Lackey's text for the command's first process. The command's own output goes to our stderr.

    Leaving the block at the end of the stream raises if the trace is incomplete; leaving it earlier stops
    the command.
    """
    reading, writing = os.pipe()
    with io.FileIO(reading) as source, io.FileIO(writing, "w") as sink:
        operand = tools.operand(list(command))
        lackey = [*tools.command_for("lackey"), *OPTIONS, f"--log-fd={writing}", *operand]
        # The command is outside the foreground process group, so it cannot read from a terminal.
        stdin = subprocess.DEVNULL if os.isatty(0) else None
        with processes.started(lackey, stdin=stdin, stdout=STDERR, pass_fds=[writing]) as process:
            sink.close()
            pipe = _Pipe(source)
            yield io.BufferedReader(pipe)
            if not pipe.ended:
                return
            if process.wait() != 0:
                raise RuntimeError(f"{command[0]} {processes.describe_exit(process.returncode)} under Lackey")
            if not pipe.last_bytes.rstrip().endswith(b"=="):
                raise RuntimeError(
                    f"{command[0]} is a launcher: it replaced itself with another program, which Lackey does "
                    "not follow; name that program directly"
                )
