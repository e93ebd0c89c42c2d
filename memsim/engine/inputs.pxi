# From accesses and records to blocks of line touches, and on to the caches, the TLBs and the curve.

from cpython.exc cimport PyErr_CheckSignals

cdef enum:
    BURST = 8  # lines that a short range writes to the queue at once, however few it has
    BLOCKS_BETWEEN_SIGNALS = 1024
    BLOCKS_BETWEEN_TRIALS = 32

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
    uint64_t longest_access, blocks
    bint thins
    uint64_t references[256]
    # The queue of touches.
    uint64_t addresses[BLOCK + BURST]
    uint16_t labels[BLOCK + BURST]
    uint32_t sizes[BLOCK]
    int64_t length
    bint has_fetches
    bint is_counted  # whether the first level's accesses were counted as they were queued


cdef void observe(
    Machine *machine, const uint64_t *addresses, const uint16_t *labels, int64_t count
) noexcept nogil:
    """Show a block's data touches to the curve and the TLBs."""
    cdef uint64_t data[BLOCK]
    cdef uint16_t data_labels[BLOCK]
    cdef int64_t i, length = 0
    if machine.has_fetches:
        for i in range(count):
            data[length], data_labels[length] = addresses[i], labels[i]
            length += labels[i] & (KINDS - 1) != FETCH
        addresses, labels, count = &data[0], &data_labels[0], length
    if count and machine.has_curve:
        extend_curve(&machine.curve, addresses, count)
    if machine.tlb:
        count_accesses(machine.tlb, labels, count)
        if machine.tlb.takes_blocks:
            run_thinned_block(machine.tlb, addresses, labels, count)
        else:
            for i in range(count):
                access(machine.tlb, addresses[i], 1, labels[i] if labels else 0, LOAD)


cdef inline void count_accesses(Level *level, const uint16_t *labels, int64_t count) noexcept nogil:
    cdef int64_t i
    if labels:
        for i in range(count):
            level.accesses[labels[i]] += 1
    else:
        level.accesses[0] += count


cdef inline Level *first_level(Machine *machine, int label) noexcept nogil:
    return machine.instructions if label & (KINDS - 1) == FETCH else machine.data


cdef void touch_caches(
    Machine *machine, const uint64_t *addresses, const uint16_t *labels, int64_t count
) noexcept nogil:
    cdef int64_t i
    cdef int label
    cdef Level *level = machine.data
    if level.takes_blocks and not (machine.has_fetches and machine.instructions != level):
        if not machine.is_counted:
            count_accesses(level, labels, count)
        # Dropping repeats pays only where there are many, so it is given up, and tried again now and then.
        if machine.thins or machine.blocks % BLOCKS_BETWEEN_TRIALS == 0:
            machine.thins = 4 * run_thinned_block(level, addresses, labels, count) > count
        else:
            run_block(level, addresses, labels, count, WRITE)
        return
    for i in range(count):
        label = labels[i] if labels else 0
        level = first_level(machine, label)
        level.accesses[label] += not machine.is_counted
        if machine.counts_whole_accesses:
            refer(level, addresses[i], 1, label)
        elif label & (KINDS - 1) == WRITE:
            access(level, addresses[i], machine.sizes[i], label, STORE)
        else:
            access(level, addresses[i], 1, label, LOAD)


cdef int run(
    Machine *machine, const uint64_t *addresses, const uint16_t *labels, int64_t count, bint to_caches
) except -1 nogil:
    if machine.has_curve or machine.tlb:
        observe(machine, addresses, labels, count)
    if to_caches and machine.data:
        touch_caches(machine, addresses, labels, count)
    machine.blocks += 1
    if machine.blocks % BLOCKS_BETWEEN_SIGNALS == 0:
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
        machine.length += 1
        if machine.length == BLOCK:
            drain(machine, to_caches)
        address += piece
        size -= piece
    return 0


cdef int feed_loads(Machine *machine, const uint64_t *addresses, int64_t count) except -1 nogil:
    """One-byte reads of region 0 are touches already."""
    cdef int64_t start = 0
    machine.references[0] += count
    while start < count:
        run(machine, addresses + start, NULL, min(count - start, BLOCK), True)
        start += BLOCK
    return 0


cdef int feed_accesses(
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
            size = min(size, machine.longest_access)
            level = first_level(machine, kind)
            level.accesses[region * KINDS + kind] += 1
            refer(level, addresses[i], size, region * KINDS + kind)
        if queues:
            enqueue(machine, addresses[i], size, region * KINDS + kind, to_caches)
    return drain(machine, to_caches)


cdef inline int64_t enqueue_lines(
    Machine *machine, int64_t length, uint64_t address, uint64_t lines, uint16_t label, int shift
) except -1 nogil:
    """Queue consecutive lines in bursts, whose fixed size spares a short range any loop."""
    cdef int64_t j
    while True:
        if length > BLOCK - BURST:
            machine.length = length
            drain(machine, True)
            length = 0
        for j in range(BURST):
            machine.addresses[length + j] = address + (<uint64_t>j << shift)
            machine.labels[length + j] = label
        if lines <= BURST:
            return length + lines
        length += BURST
        lines -= BURST
        address += <uint64_t>BURST << shift


cdef int64_t feed_records(Machine *machine, const Record *records, int64_t count) except -1 nogil:
    """Returns how many records were fed: all, unless one has an unknown region."""
    cdef const Record *record
    cdef uint64_t address, lines, touches
    cdef int64_t i, length = 0
    cdef uint32_t _repeat
    cdef int label, shift = machine.data_shift
    machine.is_counted = not machine.needs_sizes
    for i in range(count):
        record = records + i
        if record.region >= machine.regions:
            count = i
            break
        machine.references[record.region] += record.references
        label, address, touches = record.region * KINDS + (record.write != 0), record.address, 0
        for _repeat in range(record.count if record.bytes else 0):
            if machine.needs_sizes:
                enqueue(machine, address, record.bytes, label, True)
            else:
                lines = (last_byte(address, record.bytes) >> shift) - (address >> shift) + 1
                length = enqueue_lines(machine, length, address >> shift << shift, lines, label, shift)
                touches += lines
            address += record.stride
        machine.data.accesses[label] += touches
    if not machine.needs_sizes:
        machine.length = length
    drain(machine, True)
    return count
