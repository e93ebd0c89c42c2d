# LRU stack distances: how many other lines were touched since a line's last touch.
#
# Each touch takes the next stamp, and turns the line's old stamp into a hole. The distance is the number of
# stamps since the old one, less the holes among them, which a bitmap under a 16-ary tree counts. When the
# stamps run out, the live ones are renumbered, so memory follows the footprint and not the trace's length.

cdef enum:
    GROUP_LINES = 32  # neighbouring lines share a hash slot, which keeps the table small
    FANOUT = 16
    MAX_DEPTH = 7

cdef extern from *:
    const uint32_t COLD "UINT32_MAX"  # the distance of a first touch

cdef struct Group:
    uint64_t key  # line // GROUP_LINES + 1; 0 in a free slot
    uint64_t start  # of its lines in `stamps`

cdef struct Stack:
    Group *groups
    int slot_bits
    uint32_t *stamps  # 0 for a line never touched
    uint64_t groups_used, groups_reserved, lines, now, capacity, last_line
    uint64_t *holes
    uint32_t *tree  # for each node and child, the holes under that node's later children
    uint64_t tree_starts[MAX_DEPTH + 1]
    int depth
    bint out_of_memory


cdef inline Group *home_slot(Stack *stack, uint64_t key) noexcept nogil:
    return stack.groups + (key * GOLDEN >> (64 - stack.slot_bits))


cdef inline Group *find_slot(Stack *stack, uint64_t key) noexcept nogil:
    cdef Group *group = home_slot(stack, key)
    while group.key != key and group.key != 0:
        group = stack.groups + ((group - stack.groups + 1) & ((ONE << stack.slot_bits) - 1))
    return group


cdef void use_huge_pages(void *memory, size_t size) noexcept nogil:
    """Page faults would otherwise be most of a large table's cost."""
    if size >= HUGE_PAGE:
        madvise(<void *>(<size_t>memory & ~<size_t>4095), size + (<size_t>memory & 4095), MADV_HUGEPAGE)


cdef bint grow_stamps(Stack *stack) noexcept nogil:
    cdef uint64_t groups = 2 * stack.groups_reserved + BLOCK
    cdef uint32_t *stamps = <uint32_t *>realloc(stack.stamps, groups * GROUP_LINES * sizeof(uint32_t))
    if not stamps:
        return False
    use_huge_pages(stamps, groups * GROUP_LINES * sizeof(uint32_t))
    stack.stamps, stack.groups_reserved = stamps, groups
    return True


cdef bint grow_table(Stack *stack) noexcept nogil:
    cdef Group *old = stack.groups
    cdef uint64_t slot, old_slots = ONE << stack.slot_bits if old else 0
    cdef int bits = stack.slot_bits + 1 if old else 11
    cdef Group *groups = <Group *>calloc(ONE << bits, sizeof(Group))
    if not groups:
        return False
    use_huge_pages(groups, sizeof(Group) << bits)
    stack.groups, stack.slot_bits = groups, bits
    for slot in range(old_slots):
        if old[slot].key:
            find_slot(stack, old[slot].key)[0] = old[slot]
    free(old)
    return True


cdef void close_holes(Stack *stack) noexcept nogil:
    """Renumber the live stamps from 1. Overwrites the tree."""
    cdef uint64_t word, place, stamp, holes = 0
    cdef uint32_t *holes_before = stack.tree
    for word in range(stack.capacity >> 6):
        holes_before[word] = holes
        holes += count_bits(stack.holes[word])
    for place in range(stack.groups_used * GROUP_LINES):
        stamp = stack.stamps[place]
        holes = count_bits(stack.holes[stamp >> 6] & ((ONE << (stamp & 63)) - 1))
        stack.stamps[place] = stamp - holes_before[stamp >> 6] - holes


cdef bint renew_stamps(Stack *stack) noexcept nogil:
    cdef uint64_t entries, capacity = 1 << 14
    if stack.now > stack.lines:
        close_holes(stack)
    while capacity < 8 * stack.lines:
        capacity *= 2
    if capacity > UINT32_MAX:
        return False
    stack.now, stack.capacity, stack.depth = stack.lines, capacity, 0
    entries = capacity >> 6
    while entries > 1:
        entries = (entries + FANOUT - 1) // FANOUT
        stack.tree_starts[stack.depth + 1] = stack.tree_starts[stack.depth] + entries * FANOUT
        stack.depth += 1
    free(stack.holes)
    free(stack.tree)
    stack.holes = <uint64_t *>calloc(capacity >> 6, sizeof(uint64_t))
    stack.tree = <uint32_t *>calloc(stack.tree_starts[stack.depth], sizeof(uint32_t))
    return stack.holes != NULL and stack.tree != NULL


cdef inline bint reserve_touches(Stack *stack, uint64_t count) noexcept nogil:
    """Make room for up to BLOCK touches. A failure is remembered, for the caller to raise."""
    if 2 * (stack.groups_used + count) > ONE << stack.slot_bits and not stack.out_of_memory:
        stack.out_of_memory = not grow_table(stack)
    if stack.groups_used + count > stack.groups_reserved and not stack.out_of_memory:
        stack.out_of_memory = not grow_stamps(stack)
    if stack.now + count >= stack.capacity and not stack.out_of_memory:
        stack.out_of_memory = not renew_stamps(stack)
    return not stack.out_of_memory


