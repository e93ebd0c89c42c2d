"""The fixed loop that timed cells interleave with their samples. A change to it spoils comparisons."""

cdef extern from "cachefit_vector.h" nogil:
    ctypedef float vec "cf_vec"
    vec splat "cf_splat"(float value)
    void store "cf_store"(float *target, vec value)

cdef enum:
    DEPTH = 128
    ROWS = 4
    COLUMNS = 2
    PASSES = 2400

cdef vec left[DEPTH][ROWS]
cdef vec right[DEPTH][COLUMNS]


def reference_loop():
    """Multiply small matrices for about half a millisecond.

    Like a training step, it keeps its sums in registers and the vector units full. So it slows as much as a
    step does, both when the clock drops and when a sibling thread is busy, which a loop with idle units
    hardly feels. Its 12 KiB leave the outer caches alone.
    """
    cdef vec sums[ROWS][COLUMNS]
    cdef vec total = splat(0)
    cdef float lanes[16]
    cdef int inner, row, column
    for inner in range(DEPTH):
        for row in range(ROWS):
            left[inner][row] = splat(inner - row)
        for column in range(COLUMNS):
            right[inner][column] = splat(inner + column)
    for row in range(ROWS):
        for column in range(COLUMNS):
            sums[row][column] = total
    for _ in range(PASSES):
        for inner in range(DEPTH):
            for row in range(ROWS):
                for column in range(COLUMNS):
                    sums[row][column] += left[inner][row] * right[inner][column]
    for row in range(ROWS):
        for column in range(COLUMNS):
            total += sums[row][column]
    store(lanes, total)
    return lanes[0]
