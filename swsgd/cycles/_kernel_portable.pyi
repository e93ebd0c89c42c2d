# The modules for the other instruction sets have the same interface.
import numpy as np
from numpy.typing import NDArray

METHODS: tuple[str, ...]
FIELDS: tuple[str, ...]
VECTOR_LANES: int
GROUP_LANES: int

def advance(
    method: str,
    table: NDArray[np.float64],
    *,
    first_step: int,
    steps: int,
    trials: int,
    normals: NDArray[np.float64] | None,
    progress: NDArray[np.float64] | None,
    ring: NDArray[np.float64] | None,
    recompute: bool,
    path: NDArray[np.float64] | None,
    record_every: int,
) -> None: ...
