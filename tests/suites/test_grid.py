import re

import numpy as np
import pytest

from cachefit.data.workload import Workload
from cachefit.suite.grid import read_suite
from cachefit.suite.sweep import Sweep

TINY = 'data = "synthetic-tiny"\n'


def read(tmp_path, text):
    path = tmp_path / "suite.toml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_suite(path)


def test_lists_are_the_axes_of_the_grid(tmp_path):
    text = """
title = "Nightly"
hidden = [[16, 8], "none"]
optimizer = "sgd"
batch = [8, 32]
windows = [64, 0]
cache = ["westmere", { LL = "1M,8,64" }]
"""
    suite = read(tmp_path, TINY + text)
    assert suite.title == "Nightly"
    points = [(s.workload.hidden, s.workload.batch, s.cache, s.LL) for s in suite.sweeps.values()]
    assert points == [
        (hidden, batch, *cache)
        for hidden in ((16, 8), ())
        for batch in (8, 32)
        for cache in (("westmere", None), ("host", "1M,8,64"))
    ]
    assert {(sweep.windows, sweep.workload.optimizer) for sweep in suite.sweeps.values()} == {
        ((0, 64), "sgd")
    }
    assert re.fullmatch(r"16x8-batch-8-westmere-[0-9a-f]{6}", next(iter(suite.sweeps)))


@pytest.mark.parametrize(
    "text",
    [
        "hidden = [16, 8]\nwindows = [0, 64]\nsources = ['time']",
        "\ufeffHidden = '16, 8'\r\n\r\nWINDOWS = '0,64'\r\nsources = 'Time'\r\noptimizer = 'Adam'",
    ],
)
def test_a_file_may_be_saved_and_spelt_in_many_ways(tmp_path, text):
    [sweep] = read(tmp_path, text + "\n" + TINY).sweeps.values()
    assert sweep == Sweep(Workload(data="synthetic-tiny", hidden=(16, 8)), windows=[0, 64], sources=["time"])


def test_paths_start_from_the_files_own_folder(tmp_path):
    np.save(tmp_path / "x.npy", np.eye(4, dtype=np.float32))
    np.save(tmp_path / "y.npy", np.arange(4) % 2)
    suite = read(tmp_path, 'data = [{ data = "x.npy", labels = "y.npy" }, "synthetic-tiny"]')
    assert [(sweep.workload.data, sweep.workload.labels) for sweep in suite.sweeps.values()] == [
        (str(tmp_path / "x.npy"), str(tmp_path / "y.npy")),
        ("synthetic-tiny", None),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("optimiser = 'sgd'", "unknown key 'optimiser'; did you mean 'optimizer'?"),
        ("window = [0]", "did you mean 'windows'?"),
        ("models = [[8]]", "did you mean 'hidden'?"),
        ("geometries = ['zen2']", "did you mean 'cache'?"),
        ("data = { data = 'x', lables = 'y' }", "did you mean 'labels'?"),
        ("[grid]\nbatch = 8", "unknown key 'grid'; the keys are data,"),
        ("batch = 8\nBatch = 9", "given twice"),
        ("LL = '1M,8,64'\ncache = { LL = '2M,8,64' }", "both by itself and in a table"),
        ("batch = []", "batch is an empty list"),
        ("batch = 1.5", "batch = 1.5: Expected `int`"),
        ("batch = true", "batch = True: Expected `int`"),
        ("windows = [[0], [8]]", "windows = [[0], [8]]: Expected `int`"),
        ("windows = [-1]", "window must be a whole number"),
        ("sources = ['gprof']", "takes some of cachegrind,perf,time"),
        (f"seed = {list(range(100))}\nbatch = {list(range(1, 100))}", "9,900 reports; the limit is 1,000"),
        ("batch = ", "not TOML in UTF-8: Invalid value"),
        ("batch = 8".encode("utf-16"), "not TOML in UTF-8"),
        ("", "it has no keys"),
    ],
    ids=range(18),
)
def test_a_mistake_is_named_with_its_file(tmp_path, text, cause):
    with pytest.raises(ValueError, match=rf"suite\.toml: .*{re.escape(cause)}"):
        read(tmp_path, text)
