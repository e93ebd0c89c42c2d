"""Feeds the trainer's trace to the simulator: step for step, or a sample of an epoch."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from memsim import Hierarchy, Result, Simulator
from swsgd import Problem, Settings
from swsgd.trace import REGIONS, Tracer

EPOCH_SAMPLES = 8
STEPS_PER_SAMPLE = 2
"""Steps go through the window in alternate directions, so they are counted in pairs."""
HISTORY = 3
"""New rows of this many times the caches' size leave nothing in them of what came before."""


@dataclass(frozen=True)
class Counted:
    """Simulation results that together cover ``steps`` steps, and the tiles' work in those."""

    results: list[Result]
    steps: int
    work: Counter[str]

    def __add__(self, other: "Counted") -> "Counted":
        return Counted(self.results + other.results, self.steps + other.steps, self.work + other.work)

    def mean(self, level: str, field: str = "misses", region: str | None = None) -> float:
        """One of a level's counts per step, for all regions or for one."""
        counts = [result[level].regions[region] if region else result[level] for result in self.results]
        return sum(int(getattr(count, field)) for count in counts) / self.steps


class Replay:
    """A traced trainer and the caches under it. ``options`` are the simulator's."""

    def __init__(
        self, problem: Problem, settings: Settings, hierarchy: Hierarchy, variant: str | None, **options: bool
    ) -> None:
        self.tracer = Tracer(problem, settings, variant)
        self.simulator = Simulator(hierarchy, regions=REGIONS, **options)
        self.line_bytes = hierarchy.data_levels[-1].line
        self._cached_bytes = sum(level.size for level in hierarchy.data_levels)

    def after_settling(self, warmup: int, steps: int, *, coarse_warmup: bool = False) -> Counted:
        """The steps that a measurement counts, from the same starting state."""
        self._feed(self.tracer.settle())
        self._feed(self.tracer.steps(warmup, coarse=coarse_warmup))
        return self.count(steps)

    def over_an_epoch(self, samples: int = EPOCH_SAMPLES, *, coarse: bool = False) -> Counted:
        """Full steps spread evenly through an epoch after the first.

        Between samples only the new rows are simulated. Every step touches all else, so one step before
        each sample gives the caches back the content and order that they would have had.
        """
        tracer = self.tracer
        full_steps = tracer.problem.rows // tracer.batch
        first = tracer.steps_per_epoch * (1 + (tracer.window >= tracer.problem.rows - 2 * tracer.batch))
        if full_steps <= samples * (STEPS_PER_SAMPLE + 1):
            spans = [(first, full_steps)]
        else:
            middles = (full_steps * (sample + 0.5) / samples for sample in range(samples))
            spans = [(first + round(middle - STEPS_PER_SAMPLE / 2), STEPS_PER_SAMPLE) for middle in middles]
        counted = Counted([], 0, Counter())
        for start, steps in spans:
            if start > tracer.steps_done:
                self._fast_forward(start - 1 - tracer.steps_done)
                self._feed(tracer.steps(1, coarse=True))
            counted += self.count(steps, coarse=coarse)
        return counted

    def count(self, steps: int, *, coarse: bool = False) -> Counted:
        self.simulator.reset_counts()
        self.tracer.work()
        self._feed(self.tracer.steps(steps, coarse=coarse))
        return Counted([self.simulator.result()], steps, Counter(self.tracer.work()))

    def _fast_forward(self, steps: int) -> None:
        batch_bytes = self.tracer.batch * self.tracer.problem.nbytes / self.tracer.problem.rows
        remembered = min(steps, math.ceil(HISTORY * self._cached_bytes / batch_bytes))
        self.tracer.skip(steps - remembered)
        self._feed(self.tracer.steps(remembered, loads_only=True))

    def _feed(self, chunks: Iterable[NDArray[Any]]) -> None:
        for records in chunks:
            self.simulator.feed_records(records)
