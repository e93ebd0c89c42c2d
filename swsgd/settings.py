"""How to train: everything about a run but its data."""

import math
from dataclasses import dataclass

MAX_LAYERS = 64
MAX_WIDTH = 1 << 20
MAX_ROWS = (1 << 31) - 1

# PyTorch's default epsilon for each optimiser, in the order of the kernels' `Rule`.
OPTIMIZERS = {
    "sgd": 0.0,
    "momentum": 0.0,
    "nesterov": 0.0,
    "adagrad": 1e-10,
    "rmsprop": 1e-8,
    "adadelta": 1e-6,
    "adam": 1e-8,
}


@dataclass(frozen=True)
class Settings:
    """The model, the optimiser and the shape of a step.

    ``hidden`` lists the ReLU layers' widths; ``()`` is a linear model. A step loads ``batch`` new rows and
    reuses ``window`` old ones. ``l2`` adds ``l2 * weight`` to the gradient of every weight but the biases.
    ``momentum`` serves momentum and Nesterov, ``beta1`` and ``beta2`` Adam, and ``rho`` is the decay of
    RMSProp (default 0.99) and Adadelta (0.9). ``epsilon`` defaults to PyTorch's for the optimiser.
    """

    hidden: tuple[int, ...] = (100, 100, 100)
    optimizer: str = "adam"
    lr: float = 1e-3
    batch: int = 128
    window: int = 0
    seed: int = 0
    l2: float = 0.0
    momentum: float = 0.9
    beta1: float = 0.9
    beta2: float = 0.999
    rho: float | None = None
    epsilon: float | None = None
    shuffle: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "hidden", tuple(self.hidden))
        if self.optimizer not in OPTIMIZERS:
            raise ValueError(f"unknown optimizer {self.optimizer!r}; use {', '.join(OPTIMIZERS)}")
        if len(self.hidden) >= MAX_LAYERS:
            raise ValueError(f"{len(self.hidden)} hidden layers; the limit is {MAX_LAYERS - 1}")
        for width in self.hidden:
            check_whole("a hidden layer's width", width, 1, MAX_WIDTH)
        check_whole("batch", self.batch, 1, MAX_ROWS)
        check_whole("window", self.window, 0, MAX_ROWS)
        check_whole("seed", self.seed, 0, (1 << 63) - 1)
        for name, value in (("the learning rate", self.lr), ("epsilon", self.epsilon)):
            if value is not None and not 0 < value < math.inf:
                raise ValueError(f"{name} must be positive and finite, not {value}")
        if not 0 <= self.l2 < math.inf:
            raise ValueError(f"the L2 penalty must be finite and not negative, not {self.l2}")
        for name in ("momentum", "beta1", "beta2", "rho"):
            value = getattr(self, name)
            if value is not None and not 0 <= value < 1:
                raise ValueError(f"{name} must be at least 0 and below 1, not {value}")

    @property
    def state_arrays(self) -> int:
        """How many numbers the optimiser keeps for each weight."""
        return {"sgd": 0, "adadelta": 2, "adam": 2}.get(self.optimizer, 1)

    def rule_constants(self) -> tuple[int, float, float, float]:
        """The kernels' number for the optimiser, its two decays and its epsilon."""
        rho = {"rmsprop": 0.99, "adadelta": 0.9}.get(self.optimizer)
        if rho is None:
            decay = self.beta1 if self.optimizer == "adam" else self.momentum
        else:
            decay = rho if self.rho is None else self.rho
        epsilon = OPTIMIZERS[self.optimizer] if self.epsilon is None else self.epsilon
        return list(OPTIMIZERS).index(self.optimizer) + 1, decay, self.beta2, epsilon


def check_whole(name: str, value: int, least: int, most: int) -> None:
    if not hasattr(value, "__index__") or getattr(value, "ndim", None) or not least <= value <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most:,}, not {value!r:.60}")
