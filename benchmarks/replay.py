"""The simulator's speed on the paper's network, against Cachegrind's on the kernels without FMA."""

import os
import resource
import statistics
import time
from collections.abc import Callable, Iterator

from benchmarks import model_cases as shared
from benchmarks.model_cases import Case
from cachefit.predict.misses import predict_epoch
from cachefit.predict.replay import Replay
from cachefit.wording import seconds
from swsgd import Settings
from swsgd.variants import valgrind_variant

CASES = [Case("mnist", Settings(), "32M"), Case("mnist", Settings(window=256), "4M")]
REPLAYED_STEPS = 40


def cpu_seconds(action: Callable[[], object]) -> float:
    """Of this process and its children."""

    def used() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    action()
    return used() - before


def compare(case: Case, options) -> Iterator[list[str]]:
    run = shared.problem(case.data, options.data), case.settings, case.hierarchy
    name, variant = f"128 + {case.settings.window}, LL of {case.last_level}", valgrind_variant()
    epoch, measured = -(-run[0].rows // case.settings.batch), []
    start_up = cpu_seconds(lambda: shared.under_cachegrind(*run, 0, 1))
    two_epochs = cpu_seconds(lambda: measured.append(shared.under_cachegrind(*run, epoch, epoch)))
    their_step = (two_epochs - start_up) / (2 * epoch - 1)

    replay = Replay(*run, variant)
    replay.after_settling(2, 2)
    our_step = (
        statistics.median(cpu_seconds(lambda: replay.count(REPLAYED_STEPS)) for _ in range(5))
        / REPLAYED_STEPS
    )
    ratio = their_step / our_step
    yield [
        f"a step, {name}",
        seconds(our_step),
        seconds(their_step),
        f"{ratio:.1f}x",
        "10x",
        shared.verdict(ratio >= 10),
    ]

    # Our time includes getting through the first epoch; Cachegrind's is for the counted one alone.
    ours = statistics.median(cpu_seconds(lambda: predict_epoch(*run, variant=variant)) for _ in range(3))
    ratio = their_step * epoch / ours
    error = predict_epoch(*run, variant=variant).ll_misses / measured[0].ll_misses - 1
    result, met = f"{ratio:.0f}x, LL misses {error:+.1%}", ratio >= 100 and abs(error) <= 0.05
    yield [
        f"the second epoch, {name}",
        seconds(ours),
        seconds(their_step * epoch),
        result,
        "100x, 5%",
        shared.verdict(met),
    ]


def main() -> None:
    parser = shared.arguments(__doc__)
    parser.add_argument("patterns", nargs="*")
    options = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    rows = (row for case in shared.chosen(CASES, options.patterns) for row in compare(case, options))
    shared.print_rows(("case", "cachefit", "Cachegrind", "result", "target", "verdict"), rows)


if __name__ == "__main__":
    main()
