"""Finds Valgrind, and builds the start of its command line."""

import shutil

from valgrind import processes


def version() -> str | None:
    """The version of the Valgrind on PATH, or None if there is none that runs."""
    printed = processes.version_of("valgrind")
    return printed and printed.removeprefix("valgrind-")


def program() -> str:
    path = shutil.which("valgrind")
    if path is None:
        raise RuntimeError("Valgrind is not on PATH; install the package named valgrind")
    return path


def command_for(tool: str) -> list[str]:
    # A user's .valgrindrc must not change the counts, and the debugger's pipes would outlast a kill.
    return [program(), "--command-line-only=yes", f"--tool={tool}", "--vgdb=no"]


def operand(command: list[str]) -> list[str]:
    """The command, checked, in a form that Valgrind cannot take for its own options."""
    processes.check_command(command)
    return ["--", *command]
