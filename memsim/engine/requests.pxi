# One request at a time, with every option: what levels ask of each other. NULL stands for memory.

cdef enum Intent:
    LOAD, STORE, SPILL_CLEAN, SPILL_DIRTY  # a spill is an eviction into a victim level


cdef inline int relabel(int label, int kind) noexcept nogil:
    return label & -KINDS | kind


cdef inline uint64_t last_byte(uint64_t address, uint64_t size) noexcept nogil:
    return address + min(size - 1, ~address)


cdef inline bint request(
    Level *level, uint64_t address, uint64_t size, int label, Intent intent
) noexcept nogil:
    """Ask a level for a range, line by line. True if a victim level hands a dirty line up."""
    cdef uint64_t piece
    cdef bint dirty = False
    while level and size:
        piece = min(size, level.line_bytes - (address & (level.line_bytes - 1)))
        level.accesses[label] += 1
        dirty = access(level, address, piece, label, intent)
        address += piece
        size -= piece
    return dirty


cdef inline void classify_miss(Level *level, int label, uint32_t distance) noexcept nogil:
    if label & (KINDS - 1) > FETCH:
        return
    if distance == COLD:
        level.totals.compulsory += 1
    elif distance >= level.sets * level.ways:
        level.totals.capacity += 1
    else:
        level.totals.conflict += 1


cdef inline void count_miss(Level *level, int label, uint32_t distance) noexcept nogil:
    level.misses[label] += 1
    if level.classifies:
        classify_miss(level, label, distance)


cdef void pass_store(Level *level, uint64_t address, uint64_t size, int label) noexcept nogil:
    cdef uint64_t line
    level.totals.bytes_out += size
    # Most stores through a chain of write-through levels repeat a line at each, and need only be counted.
    while level.below and level.below.writes_through:
        line = address >> level.below.line_shift
        if (address + size - 1) >> level.below.line_shift != line:
            break
        if not repeats(level.below.recent[line & level.below.recent_mask], line, 0):
            break
        level = level.below
        level.accesses[label] += 1
        level.totals.bytes_out += size
    request(level.below, address, size, label, STORE)


cdef inline bint load_line(Level *level, uint64_t line, int label) noexcept nogil:
    level.totals.bytes_in += level.line_bytes
    return request(level.below, line << level.line_shift, level.line_bytes, label, LOAD)


cdef inline bint access(
    Level *level, uint64_t address, uint64_t size, int label, Intent intent
) noexcept nogil:
    """Serve a request that lies within one line."""
    cdef uint64_t line = address >> level.line_shift
    cdef bint stores = intent == STORE
    if not repeats(level.recent[line & level.recent_mask], line, stores & level.writes_back):
        return serve(level, address, size, label, intent)
    if level.writes_through & stores:
        pass_store(level, address, size, label)
    return False


cdef bint serve(Level *level, uint64_t address, uint64_t size, int label, Intent intent) noexcept nogil:
    cdef uint64_t line = address >> level.line_shift, index = set_of(level, line)
    cdef uint64_t entry, key = key_of(line >> level.tag_shift), row = row_of(level, index)
    cdef int64_t way = find_way(level, row, key)
    cdef uint32_t distance = stack_distance(&level.stack, line) if level.classifies else 0
    cdef bint stores = (intent == STORE) & (level.writes_back | level.writes_through)
    cdef bint is_use = label & (KINDS - 1) != WRITEBACK, trains = is_use, passes_on = level.writes_through
    if way < 0:
        count_miss(level, label, distance)
    if level.inclusion == VICTIM:
        return access_victims(level, address, size, label, intent, way)
    if way >= 0:
        entry = entry_at(level, row + way)
        trains = is_use and entry & PREFETCHED != 0
        if trains:
            level.totals.useful_prefetches += 1
            entry ^= PREFETCHED
        entry |= stores & level.writes_back
        note_hit(level, index, way, entry)
        set_recent(level, line, recent_note(line, entry & DIRTY))
    elif not level.allocates and stores:
        passes_on = True
    else:
        # Only the write-back of a whole line needs nothing from below.
        if is_use or size < level.line_bytes or intent == LOAD:
            key |= load_line(level, line, label)
        install(level, line, index, key | (stores & level.writes_back), label)
    if passes_on and stores:
        pass_store(level, address, size, label)
    if level.prefetcher != NO_PREFETCH and trains:
        run_prefetcher(level, line, relabel(label, PREFETCH))
    return False


