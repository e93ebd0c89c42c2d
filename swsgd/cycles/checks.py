"""Checks of settings, which may be numbers or arrays of them."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def check_finite(name: str, values: ArrayLike) -> NDArray[np.float64]:
    numbers = np.asarray(values)
    if numbers.dtype.kind not in "iuf":
        raise ValueError(f"{name} must be a real number or an array of them, not {values!r:.60}")
    return _require(name, numbers.astype(np.float64), np.isfinite(numbers), "finite")


def check_beta(name: str, values: ArrayLike) -> NDArray[np.float64]:
    numbers = check_finite(name, values)
    return _require(name, numbers, (numbers >= 0) & (numbers < 1), "at least 0 and below 1")


def check_at_least(name: str, values: ArrayLike, least: float) -> NDArray[np.float64]:
    numbers = check_finite(name, values)
    return _require(name, numbers, numbers >= least, f"{least} or more")


def _require(
    name: str, numbers: NDArray[np.float64], allowed: NDArray[np.bool_], rule: str
) -> NDArray[np.float64]:
    if not allowed.all():
        raise ValueError(f"{name} must be {rule}, not {numbers[~allowed][0]}")
    return numbers
