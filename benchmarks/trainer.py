"""Whole ``fit`` and ``predict`` calls against JAX, PyTorch and scikit-learn, on one core.

python -m benchmarks.trainer --data FOLDER              # the targets
python -m benchmarks.trainer --data FOLDER sweep        # other batches, widths and data; predict; memory
python -m benchmarks.trainer --data FOLDER 'mnist+*' --alone
"""

from __future__ import annotations

import argparse
import fnmatch
import functools
import itertools
import math
import os
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmarks import resident

if TYPE_CHECKING:
    from benchmarks.trainer_peers import Data, Job

PAPER = (100, 100, 100)
NEVER_SLOWER = 1 / 1.15
COLUMNS = ("case", "swsgd", "against", "result", "target", "verdict", "held-out quality")


@dataclass(frozen=True)
class Case:
    """``rows`` and ``test_rows`` cut the data short; ``against`` names the comparison."""

    data: str
    target: float = NEVER_SLOWER
    against: str = "peers"
    hidden: tuple[int, ...] = PAPER
    optimizer: str = "adam"
    lr: float = 1e-3
    batch: int = 128
    window: int = 0
    epochs: int = 1
    rows: int | None = None
    test_rows: int | None = None


_CHEMBL = Case("chembl", 4, optimizer="sgd", lr=0.02, batch=256, epochs=5)
_LINEAR = Case("linear", 5, hidden=(), optimizer="sgd", lr=0.01, batch=32, epochs=10)
TARGETS = {
    **{f"mnist+{w}": Case("mnist", 2, window=w, epochs=2) for w in (0, 256)},
    **{f"mnist-float32+{w}": Case("mnist-float32", 2, window=w, epochs=2) for w in (0, 256)},
    "dense+0": Case("dense", 1.3, epochs=4),
    "dense+256": Case("dense", window=256, epochs=2),
    **{f"sgemm+{w}": Case("dense", 0.75, "sgemm", window=w, epochs=4) for w in (0, 256)},
    **{f"chembl+{w}": replace(_CHEMBL, window=w) for w in (0, 512)},
    "linear+0": _LINEAR,
    "old-row": replace(_LINEAR, target=0.2, against="window 0", window=32),
}
SWEEP = {
    **{
        f"{data}-batch-{batch}": Case(data, batch=batch, rows=min(30_720, 1000 * batch))
        for data in ("mnist", "dense")
        for batch in (1, 8, 32, 512, 2048)
    },
    **{
        f"{data}-width-{width}": Case(data, hidden=(width,) * 3, rows=rows)
        for data in ("mnist", "dense")
        for width, rows in ((10, 30_720), (32, 30_720), (256, 12_800), (1024, 2560))
    },
    **{f"{data}-softmax": Case(data, hidden=(), rows=30_720, epochs=3) for data in ("mnist", "dense")},
    "linear-jax": replace(_LINEAR, target=NEVER_SLOWER, against="JAX", epochs=3),
    **{f"fashion+{w}": Case("fashion", window=w, rows=30_720) for w in (0, 256)},
    **{
        f"predict-{data}-{rows}": Case(data, against="predict", rows=5120, test_rows=rows)
        for data in ("mnist", "dense")
        for rows in (1, 128, 10_000)
    },
    **{
        f"memory-{kind}": Case(kind, against="memory", window=256) for kind in ("float32", "uint8", "float64")
    },
}


