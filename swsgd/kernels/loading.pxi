# Choosing rows, prefetching them, and preparing them in the ring.

cdef inline void earn_prefetches(t.Ahead *ahead, int64_t work) noexcept nogil:
    """Asks for the share of the next batch that `work` vector operations are to hide."""
    cdef int64_t credit = ahead.credit + work * ahead.rate
    cdef const char *line = ahead.line
    cdef const char *row_end = ahead.row_end
    ahead.work += work
    while credit >= 65536:
        if line >= row_end:
            if ahead.rows == ahead.rows_end:
                credit = ahead.rate = 0
                break
            line = ahead.source.dense + ahead.rows[0] * ahead.source.stride_bytes
            row_end = ahead.row_end = line + ahead.source.row_bytes
            line -= <size_t>line % t.LINE
            ahead.rows += 1
        t.prefetch(line)
        line += t.LINE
        credit -= 65536
    ahead.line = line
    ahead.credit = credit


cdef void order_rows(const void *job, t.Context *context) noexcept nogil:
    cdef t.Order order = (<const t.Order *>job)[0]
    cdef const t.Source *source = order.source
    cdef uint32_t count = <uint32_t>source.rows, side = square_side(count)
    cdef const int64_t *subset = source.subset
    cdef Py_ssize_t i
    cdef int64_t row
    for i in range(order.count):
        row = shuffled(<uint32_t>(order.first + i), count, side, order.key) if order.shuffle else (
            order.first + i
        )
        order.rows[i] = subset[row] if subset else row


cdef inline vec read_vector(const char *row, Py_ssize_t feature, t.Element element) noexcept nogil:
    if element == t.UINT8:
        return load_bytes(<const uint8_t *>row + feature)
    if element == t.FLOAT64:
        return load_doubles(<const double *>row + feature)
    return load(<const float *>row + feature)


cdef inline vec read_tail(const char *row, Py_ssize_t features, t.Element element) noexcept nogil:
    """The features after the last whole vector, without reading past the row."""
    cdef float tail[16]
    cdef Py_ssize_t whole = features - features % LANES, i
    store(tail, splat(0))
    for i in range(whole, features):
        if element == t.UINT8:
            tail[i - whole] = (<const uint8_t *>row)[i]
        elif element == t.FLOAT64:
            tail[i - whole] = <float>(<const double *>row)[i]
        else:
            tail[i - whole] = (<const float *>row)[i]
    return load(tail)


cdef inline void copy_row(
    float *target, const char *row, Py_ssize_t features, vec scale, t.Element element, t.Ahead *ahead
) noexcept nogil:
    cdef Py_ssize_t whole = features // LANES, first = 0, last, v
    while first < whole:
        last = min(first + t.PIECE, whole)
        for v in range(first, last):
            store(target + v * LANES, scale * read_vector(row, v * LANES, element))
        earn_prefetches(ahead, 2 * (last - first))
        first = last
    if features % LANES:
        store(target + whole * LANES, scale * read_tail(row, features, element))


cdef inline void pack_row(
    float *target, const char *row, Py_ssize_t features, vec scale, t.Element element
) noexcept nogil:
    cdef t.Word *words = <t.Word *>target
    cdef Py_ssize_t word_count = t.pieces(features, t.WORD), word, feature
    cdef float *values = <float *>(words + word_count)
    cdef uint64_t mask, kept
    cdef int v
    for word in range(word_count):
        words[word].first_value = values - target
        mask = 0
        for v in range(t.WORD // LANES):
            feature = word * t.WORD + v * LANES
            if feature + LANES > features:
                if feature < features:
                    kept = pack(values, scale * read_tail(row, features, element))
                    mask |= kept << (v * LANES)
                break
            kept = pack(values, scale * read_vector(row, feature, element))
            mask |= kept << (v * LANES)
            values += t.count_bits(kept)
        words[word].mask = mask


cdef inline void load_dense_rows(const t.Load *job, t.Element element, t.Ahead *ahead) noexcept nogil:
    cdef Py_ssize_t i, features = job.source.features, stride = job.ring.stride
    cdef float *target = job.ring.slots + job.slot * stride + job.ring.row_offset
    cdef vec scale = splat(job.source.scale)
    cdef const char *row
    for i in range(job.count):
        row = job.source.dense + job.rows[i] * job.source.stride_bytes
        if job.ring.form == t.SKIP:
            pack_row(target + i * stride, row, features, scale, element)
        else:
            copy_row(target + i * stride, row, features, scale, element, ahead)


cdef inline void load_sparse_rows(const t.Load *job) noexcept nogil:
    cdef t.Compressed matrix = job.source.sparse
    cdef float scale = job.source.scale
    cdef t.Entry *entries
    cdef int64_t first, count, i, k
    for i in range(job.count):
        t.prefetch(matrix.starts + job.rows[i])
    for i in range(job.count):
        if i + 2 < job.count:
            first = matrix.starts[job.rows[i + 2]]
            for k in range(t.pieces(matrix.starts[job.rows[i + 2] + 1] - first, 16)):
                t.prefetch(matrix.columns + first + 16 * k)
                t.prefetch(matrix.values + first + 16 * k)
        entries = <t.Entry *>(job.ring.slots + (job.slot + i) * job.ring.stride + job.ring.row_offset)
        first = matrix.starts[job.rows[i]]
        count = matrix.starts[job.rows[i] + 1] - first
        entries[0].index = <int32_t>count
        for k in range(count):
            entries[k + 1].index = matrix.columns[first + k]
            entries[k + 1].value = scale * matrix.values[first + k]


cdef inline void load_targets(const t.Load *job) noexcept nogil:
    cdef const t.Source *source = job.source
    cdef Py_ssize_t i, k, outputs = source.outputs, stride = job.ring.stride
    cdef float *target = job.ring.slots + job.slot * stride + job.ring.target_offset
    cdef int64_t row
    for i in range(job.count):
        row = job.rows[i]
        if source.target == t.LABELS:
            (<int32_t *>target)[0] = source.labels[row]
        elif source.target == t.VALUES:
            for k in range(outputs):
                target[k] = source.values[row * outputs + k]
        else:
            for k in range(t.pieces(outputs, LANES)):
                store(target + k * LANES, splat(NAN))
            for k in range(source.sparse_values.starts[row], source.sparse_values.starts[row + 1]):
                target[source.sparse_values.columns[k]] = source.sparse_values.values[k]
        target += stride


cdef void load_rows(const void *job, t.Context *context) noexcept nogil:
    cdef const t.Load *load_job = <const t.Load *>job
    if load_job.source.target != t.NO_TARGET:
        load_targets(load_job)
    if load_job.ring.form == t.SPARSE:
        load_sparse_rows(load_job)
    elif load_job.source.element == t.UINT8:
        load_dense_rows(load_job, t.UINT8, &context.ahead)
    elif load_job.source.element == t.FLOAT64:
        load_dense_rows(load_job, t.FLOAT64, &context.ahead)
    else:
        load_dense_rows(load_job, t.FLOAT32, &context.ahead)
