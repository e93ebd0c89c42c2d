"""Runs Cachegrind on a command, and collects the profile of each of its processes."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from valgrind import processes, tools
from valgrind.geometry import Geometry
from valgrind.profiles import Counts, Profile, add_counts, read_profile

EVENTS = ("Ir", "I1mr", "ILmr", "Dr", "D1mr", "DLmr", "Dw", "D1mw", "DLmw")
UNKNOWN_INSTRUCTION = "; Valgrind lacks AVX-512 and SVE, so build without -march=native"
# The banner, the remarks on the detected caches and the closing table say nothing about a failure.
ROUTINE_LOG_LINE = re.compile(
    r"(==|--)\d+\1 ?($|Cachegrind, |Copyright |Using Valgrind|Command: |Parent PID: |warning: .*(cache|LL)"
    r"|(I|I1|D|D1|LL|LLi|LLd) +(refs|misses|miss rate):)"
)


@dataclass(frozen=True)
class Run:
    """``programs`` has a profile for each program that ran, each counted from its own start.

    ``forks`` has those of children that were forked but ran no other program. Each repeats its parent's
    counts up to the fork, so ``events`` and ``functions`` leave them out. ``lost`` is the number of
    processes that left no whole profile, because they were killed or still running at the end.
    """

    programs: list[Profile]
    forks: list[Profile]
    lost: int
    stderr: str

    @property
    def events(self) -> Counts:
        return add_counts((profile.events for profile in self.programs), EVENTS)

    @property
    def functions(self) -> dict[str, Counts]:
        by_name: dict[str, list[Counts]] = {}
        for profile in self.programs:
            for name, counts in profile.functions.items():
                by_name.setdefault(name, []).append(counts)
        return {name: add_counts(parts, EVENTS) for name, parts in by_name.items()}


def run(
    command: Sequence[str],
    geometry: Geometry,
    *,
    name: str | None = None,
    scratch: Path | None = None,
    stdout: int | None = None,
    **options: Any,
) -> Run:
    """Simulate ``geometry.nearest()``. A failed command or a partial profile raises `ProcessError`.

    The profiles go to ``scratch``, or to a temporary folder. ``options`` are those of `processes.run`.
    """
    if scratch is None:
        with processes.scratch_folder() as folder:
            return run(command, geometry, name=name, scratch=folder, stdout=stdout, **options)
    operand = tools.operand(list(command))
    name = f"{name or shlex.join(command)} under Cachegrind"
    prefix = str(scratch).replace("%", "%%")
    cachegrind = [
        *tools.command_for("cachegrind"),
        "--cache-sim=yes",
        "--trace-children=yes",
        f"--cachegrind-out-file={prefix}/profile.%p",
        f"--log-file={prefix}/log.%p",
        *(f"--{level}={cache}" for level, cache in geometry.nearest().caches().items()),
    ]
    if stdout is not None:
        options["stdout"] = stdout
    try:
        stderr = processes.run([*cachegrind, *operand], name=name, scratch=scratch, **options)
    except processes.ProcessError as error:
        stderr = _with_log(error.stderr, scratch)
        remedy = UNKNOWN_INSTRUCTION if "unhandled instruction" in stderr else ""
        raise processes.ProcessError(error.summary + remedy, stderr) from None
    return _collect(scratch, name, _with_log(stderr, scratch))


def _collect(scratch: Path, name: str, stderr: str) -> Run:
    parents = {}
    for pid, log in _logs(scratch).items():
        parent = re.search(r"== Parent PID: (\d+)", log)
        parents[pid] = int(parent[1]) if parent else 0
    profiles = {}
    for pid in parents:
        try:
            profiles[pid] = read_profile(scratch / f"profile.{pid}")
        except (FileNotFoundError, ValueError):
            continue
    if not any(parents[pid] not in parents for pid in profiles):
        raise processes.ProcessError(f"{name} left no whole profile", stderr)
    programs: list[Profile] = []
    forks: list[Profile] = []
    for pid, profile in profiles.items():
        parent_profile = profiles.get(parents[pid])
        forked = parent_profile is not None and parent_profile.command == profile.command
        (forks if forked else programs).append(profile)
    return Run(programs, forks, len(parents) - len(profiles), stderr)


def _logs(scratch: Path) -> dict[int, str]:
    return {int(path.suffix[1:]): path.read_text(errors="replace") for path in sorted(scratch.glob("log.*"))}


def _with_log(stderr: str, scratch: Path) -> str:
    lines = [line for log in _logs(scratch).values() for line in log.splitlines()]
    remarks = "\n".join(line for line in lines if not ROUTINE_LOG_LINE.match(line))
    return f"{stderr}\n{remarks[: processes.QUOTED_BYTES]}".strip()
