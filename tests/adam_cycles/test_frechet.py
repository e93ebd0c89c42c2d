import numpy as np
import pytest
from scipy.linalg import sqrtm

from swsgd.cycles.frechet import Gaussian, frechet_distance


def test_diagonal_gaussians_differ_by_their_means_and_deviations():
    first = Gaussian(np.array([1.0, 2, 3]), np.diag([1.0, 2, 0]))
    second = Gaussian(np.array([0.0, 4, 3]), np.diag([3.0, 2.5, 1]))
    assert frechet_distance(first, second) == pytest.approx(1 + 4 + 4 + 0.25 + 1)


@pytest.mark.parametrize("angle", [0, 0.4, np.pi / 2, 2.5])
def test_gaussians_on_two_lines_differ_by_the_angle_between_them(angle):
    along = Gaussian(np.zeros(2), np.array([[2.0, 0]]))
    turned = Gaussian(np.zeros(2), 3 * np.array([[np.cos(angle), np.sin(angle)]]))
    assert frechet_distance(along, turned) == pytest.approx(4 + 9 - 12 * abs(np.cos(angle)))


def test_scaled_and_shifted_samples_with_more_features_than_rows():
    rows = np.random.default_rng(0).normal(size=(20, 300))
    moved = 3 * (rows - rows.mean(axis=0)) + rows.mean(axis=0) + 0.5
    expected = 300 * 0.25 + 4 * rows.var(axis=0, ddof=1).sum()
    assert frechet_distance(Gaussian.fit(rows), Gaussian.fit(moved)) == pytest.approx(expected)
    assert frechet_distance(Gaussian.fit(rows), Gaussian.fit(rows[::-1])) == pytest.approx(0, abs=1e-9)


def test_agrees_with_the_matrix_square_root():
    random = np.random.default_rng(1)
    first, second = (random.normal(size=(rows, 12)) @ random.normal(size=(12, 12)) for rows in (50, 80))
    a, b = np.cov(first.T), np.cov(second.T)
    expected = np.sum((first.mean(axis=0) - second.mean(axis=0)) ** 2) + np.trace(
        a + b - 2 * sqrtm(a @ b).real
    )
    assert frechet_distance(Gaussian.fit(first), Gaussian.fit(second)) == pytest.approx(expected)


@pytest.mark.parametrize("samples", [np.ones((1, 4)), np.ones(4), np.full((3, 2), np.nan)])
def test_unusable_samples_are_refused(samples):
    with pytest.raises(ValueError, match="two or more rows of finite features"):
        Gaussian.fit(samples)
