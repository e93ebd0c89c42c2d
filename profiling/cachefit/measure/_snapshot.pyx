"""Makes Cachegrind write its counts so far, on any version of Valgrind."""

from cpython.pycapsule cimport PyCapsule_New
from libc.signal cimport SIGCHLD


cdef extern from "<unistd.h>" nogil:
    long syscall(long number, ...)

cdef extern from "<sys/syscall.h>":
    enum: SYS_clone, SYS_exit_group, SYS_wait4


cdef void snapshot() noexcept nogil:
    """Forks a child that exits at once, and so leaves a profile that repeats this process's counts.

    Bare system calls, since every line that the C library touched would displace one of the trainer's.
    """
    cdef long child = syscall(SYS_clone, <long>SIGCHLD, NULL, NULL, NULL, NULL)
    if child == 0:
        syscall(SYS_exit_group, 0L)
    if child > 0:
        syscall(SYS_wait4, child, NULL, 0L, NULL)


SNAPSHOT = PyCapsule_New(<void *>snapshot, "swsgd.mark", NULL)
