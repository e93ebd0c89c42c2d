"""Peak resident memory, mapped pages included, as the kernel counts it."""

import multiprocessing
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any


def peak_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def reset_peak() -> int:
    """Forget earlier peaks, and return what is resident now."""
    Path("/proc/self/clear_refs").write_text("5")
    return peak_bytes()


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Memory freed earlier in this process would hide what the function allocates."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)
