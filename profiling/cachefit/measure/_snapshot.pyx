"""Makes Cachegrind write its counts so far, on any version of Valgrind."""

from libc.errno cimport errno
from posix.types cimport pid_t
from posix.unistd cimport _exit, fork
from posix.wait cimport waitpid


def snapshot():
    """Fork a child that exits at once, and so leaves a profile that repeats this process's counts.

    `os.fork` would run enough of the interpreter to flush the simulated first level.
    """
    cdef pid_t child = fork()
    if child == 0:
        _exit(0)
    if child < 0 or waitpid(child, NULL, 0) < 0:
        raise OSError(errno, "cannot fork")
