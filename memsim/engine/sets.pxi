# A level's state, and the operations on one of its sets.
#
# A way holds an entry: (tag + 1) << 2 | flags, or 0 when empty. Entries are stored as a low and a high 32-bit
# plane, and the high plane is left alone until some entry needs it. LRU and FIFO sets are kept newest first.

cdef enum:
    DIRTY = 1
    PREFETCHED = 2  # and not used yet
    FLAGS = 3

# The kinds of memsim.Kind, then those that only levels send. A label is region * KINDS + kind.
cdef enum:
    READ, WRITE, FETCH, MODIFY, COPY_BACK, INVALIDATE, PREFETCH, WRITEBACK, KINDS

cdef enum:
    MAX_LABELS = 256 * KINDS
    RECENT_SLOTS = 256
    STREAMS = 16

# These follow the order of the choices in memsim.geometry.
cdef enum Policy:
    LRU, FIFO, PLRU, SRRIP, RANDOM

cdef enum Inclusion:
    NON_INCLUSIVE, INCLUSIVE, VICTIM

cdef enum Prefetcher:
    NO_PREFETCH, NEXT_LINE, STREAM

cdef struct Totals:
    uint64_t evictions, writebacks, invalidations, bytes_in, bytes_out
    uint64_t prefetches, useful_prefetches, wasted_prefetches
    uint64_t compulsory, capacity, conflict

cdef struct Level:
    uint32_t *low
    uint32_t *high
    uint64_t *ranks  # two words a set, for tree-PLRU and SRRIP
    void *memory
    size_t memory_bytes
    Level *below
    Level *last
    Level *above  # the hierarchy's first level; those above this one lie between the two
    uint64_t sets, reciprocal, line_bytes, seed, draws
    uint64_t vacancies  # empty ways in the whole level; kept only for the policies whose ways stay in place
    int64_t ways, vectors
    int line_shift, tag_shift, page_shift
    bint sets_are_power_of_two, scattered, wide
    Policy policy
    Inclusion inclusion
    Prefetcher prefetcher
    int prefetch_degree
    bint writes_back, writes_through  # neither in a TLB or under Cachegrind's rules
    bint allocates, classifies
    bint takes_blocks  # see blocks.pxi; needs that nothing below reaches back into this level
    bint may_be_dirty, expects_misses, has_recent
    # Lines that another touch would leave as they are, with their sets: see `repeats`. Lines that share a set
    # share a slot.
    uint64_t recent_mask
    uint64_t recent[RECENT_SLOTS]
    uint64_t tree_paths[MAX_MASKED_WAYS]
    uint64_t tree_turns[MAX_MASKED_WAYS]
    uint64_t stream_pages[STREAMS]
    uint64_t stream_lines[STREAMS]
    uint64_t streams_started
    Stack stack
    Totals totals
    uint64_t accesses[MAX_LABELS]
    uint64_t misses[MAX_LABELS]
    uint64_t block_misses[MAX_LABELS][4]  # four counters in turn, so that increments do not wait in line


cdef inline uint64_t remainder(Level *level, uint64_t number) noexcept nogil:
    """number % sets, without a division."""
    cdef uint64_t rest = number - high_product(number, level.reciprocal) * level.sets
    return rest - level.sets if rest >= level.sets else rest


cdef inline uint64_t set_of(Level *level, uint64_t line) noexcept nogil:
    cdef int shift
    if level.scattered:
        shift = level.page_shift - level.line_shift
        line = mix((line >> shift) + level.seed * GOLDEN) << shift | line & ((ONE << shift) - 1)
    return line & (level.sets - 1) if level.sets_are_power_of_two else remainder(level, line)


cdef inline uint64_t key_of(uint64_t tag) noexcept nogil:
    return (tag + 1) << 2


cdef inline uint64_t line_of(Level *level, uint64_t index, uint64_t entry) noexcept nogil:
    """The one line with this entry's tag that falls in set `index`."""
    cdef uint64_t first = ((entry >> 2) - 1) << level.tag_shift
    if level.scattered:
        return first
    if level.sets_are_power_of_two:
        return first | index
    return first + remainder(level, index + level.sets - remainder(level, first))


cdef inline uint64_t row_of(Level *level, uint64_t index) noexcept nogil:
    return index * level.vectors * LANES


cdef inline void preload_set(Level *level, uint64_t address) noexcept nogil:
    preload(level.low + row_of(level, set_of(level, address >> level.line_shift)))


