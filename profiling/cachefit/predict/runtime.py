"""Seconds per step, from the kernels' in-cache costs and the simulated traffic, as in the ECM model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from cachefit.predict.replay import Replay
from cachefit.predict.results import ARITHMETIC, MEMORY, Calibration, LevelSpeed, TimePrediction
from memsim import Hierarchy
from swsgd import Problem, Settings
from swsgd.trace import REGIONS

SAMPLED_ROWS = 1024
MOST_SAMPLES = 4


@dataclass(frozen=True)
class Demand:
    """What a step asks of the machine: units of tile work, and lines by the level that serves them."""

    work: dict[str, float]
    lines: dict[str, float]


def predict_time(
    problem: Problem, settings: Settings, hierarchy: Hierarchy, calibration: Calibration
) -> TimePrediction:
    """A step on the calibrated core, whose caches as listed are ``hierarchy``."""
    return predict_time_on(problem, settings, effective_hierarchy(hierarchy, calibration.levels), calibration)


def predict_time_on(
    problem: Problem, settings: Settings, hierarchy: Hierarchy, calibration: Calibration
) -> TimePrediction:
    """A step on the calibrated core, were its caches of exactly these sizes."""
    demand = demand_of(problem, settings, hierarchy, calibration.levels, calibration.key.variant)
    return combine(demand, calibration.kernel_seconds, calibration.waiting_seconds, calibration.levels)


def effective_hierarchy(listed: Hierarchy, levels: Sequence[LevelSpeed]) -> Hierarchy:
    """Each level cut down to the whole sets that timing showed the process to have."""
    effective = {level.name: level.effective_bytes for level in levels}
    for cache in listed.data_levels:
        set_bytes = cache.ways * cache.line
        size = min(cache.size, effective.get(cache.name) or cache.size)
        listed = listed.changed(cache.name, size=max(1, size // set_bytes) * set_bytes)
    return listed


def demand_of(
    problem: Problem, settings: Settings, hierarchy: Hierarchy, speeds: Sequence[LevelSpeed], variant: str
) -> Demand:
    replay = Replay(problem, settings, hierarchy, variant)
    rows = replay.tracer.batch + replay.tracer.window
    counted = replay.over_an_epoch(max(1, min(SAMPLED_ROWS // rows, MOST_SAMPLES)), coarse=True)
    lines: dict[str, float] = {}
    caches = hierarchy.data_levels
    for region in REGIONS:
        missed = [counted.mean(cache.name, region=region) * cache.line / 64 for cache in caches]
        for server, (arrived, passed_on) in zip(
            _servers(len(caches), speeds), pairwise([*missed, 0]), strict=True
        ):
            key = f"{server}.{replay.tracer.form}.{region}"
            lines[key] = lines.get(key, 0) + max(0, arrived - passed_on)
    return Demand({name: count / counted.steps for name, count in counted.work.items()}, lines)


def _servers(caches: int, speeds: Sequence[LevelSpeed]) -> list[str]:
    """The calibrated level that stands for each level after the first. The last stands for the last."""
    *inner, last = [level.name for level in speeds[:-1]]
    middle = [(inner[depth:] or [last])[0] for depth in range(1, caches - 1)]
    return [*middle, *[last] * (caches > 1), MEMORY]


def combine(
    demand: Demand,
    kernel_seconds: Mapping[str, float],
    line_seconds: Mapping[str, float],
    levels: Sequence[LevelSpeed],
) -> TimePrediction:
    arithmetic = sum(kernel_seconds.get(name, 0) * count for name, count in demand.work.items())
    waiting = {level.name: 0.0 for level in levels[1:]}
    for key, lines in demand.lines.items():
        server = key.partition(".")[0]
        waiting[server] = waiting.get(server, 0) + lines * line_seconds.get(key, 0)
    parts = {ARITHMETIC: arithmetic, **waiting}
    return TimePrediction(sum(parts.values()), arithmetic, waiting, max(parts, key=parts.__getitem__))
