"""The fixed loop that timed cells interleave with their samples. A change to it spoils comparisons."""

cdef enum:
    SIDE = 32
    PRODUCTS = 200

cdef float left[SIDE][SIDE]
cdef float right[SIDE][SIDE]
cdef float product[SIDE][SIDE]


def reference_loop():
    """Multiply small matrices for about half a millisecond.

    Like a training step, this is bound by the throughput of vector arithmetic and loads, so it slows as a
    step does when the clock drops or a sibling thread is busy. Its 12 KiB leave the outer caches alone.
    """
    cdef int row, inner, column
    for row in range(SIDE):
        for column in range(SIDE):
            left[row][column] = right[column][row] = row - column
            product[row][column] = 0
    for _ in range(PRODUCTS):
        for row in range(SIDE):
            for inner in range(SIDE):
                for column in range(SIDE):
                    product[row][column] += left[row][inner] * right[inner][column]
    return product[0][0]
