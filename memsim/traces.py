"""Reads a trace from a file or a pipe, compressed or not, in bounded memory."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

from memsim import compression
from memsim.accesses import Accesses
from memsim.formats import READERS, Blocks, detect_format
from memsim.geometry import Hierarchy
from memsim.results import Result
from memsim.simulator import Regions, Simulator

Source = str | os.PathLike[str] | IO[bytes]

BLOCK_BYTES = 1 << 18


def read_trace(source: Source, format: str | None = None, *, name: str | None = None) -> Iterator[Accesses]:
    """A trace's accesses, chunk by chunk, from a path or a binary stream.

    ``format`` is lackey, din, xdin, champsim or npy. It and the compression are told from the content.
    Errors begin with ``name``, by default the path.
    """
    if format is not None and format not in READERS:
        raise ValueError(f"no trace format {format!r}; use one of {', '.join(READERS)}")
    with ExitStack() as files:
        stream = (
            files.enter_context(Path(source).open("rb")) if isinstance(source, str | os.PathLike) else source
        )
        try:
            blocks = _decompressed_blocks(stream)
            head, count = next(blocks, b""), 0
            for chunk in READERS[format or detect_format(head)](chain([head], blocks)):
                count += len(chunk.addresses)
                yield chunk
            if count == 0:
                raise ValueError("the trace holds no accesses (Lackey needs --trace-mem=yes)")
        except ValueError as error:
            raise ValueError(f"{name or getattr(stream, 'name', 'trace')}: {error}") from None


def simulate_trace(
    hierarchies: Sequence[Hierarchy],
    source: Source,
    format: str | None = None,
    *,
    name: str | None = None,
    regions: Regions = (),
    classify: bool = False,
    curve: bool = False,
    fetches: bool = True,
    flush: bool = False,
) -> list[Result]:
    """Each hierarchy's result, from one read of a trace.

    Without ``fetches``, instruction fetches are left out. ``flush`` writes dirty lines back at the end.
    """
    simulators = [Simulator(h, regions, classify=classify, curve=curve) for h in hierarchies]
    for chunk in read_trace(source, format, name=name):
        accesses = chunk if fetches else chunk.data_only()
        for simulator in simulators:
            simulator.feed(*accesses)
    for simulator in simulators if flush else ():
        simulator.flush()
    return [simulator.result() for simulator in simulators]


def _decompressed_blocks(stream: IO[bytes]) -> Blocks:
    head = b""
    while more := stream.read(compression.SIGNATURE_BYTES - len(head)):
        head += more
    rejoined = io.BufferedReader(_Rejoined(head, stream))
    opener = compression.opener_for(head)
    if opener is None:
        yield from iter(partial(rejoined.read, BLOCK_BYTES), b"")
        return
    offset = 0
    try:
        with opener(rejoined) as content:
            while block := content.read(BLOCK_BYTES):
                yield block
                offset += len(block)
    except compression.DAMAGE as error:
        raise ValueError(
            f"the compressed data is damaged or cut short after offset {offset}: {error}"
        ) from None


class _Rejoined(io.RawIOBase):
    """A stream with its first bytes put back, since a pipe cannot seek."""

    def __init__(self, head: bytes, stream: IO[bytes]) -> None:
        self._head, self._stream = io.BytesIO(head), stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._stream.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
