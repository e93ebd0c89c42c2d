"""The import rules of docs/architecture.md."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = {"memsim": ROOT, "swsgd": ROOT, "valgrind": ROOT, "cachefit": ROOT / "profiling"}
CYTHON_IMPORT = re.compile(r"^\s*(?:from|c?import)\s+([\w.]+)", re.MULTILINE)


def imported_by(path, module):
    if path.suffix != ".py":
        yield from CYTHON_IMPORT.findall(path.read_text())
        return
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = module.split(".")[: -node.level] if node.level else []
            parent = ".".join([*base, *filter(None, [node.module])])
            yield from (f"{parent}.{alias.name}" for alias in node.names)


def imports():
    for package, folder in FOLDERS.items():
        for path in (folder / package).rglob("*"):
            if path.suffix in (".py", ".pyx", ".pxd", ".pxi"):
                module = ".".join(path.relative_to(folder).with_suffix("").parts)
                yield from ((module, name) for name in imported_by(path, module))


def within(name, *packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


@pytest.mark.parametrize(
    ("importers", "exempt", "forbidden"),
    [
        (["memsim"], [], ["swsgd", "valgrind", "cachefit"]),
        (["swsgd"], [], ["memsim", "valgrind", "cachefit"]),
        (["valgrind"], [], ["memsim", "swsgd", "cachefit"]),
        (["cachefit.predict"], [], ["cachefit.measure", "cachefit.suite", "cachefit.report", "valgrind"]),
        (["cachefit.data", "cachefit.measure"], [], ["cachefit.suite", "cachefit.report"]),
        (["cachefit"], ["cachefit.cli", "cachefit.__main__"], ["cachefit.cli"]),
        (list(FOLDERS), ["swsgd.cycles", "cachefit.studies"], ["torch", "timm"]),
    ],
)
def test_forbidden_imports(importers, exempt, forbidden):
    found = [pair for pair in imports() if within(pair[0], *importers) and not within(pair[0], *exempt)]
    assert found
    assert [pair for pair in found if within(pair[1], *forbidden)] == []


def test_profiling_is_a_plain_folder():
    assert not (ROOT / "profiling" / "__init__.py").exists()


def test_the_command_starts_without_heavy_libraries():
    script = "import sys, cachefit.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", script], text=True).split()
    assert "typer" in loaded
    assert not {"numpy", "scipy", "sklearn", "matplotlib", "polars", "jinja2"} & set(loaded)
