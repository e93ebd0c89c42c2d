"""Classification: labels of any type in, and probabilities out."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from swsgd.estimators.base import PARAMETERS, Batches, SWSGDEstimator
from swsgd.nested.sources import BatchSource


class SWSGDClassifier(ClassifierMixin, SWSGDEstimator):  # type: ignore[misc]
    __doc__ = f"A softmax network or linear model, trained by sliding-window SGD.\n{PARAMETERS}"

    _task = "classification"
    classes_: NDArray[Any]

    def partial_fit(self, X: Any, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """One pass over these rows; the window reaches into earlier calls. The first needs ``classes``."""
        fresh = self._begin(go_on=True)
        self._expect(classes, fresh)
        return self._partial_fit(X, y, fresh)

    def fit_batches(
        self,
        batches: Batches,
        classes: ArrayLike | None = None,
        validation_data: tuple[Any, Any] | None = None,
    ) -> Self:
        """Train on pairs ``(X, y)``, read in the background through an outer window.

        An iterator gives one epoch. Any other iterable, or a function that returns one, gives ``max_iter``.
        """
        fresh = self._begin(self.warm_start)
        self._expect(classes, fresh)
        source = BatchSource(
            batches, len(self.classes_), self.feature_scale, lambda y: self._targets(y, False)
        )
        return self._fit_batches(source, validation_data, fresh)

    def predict(self, X: Any) -> NDArray[Any]:
        positions = self._outputs(X).argmax(axis=1)
        return np.asarray(self.classes_[positions])

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A column for each of ``classes_``."""
        return np.asarray(softmax(self._outputs(X).astype(np.float64), axis=1))

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        return np.asarray(log_softmax(self._outputs(X).astype(np.float64), axis=1))

    def _expect(self, classes: ArrayLike | None, fresh: bool) -> None:
        if fresh and classes is None:
            raise ValueError("classes must be passed on the first call: it lists every label that will come")
        if fresh:
            self._targets(classes, fresh)
        elif classes is not None and not np.array_equal(np.unique(classes), np.sort(self.classes_)):
            raise ValueError(f"classes={classes!r} is not the same as on the first call, {self.classes_!r}")

    def _targets(self, y: Any, fresh: bool) -> NDArray[np.intp]:
        if type(y) is not np.ndarray or y.ndim != 1:
            y = column_or_1d(y, warn=True)
        if fresh:
            assert_all_finite(y, input_name="y")
            check_classification_targets(y)
            self.classes_ = np.unique(y)
        # A model from the command line may order its classes in another way than NumPy.
        order = self.classes_.argsort()
        try:
            positions = order.take(self.classes_.searchsorted(y, sorter=order), mode="clip")
        except TypeError:
            positions = np.zeros(len(y), np.intp)
        if (unknown := self.classes_[positions] != y).any():
            row = unknown.argmax()
            raise ValueError(f"y[{row}] is {y[row : row + 1].tolist()[0]!r}, which is not among the classes")
        return np.asarray(positions)
