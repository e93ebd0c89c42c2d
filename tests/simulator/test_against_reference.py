"""Random hierarchies and traces: every count of every engine equals the slow reference's."""

import itertools
import random
from typing import get_args

import msgspec
import numpy as np
import pytest

from memsim import Cache, Hierarchy, Kind, Simulator, Tlb, geometry
from memsim.accesses import RECORD
from memsim.engine.variants import AVAILABLE
from tests.simulator.reference import Reference

REGIONS = {"low": (0, 1000), "middle": (1500, 2**40)}
NAMES = [*REGIONS, "other"]
OPTIONS = {
    "policy": get_args(geometry.Policy),
    "write": get_args(geometry.Write),
    "allocate": (True, False),
    "inclusion": get_args(geometry.Inclusion),
    "prefetch": get_args(geometry.Prefetch),
    "physical": (False, True),
}


def random_cache(rng, name, line, unusual, **options):
    ways = rng.choice([1, 2, 3, 4, 8, 8, 11, 12, 16, 20, 32, 40, 70])
    sets = rng.choice([1, 2, 3, 4, 6, 8] if ways > 8 else [1, 2, 3, 4, 5, 8, 12, 16])
    line = rng.choice([8, 16, 64]) if rng.random() < unusual / 2 + 0.05 else line
    chosen = {option: rng.choice(values) for option, values in OPTIONS.items() if rng.random() < unusual}
    chosen |= {"prefetch_degree": rng.choice([None, 2, 3]), "physical": rng.random() < 0.15}
    return Cache(name, sets * ways * line, ways, line, **chosen | options)


def random_hierarchy(rng, unusual, counting="lines"):
    while True:
        line, page = rng.choice([16, 32]), rng.choice([128, 256])
        tlbs = [Tlb("T1", *rng.choice([(4, 2), (3, 3), (72, 72)])), Tlb("T2", 12, 4)][: rng.randrange(3)]
        try:
            levels = [random_cache(rng, f"L{n}", line, unusual) for n in range(rng.randint(1, 4))]
            if rng.random() < 0.3:
                levels[:1] = [random_cache(rng, h, line, unusual, holds=h) for h in ("data", "instructions")]
            return Hierarchy(levels, tlbs, page, rng.randrange(2**63), counting)
        except ValueError:
            continue


def random_addresses(rng, count):
    """Runs, repeats and jumps, near bases that differ in low bits, high bits or both."""
    bases = rng.choice([[0], [0, 2**20], [0, 2**32, 2**36], [0, 2**45, 2**63, 2**64 - 3000]])
    span, addresses = rng.choice([600, 3000, 12000]), []
    while len(addresses) < count:
        # The later bases come late, so that tags widen in a warm cache.
        start = rng.choice(bases[: 1 + 2 * len(bases) * len(addresses) // count]) + rng.randrange(span)
        if addresses and rng.random() < 0.4:
            start = rng.choice(addresses[-60:])
        step = rng.choice([0, 4, 16, 32, -32, 64])
        addresses += [(start + step * index) % 2**64 for index in range(rng.choice([1, 1, 2, 9]))]
    return addresses[:count]


def region_of(address):
    return next((n for n, (start, stop) in enumerate(REGIONS.values()) if start <= address < stop), 2)


def random_piece(rng, count, reference, labelled):
    """Plays a piece of trace to the reference, and returns a function that feeds it to a simulator."""
    addresses = random_addresses(rng, count)
    number = region_of if labelled else lambda address: 0
    form = rng.choice(["loads", "writes", "sized", "everything", "records"])
    if form == "records":
        choices = ([-40, 0, 96], [0, 1, 30, 64, 300], [0, 1, 1, 3], range(9), [0, 1])
        records = [(a, *map(rng.choice, choices), number(a)) for a in addresses[: count // 5]]
        for record in records:
            reference.record(*record)
        return lambda simulator: simulator.feed_records(np.array(records, RECORD))
    weights = [40, 25, 20, 10, 1, 1] if form == "everything" else [2, 1, 0, 0, 0, 0]
    kinds = None if form == "loads" else rng.choices(list(Kind), weights, k=count)
    sizes = None
    if form in ("sized", "everything"):
        sizes = [rng.choice([1, 4, 8, 40] + [0] * (kind >= Kind.COPY_BACK)) for kind in kinds]
    for i, address in enumerate(addresses):
        reference.access(address, sizes[i] if sizes else 1, kinds[i] if kinds else Kind.READ, number(address))
    return lambda simulator: simulator.feed(addresses, sizes, kinds)


def assert_equal_counts(result, reference, labelled, classified):
    assert result.references == reference.references.total()
    for level in reference.caches + reference.tlbs:
        found, expected = msgspec.to_builtins(result[level.cache.name]), level.counts
        classes, regions = found.pop("classes"), found.pop("regions")
        assert (classes is not None) == (classified and level in reference.caches)
        found |= classes or {}
        for total in ("accesses", "misses"):
            by_region = [expected[total, number] for number in range(len(NAMES))]
            expected[total] = sum(by_region)
            assert [counts[total] for counts in regions.values()] == by_region * labelled
        expected["hits"] = expected["accesses"] - expected["misses"]
        assert found == {name: expected[name] for name in found}, level.cache
    for lines in (0, 1, 2, 7, 30, 100, 10**6):
        assert result.curve.misses(lines * result.curve.line) == reference.curve_misses(lines)


def check(hierarchy, rng, monkeypatch, lengths):
    reference, labelled, classified = Reference(hierarchy), rng.random() < 0.5, rng.random() < 0.3
    feeds = [random_piece(rng, length, reference, labelled) for length in lengths]
    for variant in AVAILABLE:
        monkeypatch.setenv("MEMSIM_VARIANT", variant)
        simulator = Simulator(hierarchy, REGIONS if labelled else (), classify=classified, curve=True)
        for feed in feeds:
            simulator = simulator.copy()
            feed(simulator)
        assert_equal_counts(simulator.result(), reference, labelled, classified)


@pytest.mark.parametrize(
    ("unusual", "counting"), [(0, "lines"), (0.15, "lines"), (0.7, "lines"), (0, "cachegrind")]
)
def test_random_hierarchies(unusual, counting, monkeypatch):
    for seed in range(40):
        rng = random.Random(f"{unusual} {counting} {seed}")
        check(random_hierarchy(rng, unusual, counting), rng, monkeypatch, lengths=(100, 600, 100))


@pytest.mark.parametrize("policy", OPTIONS["policy"])
def test_every_combination_of_a_levels_options(policy, monkeypatch):
    checked = 0
    for values in itertools.product([policy], *list(OPTIONS.values())[1:]):
        options = dict(zip(OPTIONS, values, strict=True))
        if options["inclusion"] == "victim" and (options["prefetch"], options["write"]) != ("none", "back"):
            continue
        first = {} if options["inclusion"] == "victim" else options | {"inclusion": "non-inclusive"}
        levels = [Cache("A", 128, 2, 16, **first), Cache("B", 384, 4, 16, **options), Cache("C", 1024, 8, 16)]
        check(Hierarchy(levels, page=128), random.Random(str(values)), monkeypatch, lengths=(120, 120))
        checked += 1
    assert checked == 52
