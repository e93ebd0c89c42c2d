import signal
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from swsgd import cycles
from swsgd.cycles import sweep
from swsgd.variants import available_variants
from tests.adam_cycles import reference

every_variant = pytest.mark.parametrize("variant", available_variants())
betas = st.floats(0, 0.999)
GAME = {
    "lr": st.floats(0, 0.01),
    "steps": st.integers(0, 30),
    "start": st.tuples(st.floats(0.7, 2), st.floats(-2, -0.7)),
    "noise": st.sampled_from([0.0, 0.05]),
    "trials": st.integers(1, 70),
    "seed": st.integers(0, 2**63 - 1),
}
SCALING = {"beta2": betas, "final_beta2": st.none() | betas, "epsilon": st.sampled_from([1e-8, 0.1])}
ADAM = {
    "beta1": betas,
    "bias_correction": st.booleans(),
    "window": st.integers(0, 9),
    "recompute": st.booleans(),
}
ARGUMENTS = {
    "adam": GAME | SCALING | ADAM,
    "rmsprop": GAME | SCALING,
    "gradient_descent": GAME,
    "extragradient": GAME,
}


@every_variant
@pytest.mark.parametrize("method", ARGUMENTS)
@given(data=st.data())
def test_every_step_matches_the_reference(method, variant, data):
    arguments = data.draw(st.fixed_dictionaries(ARGUMENTS[method]))
    every = data.draw(st.integers(1, 4))
    outcome = getattr(cycles, method)(**arguments, record_every=every, variant=variant)
    expected = reference.trajectory(method, **arguments)
    np.testing.assert_allclose(outcome.trajectory, expected[:, ::every], atol=1e-10)
    np.testing.assert_allclose(outcome.position, expected[:, -1], atol=1e-10)


@every_variant
def test_state_carries_over_from_block_to_block(variant):
    arguments = {"beta1": 0.5, "beta2": 0.999, "final_beta2": 0.9, "lr": 1e-3, "start": (1, 1), "noise": 0.1}
    arguments |= {
        "steps": 2 * sweep.BLOCK_STEPS + 7,
        "trials": 3,
        "seed": 1,
        "window": 4,
        "bias_correction": True,
    }
    found = cycles.adam(**arguments, record_every=7, variant=variant).trajectory
    np.testing.assert_allclose(found, reference.trajectory("adam", **arguments)[:, ::7], atol=1e-9)


@every_variant
def test_reference_distances(variant):
    by_beta1 = cycles.adam([0, 0.1, 0.3, 0.5, 0.7, 0.9], 0.999, variant=variant).distance[:, 0]
    np.testing.assert_allclose(by_beta1, [0.089, 0.099, 0.122, 0.154, 0.214, 0.394], rtol=0.03)
    by_beta2 = cycles.adam(0, [0, 0.5, 0.63, 0.64, 0.9], variant=variant).distance[:, 0]
    np.testing.assert_allclose(by_beta2, [1.84, 0.92, 0.23, 0.0046, 0.0087], rtol=0.03)


def test_descent_and_extragradient_follow_their_closed_forms():
    lr, steps = 0.02, 5000
    assert cycles.gradient_descent(lr, steps).distance == pytest.approx(2**0.5 * (1 + lr**2) ** (steps / 2))
    shrink = 1 - lr**2 + lr**4
    assert cycles.extragradient(lr, steps).distance == pytest.approx(2**0.5 * shrink ** (steps / 2))


def test_broadcast_settings_each_give_their_own_run():
    beta1, noise, starts = [0, 0.5, 0.9], [0, 0.3], [(1, 1), (0.5, -2)]
    shared = {"steps": 600, "trials": 37, "seed": 3}
    together = cycles.adam(np.reshape(beta1, (3, 1)), 0.99, start=starts, noise=noise, **shared).distance
    assert together.shape == (3, 2, 37)
    for row, column in np.ndindex(3, 2):
        alone = cycles.adam(beta1[row], 0.99, start=starts[column], noise=noise[column], **shared)
        np.testing.assert_array_equal(together[row, column], alone.distance)


