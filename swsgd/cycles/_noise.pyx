"""Standard normal numbers by the ziggurat method (Marsaglia and Tsang, 2000), on the SFC64 generator.

NumPy has both, but reaches its generator through a pointer and branches on the sign, which makes the noise
cost several times the Adam step that it perturbs.
"""
from libc.math cimport copysign, erfc, exp, fabs, log, pi, sqrt
from libc.stdint cimport int64_t, uint64_t

cdef extern from *:
    bint likely(bint condition) nogil

cdef enum:
    LAYERS = 1024

cdef struct Generator:
    uint64_t a, b, c, counter

# Layer i spans [0, edges[i]] between the heights of edges[i] and edges[i + 1]. All have the same area; the
# lowest reaches past edges[1] by the area of the tail.
cdef double edges[LAYERS + 1]


cdef inline double height(double x) noexcept nogil:
    return exp(-0.5 * x * x)


cdef bint layers_fit(double tail_start) noexcept:
    cdef double area = tail_start * height(tail_start) + sqrt(pi / 2) * erfc(tail_start / sqrt(2)), top
    cdef int layer
    edges[0], edges[1] = area / height(tail_start), tail_start
    for layer in range(1, LAYERS):
        top = height(edges[layer]) + area / edges[layer]
        if top >= 1:
            return False
        edges[layer + 1] = sqrt(-2 * log(top))
    edges[LAYERS] = 0
    return True


cdef void stack_layers() noexcept:
    """Bisect for the tail's start at which the layers just reach the peak."""
    cdef double low = 3, high = 5
    for _ in range(50):
        if layers_fit((low + high) / 2):
            high = (low + high) / 2
        else:
            low = (low + high) / 2
    layers_fit(high)


stack_layers()


cdef inline uint64_t next_bits(Generator *state) noexcept nogil:
    cdef uint64_t bits = state.a + state.b + state.counter
    state.counter += 1
    state.a = state.b ^ (state.b >> 11)
    state.b = state.c + (state.c << 3)
    state.c = ((state.c << 24) | (state.c >> 40)) + bits
    return bits


cdef inline double uniform(Generator *state) noexcept nogil:
    return <int64_t>((next_bits(state) >> 11) + 1) * 2.0 ** -53


cdef inline double normal(Generator *state) noexcept nogil:
    cdef uint64_t bits, layer
    cdef double x, lowest, beyond
    while True:
        bits = next_bits(state)
        layer = bits & (LAYERS - 1)
        x = (<int64_t>bits >> 11) * 2.0 ** -52 * edges[layer]
        if likely(fabs(x) < edges[layer + 1]):
            return x
        while layer == 0:
            beyond = -log(uniform(state)) / edges[1]
            if -2 * log(uniform(state)) > beyond * beyond:
                return copysign(edges[1] + beyond, x)
        lowest = height(edges[layer])
        if lowest + uniform(state) * (height(edges[layer + 1]) - lowest) < height(x):
            return x


cdef class Normals:
    """A stream that starts from the four state words of a ``numpy.random.SFC64``."""

    cdef Generator state

    def __init__(self, words):
        self.state.a, self.state.b, self.state.c, self.state.counter = words

    def fill(self, double[::1] numbers):
        cdef Generator state = self.state
        cdef Py_ssize_t index
        with nogil:
            for index in range(numbers.shape[0]):
                numbers[index] = normal(&state)
        self.state = state
