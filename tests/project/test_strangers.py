"""The command as a stranger meets it: on a node that offers little, and with mistakes."""

import json
import os

import pytest


def test_a_profile_needs_no_tools_no_writable_home_and_one_cpu(cachefit_command, tmp_path):
    (tmp_path / "home").touch()  # Nothing can be made inside a file, even by root.
    cpu = min(os.sched_getaffinity(0))
    bare = {"PATH": str(tmp_path), "HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path)}
    done = cachefit_command(
        *("profile", "--data", "synthetic-tiny", "--hidden", "8", "--windows", "128", "--json"),
        env=bare | {"CACHEFIT_CALIBRATION_SECONDS": "1"},
        preexec_fn=lambda: os.sched_setaffinity(0, {cpu}),
    )
    [row] = json.loads(done.stdout)["rows"]
    assert "Install it" in row["cachegrind"]["measured"]["unavailable"]
    assert row["cachegrind"]["predicted"]["data_refs"] > 0
    assert row["time"]["measured"]["cpu"] == cpu
    assert "matplotlib" not in done.stderr.lower()


@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        (["show", "absent"], "absent: No such file or directory"),
        (
            ["tune", "--data", "synthetic-tiny", "--hidden", "1000000,1000000"],
            "the data, model or window needs",
        ),
        (["nonsense"], "No such command"),
    ],
)
def test_bad_input_is_refused_in_one_line_before_any_work(cachefit_command, arguments, line):
    [printed] = cachefit_command(*arguments, status=2).stderr.splitlines()
    assert printed.startswith(f"cachefit: {line}")
