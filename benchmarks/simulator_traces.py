"""The traces of the simulator's benchmarks."""

import os
import shutil
from pathlib import Path

import numpy as np

import memsim
from valgrind import lackey

BASE = 1 << 28
MIB = 1 << 20


def synthetic(length: int, seed: int = 0) -> dict[str, np.ndarray]:
    """Addresses under 4 GiB, which is all that pycachesim can tell apart."""
    rng, index = np.random.default_rng(seed), np.arange(length)
    lines = 64 * MIB // 64
    # Each step reads 128 new rows of 49 lines, then the 256 rows before them.
    step, place = np.divmod(index, 384 * 49)
    row, line = np.divmod(place, 49)
    offsets = {
        "sequential, 8 bytes apart": 8 * index,
        "strided, 320 bytes apart": 320 * index % (1024 * MIB),
        "random in 64 MiB": rng.integers(0, 64 * MIB, length),
        "Zipf 1.2 in 64 MiB": 64 * rng.permutation(lines)[rng.zipf(1.2, length) % lines],
        "sliding window": 64 * (49 * (128 * step + (row + 256) % 384) + line),
    }
    return {name: (BASE + offset).astype(np.uint64) for name, offset in offsets.items()}


def record_lackey(path: Path, most_bytes: int) -> None:
    """The start of a real trace: gzip compressing Python's own source."""
    source = path.with_name("source.txt")
    source.write_bytes(b"".join(file.read_bytes() for file in sorted(Path(os.__file__).parent.glob("*.py"))))
    with lackey.trace([shutil.which("gzip"), "--keep", "--force", str(source)]) as stream:
        text = stream.read(most_bytes)
    path.write_bytes(text[: text.rfind(b"\n") + 1])


def lackey_addresses(path: Path) -> np.ndarray:
    return np.concatenate([chunk.addresses for chunk in memsim.read_trace(path)]) & np.uint64(2**32 - 1)


def write_other_formats(trace: Path) -> dict[str, Path]:
    """The same accesses as din and extended din."""
    paths = {"Lackey": trace, "din": trace.with_suffix(".din"), "extended din": trace.with_suffix(".xdin")}
    with paths["din"].open("w") as din, paths["extended din"].open("w") as xdin:
        for chunk in memsim.read_trace(trace):
            records = list(zip(*(column.tolist() for column in chunk), strict=True))
            din.write("".join(f"{'0121'[kind]} {address:x}\n" for address, _, kind in records))
            xdin.write("".join(f"{'rwiw'[kind]} {address:x} {size:x}\n" for address, size, kind in records))
    return paths
