"""This machine's caches, as Linux lists them."""

import os
from pathlib import Path

from memsim.geometry import Cache, Hierarchy, Holds
from memsim.sizes import format_size, parse_size

CPU_FOLDER = Path("/sys/devices/system/cpu")

_USUAL_WAYS, _USUAL_LINE = 8, 64
_KINDS: dict[str, tuple[str, Holds]] = {
    "Instruction": ("I", "instructions"),
    "Data": ("D", "data"),
    "Unified": ("", "both"),
}
_UNLISTED = "Linux lists no policies: every level is taken as LRU, write-back and non-inclusive."
_GENERIC = (
    Cache("L1I", 32 << 10, 8, holds="instructions"),
    Cache("L1D", 32 << 10, 8, holds="data"),
    Cache("L2", 1 << 20, 8),
    Cache("L3", 16 << 20, 16),
)


def host(cpu: int | None = None, *, folder: Path = CPU_FOLDER) -> Hierarchy:
    """The caches of one CPU, by default the first that this process may run on.

    Where Linux lists no usable caches, the result is named "generic" and says so in ``assumed``.
    """
    if cpu is None:
        cpu = min(os.sched_getaffinity(0))
    elif cpu < 0 or (any(folder.glob("cpu[0-9]*")) and not (folder / f"cpu{cpu}").is_dir()):
        raise ValueError(f"this machine has no CPU {cpu}")
    assumed: list[str] = []
    entries = sorted((folder / f"cpu{cpu}" / "cache").glob("index*"), key=lambda e: _number(e / "level"))
    found = {cache.name: cache for entry in entries if (cache := _read_cache(entry, assumed))}
    if "L1D" not in found and "L1" not in found:
        reason = f"Linux lists no data cache for CPU {cpu}, so these sizes are generic; name yours instead."
        return Hierarchy(_GENERIC, name="generic", assumed=[reason])
    if "L1D" not in found:
        found.pop("L1I", None)
    levels = sorted(found.values(), key=lambda cache: cache.holds != "instructions")
    return Hierarchy(levels, name="host", assumed=[*assumed, _UNLISTED])


def _read_cache(entry: Path, assumed: list[str]) -> Cache | None:
    depth, kind = _number(entry / "level"), read_fact(entry / "type")
    if not depth or kind not in _KINDS or (depth > 1 and kind == "Instruction"):
        return None
    suffix, holds = _KINDS[kind if depth == 1 else "Unified"]
    name = f"L{depth}{suffix}"
    size, ways, sets, line = (
        _number(entry / file)
        for file in ("size", "ways_of_associativity", "number_of_sets", "coherency_line_size")
    )
    size = size or ways * sets * line
    if size < max(line, _USUAL_LINE):
        assumed.append(f"{name}'s size is not listed: the level is left out.")
        return None
    if line.bit_count() != 1:
        line = _USUAL_LINE
        assumed.append(f"{name}'s line size is not listed: taken as {line} bytes.")
    # Zero ways means fully associative or unknown; the set count tells which.
    ways = ways or (sets and size // (sets * line))
    if not 0 < ways <= size // line:
        ways = min(_USUAL_WAYS, size // line)
        assumed.append(f"{name}'s ways are not listed: taken as {ways}.")
    if spare := size % (ways * line):
        size -= spare
        assumed.append(f"{name}'s listed size is no whole number of sets: taken as {format_size(size)}.")
    sharers = cpu_list(read_fact(entry / "shared_cpu_list"))
    return Cache(name, size, ways, line, holds=holds, shared_by=len(sharers) or 1)


def cpu_list(text: str) -> set[int]:
    """The CPUs in a list such as ``0-3,8``."""
    spans = (span.split("-") for span in text.split(",") if span)
    return {cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)}


def read_fact(file: Path) -> str:
    """Empty for a value that the kernel does not know, whose file is absent or unreadable."""
    try:
        return file.read_text().strip()
    except OSError:
        return ""


def _number(file: Path) -> int:
    return parse_size(read_fact(file) or 0)
