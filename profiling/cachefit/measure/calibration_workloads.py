"""The fixed, synthetic workloads whose times give the kernels' costs.

No batch is a power of two and no width a round number, so none is a configuration that anybody asks about.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cachefit.data.synthetic import activities, glyphs
from swsgd import Problem, Settings
from swsgd.settings import OPTIMIZERS

ELEMENTS = ("float32", "uint8", "float64")
FAMILIES = ("linear", "dense", "skip", "sparse", "linear", "dense", "skip")
STEP_MULTIPLY_ADDS = 1.2e8
"""Keeps a step to a few milliseconds."""


class Workloads:
    """Draws problems and settings over a few pools of data, the largest of ``largest_bytes``."""

    def __init__(self, cache_sizes: Sequence[int], largest_bytes: int) -> None:
        self._random = np.random.default_rng(0)
        self._caches, self._largest = cache_sizes, largest_bytes
        # Each of these bytes is non-zero, and any four or eight of them make a moderate float.
        self._pool = np.full(largest_bytes, 0x3C, np.uint8)
        self._images = [glyphs(6_000, 0, side, pen).X for side, pen in ((20, 30), (26, 90), (30, 50))]
        self._compounds = [activities(6_000, 24, features) for features in (3_000, 25_000, 120_000)]

    def __iter__(self) -> Iterator[tuple[Problem, Settings]]:
        """Endless. Optimisers, elements and families take turns, so that the first few cover them all."""
        optimizers = list(OPTIMIZERS)
        for index, family in enumerate(itertools.cycle(FAMILIES)):
            turn = index // len(FAMILIES)
            settings = Settings(
                hidden=self._hidden(family),
                optimizer=optimizers[(index + turn) % len(optimizers)],
                batch=self._between(9, 600) | 1,
            )
            problem = self._problem(family, ELEMENTS[(index + turn) % len(ELEMENTS)], settings)
            yield problem, self._with_window(problem, settings)

    def _between(self, least: float, most: float) -> int:
        return round(math.exp(self._random.uniform(math.log(least), math.log(most))))

    def _hidden(self, family: str) -> tuple[int, ...]:
        if family == "linear" or (family == "sparse" and self._random.random() < 0.15):
            return ()
        return tuple(self._between(20, 300) | 1 for _ in range(self._random.integers(1, 4)))

    def _problem(self, family: str, element: str, settings: Settings) -> Problem:
        random = self._random
        if family == "sparse":
            contents = self._compounds[random.integers(len(self._compounds))]
            return Problem.regression(contents.X, contents.y, check=False)
        if family == "skip":
            X = self._mostly_zeros(element)
        else:
            features = self._between(40, 2500)
            row_bytes = features * np.dtype(element).itemsize
            size = (
                self._largest if random.random() < 0.6 else self._between(self._largest / 300, self._largest)
            )
            rows = min(max(size // row_bytes, 4 * settings.batch), self._largest // row_bytes, 400_000)
            X = self._pool[: rows * row_bytes].view(element).reshape(rows, features)
        options: dict[str, Any] = {"check": False, "form": "skip" if family == "skip" else "dense"}
        if random.random() < (0.6 if family == "linear" else 0.3):
            outputs = 1 if random.random() < 0.7 else self._between(2, 30)
            return Problem.regression(X, np.ones((len(X), outputs), np.float32), **options)
        classes = self._between(2, 30)
        return Problem.classification(X, np.arange(len(X)) % classes, classes, **options)

    def _mostly_zeros(self, element: str) -> NDArray[Any]:
        """Zeros in patches, as in images, or anywhere: the two differ in the branches that are mispredicted."""
        random = self._random
        if random.random() < 0.6:
            X = self._images[random.integers(len(self._images))]
        else:
            X = random.integers(256, size=(2_000, self._between(150, 1500)), dtype=np.uint8) < self._between(
                10, 120
            )
        return np.asarray(X, element)

    def _with_window(self, problem: Problem, settings: Settings) -> Settings:
        inputs = problem.features * (problem.density if problem.form != "dense" else 1)
        widths = [inputs, *settings.hidden, problem.outputs]
        row_work = sum(a * max(b, 4) for a, b in itertools.pairwise(widths)) * (6 if problem.sparse else 2)
        most = min(STEP_MULTIPLY_ADDS / row_work, 3 * self._caches[-1] / (4 * inputs), problem.rows / 2)
        batch = min(settings.batch, max(9, int(most)) | 1)
        if most <= 2 * batch or self._random.random() < 0.3:
            return replace(settings, batch=batch)
        least = batch if self._random.random() < 0.6 else max(batch, most / 6)
        return replace(settings, batch=batch, window=self._between(least, most) // batch * batch)
