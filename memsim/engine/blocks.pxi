# The fast path of plain LRU levels. A block of touches passes through one level, and what it misses or
# writes back through the next. The counts equal those of requests.pxi. Labels of NULL mean all zero.

cdef enum:
    LOOKAHEAD = 16
    RECENT_SLOTS = 256

cdef struct Probes:
    uint32_t rows[BLOCK + LOOKAHEAD]
    uint32_t low[BLOCK + 64]
    uint32_t high[BLOCK + 64]
    uint32_t old_low[BLOCK + 64]  # the entry that was hit, or else displaced
    uint32_t old_high[BLOCK + 64]


cdef inline void locate(
    Level *level, Probes *probes, const uint64_t *addresses, const uint16_t *labels, int64_t count,
    int dirtying_kind,
) noexcept nogil:
    """Find each touch's row and key, in loops that the compiler vectorises."""
    cdef int line_shift = level.line_shift, shift = level.line_shift + level.tag_shift
    cdef uint32_t mask = level.sets - 1, stride = level.vectors * LANES
    cdef uint64_t every_bit = 0
    cdef int64_t i
    for i in range(count):
        probes.low[i] = <uint32_t>key_of(<uint32_t>(addresses[i] >> shift))
        probes.rows[i] = (<uint32_t>(addresses[i] >> line_shift) & mask) * stride
        every_bit |= addresses[i]
    if level.scattered or not level.sets_are_power_of_two:
        for i in range(count):
            probes.rows[i] = set_of(level, addresses[i] >> line_shift) * stride
    for i in range(LOOKAHEAD):
        probes.rows[count + i] = 0
    if key_of(every_bit >> shift) > UINT32_MAX:
        level.wide = True
    if level.wide:
        for i in range(count):
            probes.high[i] = key_of(addresses[i] >> shift) >> 32
    if labels and level.may_be_dirty:
        for i in range(count):
            probes.low[i] |= labels[i] & (KINDS - 1) == dirtying_kind


cdef inline void probe(
    Level *level, Probes *probes, int64_t count, int64_t vectors, bint wide, bint dirty
) noexcept nogil:
    cdef uint32_t *low = level.low
    cdef uint32_t *high = level.high
    cdef uint64_t row, matches, last_way = ONE << (level.ways - 1)
    cdef uint32_t key, old
    cdef int64_t i, way
    for i in range(count):
        row, key = probes.rows[i], probes.low[i]
        if vectors * LANES > 8:
            preload(low + probes.rows[i + LOOKAHEAD])
        matches = matching_ways(low + row, key, DIRTY if dirty else 0, vectors)
        if wide:
            matches &= matching_ways(high + row, probes.high[i], 0, vectors)
        way = lowest_bit(matches | last_way)
        old = low[row + way]
        if dirty:
            key |= old & (matches != 0)
        push_front(low + row, way, key, vectors)
        probes.old_low[i] = old
        if wide:
            probes.old_high[i] = high[row + way]
            push_front(high + row, way, probes.high[i], vectors)


cdef inline void probe_unrolled(
    Level *level, Probes *probes, int64_t count, bint wide, bint dirty
) noexcept nogil:
    if level.vectors == 1:
        probe(level, probes, count, 1, wide, dirty)
    elif level.vectors == 2:
        probe(level, probes, count, 2, wide, dirty)
    elif level.vectors == 4:
        probe(level, probes, count, 4, wide, dirty)
    else:
        probe(level, probes, count, level.vectors, wide, dirty)