cdef bint access_victims(
    Level *level, uint64_t address, uint64_t size, int label, Intent intent, int64_t way
) noexcept nogil:
    """A victim level gives a line up when it is loaded, and takes lines in only when they are spilled."""
    cdef uint64_t entry, line = address >> level.line_shift, index = set_of(level, line)
    if way >= 0:
        entry = entry_at(level, row_of(level, index) + way)
        if intent == LOAD:
            remove_entry(level, row_of(level, index), way)
            return entry & DIRTY
        note_hit(level, index, way, entry | (intent != SPILL_CLEAN))
    elif intent == LOAD:
        return load_line(level, line, label)
    elif intent == STORE:
        pass_store(level, address, size, label)
    else:
        install(level, line, index, key_of(line >> level.tag_shift) | (intent == SPILL_DIRTY), label)
    return False


cdef inline void install(
    Level *level, uint64_t line, uint64_t index, uint64_t entry, int label
) noexcept nogil:
    cdef uint64_t address, old = replace_entry(level, index, entry)
    cdef bint dirty = old & DIRTY, spills = level.below != NULL and level.below.inclusion == VICTIM
    # A first hit promotes an SRRIP line, uses a prefetched one, and takes a victim away.
    if level.policy == SRRIP or entry & PREFETCHED or level.inclusion == VICTIM:
        set_recent(level, line, 0)
    else:
        set_recent(level, line, recent_note(line, entry & DIRTY))
    if not old:
        return
    level.totals.evictions += 1
    level.totals.wasted_prefetches += old & PREFETCHED != 0
    if not (dirty or spills or level.inclusion == INCLUSIVE):
        return
    address = line_of(level, index, old) << level.line_shift
    if level.inclusion == INCLUSIVE:
        dirty |= invalidate_above(level, address)
    level.totals.writebacks += dirty
    if spills:
        level.totals.bytes_out += level.line_bytes
        request(
            level.below, address, level.line_bytes, relabel(label, WRITEBACK),
            SPILL_DIRTY if dirty else SPILL_CLEAN,
        )
    elif dirty:
        pass_store(level, address, level.line_bytes, relabel(label, WRITEBACK))


cdef bint invalidate_line(Level *level, uint64_t line) noexcept nogil:
    """Drop a line if it is there. True if it was dirty."""
    cdef uint64_t entry, row = row_of(level, set_of(level, line))
    cdef int64_t way = find_way(level, row, key_of(line >> level.tag_shift))
    if way < 0:
        return False
    entry = entry_at(level, row + way)
    remove_entry(level, row, way)
    set_recent(level, line, 0)
    level.totals.invalidations += 1
    level.totals.wasted_prefetches += entry & PREFETCHED != 0
    return entry & DIRTY


cdef bint invalidate_above(Level *level, uint64_t address) noexcept nogil:
    """Take an inclusive level's evicted line out of the levels above. True if any copy was dirty."""
    cdef Level *upper = level.above
    cdef uint64_t part
    cdef bint dirty = False
    while upper != level:
        for part in range(level.line_bytes >> upper.line_shift):
            if invalidate_line(upper, (address >> upper.line_shift) + part):
                upper.totals.writebacks += 1
                upper.totals.bytes_out += upper.line_bytes
                dirty = True
        upper += 1
    return dirty


