"""Cells: pieces of work that are stored when they finish, and never done twice."""

import hashlib
import os
import sys
import typing
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Generic, Protocol, Self, TypeVar

from cachefit.suite.build import build_digest
from cachefit.suite.execution import Execution
from cachefit.suite.local import LocalWorkers
from cachefit.suite.messages import Failure, Reply, Request, pack, unpack
from cachefit.suite.store import CellStore

Result = TypeVar("Result", covariant=True)
Progress = Callable[[str, float, float], None]
"""Called with a task's name, how much of it is done, and its total."""

NODE_CHECK_SECONDS = 5


@dataclass(frozen=True)
class Cell(Generic[Result]):
    """``function(spec)``. The function is at module level, and its annotations give both types.

    ``inputs`` names what else the result depends on, such as the digest of a data set. A ``timed`` cell
    has its node to itself, and runs on ``node`` while that one is there. ``cost`` is a guess, in any unit:
    it weights the progress bar, and costly cells start first.
    """

    function: Callable[[Any], Result]
    spec: object
    inputs: str = ""
    label: str = ""
    timed: bool = False
    node: str | None = None
    cost: float = 1.0
    stored: bool = True

    @property
    def module(self) -> str:
        spec = sys.modules[self.function.__module__].__spec__
        return spec.name if spec else self.function.__module__

    @property
    def key(self) -> str:
        code = (build_digest(), os.environ.get("SWSGD_VARIANT"), self.module, self.function.__name__)
        return hashlib.sha256(pack((code, self.spec, self.inputs, self.node))).hexdigest()[:32]


@dataclass(frozen=True)
class Outcome(Generic[Result]):
    """A cell's result or failure, with where and when it ran. ``reused`` means by an earlier command."""

    label: str
    value: Result | Failure
    node: str
    finished: datetime
    seconds: float
    reused: bool

    @property
    def error(self) -> str | None:
        if not isinstance(self.value, Failure):
            return None
        return f"{self.label} failed on {self.node}: {self.value.message}\n{self.value.stderr}".strip()

    def result(self) -> Result:
        """The result; raises ValueError if the cell met bad input, and RuntimeError if it failed."""
        if not isinstance(self.value, Failure):
            return self.value
        raise ValueError(self.value.message) if self.value.bad_input else RuntimeError(self.error)


class Workers(Protocol):
    def nodes(self) -> list[str]:
        """The host names on offer. Waits while there is none, and raises when none will come."""

    def submit(self, request: Request, node: str | None) -> Future[Reply]: ...

    def close(self) -> None: ...


class CellRunner:
    """Runs cells and keeps them in ``folder``, or nowhere if that is None. Use it in a ``with`` block."""

    def __init__(
        self,
        folder: str | os.PathLike[str] | None,
        execution: Execution | None = None,
        progress: Progress | None = None,
    ) -> None:
        self._execution = execution or Execution()
        self._progress = progress or (lambda task, done, total: None)
        self._workers: Workers | None = None
        self._fresh: set[str] = set()
        self._store = None
        if folder is not None:
            waiting = f"Waiting for another run in {folder}"
            self._store = CellStore(Path(folder), on_wait=lambda: self._progress(waiting, 0, 1))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            if self._workers:
                self._workers.close()
        finally:
            if self._store:
                self._store.close()

    def results(self, cells: Iterable[Cell[Result]], task: str = "Cells") -> list[Result]:
        """Like `run`, but raises the first failure, after the other cells are done and stored."""
        return [outcome.result() for outcome in self.run(cells, task)]

    def run(self, cells: Iterable[Cell[Result]], task: str = "Cells") -> list[Outcome[Result]]:
        """The cells' outcomes in order. ``task`` names the progress bar; an empty name shows none."""
        keyed = [(cell.key, cell) for cell in cells]
        replies = {key: reply for key, cell in keyed if (reply := self._stored(key, cell))}
        missing = {key: cell for key, cell in keyed if key not in replies}
        queue = sorted(missing.items(), key=lambda item: -item[1].cost)
        done, total = 0.0, sum(cell.cost for _, cell in queue)
        if queue and task:
            self._progress(task, done, total)
        for key, reply in self._compute(queue):
            cell = missing[key]
            if self._store and cell.stored and reply.failure is None:
                self._store.put(key, reply, timed=cell.timed)
            replies[key] = reply
            self._fresh.add(key)
            done += cell.cost
            if task:
                self._progress(task, total if len(missing.keys() - replies) == 0 else done, total)
        return [_outcome(cell, replies[key], reused=key not in self._fresh) for key, cell in keyed]

    def discard_timings(self) -> None:
        """Forget every timed cell. Call it once the results are delivered: the next run measures afresh."""
        if self._store:
            self._store.discard_timings()

    def _stored(self, key: str, cell: Cell[object]) -> Reply | None:
        return self._store.get(key, timed=cell.timed) if self._store and cell.stored else None

    def _compute(self, queue: Sequence[tuple[str, Cell[object]]]) -> Iterator[tuple[str, Reply]]:
        """First the cells that may share a node, all at once; then the timed ones, one to a node."""
        if not queue:
            return
        workers = self._started_workers()
        running: dict[Future[Reply], tuple[str, str | None]] = {
            workers.submit(self._request(cell), cell.node): (key, None)
            for key, cell in queue
            if not cell.timed
        }
        timed = {key: cell for key, cell in queue if cell.timed}
        while running or timed:
            nodes = workers.nodes()
            busy = {node for _, node in running.values()}
            for node in [] if None in busy else [node for node in nodes if node not in busy]:
                key = next(
                    (key for key, cell in timed.items() if cell.node == node or cell.node not in nodes), None
                )
                if key:
                    running[workers.submit(self._request(timed.pop(key)), node)] = key, node
            for future in wait(running, NODE_CHECK_SECONDS, FIRST_COMPLETED).done:
                yield running.pop(future)[0], _reply(future)

    def _request(self, cell: Cell[object]) -> Request:
        name, timeout = cell.function.__name__, self._execution.timeout
        return Request(cell.module, name, pack(cell.spec), str(Path.cwd()), build_digest(), timeout)

    def _started_workers(self) -> Workers:
        if self._workers is None and self._execution.is_local:
            self._workers = LocalWorkers(self._execution.jobs)
        elif self._workers is None:
            from cachefit.suite.cluster import ClusterWorkers

            self._workers = ClusterWorkers(self._execution, self._progress)
        return self._workers


def run_cells(
    cells: Iterable[Cell[Result]],
    folder: str | os.PathLike[str] | None,
    execution: Execution | None = None,
    progress: Progress | None = None,
    task: str = "Cells",
) -> list[Result]:
    """The results of one list of cells. For several in a row, a `CellRunner` keeps its workers."""
    with CellRunner(folder, execution, progress) as runner:
        return runner.results(cells, task)


def _reply(future: Future[Reply]) -> Reply:
    try:
        return future.result()
    except Exception as error:
        return Reply("a worker", datetime.now(UTC), 0, failure=Failure(str(error) or type(error).__name__))


def _outcome(cell: Cell[Result], reply: Reply, *, reused: bool) -> Outcome[Result]:
    result_type = typing.get_type_hints(cell.function)["return"]
    value = reply.failure or unpack(reply.result, result_type)
    label = cell.label or cell.function.__name__
    return Outcome(label, value, reply.node, reply.finished, reply.seconds, reused)
