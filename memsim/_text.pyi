import numpy as np
from numpy.typing import NDArray

SYNTAXES: tuple[str, ...]

def parse(
    text: bytes | memoryview | NDArray[np.uint8], syntax_name: str, first_line: int
) -> tuple[NDArray[np.uint64], NDArray[np.uint32], NDArray[np.uint8], int]: ...
