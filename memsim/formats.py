"""The trace formats. Each reader turns a stream's blocks of bytes into chunks of accesses."""

import codecs
import io
import re
import tokenize
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memsim import _text
from memsim.accesses import Accesses, Kind, as_column, checked_accesses

Blocks = Iterator[bytes]

MAX_LINE_BYTES = 1 << 20

_CHAMPSIM = np.dtype(
    [("ip", "<u8"), ("branch", "u1", 2), ("registers", "u1", 6), ("stores", "<u8", 2), ("loads", "<u8", 4)]
)
_CHAMPSIM_KINDS = np.array([Kind.FETCH] + 4 * [Kind.READ] + 2 * [Kind.WRITE], np.uint8)
_NPY_FIELDS = {"address", "size", "write", "kind"}
_FIRST_RECORD = re.compile(rb"(?:^|\r)[ \t]*(?!==|--|\*\*|#)(\S[^\r\n]*)", re.MULTILINE)


def detect_format(head: bytes) -> str:
    """The format of a trace that begins with these bytes."""
    if head.startswith(np.lib.format.MAGIC_PREFIX):
        return "npy"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and b"\0\0\0\0" not in head:
        raise ValueError("the text is UTF-16; save it as UTF-8")
    if b"\0" in head[: _CHAMPSIM.itemsize]:
        return "champsim"
    first = _FIRST_RECORD.search(head.removeprefix(codecs.BOM_UTF8))
    if first and first[1][:1].isdigit():
        return "din"
    return "xdin" if first and re.match(rb"(?i)[rwcv]\s|[im]\s+\w+\s+\w", first[1]) else "lackey"


def _read_text(syntax: str, blocks: Blocks) -> Iterator[Accesses]:
    line, rest = 1, b""
    first = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
    for block in chain([first], blocks, [b"\n"]):
        text = rest + block
        # A last carriage return waits, in case its line feed opens the next block.
        whole = text.rfind(b"\n") + 1 or text.rfind(b"\r", 0, -1) + 1
        rest = text[whole:]
        if whole:
            addresses, sizes, kinds, line = _text.parse(memoryview(text)[:whole], syntax, line)
            yield Accesses(addresses, sizes, kinds)
        if len(rest) > MAX_LINE_BYTES:
            raise ValueError(f"line {line} is longer than 1 MiB")


def _arrays(blocks: Blocks, dtype: np.dtype[Any], offset: int = 0) -> Iterator[tuple[int, NDArray[Any]]]:
    """Whole fixed-size records, each array with the index of its first."""
    index, rest = 0, b""
    for block in blocks:
        data = rest + block
        records = np.frombuffer(data, dtype, len(data) // dtype.itemsize)
        rest = data[records.nbytes :]
        yield index, records
        index += len(records)
    if rest:
        place = offset + index * dtype.itemsize
        raise ValueError(
            f"offset {place}: the last record is cut short, at {len(rest)} of {dtype.itemsize} bytes"
        )


def _read_champsim(blocks: Blocks) -> Iterator[Accesses]:
    for index, records in _arrays(blocks, _CHAMPSIM):
        if records["branch"].max(initial=0) > 1 or not records["ip"].all():
            wrong = (records["branch"] > 1).any(axis=1) | (records["ip"] == 0)
            place = (index + wrong.argmax()) * _CHAMPSIM.itemsize
            raise ValueError(f"offset {place}: not a ChampSim record (an address, then two flags of 0 or 1)")
        slots = np.column_stack([records["ip"], records["loads"], records["stores"]]).ravel()
        used = np.flatnonzero(slots != 0)
        yield Accesses(slots[used], None, np.tile(_CHAMPSIM_KINDS, len(records))[used])


def _read_npy(blocks: Blocks) -> Iterator[Accesses]:
    head = io.BytesIO(next(blocks, b""))
    length, dtype = _npy_header(head)
    offset, read = head.tell(), 0
    fields = {name.lower(): name for name in dtype.names or ()}
    for index, records in _arrays(chain([head.read()], blocks), dtype, offset):
        read += len(records)
        if read > length:
            raise ValueError(f"offset {offset + length * dtype.itemsize}: there are bytes after the array")
        columns = {key: as_column(records[name], name) for key, name in fields.items()}
        addresses = columns["address"] if fields else as_column(records, "addresses")
        kinds = columns.get("kind", columns.get("write"))
        yield checked_accesses(addresses, columns.get("size"), kinds, index)
    if read < length:
        raise ValueError(
            f"offset {offset + read * dtype.itemsize}: it ends after {read} of {length} accesses"
        )


def _npy_header(head: io.BytesIO) -> tuple[int, np.dtype[Any]]:
    npy = np.lib.format
    try:
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(head) == (1, 0) else npy.read_array_header_2_0
        )
        shape, _, dtype = read_header(head)
    except (ValueError, TypeError, LookupError, SyntaxError, RecursionError, tokenize.TokenError):
        raise ValueError("offset 0: the .npy header is damaged") from None
    names = [name.lower() for name in dtype.names or ()]
    known = set(names) - ({"write"} if "kind" in names else set())
    has_columns = "address" in known and known <= _NPY_FIELDS and len(known) == len(names)
    is_plain = all(dtype[name].kind in "uib" for name in dtype.names or ()) and dtype.itemsize <= 64
    if len(shape) != 1 or not (dtype.kind in "ui" or (has_columns and is_plain)):
        raise ValueError(
            "a .npy trace has one dimension, and holds whole-number addresses or the fields address, "
            f"size and write or kind; this is {dtype} of shape {shape}"
        )
    return shape[0], dtype


READERS: dict[str, Callable[[Blocks], Iterator[Accesses]]] = {
    **{syntax: partial(_read_text, syntax) for syntax in _text.SYNTAXES},
    "champsim": _read_champsim,
    "npy": _read_npy,
}
