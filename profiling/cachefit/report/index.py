"""The index page of a suite's folder of reports."""

import os
from collections.abc import Mapping
from pathlib import Path

from cachefit.files import write_atomically
from cachefit.report import description, readings
from cachefit.report.finding import finding
from cachefit.report.page import Block, Facts, Note, Page, Section, render
from cachefit.report.readings import available
from cachefit.report.schema import Report
from cachefit.report.storage import PAGE_FILE
from cachefit.report.tables import Cell, Column, Link, Table, Toned
from cachefit.report.wording import MISSING, count, percent, seconds

INDEX_FILE = "index.html"
_GRID_FACTS = (
    "data",
    "model",
    "optimiser",
    "learning rate",
    "batch",
    "command",
    "caches from",
    "Cachegrind's LL",
)


def write_index(folder: str | os.PathLike[str], title: str, reports: Mapping[str, Report]) -> Path:
    """Write index.html for the reports in these subfolders, and return its path."""
    failed = sum(bool(report.failures) for report in reports.values())
    warning = Note(
        "Incomplete.", f"{failed:,} of them have failed cells. The same command tries those again.", "bad"
    )
    findings = Table(
        [Column("report", numeric=False), Column("finding", numeric=False)],
        [[_link(name), finding(report)] for name, report in reports.items()],
    )
    facts = [
        {fact.name: fact.value or "" for fact in description.report_facts(report)}
        for report in reports.values()
    ]
    shared = (
        {name: value for name, value in facts[0].items() if all(each.get(name) == value for each in facts)}
        if facts
        else {}
    )
    sections = [Section("Reports", [index_table(reports)]), Section("Findings", [findings])]
    common: list[Block] = [Facts(shared)]
    page = Page(
        title, _summary(reports), [*sections, Section("Common to all", common)], lead=[warning] * bool(failed)
    )
    write_atomically(Path(folder, INDEX_FILE), render(page))
    return Path(folder, INDEX_FILE)


def index_table(reports: Mapping[str, Report]) -> Table:
    """A line for each report: the settings in which they differ, and the main figures."""
    facts = [
        {fact.name: fact.value for fact in description.report_facts(report)} for report in reports.values()
    ]
    columns: dict[Column, list[Cell]] = {Column("report", numeric=False): list(map(_link, reports))}
    for name in _GRID_FACTS:
        values: list[Cell] = [(each.get(name) or MISSING) for each in facts]
        if len(set(values)) > 1:
            columns[Column(name, numeric=name in ("batch", "learning rate"))] = values
    figures = [_figures(report) for report in reports.values()]
    for column in figures[0] if figures else ():
        if any(each[column] != MISSING for each in figures):
            columns[column] = [each[column] for each in figures]
    return Table(list(columns), list(zip(*columns.values(), strict=True)))


def _figures(report: Report) -> dict[Column, Cell]:
    tuning, base = available(report.tuning), readings.without_window(report)
    misses = readings.count_of(base.cachegrind.measured, "ll_misses") if base else None
    errors = [
        readings.count_error(row, "ll_misses")
        for row in report.rows
        if not readings.too_few_to_divide(row, "ll_misses")
    ]
    return {
        Column("fits", "window"): count(max(tuning.fits.values(), default=None) if tuning else None),
        Column("recommended", "window"): count(tuning.recommended if tuning else None),
        Column("LL misses per row", "measured at window 0"): count(readings.per_new_row(report, misses)),
        Column("step", "measured at window 0"): seconds(readings.measured_seconds(base) if base else None),
        Column("worst LL error"): percent(
            max((abs(error) for error in errors if error is not None), default=None)
        ),
        Column("failed cells"): Toned(count(len(report.failures)), "bad") if report.failures else MISSING,
    }


def _summary(reports: Mapping[str, Report]) -> str:
    tunings = [tuning for report in reports.values() if (tuning := available(report.tuning))]
    if not tunings:
        return f"This suite has {len(reports):,} report{'s' * (len(reports) != 1)}."
    fitting = sum(any(tuning.fits.values()) for tuning in tunings)
    recommended = sum(tuning.recommended > 0 for tuning in tunings)
    return (
        f"A window fits a cache in {fitting:,} of {len(tunings):,} configurations, "
        f"and is recommended in {count(recommended) if recommended else 'none'}."
    )


def _link(name: str) -> Link:
    return Link(name, f"{name}/{PAGE_FILE}")
