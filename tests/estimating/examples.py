"""Small learnable data sets, and comparisons of fitted estimators."""

import numpy as np


def blobs(rows=300, features=12, classes=3, seed=0):
    centres = np.random.default_rng(99).normal(0, 2, (classes, features))
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    return (centres[y] + rng.normal(size=(rows, features))).astype(np.float32), y


def planes(rows=300, features=12, targets=3, seed=0):
    X = np.random.default_rng(seed).normal(size=(rows, features)).astype(np.float32)
    return X, X @ np.random.default_rng(99).normal(size=(features, targets))


def weights_of(estimator):
    return np.concatenate([array.ravel() for array in estimator.coefs_ + estimator.intercepts_])


def assert_same_weights(first, second):
    np.testing.assert_array_equal(weights_of(first), weights_of(second))