@pytest.mark.parametrize(("settings", "trials"), [(1, 100), (150, 1), (200, 35)])
def test_results_depend_on_the_seed_and_not_on_the_threads(settings, trials):
    def run(**options):
        return cycles.adam(
            np.linspace(0, 0.9, settings), 0.9, steps=700, noise=1, trials=trials, **options
        ).position

    alone = run(threads=1)
    for threads in (2, 3, 16):
        np.testing.assert_array_equal(run(threads=threads), alone)
    assert len(np.unique(np.concatenate([alone, run(seed=1)]))) == 2 * alone.size


def test_noise_is_standard_normal_into_its_tails():
    normals = reference.seeded_normals(0, 8_000_000, 1, 1).ravel()
    edges = np.concatenate([[-np.inf, -4.4], np.linspace(-4, 4, 161), [4.4, np.inf]])
    expected = len(normals) * np.diff(stats.norm.cdf(edges))
    assert stats.chisquare(np.histogram(normals, edges)[0], expected).pvalue > 1e-3
    assert abs(np.corrcoef(normals[1:], normals[:-1])[0, 1]) < 4 / np.sqrt(len(normals))


def test_edge_cases():
    assert cycles.gradient_descent(10.0, 2000).distance == np.inf
    assert cycles.adam(0.5, 0.9, start=(0, 0), steps=50, epsilon=1e-100).distance == 0
    assert cycles.adam([], 0.9, trials=3, record_every=50_000).trajectory.shape == (0, 3, 3, 2)
    assert cycles.adam(0, 0.9, steps=5).trajectory is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"beta1": 1}, "beta1 must be at least 0 and below 1, not 1.0"),
        ({"beta2": [0.5, -0.1]}, "beta2 must be at least 0 and below 1, not -0.1"),
        ({"final_beta2": 1.5}, "final_beta2 must be at least 0"),
        ({"beta1": float("nan")}, "beta1 must be finite"),
        ({"beta1": "0.5"}, "beta1 must be a real number"),
        ({"lr": -1e-3}, "rate lr must be 0 or more"),
        ({"noise": -1}, "noise must be 0 or more"),
        ({"epsilon": 0}, "epsilon must be"),
        ({"start": (1, 2, 3)}, "start must be a point"),
        ({"start": (1, np.inf)}, "start must be finite"),
        ({"steps": -1}, "steps must be a whole number"),
        ({"steps": 1e5}, "steps must be a whole number"),
        ({"steps": np.array([1, 2])}, "steps must be a whole number"),
        ({"trials": 0}, "trials must be a whole number"),
        ({"seed": -1}, "seed must be a whole number"),
        ({"window": 10**9}, "window must be a whole number"),
        ({"record_every": 0}, "record_every must be a whole number"),
        ({"threads": 0}, "threads must be a whole number"),
        ({"variant": "neon"}, "variant 'neon'"),
        ({"beta1": [0, 0.1], "beta2": [0, 0.1, 0.2]}, r"do not broadcast together: beta2 \(3,\)"),
        ({"trials": 10**6, "record_every": 1}, "the limit is 8"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        cycles.adam(**{"beta1": 0.5, "beta2": 0.9} | arguments)


def test_an_interrupt_stops_an_endless_sweep():
    program = (
        "import signal; from swsgd import cycles;signal.signal(signal.SIGALRM, "
        "signal.default_int_handler); signal.setitimer(signal.ITIMER_REAL, 0.2);cycles.adam(0, 0.9, "
        "steps=10**12, noise=1, trials=1000)"
    )
    done = subprocess.run([sys.executable, "-P", "-c", program], capture_output=True, timeout=60)
    assert done.returncode == -signal.SIGINT
