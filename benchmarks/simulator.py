"""memsim against pycachesim and wc, and its memory on long traces: python -m benchmarks.simulator"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import cachesim
import numpy as np

import memsim
from benchmarks import simulator_traces as traces
from memsim import Cache, Hierarchy

LEVELS = [Cache("L1", 32 << 10, 8), Cache("L2", 1 << 20, 8), Cache("L3", 32 << 20, 16)]
LRU = Hierarchy(LEVELS)
POLICIES = {
    "FIFO": {"policy": "fifo"},
    "tree-PLRU": {"policy": "plru"},
    "SRRIP": {"policy": "srrip"},
    "random": {"policy": "random"},
    "write-back": {},
    "write-back, no allocation": {"allocate": False},
    "write-through": {"write": "through"},
    "write-through, no allocation": {"write": "through", "allocate": False},
}
MEMORY_PROBE = """
import sys, numpy, memsim
addresses = 64 * numpy.random.default_rng(0).zipf(1.2, 10**6).astype("u8") % (64 << 20)
simulator = memsim.Simulator(memsim.preset("westmere").for_cachegrind(), curve=True)
for done in range(1, 1001):
    simulator.feed(addresses)
    if done in (10, 100, 1000):
        assert simulator.result().references == done * 10**6
        print(*[line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")])
"""


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.thread_time() + children.ru_utime + children.ru_stime


def race(*runs: Callable[[], object], rounds: int) -> tuple[list[float], list[object]]:
    """Each run's best processor time, taken in turns, and its result."""
    best, results = [float("inf")] * len(runs), [None] * len(runs)
    for _ in range(rounds):
        for index, run in enumerate(runs):
            start = cpu_seconds()
            results[index] = run()
            best[index] = min(best[index], cpu_seconds() - start)
    return best, results


def peer_misses(levels: list[Cache], addresses: list[int]) -> list[int]:
    """pycachesim at its best: one call, on a ready list."""
    memory, caches = cachesim.MainMemory(), []
    for level in reversed(levels):
        below = caches[0] if caches else None
        caches.insert(
            0,
            cachesim.Cache(
                level.name,
                level.sets,
                level.ways,
                level.line,
                "LRU",
                True,
                True,
                load_from=below,
                store_to=below,
            ),
        )
    memory.load_to(caches[-1])
    memory.store_from(caches[-1])
    cachesim.CacheSimulator(caches[0], memory).load(addresses, length=1)
    return [cache.stats()["MISS_count"] for cache in caches]


def our_misses(hierarchy: Hierarchy, addresses: np.ndarray, writes: np.ndarray | None = None) -> list[int]:
    return [level.misses for level in memsim.simulate(hierarchy, addresses, writes=writes).levels.values()]


def table(title: str, headings: list[str], rows: list[list[str]]) -> None:
    print(f"\n{title}\n")
    for row in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(row)} |", flush=True)


def judged(ratio: float, target: float) -> list[str]:
    return [f"{ratio:.1f}x", f"{target:g}x", "met" if ratio >= target else "MISSED"]


def lru(addresses: dict[str, np.ndarray], rounds: int) -> None:
    rows, ratios = [], []
    for name, trace in addresses.items():
        runs = partial(peer_misses, LEVELS, trace.tolist()), partial(our_misses, LRU, trace)
        (peer, ours), (expected, found) = race(*runs, rounds=rounds)
        assert found == expected, f"{name}: memsim missed {found}, pycachesim {expected}"
        ratios.append(peer / ours)
        rows.append([name, *(f"{len(trace) / t / 1e6:.1f}" for t in (peer, ours)), *judged(peer / ours, 4)])
    rows.append(["geometric mean", "", "", *judged(geometric_mean(ratios), 10)])
    title = "Three LRU levels, million loads a second, with equal misses at every level"
    table(title, ["trace", "pycachesim", "memsim", "ratio", "target", "verdict"], rows)


def policies(addresses: dict[str, np.ndarray], rounds: int) -> None:
    hierarchies = [Hierarchy([Cache(c.name, *c.shape, **o) for c in LEVELS]) for o in POLICIES.values()]
    ratios = []
    for trace in (trace[: len(trace) // 2] for trace in addresses.values()):
        writes = np.random.default_rng(0).random(len(trace)) < 1 / 3
        runs = [partial(our_misses, hierarchy, trace, writes) for hierarchy in hierarchies]
        (peer, *ours), _ = race(partial(peer_misses, LEVELS, trace.tolist()), *runs, rounds=rounds)
        ratios.append([peer / seconds for seconds in ours])
    rows = [
        [name, f"{geometric_mean(column):.1f}x", list(addresses)[np.argmin(column)], *judged(min(column), 1)]
        for name, column in zip(POLICIES, zip(*ratios, strict=True), strict=True)
    ]
    title = "Each policy at all three levels, a third of the accesses writes, against pycachesim's LRU loads"
    table(title, ["policy", "geometric mean", "worst trace", "ratio there", "target", "verdict"], rows)


def curve(addresses: dict[str, np.ndarray], rounds: int) -> None:
    def two_sizes(trace: list[int]) -> None:
        for level in LEVELS[:2]:
            peer_misses([level], trace)

    rows = []
    for name, trace in addresses.items():
        runs = partial(two_sizes, trace.tolist()), partial(memsim.miss_curve, trace)
        (peer, ours), (_, found) = race(*runs, rounds=rounds)
        assert [found.misses(4096)] == peer_misses([Cache("full", 4096, 64)], trace.tolist())
        rows.append([name, f"{peer * 1e3:.0f}", f"{ours * 1e3:.0f}", *judged(peer / ours, 1)])
    title = "The exact curve against pycachesim on two single 8-way levels (32 KiB and 1 MiB), milliseconds"
    table(title, ["trace", "pycachesim, two sizes", "memsim, every size", "ratio", "target", "verdict"], rows)


def text(trace: Path, rounds: int) -> None:
    rows, split = [], LRU.for_cachegrind()
    cases = [(name, path, LRU) for name, path in traces.write_other_formats(trace).items()]
    cases += [("Lackey, Cachegrind's rules", trace, split), ("Lackey, zen4", trace, memsim.preset("zen4"))]
    for name, path, hierarchy in cases:
        options = {"env": os.environ | {"LC_ALL": "C"}, "check": True, "capture_output": True}
        runs = (
            partial(subprocess.run, ["wc", "-w", path], **options),
            partial(memsim.simulate_trace, [hierarchy], path),
        )
        (peer, ours), _ = race(*runs, rounds=rounds)
        speeds = [f"{path.stat().st_size / seconds / 1e6:.0f}" for seconds in (peer, ours)]
        rows.append([name, *speeds, *judged(peer / ours, 0.5)])
    title = "A text trace from file to result, MB a second"
    table(title, ["trace", "`LC_ALL=C wc -w`", "memsim", "ratio", "target", "verdict"], rows)


def memory() -> None:
    output = subprocess.run([sys.executable, "-c", MEMORY_PROBE], check=True, capture_output=True).stdout
    peaks = [int(kib) / 1024 for kib in output.split()]
    verdict = "met" if peaks[-1] <= 1.02 * peaks[0] else "MISSED"
    title = "Peak resident MiB of the whole process, miss curve included, over a fixed footprint"
    headings = ["10^7 accesses", "10^8", "10^9", "target", "verdict"]
    table(title, headings, [[*(f"{peak:.1f}" for peak in peaks), "flat, within 2%", verdict]])


def main() -> None:
    parts = ["lru", "policies", "curve", "text", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--length", type=int, default=4_000_000, help="accesses in each trace")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--lackey", type=Path, help="a Lackey trace to use instead of recording one")
    options = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "real.trace")
        if options.lackey:
            trace.symlink_to(options.lackey.resolve())
        else:
            traces.record_lackey(trace, 15 * options.length)
        addresses = traces.synthetic(options.length) | {"Lackey": traces.lackey_addresses(trace)}
        runs = {part.__name__: partial(part, addresses, options.rounds) for part in (lru, policies, curve)}
        runs |= {"text": partial(text, trace, options.rounds), "memory": memory}
        for part in options.only:
            runs[part]()


if __name__ == "__main__":
    main()
