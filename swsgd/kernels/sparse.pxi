# The first layer on rows that are mostly zeros. A tile is one wide row of sums, kept in registers while it
# takes a multiple of one row of b for each non-zero.

cdef inline void skip_forward_panel(const t.Product *job, Py_ssize_t column, int vectors) noexcept nogil:
    cdef vec sums[t.MOST_VECTORS]
    cdef Py_ssize_t row, b_stride = job.b_stride
    cdef const float *b = job.b + column
    cdef const float *slot
    cdef const float *value
    cdef bint in_place = job.start == job.c and job.finish == t.KEEP
    cdef uint64_t mask
    for row in range(job.rows):
        slot = job.a + row * job.a_stride
        mask = (<const t.Word *>slot)[job.word].mask
        if in_place and not mask:
            continue
        value = slot + (<const t.Word *>slot)[job.word].first_value
        begin_sums(sums, job.start + row * job.start_stride + column, vectors)
        while mask:
            add_multiple(sums, value[0], b + t.lowest_bit(mask) * b_stride, vectors)
            value += 1
            mask &= mask - 1
        finish_sums(sums, job.c + row * job.c_stride + column, job.finish, vectors)


cdef inline void skip_gradient_panel(
    const t.Product *job, const uint64_t *users, Py_ssize_t column, int vectors
) noexcept nogil:
    cdef vec sums[t.MOST_VECTORS]
    # Features go in ascending order, so each row's next value is the one wanted.
    cdef const float *next_value[t.WORD]
    cdef Py_ssize_t row, feature, b_stride = job.b_stride
    cdef const float *b = job.b + column
    cdef const float *slot
    cdef float *c
    cdef uint64_t mask
    for row in range(job.depth):
        slot = job.a + row * job.a_stride
        next_value[row] = slot + (<const t.Word *>slot)[job.word].first_value
    for feature in range(job.rows):
        mask = users[feature]
        if job.start and not mask:
            continue
        c = job.c + feature * job.c_stride + column
        begin_sums(sums, c if job.start else NULL, vectors)
        while mask:
            row = t.lowest_bit(mask)
            add_multiple(sums, next_value[row][0], b + row * b_stride, vectors)
            next_value[row] += 1
            mask &= mask - 1
        finish_sums(sums, c, t.KEEP, vectors)


cdef inline void prefetch_vectors(const float *first, int vectors) noexcept nogil:
    cdef int line
    for line in range(t.pieces(vectors * LANES, 16)):
        t.prefetch(first + 16 * line)


cdef inline void sparse_forward_panel(const t.Product *job, Py_ssize_t column, int vectors) noexcept nogil:
    cdef vec sums[t.MOST_VECTORS]
    cdef Py_ssize_t row, k, count, b_stride = job.b_stride
    cdef Py_ssize_t lead = 4 + 64 // vectors  # entries between asking for a weight row and using it
    cdef const float *b = job.b + column
    cdef const t.Entry *entries
    cdef const t.Entry *following
    for row in range(job.rows):
        entries = <const t.Entry *>(job.a + row * job.a_stride)
        following = <const t.Entry *>(job.a + min(row + 1, job.rows - 1) * job.a_stride)
        count = entries[0].index
        begin_sums(sums, job.start + column, vectors)
        for k in range(1, count + 1):
            if k + lead <= count:
                prefetch_vectors(b + entries[k + lead].index * b_stride, vectors)
            elif count + 1 - k <= following[0].index:
                prefetch_vectors(b + following[count + 1 - k].index * b_stride, vectors)
            add_multiple(sums, entries[k].value, b + entries[k].index * b_stride, vectors)
        finish_sums(sums, job.c + row * job.c_stride + column, job.finish, vectors)


cdef inline void sparse_gradient_panel(const t.Gather *job, Py_ssize_t column, int vectors) noexcept nogil:
    cdef vec sums[t.MOST_VECTORS]
    cdef t.Update update = job.update[0]
    cdef const uint32_t *heads = job.chains.heads
    cdef const t.Link *links = job.chains.links
    cdef const float *deltas = job.deltas + column
    cdef Py_ssize_t i, delta_stride = job.delta_stride, state_offset = update.optimizer.state_offset
    cdef int copy, copies = 1 + t.state_count(update.optimizer.rule)
    cdef uint32_t link
    for i in range(update.rows):
        for copy in range(copies):
            prefetch_vectors(
                update.weights + update.features[i] * update.stride + copy * state_offset + column, vectors
            )
        begin_sums(sums, NULL, vectors)
        link = heads[update.features[i]]
        while link:
            add_multiple(sums, links[link].value, deltas + links[link].slot * delta_stride, vectors)
            link = links[link].next
        finish_sums(sums, update.gradient + i * update.stride + column, t.KEEP, vectors)


cdef inline void each_panel(
    t.Operation operation, const void *job, const uint64_t *users, Py_ssize_t columns
) noexcept nogil:
    cdef Py_ssize_t done = 0, total = t.pieces(columns, LANES)
    cdef int width, vectors
    while done < total:
        width = t.wide_panel(total - done)
        for vectors in range(1, t.MOST_VECTORS + 1):
            if width != vectors:
                pass
            elif operation == t.SKIP_FORWARD:
                skip_forward_panel(<const t.Product *>job, done * LANES, vectors)
            elif operation == t.SKIP_GRADIENT:
                skip_gradient_panel(<const t.Product *>job, users, done * LANES, vectors)
            elif operation == t.SPARSE_FORWARD:
                sparse_forward_panel(<const t.Product *>job, done * LANES, vectors)
            else:
                sparse_gradient_panel(<const t.Gather *>job, done * LANES, vectors)
        done += width


cdef void skip_forward(const void *job, t.Context *context) noexcept nogil:
    cdef t.Product product = (<const t.Product *>job)[0]
    each_panel(t.SKIP_FORWARD, &product, NULL, product.columns)


cdef void skip_gradient(const void *job, t.Context *context) noexcept nogil:
    cdef t.Product product = (<const t.Product *>job)[0]
    cdef uint64_t users[t.WORD]
    t.find_users(&product, users)
    each_panel(t.SKIP_GRADIENT, &product, users, product.columns)


cdef void sparse_forward(const void *job, t.Context *context) noexcept nogil:
    cdef t.Product product = (<const t.Product *>job)[0]
    each_panel(t.SPARSE_FORWARD, &product, NULL, product.columns)


cdef void sparse_gradient(const void *job, t.Context *context) noexcept nogil:
    cdef const t.Gather *gather = <const t.Gather *>job
    each_panel(t.SPARSE_GRADIENT, gather, NULL, gather.update.columns)
    t.empty_chains(gather)


cdef void link_rows(const void *job, t.Context *context) noexcept nogil:
    cdef t.Linking linking = (<const t.Linking *>job)[0]
    cdef t.Chains chains = linking.chains[0]
    cdef const t.Entry *entries
    cdef Py_ssize_t slot, k
    cdef uint32_t head
    cdef t.Entry entry
    for slot in range(linking.slot, linking.slot + linking.count):
        entries = <const t.Entry *>(linking.ring.slots + slot * linking.ring.stride + linking.ring.row_offset)
        for k in range(1, entries[0].index + 1):
            entry = entries[k]
            head = chains.heads[entry.index]
            # Written always and kept only if new: a branch here could not be predicted.
            chains.features[chains.feature_count] = entry.index
            chains.feature_count += head == 0
            chains.link_count += 1
            chains.links[chains.link_count] = t.Link(head, <uint32_t>slot, entry.value)
            chains.heads[entry.index] = <uint32_t>chains.link_count
    linking.chains[0] = chains