cdef inline uint64_t missed_bits(Level *level, Probes *probes, int64_t start, int64_t count) noexcept nogil:
    """A bit for each of up to 64 touches from `start` that missed."""
    cdef uint64_t hits = 0
    cdef int64_t v, i
    cdef words same
    for v in range(64 // LANES):
        i = start + v * LANES
        same = equal(load(probes.low + i) | splat(DIRTY), load(probes.old_low + i) | splat(DIRTY))
        if level.wide:
            same = same & equal(load(probes.high + i), load(probes.old_high + i))
        hits |= lane_bits(same) << v * LANES
    return ~hits & (UINT64_MAX >> (64 - min(count - start, 64)))


cdef inline int64_t collect_misses(
    Level *level, Probes *probes, const uint64_t *addresses, const uint16_t *labels, int64_t count,
    uint64_t *sent, uint16_t *sent_labels, bint labelled, bint dirty,
) noexcept nogil:
    """Count a block's misses, list the requests that they send below, and return the list's length."""
    cdef uint64_t bits, old, evictions = 0, writebacks = 0
    cdef int64_t start, i, length = 0
    cdef int label = 0
    for start in range(0, count, 64):
        bits = missed_bits(level, probes, start, count)
        while bits:
            i = start + lowest_bit(bits)
            bits &= bits - 1
            old = probes.old_low[i] | (<uint64_t>probes.old_high[i] << 32 if level.wide else 0)
            evictions += old != 0
            sent[length] = addresses[i]
            if labelled:
                label = sent_labels[length] = labels[i]
                level.block_misses[label][length & 3] += 1
            length += 1
            if dirty:
                length -= label & (KINDS - 1) == WRITEBACK  # a whole line arrived: nothing to load
                if old & DIRTY:
                    sent[length] = line_of(
                        level, set_of(level, addresses[i] >> level.line_shift), old
                    ) << level.line_shift
                    sent_labels[length] = relabel(label, WRITEBACK)
                    writebacks += 1
                    length += 1
    if not labelled:
        level.block_misses[0][0] += length
    level.totals.evictions += evictions
    level.totals.writebacks += writebacks
    level.totals.bytes_in += (length - writebacks) << level.line_shift
    level.totals.bytes_out += writebacks << level.line_shift
    return length


cdef void run_block(
    Level *level, const uint64_t *addresses, const uint16_t *labels, int64_t count, int dirtying_kind
) noexcept nogil:
    cdef Probes probes
    cdef uint64_t sent[2 * BLOCK]
    cdef uint16_t sent_labels[2 * BLOCK]
    cdef uint16_t no_labels[BLOCK]
    cdef int64_t length
    locate(level, &probes, addresses, labels, count, dirtying_kind)
    if level.wide:
        probe_unrolled(level, &probes, count, True, True)
    elif level.may_be_dirty:
        probe_unrolled(level, &probes, count, False, True)
    else:
        probe_unrolled(level, &probes, count, False, False)
    if level.may_be_dirty:
        if not labels:
            labels = <uint16_t *>memset(no_labels, 0, sizeof(no_labels))
        length = collect_misses(level, &probes, addresses, labels, count, sent, sent_labels, True, True)
    elif labels:
        length = collect_misses(level, &probes, addresses, labels, count, sent, sent_labels, True, False)
    else:
        length = collect_misses(level, &probes, addresses, labels, count, sent, sent_labels, False, False)
    if level.below:
        send_block(level, sent, sent_labels if labels else NULL, length)


cdef inline bint sends_blocks(Level *level) noexcept nogil:
    return level.below != NULL and level.below.takes_blocks


cdef void send_block(Level *level, const uint64_t *sent, const uint16_t *labels, int64_t count) noexcept nogil:
    cdef int64_t i = 0
    cdef int label
    if sends_blocks(level):
        while i < count:
            run_block(level.below, sent + i, labels + i if labels else NULL, min(count - i, BLOCK), WRITEBACK)
            i += BLOCK
        return
    for i in range(count):
        label = labels[i] if labels else 0
        request(
            level.below, sent[i] & -level.line_bytes, level.line_bytes, label,
            STORE if label & (KINDS - 1) == WRITEBACK else LOAD,
        )


cdef void settle_block_counts(Level *level, int labels) noexcept nogil:
    """Move the fast path's miss counts to the level's own, and to the accesses of the level below."""
    cdef uint64_t misses
    cdef int label, turn
    for label in range(labels):
        misses = 0
        for turn in range(4):
            misses += level.block_misses[label][turn]
            level.block_misses[label][turn] = 0
        level.misses[label] += misses
        if sends_blocks(level):
            level.below.accesses[label] += misses


cdef inline int64_t drop_repeats(
    Level *level, const uint64_t *addresses, const uint16_t *labels, int64_t count,
    uint64_t *kept, uint16_t *kept_labels, bint labelled,
) noexcept nogil:
    """Leave out the touches that change nothing: those of a set's newest line, but for a first write."""
    cdef uint64_t recent[RECENT_SLOTS]
    cdef uint64_t line, changed, writes = 0
    cdef uint64_t slots = 1 if level.scattered else min(level.sets & -level.sets, <uint64_t>RECENT_SLOTS)
    cdef int line_shift = level.line_shift
    cdef int64_t i, length = 0
    memset(recent, 0xFF, slots * sizeof(uint64_t))
    for i in range(count):
        line = addresses[i] >> line_shift
        kept[length] = addresses[i]
        if labelled:
            kept_labels[length] = labels[i]
            writes = labels[i] & (KINDS - 1) == WRITE
            changed = (recent[line & (slots - 1)] ^ (2 * line + writes)) & (writes - 2)
            recent[line & (slots - 1)] = 2 * line + writes
        else:
            changed = recent[line & (slots - 1)] ^ line
            recent[line & (slots - 1)] = line
        length += changed != 0
    return length


cdef int64_t run_thinned_block(
    Level *level, const uint64_t *addresses, const uint16_t *labels, int64_t count
) noexcept nogil:
    """Run a first level's block without its repeats, and return how many there were."""
    cdef uint64_t kept[BLOCK]
    cdef uint16_t kept_labels[BLOCK]
    cdef int64_t length
    if labels:
        length = drop_repeats(level, addresses, labels, count, kept, kept_labels, True)
    else:
        length = drop_repeats(level, addresses, labels, count, kept, kept_labels, False)
    run_block(level, kept, kept_labels if labels else NULL, length, WRITE)
    return count - length
