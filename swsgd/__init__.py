"""Sliding-window SGD: each step trains on a new batch and on the rows loaded just before it."""

import importlib

TYPE_CHECKING = False  # Importing typing costs a second under Valgrind.
if TYPE_CHECKING:
    from swsgd.estimators import SWSGDClassifier as SWSGDClassifier
    from swsgd.estimators import SWSGDRegressor as SWSGDRegressor
    from swsgd.prediction import Predictor as Predictor
    from swsgd.problem import Problem as Problem
    from swsgd.settings import Settings as Settings
    from swsgd.trainer import Trainer as Trainer
    from swsgd.window import sliding_window as sliding_window

_HOMES = {
    "Predictor": "prediction",
    "Problem": "problem",
    "SWSGDClassifier": "estimators",
    "SWSGDRegressor": "estimators",
    "Settings": "settings",
    "Trainer": "trainer",
    "sliding_window": "window",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name == "cycles":
        return importlib.import_module("swsgd.cycles")
    if name not in _HOMES:
        raise AttributeError(f"module 'swsgd' has no attribute {name!r}")
    return getattr(importlib.import_module(f"swsgd.{_HOMES[name]}"), name)
