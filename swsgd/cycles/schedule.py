"""The decay of beta2 over a run, for the cycle problem and the DCGAN alike."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def cosine_progress(step: ArrayLike, steps: int) -> NDArray[np.float64]:
    """How far a cosine decay has gone: 0 at step 0, and 1 at the last of ``steps``."""
    return np.asarray((1 - np.cos(np.pi * np.asarray(step) / max(steps - 1, 1))) / 2)
