from swsgd._nest cimport Nest


cdef char *address_of(buffer) except? NULL

cdef class Engine:
    cdef Nest nest
    cdef object buffers
    cdef readonly object problem
    cdef Py_ssize_t blocks_between_signals