cdef inline uint64_t entry_at(Level *level, uint64_t place) noexcept nogil:
    return level.low[place] | (<uint64_t>level.high[place] << 32 if level.wide else 0)


cdef inline void put_entry(Level *level, uint64_t place, uint64_t entry) noexcept nogil:
    level.low[place] = <uint32_t>entry
    if level.wide:
        level.high[place] = entry >> 32


cdef inline uint64_t recent_note(uint64_t line, uint64_t is_dirty) noexcept nogil:
    return 2 * line + 2 + is_dirty


cdef inline bint repeats(uint64_t note, uint64_t line, uint64_t dirties) noexcept nogil:
    """Whether a touch changes nothing: it is of the noted line, which is dirty already if need be."""
    return (note ^ recent_note(line, 1)) & (dirties - 2) == 0


cdef inline void set_recent(Level *level, uint64_t line, uint64_t note) noexcept nogil:
    if not level.classifies:
        level.recent[line & level.recent_mask] = note
        level.has_recent = True


cdef inline words same_tag(words a, words b, uint32_t ignored) noexcept nogil:
    return equal((a ^ b) & splat(~ignored), splat(0)) if ignored else equal(a, b)


cdef inline uint64_t matching_ways(
    const uint32_t *row, uint32_t word, uint32_t ignored, int64_t vectors
) noexcept nogil:
    """A bit for each way whose word equals `word` outside the `ignored` bits."""
    cdef uint64_t ways = 0
    cdef int64_t v
    for v in range(vectors):
        ways |= lane_bits(same_tag(load(row + v * LANES), splat(word), ignored)) << v * LANES
    return ways


cdef inline void push_front(uint32_t *row, int64_t way, uint32_t word, int64_t vectors) noexcept nogil:
    """Drop `way`, move the ways before it back by one, and put `word` first, without a branch."""
    cdef words current, rotated, moved, carried = splat(word)
    cdef int64_t v
    for v in range(vectors):
        current = load(row + v * LANES)
        rotated = rotate(current)
        moved = load(&LEADING[way + 1][v * LANES])
        store(row + v * LANES, select(moved, with_first(carried, rotated), current))
        carried = rotated


cdef inline int64_t find_way(Level *level, uint64_t row, uint64_t key) noexcept nogil:
    """The first way that holds `key`, else -1."""
    cdef uint64_t ways
    cdef int64_t vectors, done = 0
    if key > UINT32_MAX:
        level.wide = True
    if level.vectors == 1 and not level.wide:
        ways = matching_ways(level.low + row, key, FLAGS, 1)
        return lowest_bit(ways) if ways else -1
    if level.vectors == 2 and not level.wide:
        ways = matching_ways(level.low + row, key, FLAGS, 2)
        return lowest_bit(ways) if ways else -1
    while done < level.vectors:
        vectors = min(level.vectors - done, MAX_MASKED_WAYS // LANES)
        ways = matching_ways(level.low + row + done * LANES, <uint32_t>key, FLAGS, vectors)
        if level.wide:
            ways &= matching_ways(level.high + row + done * LANES, key >> 32, 0, vectors)
        if ways:
            return done * LANES + lowest_bit(ways)
        done += vectors
    return -1


cdef inline void push_plane(Level *level, uint32_t *row, int64_t way, uint32_t word) noexcept nogil:
    if level.vectors == 1:
        push_front(row, way, word, 1)
    elif level.vectors == 2:
        push_front(row, way, word, 2)
    elif level.ways <= MAX_MASKED_WAYS:
        push_front(row, way, word, level.vectors)
    else:
        memmove(row + 1, row, way * sizeof(uint32_t))
        row[0] = word


cdef inline void push_entry(Level *level, uint64_t row, int64_t way, uint64_t entry) noexcept nogil:
    push_plane(level, level.low + row, way, <uint32_t>entry)
    if level.wide:
        push_plane(level, level.high + row, way, entry >> 32)


cdef void remove_entry(Level *level, uint64_t row, int64_t way) noexcept nogil:
    cdef int64_t later = level.ways - 1 - way
    if level.policy == LRU or level.policy == FIFO:
        memmove(level.low + row + way, level.low + row + way + 1, later * sizeof(uint32_t))
        if level.wide:
            memmove(level.high + row + way, level.high + row + way + 1, later * sizeof(uint32_t))
        way = level.ways - 1
    level.vacancies += 1
    put_entry(level, row + way, 0)
