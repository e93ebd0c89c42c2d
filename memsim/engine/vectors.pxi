from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t, UINT32_MAX, UINT64_MAX
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memcpy, memmove, memset

cdef extern from *:
    """
    /* The loops are specialised by calling inline functions with constants, so inlining is not optional. */
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    """

# Cython takes `words` for a number, so that & | + - pass through to the C compiler's vector operators.
cdef extern from "cachefit_vector.h" nogil:
    ctypedef unsigned int words "cf_words"
    enum: LANES "CF_WORD_LANES"

    words load "cf_load_words"(const uint32_t *source)
    void store "cf_store_words"(uint32_t *target, words value)
    words splat "cf_splat_word"(uint32_t value)
    words equal "cf_equal_words"(words a, words b)
    words first_lanes "cf_first_words"(int64_t count)
    words select "cf_select_words"(words mask, words chosen, words other)
    words rotate "cf_rotate_words"(words value)
    words with_first "cf_with_first_word"(words front, words rest)
    uint64_t lane_bits "cf_word_bits"(words mask)
    uint64_t high_product "cf_high_product"(uint64_t a, uint64_t b)
    int lowest_bit "__builtin_ctzll"(uint64_t bits)
    int count_bits "__builtin_popcountll"(uint64_t bits)
    void preload "__builtin_prefetch"(const void *address)

cdef extern from *:
    const uint64_t ONE "UINT64_C(1)"
    const uint64_t GOLDEN "UINT64_C(0x9E3779B97F4A7C15)"

cdef enum:
    BLOCK = 512  # accesses handled together: their scratch arrays stay in the first-level cache


cdef inline uint64_t mix(uint64_t value) noexcept nogil:
    """SplitMix64's output function."""
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9ULL
    value = (value ^ (value >> 27)) * 0x94D049BB133111EBULL
    return value ^ (value >> 31)
