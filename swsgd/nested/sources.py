"""Where slow rows come from: arrays that may lie on a disk, or any iterable of batches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swsgd.checking import is_sparse
from swsgd.nested.mapped import read_rows
from swsgd.nested.rows import Rows, as_rows, problem_of
from swsgd.problem import Problem

# A sweep visits this many places in the file, so that a file sorted by label yields a mix of labels.
BLOCKS_PER_SWEEP = 32
# Beyond this, a longer block saves a disk little and mixes the rows less.
MAX_BLOCK_BYTES = 1 << 20
SAMPLE_ROWS = 64


class Source(ABC):
    """Rows and their targets. With ``classes`` the targets are labels from 0; without, it is a regression.

    ``sample`` holds a few of the rows, ``rows`` is None when their number is unknown, and a source that is
    not ``repeatable`` can be read only once.
    """

    classes: int | None
    scale: float
    sample: Rows
    rows: int | None = None
    repeatable: bool = True

    @abstractmethod
    def blocks(self, sweep_rows: int, rng: np.random.Generator) -> Generator[Rows, None, None]:
        """Every row once, in checked blocks that share no memory with the source."""

    @property
    def row_bytes(self) -> float:
        return self.sample.nbytes / self.sample.size

    def problem(self, rows: Rows) -> Problem:
        """Rows of this source, for a trainer."""
        return problem_of(*rows, self.classes, scale=self.scale, check=False)


def block_order(blocks: int, per_sweep: int, rng: np.random.Generator) -> Iterator[NDArray[np.intp]]:
    """Sweeps from the file's start to its end, each taking one unread block at random from every stripe."""
    sweeps = -(-blocks // per_sweep)
    stripes = rng.permuted(np.arange(per_sweep * sweeps).reshape(per_sweep, sweeps), axis=1)
    return (sweep[sweep < blocks] for sweep in stripes.T)


class ArraySource(Source):
    """A memory-mapped array, or anything else that has a shape and gives its rows by slices."""

    def __init__(self, X: Any, y: Any, classes: int | None = None, scale: float = 1.0) -> None:
        X, y = (array.tocsr() if is_sparse(array) else array for array in (X, y))
        if len(X.shape) != 2 or not all(X.shape):
            raise ValueError(f"X must be a matrix with at least one row and column, not of shape {X.shape}")
        if y.shape[:1] != X.shape[:1]:
            raise ValueError(f"X has {X.shape[0]:,} rows, but the targets have shape {y.shape}")
        self._X, self._y = X, y
        self._held_out: NDArray[np.bool_] | None = None
        self.classes, self.scale = classes, scale
        self.rows = X.shape[0]
        self.sample = self._read(np.linspace(0, X.shape[0] - 1, min(X.shape[0], SAMPLE_ROWS), dtype=np.intp))

    def hold_out(self, indices: NDArray[np.intp]) -> Rows:
        """Read these rows into memory, and leave them out of every later pass."""
        self._held_out = np.zeros(self._X.shape[0], bool)
        self._held_out[indices] = True
        self.rows = int(np.count_nonzero(~self._held_out))
        return self._read(indices)

    def blocks(self, sweep_rows: int, rng: np.random.Generator) -> Generator[Rows, None, None]:
        total = self._X.shape[0]
        length = max(1, min(sweep_rows // BLOCKS_PER_SWEEP, int(MAX_BLOCK_BYTES / self.row_bytes)))
        for sweep in block_order(-(-total // length), sweep_rows // length, rng):
            numbers = (sweep[:, None] * length + np.arange(length)).ravel()
            numbers = numbers[numbers < total]
            if self._held_out is not None:
                numbers = numbers[~self._held_out[numbers]]
            if len(numbers):
                yield self._read(numbers)

    def _read(self, numbers: NDArray[np.intp]) -> Rows:
        return as_rows(read_rows(self._X, numbers), read_rows(self._y, numbers), self.classes, numbers)


class BatchSource(Source):
    """Pairs ``(X, y)`` in the order they come: a list, a loader, an iterator, or a function that returns one.

    ``encode`` turns a batch's targets into labels. The first batch is read at once, for its shape.
    """

    def __init__(
        self,
        batches: Iterable[Any] | Callable[[], Iterable[Any]],
        classes: int | None = None,
        scale: float = 1.0,
        encode: Callable[[Any], Any] | None = None,
    ) -> None:
        self._batches, self._encode = batches, encode
        self.classes, self.scale = classes, scale
        self.repeatable = not isinstance(batches, Iterator)
        self._begun: Generator[Rows, None, None] | None = self._read()
        self.sample = next(self._begun)

    def blocks(self, sweep_rows: int, rng: np.random.Generator) -> Generator[Rows, None, None]:
        begun, self._begun = self._begun, None
        if begun is not None:
            yield self.sample
        yield from begun or self._read()

    def _read(self) -> Generator[Rows, None, None]:
        empty = True
        batches = self._batches if isinstance(self._batches, Iterable) else self._batches()
        for number, batch in enumerate(batches, 1):
            try:
                block = self._checked(batch)
            except ValueError as error:
                raise ValueError(f"batch {number}: {error}") from error
            if block.size:
                empty = False
                yield block
        if empty:
            raise ValueError("the batches hold no rows, or have been read already")

    def _checked(self, batch: Any) -> Rows:
        if not isinstance(batch, tuple | list) or len(batch) != 2:
            raise ValueError(f"expected a pair (X, y), found {type(batch).__name__}")
        block = as_rows(batch[0], self._encode(batch[1]) if self._encode else batch[1], self.classes)
        if hasattr(self, "sample") and block.layout != self.sample.layout:
            raise ValueError(f"it has {block.layout}, but the first batch has {self.sample.layout}")
        return Rows(block.X.copy(), block.y.copy())  # Loaders refill their buffers.