cdef int stream_direction(Level *level, uint64_t line) noexcept nogil:
    """+1 or -1 if a line lies near the last one noted on its page, else 0. Notes the line."""
    cdef uint64_t page = (line >> (level.page_shift - level.line_shift)) + 1
    cdef int64_t stream, step
    for stream in range(STREAMS):
        if level.stream_pages[stream] == page:
            step = <int64_t>(line - level.stream_lines[stream])
            level.stream_lines[stream] = line
            return (0 < step <= level.prefetch_degree) - (0 < -step <= level.prefetch_degree)
    stream = level.streams_started % STREAMS
    level.streams_started += 1
    level.stream_pages[stream], level.stream_lines[stream] = page, line
    return 0


cdef void run_prefetcher(Level *level, uint64_t line, int label) noexcept nogil:
    cdef int direction = 1 if level.prefetcher == NEXT_LINE else stream_direction(level, line)
    cdef int shift = level.page_shift - level.line_shift
    cdef uint64_t index, key, page = line >> shift
    for _ in range(level.prefetch_degree if direction else 0):
        line += direction
        if line >> shift != page:
            return
        index, key = set_of(level, line), key_of(line >> level.tag_shift)
        if find_way(level, row_of(level, index), key) < 0:
            level.totals.prefetches += 1
            key |= load_line(level, line, label)
            install(level, line, index, key | PREFETCHED, label)


cdef inline void refer(Level *level, uint64_t address, uint64_t size, int label) noexcept nogil:
    cdef uint64_t line = address >> level.line_shift
    cdef bint spans_lines = (address + size - 1) >> level.line_shift != line
    if spans_lines or not repeats(level.recent[line & level.recent_mask], line, 0):
        serve_whole(level, address, size, label)


cdef void serve_whole(Level *level, uint64_t address, uint64_t size, int label) noexcept nogil:
    """Cachegrind's rules: an access counts once at a level, and goes on whole if any of its lines misses."""
    cdef uint64_t line, index, key, last
    cdef uint32_t distance = 0
    cdef int64_t way
    cdef bint missed
    while True:
        missed = False
        line, last = address >> level.line_shift, last_byte(address, size) >> level.line_shift
        while True:
            index, key = set_of(level, line), key_of(line >> level.tag_shift)
            way = find_way(level, row_of(level, index), key)
            if level.classifies:
                distance = stack_distance(&level.stack, line)
            if way >= 0:
                note_hit(level, index, way, key)
                set_recent(level, line, recent_note(line, 0))
            else:
                if not missed:
                    count_miss(level, label, distance)
                missed = True
                level.totals.bytes_in += level.line_bytes
                install(level, line, index, key, label)
            if line == last:
                break
            line += 1
        level = level.below
        if not (missed and level):
            return
        level.accesses[label] += 1


cdef void maintain_line(Level *level, uint64_t line, int label) noexcept nogil:
    cdef uint64_t row = row_of(level, set_of(level, line))
    cdef int64_t way = find_way(level, row, key_of(line >> level.tag_shift))
    if label & (KINDS - 1) == INVALIDATE:
        invalidate_line(level, line)
    elif way >= 0 and level.low[row + way] & DIRTY:
        level.low[row + way] ^= DIRTY
        set_recent(level, line, 0)
        level.totals.writebacks += 1
        pass_store(level, line << level.line_shift, level.line_bytes, relabel(label, WRITEBACK))


cdef void maintain(Level *level, uint64_t address, uint64_t size, int label) noexcept nogil:
    """Copy back or invalidate a level's lines in a range; size 0 means all of them, set by set."""
    cdef uint64_t index, entry, offset, first = address >> level.line_shift
    cdef int64_t way
    if size:
        for offset in range((last_byte(address, size) >> level.line_shift) - first + 1):
            maintain_line(level, first + offset, label)
        return
    for index in range(level.sets):
        for way in range(level.ways - 1, -1, -1):
            entry = entry_at(level, row_of(level, index) + way)
            if entry & DIRTY or entry and label & (KINDS - 1) == INVALIDATE:
                maintain_line(level, line_of(level, index, entry), label)
