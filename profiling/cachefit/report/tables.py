"""One table, written for a terminal, as Markdown or as CSV. Users' text stays text in each."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from rich.console import Console

Tone = Literal["", "good", "bad", "warn", "muted"]

_GAP = 2
_TERMINAL_STYLES = {"": "", "good": "green", "bad": "bold red", "warn": "yellow", "muted": "dim"}
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|&~$]")
# What a spreadsheet would run. A plain negative number is safe, and stays a number.
_FORMULA = re.compile(r" *(?!-[0-9.]+(e[-+]?[0-9]+)?\Z)[-=+@\t\r]")


@dataclass(frozen=True)
class Toned:
    """A cell in colour. Its words must carry the meaning too: Markdown has no colour."""

    text: str
    tone: Tone = ""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Link:
    """A cell that leads to a file, by its path from the page's folder."""

    text: str
    path: str

    def __str__(self) -> str:
        return self.text


Cell = str | Toned | Link


@dataclass(frozen=True)
class Column:
    """Neighbouring columns with the same `group` share a heading above their own."""

    name: str
    group: str = ""
    numeric: bool = True


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    title: str = ""
    note: str = ""

    def titled(self, title: str, note: str = "") -> "Table":
        return replace(self, title=title, note=note or self.note)

    def groups(self) -> list[tuple[str, int]]:
        """Each group's heading and the number of columns under it."""
        return [(name, len(list(run))) for name, run in groupby(column.group for column in self.columns)]


def printable(text: object) -> str:
    """Text whose control characters are spelt out, so that none can drive a terminal."""
    return _CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def print_table(table: Table, console: "Console") -> None:
    from rich import box
    from rich.table import Table as RichTable
    from rich.text import Text

    console.print()
    if table.title:
        console.print(Text(printable(table.title), "bold"))
    widths, spans = _spanning_headings(table)
    spanned = bool(spans.strip()) and sum(widths) + _GAP * (len(widths) - 1) <= console.width
    if spanned:
        console.print(Text(spans.rstrip(), "bold"))
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, _GAP - 1))
    for column, width in zip(table.columns, widths, strict=True):
        heading = Text(printable(column.name if spanned else f"{column.group} {column.name}".strip()))
        if spanned:
            heading.pad_left(width - heading.cell_len if column.numeric else 0)
            heading.pad_right(width - heading.cell_len)
        grid.add_column(heading, justify="right" if column.numeric else "left", overflow="fold")
    for row in table.rows:
        grid.add_row(*(Text(printable(cell), _TERMINAL_STYLES[getattr(cell, "tone", "")]) for cell in row))
    console.print(grid)
    if table.note:
        console.print(Text(printable(table.note), "dim"))


def _spanning_headings(table: Table) -> tuple[list[int], str]:
    """The columns' widths, and the line of group headings above them, which Rich cannot draw."""
    from rich.cells import cell_len

    names = [column.name for column in table.columns]
    widths = [
        max(cell_len(printable(cell)) for cell in cells) for cells in zip(names, *table.rows, strict=True)
    ]
    headings, first = [], 0
    for group, span in table.groups():
        heading = printable(group)
        room = sum(widths[first : first + span]) + _GAP * (span - 1) - cell_len(heading)
        widths[first] += max(-room, 0)
        spare = len(heading) + max(room, 0)
        ruled = heading and room >= 4
        headings.append(
            f" {heading} ".center(spare, "\N{BOX DRAWINGS LIGHT HORIZONTAL}")
            if ruled
            else heading.center(spare)
        )
        first += span
    return widths, (" " * _GAP).join(headings)


def markdown_text(text: object) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", printable(text)).replace("\n", " ")


def markdown_table(table: Table) -> str:
    headings = [f"{column.group}: {column.name}" if column.group else column.name for column in table.columns]
    lines = [f"| {' | '.join(map(markdown_text, row))} |" for row in (headings, *table.rows)]
    lines.insert(1, f"| {' | '.join('---:' if column.numeric else '---' for column in table.columns)} |")
    title = f"### {markdown_text(table.title)}" if table.title else ""
    return "\n\n".join(filter(None, (title, "\n".join(lines), markdown_text(table.note))))


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """CSV in which None is an empty cell, and text that a spreadsheet would run starts with an apostrophe."""
    output = io.StringIO()
    csv.writer(output).writerows(map(_inert, row) for row in rows)
    return output.getvalue()


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
