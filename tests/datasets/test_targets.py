import numpy as np
import pytest
from scipy import sparse

from tests.datasets.files import X, loaded, written, y


@pytest.fixture
def with_targets(put):
    def load(targets, **options):
        save = np.save if isinstance(targets, np.ndarray) else sparse.save_npz
        features = np.ones((targets.shape[0], 2))
        return loaded(put("X.npy", written(np.save, features)), put("y", written(save, targets)), **options)

    return load


@pytest.mark.parametrize(
    ("targets", "names"),
    [
        (y, ("0", "1", "2")),
        (y[:, None].astype(float), ("0", "1", "2")),
        (np.eye(3)[y], ("0", "1", "2")),
        (np.array([-1, 1, 10])[y], ("-1", "1", "10")),
        (np.array(["a", "b", "c"])[y], ("a", "b", "c")),
        (np.array([b"a", b"b", b"c"])[y], ("a", "b", "c")),
    ],
)
def test_labels_become_positions_among_the_classes(with_targets, targets, names):
    dataset = with_targets(targets)
    assert (dataset.task, dataset.class_names, dataset.y.tolist()) == ("classification", names, y.tolist())


@pytest.mark.parametrize(
    ("targets", "task"),
    [
        (np.arange(3000) % 1000, "classification"),
        (y == 1, "classification"),
        (y + 0.5, "regression"),
        (np.arange(24), "regression"),
        (np.arange(3000) % 70 + 18, "regression"),
        (X, "regression"),
        (sparse.csr_array(np.eye(3)[y]), "regression"),
    ],
)
def test_the_task_follows_the_targets(with_targets, targets, task):
    assert with_targets(targets).task == task


def test_the_task_can_be_chosen(with_targets):
    assert with_targets(y, task="regression").y.tolist() == y.tolist()
    for targets in (np.eye(3)[y], y[:, None]):
        assert with_targets(sparse.csr_array(targets), task="classification").y.tolist() == y.tolist()


def test_a_stored_zero_is_a_measurement(put):
    labels = put("y.mm", "%%MatrixMarket matrix coordinate real general\n24 2 2\n1 1 0\n2 2 3.5\n")
    targets = loaded(put("X.npy", written(np.save, X)), labels).y
    assert (targets.nnz, targets.data.tolist()) == (2, [0, 3.5])
