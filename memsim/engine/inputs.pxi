# From accesses and records to blocks of line touches, and on to the caches, the TLBs and the curve.

from cpython.exc cimport PyErr_CheckSignals

cdef enum:
    BURST = 8  # lines that a short range writes to the queue at once, however few it has
    SPAN = 8 * BLOCK  # touches taken from an array at once, so that thinning still leaves full blocks
    RUNS_BETWEEN_SIGNALS = 512
    RUNS_BETWEEN_TRIALS = 16

cdef struct Record:
    uint64_t address
    int64_t stride
    uint32_t bytes, count, references
    uint8_t write, region

cdef struct Machine:
    Level *data  # the first level of each path; NULL if only a curve is wanted
    Level *instructions
    Level *tlb
    Curve curve
    bint has_curve, counts_whole_accesses
    bint needs_sizes  # some level passes stores on, so their exact bytes matter
    int cache_count, data_shift, regions
    uint64_t shortest_line, runs
    bint thins
    uint64_t references[256]
    # The queue of touches.
    uint64_t addresses[BLOCK + BURST]
    uint16_t labels[SPAN]
    uint32_t sizes[SPAN]
    int64_t length
    bint has_fetches


cdef void observe(
    Machine *machine, const uint64_t *addresses, const uint16_t *labels, int64_t count
) noexcept nogil:
    """Show the data touches to the curve and the TLBs."""
    cdef uint64_t data[SPAN]
    cdef uint16_t data_labels[SPAN]
    cdef int64_t i, length = 0
    if machine.has_fetches:
        for i in range(count):
            data[length], data_labels[length] = addresses[i], labels[i]
            length += labels[i] & (KINDS - 1) != FETCH
        addresses, labels, count = &data[0], &data_labels[0], length
    for i in range((count + BLOCK - 1) // BLOCK if machine.has_curve else 0):
        extend_curve(&machine.curve, addresses + i * BLOCK, min(count - i * BLOCK, BLOCK))
    if machine.tlb:
        for i in range(count if labels else 0):
            machine.tlb.accesses[labels[i]] += 1
        machine.tlb.accesses[0] += 0 if labels else count
        run_thinned(machine.tlb, addresses, labels, count)


cdef inline Level *first_level(Machine *machine, int label) noexcept nogil:
    return machine.instructions if label & (KINDS - 1) == FETCH else machine.data


cdef void touch_caches(
    Machine *machine, const uint64_t *addresses, const uint16_t *labels, int64_t count
) noexcept nogil:
    cdef int64_t i
    cdef int label
    cdef bint preloads, keeps_repeats
    cdef Level *firsts[2]
    cdef Level *level = machine.data
    if level.takes_blocks and not (machine.has_fetches and machine.instructions != level):
        # Dropping repeats pays only where there are many, so it is given up, and tried again now and then.
        # They are kept for SRRIP, where a line's first hit counts, and for the LRU stack of miss classes.
        keeps_repeats = level.policy == SRRIP or level.classifies
        if not keeps_repeats and (machine.thins or machine.runs % RUNS_BETWEEN_TRIALS == 0):
            machine.thins = 5 * run_thinned(level, addresses, labels, count) > 2 * count
        else:
            run_blocks(level, addresses, labels, count, WRITE)
        return
    firsts[0], firsts[1] = machine.data, machine.instructions
    preloads = not comes_in_runs(level, addresses, count)
    for i in range(count):
        label = labels[i] if labels else 0
        level = firsts[label & (KINDS - 1) == FETCH]
        if preloads and i + LOOKAHEAD < count:
            preload_set(level.last, addresses[i + LOOKAHEAD])
        if machine.counts_whole_accesses:
            refer(level, addresses[i], 1, label)
        else:
            access(level, addresses[i], machine.sizes[i], label, <Intent>(label & (KINDS - 1) == WRITE))


cdef int run(
    Machine *machine, const uint64_t *addresses, const uint16_t *labels, int64_t count, bint to_caches
) except -1 nogil:
    if machine.has_curve or machine.tlb:
        observe(machine, addresses, labels, count)
    if to_caches and machine.data:
        touch_caches(machine, addresses, labels, count)
    machine.runs += 1
    if machine.runs % RUNS_BETWEEN_SIGNALS == 0:
        with gil:
            PyErr_CheckSignals()
    return 0


cdef int drain(Machine *machine, bint to_caches) except -1 nogil:
    cdef int64_t length = machine.length
    machine.length = 0
    run(machine, machine.addresses, machine.labels, length, to_caches)
    machine.has_fetches = False
    return 0


cdef inline int enqueue(
    Machine *machine, uint64_t address, uint64_t size, int label, bint to_caches
) except -1 nogil:
    """Queue one touch, with its exact bytes, for each line of a range."""
    cdef bint is_fetch = label & (KINDS - 1) == FETCH
    cdef int shift = machine.instructions.line_shift if is_fetch and machine.data else machine.data_shift
    cdef uint64_t piece
    size = last_byte(address, size) - address + 1
    while size:
        piece = min(size, (ONE << shift) - (address & ((ONE << shift) - 1)))
        machine.addresses[machine.length] = address
        machine.labels[machine.length] = label
        machine.sizes[machine.length] = piece
        machine.has_fetches |= is_fetch
        if to_caches and machine.data:
            first_level(machine, label).accesses[label] += 1
        machine.length += 1
        if machine.length == BLOCK:
            drain(machine, to_caches)
        address += piece
        size -= piece
    return 0


cdef int feed_one_by_one(
    Machine *machine, const uint64_t *addresses, const uint32_t *sizes, const uint8_t *kinds,
    const uint8_t *regions, int64_t count,
) except -1 nogil:
    # An access over two lines is one event to Cachegrind, so then the queue serves only the TLBs and curve.
    cdef bint whole = machine.counts_whole_accesses, to_caches = not (whole and sizes)
    cdef bint queues = to_caches or machine.has_curve or machine.tlb != NULL
    cdef uint64_t size
    cdef int64_t i
    cdef int kind, region, number
    cdef Level *level
    for i in range(count):
        size = sizes[i] if sizes else 1
        kind = kinds[i] if kinds else READ
        region = regions[i] if regions else 0
        if kind >= COPY_BACK:
            drain(machine, to_caches)
            for number in range(machine.cache_count):
                maintain(machine.instructions + number, addresses[i], size, region * KINDS + kind)
            continue
        machine.references[region] += 1
        if kind == MODIFY and not whole:
            machine.references[region] += 1
            enqueue(machine, addresses[i], size, region * KINDS + READ, to_caches)
            kind = WRITE
        elif kind == MODIFY:
            kind = READ
        if not to_caches:
            size = min(size, machine.shortest_line)
            level = first_level(machine, kind)
            level.accesses[region * KINDS + kind] += 1
            refer(level, addresses[i], size, region * KINDS + kind)
        if queues:
            enqueue(machine, addresses[i], size, region * KINDS + kind, to_caches)
    return drain(machine, to_caches)


cdef inline bint are_touches(
    Machine *machine, const uint64_t *addresses, const uint32_t *sizes, const uint8_t *kinds, int64_t count
) noexcept nogil:
    """Whether each of these accesses is a plain read, write or fetch within one line."""
    cdef uint64_t changed_bits = 0
    cdef uint8_t last_kind = READ
    cdef int64_t i
    for i in range(count if kinds else 0):
        last_kind = max(last_kind, kinds[i])
    for i in range(count if sizes and last_kind <= FETCH else 0):
        changed_bits |= addresses[i] ^ (addresses[i] + sizes[i] - 1)
    return last_kind <= FETCH and changed_bits < machine.shortest_line


cdef int feed_touches(
    Machine *machine, const uint64_t *addresses, const uint32_t *sizes, const uint8_t *kinds, int64_t count
) except -1 nogil:
    """Accesses that need no splitting, all of region 0."""
    cdef uint16_t writes = 0, fetches = 0
    cdef int64_t i
    for i in range(count if kinds else 0):
        machine.labels[i] = kinds[i]
        writes += kinds[i] == WRITE
        fetches += kinds[i] == FETCH
    for i in range(count if machine.needs_sizes else 0):
        machine.sizes[i] = sizes[i] if sizes else 1
    machine.references[0] += count
    if machine.data:
        machine.data.accesses[<int>READ] += count - writes - fetches
        machine.data.accesses[<int>WRITE] += writes
        machine.instructions.accesses[<int>FETCH] += fetches
    machine.has_fetches = fetches != 0
    run(machine, addresses, &machine.labels[0] if writes or fetches else NULL, count, True)
    machine.has_fetches = False
    return 0


cdef int feed_accesses(
    Machine *machine, const uint64_t *addresses, const uint32_t *sizes, const uint8_t *kinds,
    const uint8_t *regions, int64_t count,
) except -1 nogil:
    cdef int64_t length
    while count:
        length = min(count, SPAN)
        if not regions and are_touches(machine, addresses, sizes, kinds, length):
            feed_touches(machine, addresses, sizes, kinds, length)
        else:
            feed_one_by_one(machine, addresses, sizes, kinds, regions, length)
        count -= length
        addresses += length
        if sizes:
            sizes += length
        if kinds:
            kinds += length
        if regions:
            regions += length
    return 0


cdef inline int64_t write_burst(
    Machine *machine, int64_t length, uint64_t address, int label, int shift
) except -1 nogil:
    """Write BURST consecutive lines at the queue's end, and return where that is."""
    if length > BLOCK - BURST:
        machine.length = length
        drain(machine, True)
        length = 0
    store_steps(machine.addresses + length, address, shift)
    store(machine.labels + length, splat(label * 0x10001))
    return length


cdef inline int64_t enqueue_record(
    Machine *machine, int64_t length, const Record *record, int label, int shift
) except -1 nogil:
    """Queue a record's lines in bursts, whose fixed size spares a short range any loop."""
    cdef uint64_t first, lines, start = record.address, last = record.bytes - 1, touches = 0
    cdef uint32_t _range
    for _range in range(record.count):
        first = start >> shift
        lines = (start + min(last, ~start) >> shift) - first + 1
        touches += lines
        first <<= shift
        while lines > BURST:
            length = write_burst(machine, length, first, label, shift) + BURST
            first += <uint64_t>BURST << shift
            lines -= BURST
        length = write_burst(machine, length, first, label, shift) + lines
        start += record.stride
    machine.data.accesses[label] += touches
    return length


cdef inline int64_t expand_records(
    Machine *machine, const Record *records, int64_t count, int shift, bint needs_sizes
) except -1 nogil:
    cdef const Record *record = records
    cdef int64_t length = 0
    cdef uint64_t index
    cdef int label
    while record < records + count and record.region < machine.regions:
        machine.references[record.region] += record.references
        label = record.region * KINDS + (record.write != 0)
        if record.bytes and needs_sizes:
            for index in range(record.count):
                enqueue(machine, record.address + index * record.stride, record.bytes, label, True)
        elif record.bytes:
            length = enqueue_record(machine, length, record, label, shift)
        record += 1
    if not needs_sizes:
        machine.length = length
    drain(machine, True)
    return record - records


cdef int64_t feed_records(Machine *machine, const Record *records, int64_t count) except -1 nogil:
    """Returns how many records were fed: all, unless one has an unknown region."""
    if machine.needs_sizes:
        return expand_records(machine, records, count, machine.data_shift, True)
    if machine.data_shift == 6:
        return expand_records(machine, records, count, 6, False)
    return expand_records(machine, records, count, machine.data_shift, False)
