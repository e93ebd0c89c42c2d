"""Reads runs of rows from an array, without leaving a mapped file's pages in resident memory."""

import itertools
import mmap
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from swsgd.checking import is_sparse

# One fault may map as much as a huge page around the byte that was asked for.
FAULT_REACH = 2 << 20


def read_rows(array: Any, numbers: NDArray[np.intp]) -> Any:
    """A copy of these rows. A file is read by one slice for each run of consecutive numbers."""
    mapped = _Mapping.under(array)
    if is_sparse(array) or (isinstance(array, np.ndarray) and mapped is None):
        return array[numbers]
    rows = np.empty((len(numbers), *array.shape[1:]), np.asarray(array[:0]).dtype)
    cuts = [0, *(np.flatnonzero(np.diff(numbers) != 1) + 1).tolist(), len(numbers)]
    runs = [
        (slice(a, b), slice(int(numbers[a]), int(numbers[b - 1]) + 1)) for a, b in itertools.pairwise(cuts)
    ]
    if mapped is None:
        for place, run in runs:
            rows[place] = array[run]
        return rows

    mapped.check_size()
    array = np.asarray(array)
    if array.ndim == 2 and abs(array.strides[0]) < abs(array.strides[1]):
        # In column order a run of rows is spread over the whole file.
        width = max(1, FAULT_REACH // abs(array.strides[1]))
        for first in range(0, array.shape[1], width):
            rows[:, first : first + width] = array[numbers, first : first + width]
            mapped.release(array[:, first : first + width])
        return rows
    for _, run in runs:
        mapped.request(array[run])
    for place, run in runs:
        rows[place] = array[run]
        mapped.release(array[run])
    return rows


class _Mapping:
    def __init__(self, file: "np.memmap[Any, Any]", mapping: mmap.mmap) -> None:
        self._file, self._map = file, mapping
        self._origin = byte_bounds(np.frombuffer(mapping, np.uint8))[0]

    @classmethod
    def under(cls, array: Any) -> "_Mapping | None":
        while isinstance(array, np.ndarray) and isinstance(array.base, np.ndarray):
            array = array.base
        # Dropping the pages of a copy-on-write map would lose the caller's changes to them.
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap) and array.mode != "c":
            return cls(array, array.base)
        return None

    def check_size(self) -> None:
        """Touching a page past the end of a file would kill the process with SIGBUS."""
        if (size := self._map.size()) < self._file.offset + self._file.nbytes:
            raise OSError(f"{self._file.filename}: the file shrank to {size:,} bytes while it was being read")

    def request(self, view: NDArray[Any]) -> None:
        """Start reading from the disk."""
        self._advise(mmap.MADV_WILLNEED, view, margin=0)

    def release(self, view: NDArray[Any]) -> None:
        """The pages leave this process, and stay in the page cache for as long as the kernel has room."""
        self._advise(mmap.MADV_DONTNEED, view, margin=FAULT_REACH)

    def _advise(self, advice: int, view: NDArray[Any], margin: int) -> None:
        low, high = (bound - self._origin for bound in byte_bounds(view))
        first = max(low - margin, 0) // mmap.PAGESIZE * mmap.PAGESIZE
        self._map.madvise(advice, first, high + margin - first)
