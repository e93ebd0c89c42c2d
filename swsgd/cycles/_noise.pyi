from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

class Normals:
    def __init__(self, words: Sequence[int]) -> None: ...
    def fill(self, numbers: NDArray[np.float64]) -> None: ...
