import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

# A shell starts background jobs with Ctrl-C ignored, and the tests that send it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def private_cache_home(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache-home"))
    os.environ["CACHEFIT_CALIBRATION_SECONDS"] = "2"


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets; skips the test where there is none."""
    if not SHARED_DATA.is_dir():
        pytest.skip("no real data sets beside the checkout")
    return SHARED_DATA


@pytest.fixture
def cachefit_command(tmp_path):
    """Runs the installed command in a scratch folder, and checks its exit status."""

    def run(*arguments, status=0, **options):
        command = [sys.executable, "-P", "-m", "cachefit", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=300, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return done

    return run
