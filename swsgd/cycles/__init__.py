"""Adam on cycles: the game min over x, max over y, of xy, and a DCGAN to try its lessons on."""

from swsgd.cycles.methods import adam, extragradient, gradient_descent, rmsprop
from swsgd.cycles.sweep import Outcome

__all__ = ["Outcome", "adam", "extragradient", "gradient_descent", "rmsprop"]