def held_to_one_core() -> None:
    """Call before NumPy, JAX or PyTorch is imported: they size their thread pools then."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", JAX_PLATFORMS="cpu")


@functools.lru_cache(maxsize=1)
def data_set(name: str, options: tuple[Path | None, Path]) -> Data:
    import numpy as np

    from benchmarks.trainer_peers import Data
    from cachefit.data.loading import load
    from cachefit.data.workload import Workload

    folder, fashion = options
    if name in ("dense", "linear"):
        rng = np.random.default_rng(0)
        rows = 30_720 if name == "dense" else 65_536
        X = rng.standard_normal((rows + 10_000, 784), np.float32)
        scores = X @ rng.standard_normal((784, 10), np.float32) / np.float32(28)
        noisy = scores[:, 0] + 0.1 * rng.standard_normal(len(X), np.float32)
        y, classes = (scores.argmax(1), 10) if name == "dense" else (noisy, 0)
        return Data(X[:rows], y[:rows], X[rows:], y[rows:], classes)
    if name != "fashion" and folder is None:
        raise FileNotFoundError("give --data")
    if name == "chembl":
        features, targets = (f"{folder}/chembl/moleculeace-{n}.mm.gz" for n in ("compound-feat", "30targets"))
        loaded = load(Workload(data=features, labels=targets))
        cut = 112 * 256
        return Data(loaded.X[:cut], loaded.y[:cut], loaded.X[cut:], loaded.y[cut:])
    path = fashion if name == "fashion" else Path(f"{folder}/mnist")
    if not path.is_dir():
        raise FileNotFoundError(f"no folder {path}")
    loaded = load(Workload(data=str(path)))
    (X, y), (test_X, test_y) = ((np.array(X), y) for X, y in ((loaded.X, loaded.y), loaded.test))
    data = Data(X, y, test_X, test_y, loaded.classes, loaded.scale)
    if name == "mnist-float32":
        return replace(data, X=data.floats(X), test_X=data.floats(test_X), scale=1.0)
    return data


def quality(data: Data, predict: Callable[[Any], Any]) -> str:
    import numpy as np
    from scipy import sparse

    predicted, truth = predict(data.test_X), data.test_y
    if data.classes:
        return f"{np.mean(predicted == truth):.1%}"
    if sparse.issparse(truth):
        predicted, truth = predicted[truth.tocoo().coords], truth.tocoo().data
    return f"RMSE {np.sqrt(np.mean((predicted - truth) ** 2)):.3f}"


def race(calls: dict[str, Callable[[], Any]], rounds: int) -> tuple[dict[str, float], dict[str, Any]]:
    """Median seconds over interleaved rounds, and results. A peer far behind the fastest runs only once."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    results = {}
    for _ in range(rounds):
        for name, call in calls.items():
            peers = [min(times) for peer, times in samples.items() if times and peer != "swsgd"]
            if name == "swsgd" or not samples[name] or min(samples[name]) < 1.3 * min(peers):
                began = time.perf_counter()
                results[name] = call()
                samples[name].append(time.perf_counter() - began)
    return {name: statistics.median(times) for name, times in samples.items()}, results


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def against_peers(case: Case, job: Job, options: argparse.Namespace) -> list[str]:
    from benchmarks import trainer_peers as peers

    contenders = {"JAX": peers.jax_scan, "PyTorch": peers.torch_dense, "scikit-learn": peers.sklearn_mlp}
    if case.against == "JAX":
        contenders = {"JAX": peers.jax_scan}
    elif case.data == "chembl":
        contenders = {"PyTorch EmbeddingBag": peers.torch_embedding_bag}
    elif case.data == "linear":
        contenders = {"SGDRegressor": peers.sklearn_sgd}
    contenders = {"swsgd": peers.swsgd_estimator} | ({} if options.alone else contenders)
    calls = {name: prepare(job) for name, prepare in contenders.items()}
    seconds, predictors = race(calls, 1 if case.against == "predict" else options.rounds)
    count, unit = job.steps, "step"
    if case.against == "predict":
        X, count, unit = job.data.test_X[: case.test_rows], max(3, 20_000 // (case.test_rows + 20)), "call"
        for predict in predictors.values():
            predict(X)
        calls = {name: lambda p=p: [p(X) for _ in range(count)] for name, p in predictors.items()}
        seconds, _ = race(calls, options.rounds)
    ours = seconds.pop("swsgd")
    ratio = min(seconds.values(), default=math.nan) / ours
    return [
        f"{ours / count * 1e6:,.1f} µs a {unit}",
        ", ".join(f"{name} {peer / count * 1e6:,.1f}" for name, peer in seconds.items()),
        *([f"{ratio:.2f}x", f"{case.target:.2g}x", verdict(ratio >= case.target)] if seconds else [""] * 3),
        " / ".join(quality(job.data, predict) for predict in predictors.values()),
    ]


def against_sgemm(case: Case, job: Job, options: argparse.Namespace) -> list[str]:
    import numpy as np

    from benchmarks.trainer_peers import swsgd_estimator

    A, B, C = np.ones((3, 3072, 3072), np.float32)
    calls = {"swsgd": swsgd_estimator(job), "sgemm": lambda: np.matmul(A, B, out=C)}
    seconds, results = race(calls, options.rounds)
    # Three products for each layer, but no gradient for the input.
    weights = [inputs * outputs for inputs, outputs in itertools.pairwise(job.widths)]
    ours = 2 * (3 * sum(weights) - weights[0]) * (job.batch + job.window) * job.steps / seconds["swsgd"]
    limit = 2 * len(A) ** 3 / seconds["sgemm"]
    return [
        f"{ours / 1e9:.1f} GFLOP/s",
        f"OpenBLAS sgemm {limit / 1e9:.1f}",
        f"{ours / limit:.0%}",
        f"{case.target:.0%}",
        verdict(ours / limit >= case.target),
        quality(job.data, results["swsgd"]),
    ]


def against_window_0(case: Case, job: Job, options: argparse.Namespace) -> list[str]:
    from benchmarks.trainer_peers import swsgd_estimator

    calls = {"swsgd": swsgd_estimator(job), "plain": swsgd_estimator(replace(job, window=0))}
    seconds, results = race(calls, 3 * options.rounds)
    share = (seconds["swsgd"] / seconds["plain"] - 1) * job.batch / job.window
    return [
        f"{seconds['swsgd'] / job.steps * 1e6:,.1f} µs a step",
        f"window 0 {seconds['plain'] / job.steps * 1e6:,.1f}",
        f"{share:.2f} of a new row",
        f"at most {case.target}",
        verdict(share <= case.target),
        " / ".join(quality(job.data, predict) for predict in results.values()),
    ]


def memory_of_fit(case: Case) -> list[str]:
    """A copy of X, even in bytes, would add 45 MiB."""
    import numpy as np

    from swsgd import Problem, Settings, SWSGDClassifier, Trainer

    rng = np.random.default_rng(0)
    X, y = rng.integers(1, 4, (60_000, 784), np.uint8).astype(case.data), rng.integers(0, 10, 60_000)
    estimator = SWSGDClassifier(case.hidden, window=case.window, max_iter=1)
    SWSGDClassifier((), max_iter=1).fit(X[:100], y[:100]).predict(X[:100])
    before = resident.reset_peak()
    estimator.fit(X, y).predict(X)
    growth = resident.peak_bytes() - before
    budget = Trainer(Problem.classification(X, y, 10), Settings(case.hidden, window=case.window)).budget()
    limit = sum(budget.values()) + (12 << 20)
    return [
        f"{growth / 2**20:.1f} MiB more at the peak",
        f"X {X.nbytes / 2**20:.0f} MiB; model, state and window {sum(budget.values()) / 2**20:.1f}",
        f"{growth / X.nbytes:.1%} of X",
        f"at most {limit / 2**20:.1f} MiB",
        verdict(growth <= limit),
        "",
    ]


def measured(case: Case, options: argparse.Namespace) -> list[str]:
    if case.against == "memory":
        return list(resident.in_new_process(memory_of_fit, case))
    from benchmarks.trainer_peers import Job

    try:
        data = data_set(case.data, (options.data, options.fashion))
    except FileNotFoundError as error:
        return [f"not measured: {error}", "", "", "", "", ""]
    data = replace(data, X=data.X[: case.rows], y=data.y[: case.rows])
    job = Job(data, case.hidden, case.optimizer, case.lr, case.batch, case.window, case.epochs)
    compare = {"sgemm": against_sgemm, "window 0": against_window_0}.get(case.against, against_peers)
    return compare(case, job, options)


def selected(patterns: list[str]) -> Iterator[tuple[str, Case]]:
    for group, cases in (("targets", TARGETS), ("sweep", SWEEP)):
        for name, case in cases.items():
            if group in patterns or any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
                yield name, case


def main() -> None:
    parser = argparse.ArgumentParser(description="Time swsgd against its peers on one core.")
    names = ", ".join([*TARGETS, *SWEEP])
    parser.add_argument("cases", nargs="*", default=["targets"], help=f"targets, sweep, or globs of: {names}")
    parser.add_argument("--data", type=Path, help="the folder that holds mnist/ and chembl/")
    parser.add_argument("--fashion", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--rounds", type=int, default=3, help="timings of each contender")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    options = parser.parse_args()
    if not (cases := dict(selected(options.cases))):
        parser.error(f"no such case; use targets, sweep, or globs of: {names}")
    held_to_one_core()
    print("|", " | ".join(COLUMNS), "|\n" + "| --- " * len(COLUMNS) + "|")
    for name, case in cases.items():
        print("|", " | ".join([name, *measured(case, options)]), "|", flush=True)


if __name__ == "__main__":
    main()
