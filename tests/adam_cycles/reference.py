"""The cycle problem in plain NumPy, a step at a time."""

import numpy as np

from swsgd.cycles._noise import Normals
from swsgd.cycles.sweep import TILE_TRIALS


def seeded_normals(seed, steps, draws, trials):
    tiles = []
    for first in range(0, trials, TILE_TRIALS):
        tiles.append(np.empty((steps, draws, min(TILE_TRIALS, trials - first))))
        Normals(np.random.SFC64([seed, first]).state["state"]["state"].tolist()).fill(tiles[-1].reshape(-1))
    return np.concatenate(tiles, axis=2)


def field(point):
    return np.array([point[1], -point[0]])


def trajectory(
    method,
    *,
    lr,
    steps,
    start,
    noise,
    trials,
    seed,
    beta1=0.0,
    beta2=0.0,
    final_beta2=None,
    epsilon=1e-8,
    bias_correction=False,
    window=0,
    recompute=False,
):
    """Of shape (trials, steps + 1, 2)."""
    errors = noise * seeded_normals(seed, steps, 4 if method == "extragradient" else 2, trials)
    path = [np.tile(np.array(start, float)[:, None], trials)]
    mean, squares, beta2_product = 0, 0, 1
    for step in range(steps):
        point = path[-1]
        used = range(max(0, step - window), step + 1)
        gradient = np.mean(
            [field(point if recompute else path[old]) + errors[old, :2] for old in used], axis=0
        )
        if method == "extragradient":
            gradient = field(point - lr * gradient) + errors[step, 2:]
        if method in ("adam", "rmsprop"):
            last = beta2 if final_beta2 is None else final_beta2
            decay = last + (beta2 - last) * (1 + np.cos(np.pi * step / max(steps - 1, 1))) / 2
            mean = beta1 * mean + (1 - beta1) * gradient
            squares = decay * squares + (1 - decay) * gradient**2
            beta2_product *= decay
            weights = (1 - beta1 ** (step + 1), 1 - beta2_product) if bias_correction else (1, 1)
            gradient = mean / weights[0] / (np.sqrt(squares / weights[1]) + epsilon)
        path.append(point - lr * gradient)
    return np.transpose(path, (2, 0, 1))
