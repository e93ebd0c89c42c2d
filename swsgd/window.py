"""The sliding window for other people's training loops."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from swsgd.settings import MAX_ROWS, check_whole

Batch = TypeVar("Batch")

# Joining many small pieces in every step would cost more than copying their rows.
MOST_PIECES = 16


def sliding_window(batches: Iterable[Batch], window: int = 256) -> Iterator[Batch]:
    """Yield each batch with the ``window`` rows that came just before it, oldest row first.

    A batch is a NumPy or JAX array, a PyTorch tensor or a SciPy sparse matrix, or a tuple, list or dict of
    those with equally many rows. What is yielded has the same structure and may be changed in place.
    Until enough rows have arrived, the window holds all that have.
    """
    check_whole("window", window, 0, MAX_ROWS)
    return _slide(batches, window) if window else iter(batches)


def _slide(batches: Iterable[Batch], window: int) -> Iterator[Batch]:
    old: deque[list[Any]] = deque()
    held = 0
    for number, batch in enumerate(batches, 1):
        arrays = list(_arrays_of(batch, number))
        lengths = sorted({array.shape[0] for array in arrays})
        if len(lengths) != 1:
            raise ValueError(f"batch {number}: its arrays must have equally many rows, not {lengths}")
        shapes = [tuple(array.shape[1:]) for array in arrays]
        if old and shapes != (before := [tuple(array.shape[1:]) for array in old[-1]]):
            raise ValueError(f"batch {number}: its rows have shapes {shapes}, and earlier ones {before}")
        joined = [_join(pieces) for pieces in zip(*old, arrays, strict=True)]

        # Loaders refill their buffers, so the window keeps copies.
        old.append([_join([_detached(array)[-window:]]) for array in arrays])
        held += min(lengths[0], window)
        while held > window:
            oldest, excess = old.popleft(), held - window
            if oldest[0].shape[0] > excess:
                old.appendleft([array[excess:] for array in oldest])
            held -= min(oldest[0].shape[0], excess)
        if len(old) > MOST_PIECES:
            old = deque([[_join(pieces) for pieces in zip(*old, strict=True)]])
        yield _shaped_like(batch, iter(joined))


def _arrays_of(batch: Any, number: int) -> Iterator[Any]:
    if getattr(batch, "shape", None):
        yield batch.tocsr() if hasattr(batch, "tocsr") else batch
    elif isinstance(batch, Mapping | tuple | list):
        for part in batch.values() if isinstance(batch, Mapping) else batch:
            yield from _arrays_of(part, number)
    else:
        raise ValueError(f"batch {number}: expected an array or tensor of rows, found {type(batch).__name__}")


def _shaped_like(batch: Any, arrays: Iterator[Any]) -> Any:
    if hasattr(batch, "shape"):
        return next(arrays)
    if isinstance(batch, Mapping):
        return {key: _shaped_like(part, arrays) for key, part in batch.items()}
    parts = [_shaped_like(part, arrays) for part in batch]
    return getattr(batch, "_make", type(batch))(parts)


def _detached(array: Any) -> Any:
    """An old row's autograd graph was freed by the step that loaded it."""
    return array.detach() if hasattr(array, "detach") else array


def _join(pieces: Sequence[Any]) -> Any:
    """A new array of the pieces' own library, which is imported already if they exist."""
    newest = pieces[-1]
    if hasattr(newest, "detach"):
        return sys.modules["torch"].cat(pieces)
    if hasattr(newest, "tocsr"):
        return sys.modules["scipy.sparse"].vstack(pieces, format="csr")
    return (newest.__array_namespace__() if hasattr(newest, "__array_namespace__") else np).concat(pieces)
