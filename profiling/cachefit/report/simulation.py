"""The results of ``cachefit sim``: tables, JSON and a plot of the miss curve."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from cachefit.report.tables import Column, Table
from cachefit.wording import count, percent, size
from memsim import Hierarchy, LevelCounts, Result

Run = tuple[Hierarchy, Result]

PLOT_SUFFIXES = (".svg", ".png", ".pdf")

_OPTIONAL_COUNTS = {
    "evictions": "evictions",
    "write-backs": "writebacks",
    "invalidations": "invalidations",
    "prefetches": "prefetches",
    "useful": "useful_prefetches",
    "wasted": "wasted_prefetches",
}


def as_json(runs: Sequence[Run]) -> dict[str, Any]:
    """One hierarchy's counts, or ``runs`` with those of each."""
    objects = [
        {"hierarchy": hierarchy}
        | msgspec.structs.asdict(result)
        | {"curve": result.curve and [{"bytes": b, "misses": m} for b, m in result.curve.points()]}
        for hierarchy, result in runs
    ]
    return objects[0] if len(objects) == 1 else {"runs": objects}


def tables(hierarchy: Hierarchy, result: Result) -> Iterator[Table]:
    yield _levels(hierarchy, result)
    if result.events:
        row = [count(total) for total in result.events.values()]
        yield Table([Column(event) for event in result.events], [row], "Cachegrind's counters")
    classes = {name: level.classes for name, level in result.levels.items() if level.classes}
    if classes:
        columns = [Column("level", numeric=False), *map(Column, ("compulsory", "capacity", "conflict"))]
        rows = [[name, *map(count, msgspec.structs.astuple(found))] for name, found in classes.items()]
        yield Table(columns, rows, "Misses by cause")
    if result.region_references:
        yield _regions(result)
    if curve := result.curve:
        rows = [[size(b), count(m), percent(m / max(curve.accesses, 1))] for b, m in curve.points(1)]
        columns = [Column("size"), Column("misses"), Column("miss rate")]
        yield Table(columns, rows, "Data misses of a fully associative LRU cache")


def _levels(hierarchy: Hierarchy, result: Result) -> Table:
    caches = result.levels.values()
    shown = {h: field for h, field in _OPTIONAL_COUNTS.items() if any(getattr(c, field) for c in caches)}

    def demand(name: str, level: LevelCounts) -> list[str]:
        return [name, count(level.accesses), count(level.misses), percent(level.miss_rate)]

    def rest(level: LevelCounts) -> list[str]:
        totals = [count(getattr(level, field)) for field in shown.values()]
        return [*totals, size(level.bytes_in), size(level.bytes_out)]

    headings = ["accesses", "misses", "miss rate", *shown, "from below", "to below"]
    rows = [demand(name, level) + rest(level) for name, level in result.levels.items()]
    rows += [demand(name, tlb) + [""] * (len(shown) + 2) for name, tlb in result.tlbs.items()]
    return Table(
        [Column("level", numeric=False), *map(Column, headings)],
        rows,
        title=f"{hierarchy.name}: {hierarchy.describe()}",
        note="\n".join(f"Assumed: {fact}" for fact in hierarchy.assumed),
    )


def _regions(result: Result) -> Table:
    levels = result.levels | result.tlbs
    columns = [Column("region", numeric=False), Column("references"), *(Column(n, "misses") for n in levels)]
    rows = [
        [region, count(references), *(count(level.regions[region].misses) for level in levels.values())]
        for region, references in result.region_references.items()
    ]
    return Table(columns, rows, "By region")


def check_plot_path(path: Path) -> None:
    """Refuse a path before the simulation, which may be long and hard to repeat."""
    if path.suffix.lower() not in PLOT_SUFFIXES:
        raise ValueError(f"{path}: a plot's name must end in {', '.join(PLOT_SUFFIXES)}")
    if not path.parent.is_dir():
        raise ValueError(f"{path}: there is no folder {path.parent}")


def save_curve_plot(runs: Sequence[Run], path: Path) -> None:
    """The curve for each line size, with a marker for what each simulated data level really missed."""
    from cachefit.report.figures import drawing, shared_legend, short_number

    curves = {result.curve.line: result.curve for _, result in runs if result.curve}
    largest = max(level.size for hierarchy, _ in runs for level in hierarchy.levels)
    with drawing(height=4.4, width=8) as (figure, (axes,)):
        axes.set_xscale("log", base=2)
        axes.set_yscale("log" if all(curve.compulsory for curve in curves.values()) else "linear")
        for line, curve in curves.items():
            samples = sorted([*curve.points(16), (largest, curve.misses(largest))])
            axes.plot(*zip(*samples, strict=True), label=f"fully associative LRU, {line}-byte lines")
        for hierarchy, result in runs:
            levels = {c.name: (c.size, result[c.name]) for c in hierarchy.data_levels}
            points = {name: (bytes_, c.read_misses + c.write_misses) for name, (bytes_, c) in levels.items()}
            axes.plot(*zip(*points.values(), strict=True), "o", label=hierarchy.name)
            for name, point in points.items():
                axes.annotate(name, point, xytext=(4, 5), textcoords="offset points")
        axes.set(title="Data misses against cache size", xlabel="cache size", ylabel="misses")
        axes.xaxis.set_major_formatter(lambda value, _: size(value))
        axes.yaxis.set_major_formatter(short_number)
        axes.yaxis.set_minor_formatter("")
        shared_legend(figure, columns=3)
        figure.savefig(path, dpi=150)
