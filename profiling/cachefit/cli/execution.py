"""The options that say where cells run, for every command that has cells."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from cachefit.suite.execution import Execution

JobsOption = Annotated[
    int | None, typer.Option(metavar="N", help="Cells at a time on a node. [default: one for each CPU]")
]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run the cells on this Dask scheduler's workers.")
]
SlurmOption = Annotated[bool, typer.Option("--slurm", help="Run the cells on exclusive Slurm nodes.")]
NodesOption = Annotated[int, typer.Option(metavar="N", help="How many nodes --slurm asks for.")]
SbatchOption = Annotated[
    list[str] | None,
    typer.Option(metavar="OPTION", help="An option for sbatch, as in --sbatch=--time=60. May be repeated."),
]
TimeoutOption = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="Stop a cell that takes longer, and go on.")
]


def execution_from(
    jobs: int | None,
    scheduler: str | None,
    slurm: bool,
    nodes: int,
    sbatch: list[str] | None,
    timeout: float | None,
) -> Execution:
    from cachefit.suite.execution import Execution

    return Execution(jobs, scheduler, slurm, nodes, tuple(sbatch or ()), timeout)