cdef inline uint64_t stamp_place(Stack *stack, uint64_t line) noexcept nogil:
    cdef uint64_t key = line // GROUP_LINES + 1
    cdef Group *group = find_slot(stack, key)
    cdef int v
    if not group.key:
        group.key, group.start = key, stack.groups_used * GROUP_LINES
        stack.groups_used += 1
        for v in range(GROUP_LINES // LANES):
            store(stack.stamps + group.start + v * LANES, splat(0))
    return group.start + line % GROUP_LINES


cdef inline uint32_t restamp(Stack *stack, uint64_t place, uint32_t now) noexcept nogil:
    """Give a line a new stamp, and return its old one."""
    cdef uint32_t old = stack.stamps[place]
    stack.stamps[place] = now
    return old


cdef inline uint32_t retire(Stack *stack, uint32_t stamp, uint32_t now) noexcept nogil:
    """Turn an old stamp into a hole, and return the number of live stamps between it and `now`."""
    cdef uint64_t index = stamp >> 6
    cdef uint32_t holes
    cdef uint32_t *node
    cdef int64_t depth, lane, child
    if stamp == 0:
        stack.lines += 1
        return COLD
    holes = count_bits(stack.holes[index] >> (stamp & 63))
    stack.holes[index] |= ONE << (stamp & 63)
    for depth in range(stack.depth):
        child = index % FANOUT
        node = stack.tree + stack.tree_starts[depth] + index - child
        holes += node[child]
        for lane in range(FANOUT // LANES):
            store(node + lane * LANES, load(node + lane * LANES) - load(&LEADING[child][lane * LANES]))
        index //= FANOUT
    return now - stamp - 1 - holes


cdef uint32_t stack_distance(Stack *stack, uint64_t line) noexcept nogil:
    if stack.lines and line == stack.last_line:
        return 0
    if not reserve_touches(stack, 1):
        return COLD
    stack.now += 1
    stack.last_line = line
    return retire(stack, restamp(stack, stamp_place(stack, line), stack.now), stack.now)


cdef inline bint stack_distances(Stack *stack, uint64_t *lines, int64_t count, uint32_t *found) noexcept nogil:
    """The same for a block of lines, which it overwrites. Each pass is short, so its cache misses overlap."""
    cdef int64_t i
    if not reserve_touches(stack, count):
        return False
    if count:
        stack.last_line = lines[count - 1]
    for i in range(count):
        preload(home_slot(stack, lines[min(i + 16, count - 1)] // GROUP_LINES + 1))
        lines[i] = stamp_place(stack, lines[i])
        preload(stack.stamps + lines[i])
    for i in range(count):
        found[i] = restamp(stack, lines[i], stack.now + 1 + i)
    for i in range(count):
        found[i] = retire(stack, found[i], stack.now + 1 + i)
    stack.now += count
    return True


cdef void *duplicate(const void *source, size_t size, bint *failed) noexcept nogil:
    cdef void *copy = malloc(size) if source else NULL
    if copy:
        memcpy(copy, source, size)
    elif source:
        failed[0] = True
    return copy


cdef void copy_stack(Stack *copy, Stack *stack) noexcept nogil:
    cdef bint *failed = &copy.out_of_memory
    copy[0] = stack[0]
    copy.groups = <Group *>duplicate(stack.groups, sizeof(Group) << stack.slot_bits, failed)
    copy.stamps = <uint32_t *>duplicate(stack.stamps, stack.groups_used * GROUP_LINES * 4, failed)
    copy.groups_reserved = stack.groups_used
    copy.holes = <uint64_t *>duplicate(stack.holes, stack.capacity >> 3, failed)
    copy.tree = <uint32_t *>duplicate(stack.tree, stack.tree_starts[stack.depth] * sizeof(uint32_t), failed)


cdef void free_stack(Stack *stack) noexcept nogil:
    free(stack.groups)
    free(stack.stamps)
    free(stack.holes)
    free(stack.tree)


cdef struct Curve:
    Stack stack
    int line_shift
    uint64_t cold, length
    uint64_t *histogram  # touches at each distance


cdef bint widen_histogram(Curve *curve, uint64_t length) noexcept nogil:
    cdef uint64_t *histogram = <uint64_t *>calloc(length, sizeof(uint64_t))
    if not histogram:
        curve.stack.out_of_memory = True
        return False
    if curve.histogram:
        memcpy(histogram, curve.histogram, curve.length * sizeof(uint64_t))
    free(curve.histogram)
    curve.histogram, curve.length = histogram, length
    return True


cdef void extend_curve(Curve *curve, const uint64_t *addresses, int64_t count) noexcept nogil:
    """Add a block of touches."""
    cdef Stack *stack = &curve.stack
    cdef uint64_t lines[BLOCK + 1]
    cdef uint32_t found[BLOCK]
    cdef uint32_t longest = 0
    cdef uint64_t line, previous = stack.last_line if stack.lines else ~(addresses[0] >> curve.line_shift)
    cdef int64_t i, changes = 0
    for i in range(count):
        line = addresses[i] >> curve.line_shift
        lines[changes] = line
        changes += line != previous
        previous = line
    if not stack_distances(stack, lines, changes, found):
        return
    for i in range(changes):
        longest = max(longest, <uint32_t>(found[i] + 1))
    if longest >= curve.length and not widen_histogram(curve, 2 * <uint64_t>longest + 1):
        return
    curve.histogram[0] += count - changes
    for i in range(changes):
        if found[i] == COLD:
            curve.cold += 1
        else:
            curve.histogram[found[i]] += 1
