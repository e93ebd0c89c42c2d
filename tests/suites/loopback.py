"""A real Dask scheduler and workers, each a process of its own, on the loopback interface."""

import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
PRIVATE = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextlib.contextmanager
def dask_cluster(folder, workers):
    """Yields the scheduler's address and the workers' processes."""
    address_file = Path(folder, "scheduler.json")
    with contextlib.ExitStack() as stack:

        def start(role, *options):
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *PRIVATE, *options]
            process = stack.enter_context(subprocess.Popen(command, cwd=ROOT, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port", "0", "--scheduler-file", address_file)
        while not (address_file.exists() and address_file.read_text().strip().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.05)
        address = json.loads(address_file.read_text())["address"]
        options = ("--no-nanny", "--nthreads", "1", "--local-directory", folder)
        yield address, [start("worker", address, *options) for _ in range(workers)]
