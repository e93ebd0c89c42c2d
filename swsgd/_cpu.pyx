cdef extern from "cachefit_vector.h":
    bint cf_has_avx2()
    bint cf_has_avx2_fma()
    bint cf_has_avx512()


def available_variants():
    """The kernel variants that this CPU can run, slowest first."""
    runs = {
        "portable": True, "avx2": cf_has_avx2(), "avx2_fma": cf_has_avx2_fma(), "avx512": cf_has_avx512()
    }
    return tuple(name for name in runs if runs[name])
