"""Finds what a unit of each tile's work costs, and what a line from each level adds to it."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from cachefit.measure.calibration_timing import TimedTrainer
from cachefit.measure.calibration_workloads import Workloads
from cachefit.predict.results import LevelSpeed
from cachefit.predict.runtime import Demand, demand_of, effective_hierarchy
from memsim import Hierarchy
from swsgd import Problem, Settings
from swsgd.variants import choose_variant

FEWEST_WORKLOADS = 21
GROUP = 7
ROUNDS = 3


@dataclass(frozen=True)
class Costs:
    reference_seconds: float
    kernel_seconds: dict[str, float]
    waiting_seconds: dict[str, float]


def reference_trainer() -> TimedTrainer:
    """A small network whose data stays in cache. It slows as every other does when the core is shared."""
    X = np.ones((150, 120), np.float32)
    problem = Problem.classification(X, np.arange(len(X)) % 7, 7)
    return TimedTrainer(problem, Settings(hidden=(72, 56), batch=75))


def reference_seconds() -> float:
    reference = reference_trainer()
    for _ in range(15):
        reference.visit()
    return statistics.median(reference.samples)


def probe_kernels(
    listed: Hierarchy,
    levels: Sequence[LevelSpeed],
    largest_bytes: int,
    seconds: float,
    progress: Callable[[float], object],
) -> Costs:
    begun = time.perf_counter()
    hierarchy = effective_hierarchy(listed, levels)
    reference = reference_trainer()
    demands: list[Demand] = []
    times: list[float] = []
    for problem, settings in Workloads([cache.size for cache in hierarchy.data_levels], largest_bytes):
        demands.append(demand_of(problem, settings, hierarchy, levels, choose_variant()))
        trainer = TimedTrainer(problem, settings)
        for _ in range(ROUNDS):
            trainer.visit()
        reference.visit()
        times.append(statistics.median(trainer.samples))
        progress((time.perf_counter() - begun) / seconds)
        if len(times) >= FEWEST_WORKLOADS and time.perf_counter() - begun > seconds:
            break
    from scipy.optimize import nnls

    work = sorted({name for demand in demands for name in demand.work})
    lines = sorted({name for demand in demands for name in demand.lines})
    A = np.array([[d.work.get(n, 0) for n in work] + [d.lines.get(n, 0) for n in lines] for d in demands])
    x = nnls(A / np.array(times)[:, None] * 1e-9, np.ones(len(times)), maxiter=10000)[0] * 1e-9
    return Costs(
        statistics.median(reference.samples),
        dict(zip(work, x.tolist())),
        dict(zip(lines, x[len(work) :].tolist())),
    )
