"""The command that installs a missing tool on this system."""

import platform
import shutil

INSTALLERS = {
    "apt-get": "apt-get install",
    "dnf": "dnf install",
    "yum": "yum install",
    "zypper": "zypper install",
    "pacman": "pacman -S",
    "apk": "apk add",
}


def install_command(tool: str) -> str:
    """``tool`` is "valgrind" or "perf". Without root, or a known package manager, conda-forge has both."""
    conda = f"conda install -c conda-forge {'linux-perf' if tool == 'perf' else tool}"
    manager = next(filter(shutil.which, INSTALLERS), None)
    if manager is None:
        return conda
    package = tool
    if (tool, manager) == ("perf", "apt-get"):
        package = "linux-tools-$(uname -r)" if "ubuntu" in platform.version().lower() else "linux-perf"
    return f"sudo {INSTALLERS[manager]} {package} (or, without root: {conda})"
