"""One table, written for a terminal, as Markdown or as CSV. Users' text stays text in each."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from rich.console import Console

Tone = Literal["", "good", "bad", "warn", "muted"]

_TERMINAL_STYLES = {"": "", "good": "green", "bad": "bold red", "warn": "yellow", "muted": "dim"}
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|&~$]")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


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

    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    previous = ""
    for column in table.columns:
        heading = f"{column.group}\n{column.name}" if column.group not in ("", previous) else column.name
        previous = column.group
        grid.add_column(
            Text(printable(heading)), justify="right" if column.numeric else "left", overflow="fold"
        )
    for row in table.rows:
        grid.add_row(*(Text(printable(cell), _TERMINAL_STYLES[getattr(cell, "tone", "")]) for cell in row))
    console.print()
    if table.title:
        console.print(Text(printable(table.title), "bold"))
    console.print(grid)
    if table.note:
        console.print(Text(printable(table.note), "dim"))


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
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell
