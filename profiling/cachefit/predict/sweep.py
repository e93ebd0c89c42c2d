"""Chooses the windows of a profile: a few small ones, and one on each side of every cache size."""

from dataclasses import replace

from cachefit.predict.estimate import rows_with_room
from cachefit.predict.fit import model_bytes, step_budget
from cachefit.predict.search import last_before_failure
from memsim import Cache, Hierarchy
from swsgd import Problem, Settings
from swsgd.trace import Tracer

INSIDE, OUTSIDE = 0.65, 1.3
WIDEST_GAP = 12


def default_windows(problem: Problem, settings: Settings, hierarchy: Hierarchy) -> list[int]:
    """Multiples of the batch in ascending order, from byte counts. The data's size may cut them short."""
    tracer = Tracer(problem, replace(settings, window=0))
    most = problem.rows // tracer.batch - 1
    chosen = {0, 1, 2}
    for level in hierarchy.data_levels:
        if filling := batches_to_fill(problem, settings, level, tracer):
            chosen |= {int(INSIDE * filling), max(filling + 1, round(OUTSIDE * filling))}
    ordered = sorted({min(batches, most) for batches in chosen})
    for below, above in zip(ordered[1:], ordered[2:], strict=False):
        if above > WIDEST_GAP * below:
            ordered.append(round((below * above) ** 0.5))
    return sorted(batches * tracer.batch for batches in ordered)


def batches_to_fill(problem: Problem, settings: Settings, level: Cache, tracer: Tracer) -> int:
    batch = tracer.batch

    def budget(batches: int) -> dict[str, int]:
        return step_budget(problem, settings, batches * batch, level, None)

    model = model_bytes(budget(0))
    if not problem.sparse:
        return (
            rows_with_room(level.size, model, tracer.row_bytes, problem.nbytes / problem.rows, batch) // batch
        )
    most = problem.rows // batch - 1
    return last_before_failure(lambda n: sum(budget(n).values()) <= level.size, level.size // model, most)
