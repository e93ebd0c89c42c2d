"""Names the installed code, so that results of one build are never taken for another's."""

import functools
import hashlib
import importlib
from pathlib import Path

PACKAGES = ("memsim", "swsgd", "valgrind", "cachefit")


@functools.cache
def build_digest() -> str:
    """A hash of the four packages' sources, compiled modules and presets."""
    digest = hashlib.sha256()
    for package in PACKAGES:
        root = Path(importlib.import_module(package).__path__[0])
        for path in sorted(root.rglob("*")):
            if path.suffix in {".py", ".so", ".toml"}:
                digest.update(path.relative_to(root).as_posix().encode())
                digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
