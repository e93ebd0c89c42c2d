"""Prepares jobs for the measured process, and collects their results."""

import dataclasses
import marshal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cachefit
import memsim
import swsgd
import valgrind
from valgrind.processes import ProcessError, check_command

if TYPE_CHECKING:
    from swsgd import Problem, Settings

Job = dict[str, Any]

# The job says where the packages are, since a bare interpreter would not find them. Only this package
# writes job and result files, in a private folder, and marshal is the one format that needs no import.
BOOTSTRAP = (
    "import marshal, sys; job = marshal.load(open(sys.argv[1], 'rb')); sys.path += job['roots']; "
    "from cachefit.measure.worker import main; main(job, sys.argv[2])"
)


def training_job(
    problem: "Problem", settings: Sequence["Settings"], variant: str, flush_bytes: int, scratch: Path
) -> Job:
    problem.save(scratch / "problem")
    return {
        "problem": str(scratch / "problem"),
        "settings": [
            {name: _plain(value) for name, value in dataclasses.asdict(s).items()} for s in settings
        ],
        "variant": variant,
        "flush_bytes": flush_bytes,
    }


def _plain(value: Any) -> Any:
    """Settings may hold NumPy's numbers, which marshal would turn into bytes."""
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return value.item() if hasattr(value, "item") else value


def commands_job(commands: Sequence[Sequence[str]]) -> Job:
    for command in commands:
        check_command(command)
    return {"commands": [list(map(str, command)) for command in commands]}


def counted_steps(warmup: int, steps: int) -> Job:
    if warmup < 0 or steps < 1:
        raise ValueError(f"need at least 1 counted step and 0 warm-up steps, not {steps} and {warmup}")
    return {"warmup": int(warmup), "steps": int(steps)}


def host_flush_bytes(cpu: int) -> int:
    return 2 * memsim.host(cpu).data_levels[-1].size


def worker_command(entry: str, job: Job, scratch: Path, *, bare: bool = False) -> list[str]:
    """The command that runs ``entry`` of the worker on this job. A bare one has no installed packages."""
    packages = (swsgd, cachefit, valgrind, memsim)
    roots = list(dict.fromkeys(str(Path(package.__path__[0]).parent) for package in packages))
    (scratch / "job").write_bytes(marshal.dumps({**job, "entry": entry, "roots": roots}))
    (scratch / "result").unlink(missing_ok=True)
    options = ["-P", "-S", "-B"] if bare else ["-P"]
    return [sys.executable, *options, "-c", BOOTSTRAP, str(scratch / "job"), str(scratch / "result")]


def worker_result(scratch: Path, name: str, stderr: str) -> Any:
    try:
        return marshal.loads((scratch / "result").read_bytes())
    except (FileNotFoundError, EOFError):
        raise ProcessError(f"{name} did not finish", stderr) from None
