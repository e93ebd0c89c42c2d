"""The trainer as scikit-learn estimators."""

from swsgd.estimators.classifier import SWSGDClassifier
from swsgd.estimators.regressor import SWSGDRegressor

__all__ = ["SWSGDClassifier", "SWSGDRegressor"]
