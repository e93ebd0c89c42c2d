"""The options for data that is read while training goes on, shared by train, tune and profile."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from swsgd.nested.records import Nesting

StreamOption = Annotated[
    bool, typer.Option("--stream", help="Read the data in blocks, through an outer window in memory.")
]
OuterOption = Annotated[
    int | None, typer.Option("--outer", metavar="ROWS", help="Rows in the outer window. Implies --stream.")
]
ReuseOption = Annotated[
    int | None, typer.Option("--reuse", metavar="N", help="Uses of each row that is read. Implies --stream.")
]


def nesting_from(stream: bool, outer: int | None, reuse: int | None) -> Nesting | None:
    """None when the options ask for no outer window."""
    from swsgd.nested.records import Nesting

    return Nesting.asked_for(outer, reuse, always=stream)
