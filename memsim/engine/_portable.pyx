include "engine.pxi"

cdef extern from "cachefit_vector.h":
    bint cf_has_avx2()


def has_avx2():
    return cf_has_avx2()
