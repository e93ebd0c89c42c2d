# The fast path of write-back levels that allocate and do not prefetch. A block of touches passes through one level, and what it misses or
# writes back through the next. The counts equal those of requests.pxi. Labels of NULL mean all zero.

cdef enum:
    LOOKAHEAD = 16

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
    """Find each touch's row and key."""
    cdef int line_shift = level.line_shift, shift = level.line_shift + level.tag_shift
    cdef uint32_t mask = level.sets - 1, stride = level.vectors * LANES
    cdef uint64_t every_bit = 0
    cdef int64_t i, v
    cdef words bits = splat(0)
    cdef uint64_t folded[LANES]
    for v in range(count // LANES):
        i = v * LANES
        store(probes.low + i, shifted_words(addresses + i, shift) * splat(4) + splat(4))
        store(probes.rows + i, (shifted_words(addresses + i, line_shift) & splat(mask)) * splat(stride))
        bits = bits | load(addresses + i) | load(addresses + i + LANES // 2)
    store(folded, bits)
    for i in range(LANES // 2):
        every_bit |= folded[i]
    for i in range(count & -LANES, count):
        probes.low[i] = <uint32_t>key_of(addresses[i] >> shift)
        probes.rows[i] = (addresses[i] >> line_shift & mask) * stride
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


cdef inline void probe_one_vector(
    uint32_t *low, Probes *probes, int64_t i, uint64_t last_way, bint dirty
) noexcept nogil:
    """The usual first level: one permutation brings the hit, or else the victim, to the front."""
    cdef uint32_t *row = low + probes.rows[i]
    cdef words key = splat(probes.low[i]), entries = load(row)
    entries = permute(entries, TO_FRONT[lane_bits(same_tag(entries, key, dirty)) | last_way])
    probes.old_low[i] = first_word(entries)
    if dirty:
        key = key | (entries & same_tag(entries, key, DIRTY))
    store(row, with_first(key, entries))


cdef inline void probe_any_set(
    uint32_t *low, uint32_t *high, Probes *probes, int64_t i, uint64_t last_way, int64_t vectors,
    bint wide, bint dirty,
) noexcept nogil:
    cdef uint64_t row = probes.rows[i]
    cdef uint32_t old, key = probes.low[i]
    cdef uint64_t matches = matching_ways(low + row, key, DIRTY if dirty else 0, vectors)
    cdef int64_t way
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


cdef inline void probe_sweep(
    Level *level, Probes *probes, int64_t count, int64_t vectors, bint dirty
) noexcept nogil:
    """Where nearly all touches miss, a branch is cheaper than waiting to learn which ways move."""
    cdef uint32_t *low = level.low
    cdef uint32_t *row
    cdef int64_t i, v, last = level.ways - 1
    cdef words key, found, moved, in_use = load(&LEADING[level.ways][(vectors - 1) * LANES])
    for i in range(count):
        row, key, found = low + probes.rows[i], splat(probes.low[i]), splat(0)
        if vectors * LANES > 8:
            preload(low + probes.rows[i + LOOKAHEAD])
        for v in range(vectors):
            found = found | same_tag(load(row + v * LANES), key, dirty)
        if unlikely(lane_bits(found) != 0):
            probe_any_set(low, NULL, probes, i, ONE << last, vectors, False, dirty)
            continue
        probes.old_low[i] = row[last]
        for v in range(vectors - 1, -1, -1):
            moved = load(row + v * LANES - 1) if v else with_first(key, rotate(load(row)))
            store(row + v * LANES, moved & in_use if v == vectors - 1 else moved)


cdef inline void probe(
    Level *level, Probes *probes, int64_t count, int64_t vectors, bint wide, bint dirty
) noexcept nogil:
    cdef uint32_t *low = level.low
    cdef uint32_t *high = level.high
    cdef uint64_t last_way = ONE << (level.ways - 1)
    cdef int64_t i, turn
    if level.expects_misses and not wide:
        probe_sweep(level, probes, count, vectors, dirty)
    elif LANES == 8 and vectors == 1 and not wide:
        for i in range(count // 4):
            for turn in range(4):
                probe_one_vector(low, probes, 4 * i + turn, last_way, dirty)
        for i in range(count & -4, count):
            probe_one_vector(low, probes, i, last_way, dirty)
    else:
        for i in range(count):
            if vectors * LANES > 8:
                preload(low + probes.rows[i + LOOKAHEAD])
            probe_any_set(low, high, probes, i, last_way, vectors, wide, dirty)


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


cdef void probe_by_policy(Level *level, Probes *probes, int64_t count) noexcept nogil:
    cdef uint64_t key, old, row, index, per_row = UINT64_MAX // row_of(level, 1)
    cdef int64_t i, way
    for i in range(count):
        preload(level.low + probes.rows[i + LOOKAHEAD])
        row, key = probes.rows[i], probes.low[i] | (<uint64_t>probes.high[i] << 32 if level.wide else 0)
        index = high_product(row + 1, per_row)
        way = find_way(level, row, key)
        if way < 0:
            old = replace_entry(level, index, key)
        else:
            old = entry_at(level, row + way)
            note_hit(level, index, way, old | key)
        probes.old_low[i], probes.old_high[i] = <uint32_t>old, old >> 32


cdef struct Outcomes:
    # A bit for each of 64 touches.
    uint64_t misses, evictions, writebacks


cdef inline Outcomes read_outcomes(
    Probes *probes, int64_t start, int64_t count, bint wide, bint dirty
) noexcept nogil:
    cdef uint64_t hits = 0, vacancies = 0, dirty_entries = 0
    cdef int64_t v, i
    cdef words same, old
    cdef Outcomes outcomes
    for v in range(64 // LANES):
        i = start + v * LANES
        old = load(probes.old_low + i)
        same = same_tag(load(probes.low + i), old, dirty)
        if dirty:
            dirty_entries |= lane_bits(equal(old, old | splat(DIRTY))) << v * LANES
        if wide:
            same = same & equal(load(probes.high + i), load(probes.old_high + i))
            old = old | load(probes.old_high + i)
        hits |= lane_bits(same) << v * LANES
        vacancies |= lane_bits(equal(old, splat(0))) << v * LANES
    outcomes.misses = ~hits & (UINT64_MAX >> (64 - min(count - start, 64)))
    outcomes.evictions, outcomes.writebacks = outcomes.misses & ~vacancies, outcomes.misses & dirty_entries
    return outcomes


cdef inline void preload_next_block(const uint64_t *addresses) noexcept nogil:
    """Start fetching the 64 addresses that a long array holds one block further on."""
    cdef int line
    for line in range(8):
        preload(addresses + BLOCK + 8 * line)


cdef inline bint have_one_label(const uint16_t *labels) noexcept nogil:
    cdef uint16_t differences = 0
    cdef int64_t i
    for i in range(64):
        differences |= labels[i] ^ labels[0]
    return differences == 0


cdef inline int64_t collect_misses(
    Level *level, Probes *probes, const uint64_t *addresses, const uint16_t *labels, int64_t count,
    uint64_t *sent, uint16_t *sent_labels, bint labelled, bint dirty,
) noexcept nogil:
    """Count a block's misses, list the requests that they send below, and return the list's length."""
    cdef uint64_t bits, old, line, misses = 0, writebacks = 0
    cdef int64_t start, i, length = 0
    cdef int label = 0
    cdef Outcomes outcomes
    for start in range(0, count, 64):
        if not labelled:
            preload_next_block(addresses + start)
        outcomes = read_outcomes(probes, start, count, level.wide, dirty)
        level.totals.evictions += count_bits(outcomes.evictions)
        misses += count_bits(outcomes.misses)
        writebacks += count_bits(outcomes.writebacks)
        bits, label = outcomes.misses, labels[start] if labelled else 0
        if not (labelled or level.below):
            length += count_bits(bits)
            continue
        if (
            bits == UINT64_MAX and not outcomes.writebacks and label & (KINDS - 1) != WRITEBACK
            and (not labelled or have_one_label(labels + start))
        ):
            # A sweep misses throughout, and goes on as it came.
            for i in range(64 * 2 // LANES if level.below else 0):
                store(sent + length + i * (LANES // 2), load(addresses + start + i * (LANES // 2)))
            if labelled:
                for i in range(64 // 2 // LANES):
                    store(sent_labels + length + i * 2 * LANES, splat(label * 0x10001))
                level.block_misses[label][0] += 64
            length += 64
            continue
        while bits:
            i = start + lowest_bit(bits)
            sent[length] = addresses[i]
            if labelled:
                label = sent_labels[length] = labels[i]
                level.block_misses[label][length & 3] += 1
            # A written-back line arrives whole, so there is nothing to load.
            length += not dirty or label & (KINDS - 1) != WRITEBACK
            if dirty and outcomes.writebacks and level.below:
                old = probes.old_low[i] | (<uint64_t>probes.old_high[i] << 32 if level.wide else 0)
                line = line_of(level, set_of(level, addresses[i] >> level.line_shift), old)
                sent[length], sent_labels[length] = line << level.line_shift, relabel(label, WRITEBACK)
                length += old & DIRTY
            bits &= bits - 1
    if not labelled:
        level.block_misses[0][0] += length
    level.expects_misses = 16 * misses > 15 * <uint64_t>count
    level.totals.writebacks += writebacks
    level.totals.bytes_in += (length - (writebacks if level.below else 0)) << level.line_shift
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
    if level.has_recent:
        memset(level.recent, 0, sizeof(level.recent))
        level.has_recent = False
    locate(level, &probes, addresses, labels, count, dirtying_kind)
    if level.policy != LRU or level.ways > MAX_MASKED_WAYS:
        probe_by_policy(level, &probes, count)
    elif level.wide:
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
        preload_set(level.last, sent[min(i + LOOKAHEAD, count - 1)])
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
