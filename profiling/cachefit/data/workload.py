"""The one record that tells every source of numbers what to run."""

import os
from typing import Any, Literal, get_args

import msgspec

from swsgd.settings import Settings

Task = Literal["classification", "regression"]
MAX_STEPS = 1_000_000

_DEFAULT = Settings()


class Workload(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Data, model, optimiser and the shape of a step.

    ``data`` is the name of a built-in or downloadable set, or a path. Its targets are the file ``labels``,
    the column ``target``, or part of the data. ``task`` overrides what the targets suggest. ``steps`` is the
    number of steps counted; the other fields are those of `swsgd.Settings`.
    """

    data: str = "synthetic-mnist"
    labels: str | None = None
    target: str | None = None
    task: Task | None = None
    hidden: tuple[int, ...] = _DEFAULT.hidden
    optimizer: str = _DEFAULT.optimizer
    lr: float = _DEFAULT.lr
    l2: float = _DEFAULT.l2
    batch: int = _DEFAULT.batch
    window: int = _DEFAULT.window
    steps: int = 4
    seed: int = _DEFAULT.seed

    def __post_init__(self) -> None:
        for name in ("data", "labels"):
            if isinstance(path := getattr(self, name), os.PathLike):
                msgspec.structs.force_setattr(self, name, os.fspath(path))
        msgspec.structs.force_setattr(self, "hidden", self.settings().hidden)
        if not self.data:
            raise ValueError("--data is empty; give the name of a data set or a path")
        if self.labels is not None and self.target is not None:
            raise ValueError("give the targets with --labels or with --target, not both")
        if self.task not in (None, *get_args(Task)):
            raise ValueError(f"unknown task {self.task!r}; use classification or regression")
        if not 1 <= self.steps <= MAX_STEPS:
            raise ValueError(f"steps must be from 1 to {MAX_STEPS:,}, not {self.steps}")

    def settings(self) -> Settings:
        return Settings(
            hidden=self.hidden,
            optimizer=self.optimizer,
            lr=self.lr,
            l2=self.l2,
            batch=self.batch,
            window=self.window,
            seed=self.seed,
        )

    def replace(self, **changes: Any) -> "Workload":
        """A checked copy with these fields changed."""
        return Workload(**msgspec.structs.asdict(self) | changes)

    def arguments(self) -> list[str]:
        """The WORKLOAD options that select this workload, less those at their defaults."""
        arguments = []
        for field in msgspec.structs.fields(self):
            value = getattr(self, field.name)
            if value != field.default and field.name not in ("window", "steps"):
                text = (",".join(map(str, value)) or "none") if field.name == "hidden" else str(value)
                arguments += [f"--{field.name}", text]
        return arguments
