"""What a simulation counted."""

from bisect import bisect_right
from collections.abc import Sequence

from msgspec import Struct

from memsim.sizes import parse_size


class RegionCounts(Struct, frozen=True):
    accesses: int
    misses: int


class MissClasses(Struct, frozen=True):
    """Misses of lines never seen, misses that a fully associative LRU level has too, and the rest."""

    compulsory: int
    capacity: int
    conflict: int


class LevelCounts(Struct, frozen=True):
    """One level's counts. Accesses, hits and misses are the program's: not write-backs, not prefetches."""

    accesses: int
    hits: int
    misses: int
    reads: int
    writes: int
    fetches: int
    read_misses: int
    write_misses: int
    fetch_misses: int
    evictions: int
    writebacks: int
    invalidations: int
    prefetches: int
    useful_prefetches: int
    wasted_prefetches: int
    prefetch_accesses: int
    prefetch_misses: int
    bytes_in: int
    bytes_out: int
    regions: dict[str, RegionCounts]
    classes: MissClasses | None

    @property
    def miss_rate(self) -> float:
        """Misses over this level's own accesses."""
        return self.misses / self.accesses if self.accesses else 0.0


class MissCurve(Struct, frozen=True):
    """The misses of a fully associative LRU cache of every size.

    A cache of ``step_lines[i]`` lines or more, up to the next step, has ``step_misses[i]`` misses.
    """

    line: int
    accesses: int
    compulsory: int
    step_lines: Sequence[int]
    step_misses: Sequence[int]

    def misses(self, size: int | str) -> int:
        steps = bisect_right(self.step_lines, parse_size(size) // self.line)
        return self.step_misses[steps - 1] if steps else self.accesses

    def points(self, per_octave: int = 4) -> list[tuple[int, int]]:
        """(bytes, misses) at evenly spaced logarithms, up to a size that leaves only compulsory misses."""
        octaves = max(self.step_lines[-1:], default=1).bit_length()
        lines = sorted({round(2 ** (step / per_octave)) for step in range(octaves * per_octave + 1)})
        return [(count * self.line, self.misses(count * self.line)) for count in lines]

    def __repr__(self) -> str:
        return f"MissCurve(line={self.line}, accesses={self.accesses}, compulsory={self.compulsory})"


class Result(Struct, frozen=True):
    """The counts of every level and TLB, by name. ``events`` has Cachegrind's nine, under its rules."""

    references: int
    region_references: dict[str, int]
    levels: dict[str, LevelCounts]
    tlbs: dict[str, LevelCounts]
    events: dict[str, int] | None
    curve: MissCurve | None

    def __getitem__(self, name: str) -> LevelCounts:
        return self.tlbs[name] if name in self.tlbs else self.levels[name]
