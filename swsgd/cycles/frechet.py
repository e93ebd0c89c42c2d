"""The Frechet distance between two Gaussians, which over Inception's features is the FID."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Gaussian:
    """A mean and a square root of the covariance, which is ``root.T @ root``."""

    mean: NDArray[np.float64]
    root: NDArray[np.float64]

    @classmethod
    def fit(cls, samples: ArrayLike) -> Gaussian:
        """The mean and unbiased covariance of the rows of ``samples``."""
        rows = np.asarray(samples, np.float64)
        if rows.ndim != 2 or len(rows) < 2 or not np.isfinite(rows).all():
            raise ValueError(f"a Gaussian needs two or more rows of finite features (shape {rows.shape})")
        mean = rows.mean(axis=0)
        return cls(mean, np.linalg.qr(rows - mean, mode="r") / np.sqrt(len(rows) - 1))


def frechet_distance(first: Gaussian, second: Gaussian) -> float:
    """|m1 - m2|^2 + tr(C1 + C2 - 2 sqrt(C1 C2)): the squared distance, as FID is reported.

    The trace of sqrt(C1 C2) is the sum of the singular values of R1 R2^T. Unlike a matrix square root, that
    stays accurate when there are fewer samples than features.
    """
    if first.mean.shape != second.mean.shape:
        raise ValueError(f"the Gaussians have {first.mean.size} and {second.mean.size} features")
    spread = np.sum(first.root**2) + np.sum(second.root**2)
    overlap = np.linalg.svdvals(first.root @ second.root.T).sum()
    return max(0.0, float(np.sum((first.mean - second.mean) ** 2) + spread - 2 * overlap))
