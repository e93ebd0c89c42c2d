# A linear model with an output or two, on float32 rows where they lie. Memory sets its pace, so the loops
# read a few rows side by side, a line at a time, and ask for a line of two rows to come with each.

cdef struct RowTile:
    const t.Product *job
    const char *coming[t.COMING_ROWS]


cdef inline vec last_features(const float *row, Py_ssize_t features) noexcept nogil:
    """The row's last vector, without the lanes that its whole vectors have covered."""
    return first_lanes(LANES - features % LANES, splat(0), load(row + features - LANES))


cdef inline void in_place_forward_tile "in_place_forward_tile"(
    int one, int rows, const void *row_tile, Py_ssize_t row, Py_ssize_t output
) noexcept nogil:
    cdef RowTile tile = (<const RowTile *>row_tile)[0]
    cdef const t.Product *job = tile.job
    cdef const float *weights = job.b + output * job.b_stride
    cdef const float *x[t.QUAD]
    cdef vec sums[t.QUAD][2]
    cdef vec weight
    cdef quad result
    cdef Py_ssize_t k = 0, features = job.depth
    cdef int r, v
    if rows > t.QUAD:
        return  # never asked for
    for r in range(t.QUAD):
        begin_sums(sums[r], NULL, 2)
    for r in range(rows):
        x[r] = t.row_in_place(job, row + r)
        sums[r][1] = splat(0) * splat(x[r][0])  # the first line alone, as in load_dense_rows
    while k + 16 <= features:
        for r in range(t.COMING_ROWS):
            t.prefetch(tile.coming[r] + 4 * k)
        for v in range(16 // LANES):
            weight = in_register(load(weights + k + v * LANES))
            for r in range(rows):
                sums[r][v & 1] = sums[r][v & 1] + weight * load(x[r] + k + v * LANES)
        k += 16
    while k < features:
        weight = load(weights + k) if k + LANES <= features else last_features(weights, features)
        for r in range(rows):
            sums[r][0] = sums[r][0] + weight * load(x[r] + min(k, features - LANES))
        k += LANES
    result = sum_each(
        sums[0][0] + sums[0][1], sums[1][0] + sums[1][1], sums[2][0] + sums[2][1], sums[3][0] + sums[3][1]
    )
    for r in range(rows):
        job.c[(row + r) * job.c_stride + output] = quad_lane(result, r) + job.start[output]


cdef inline void in_place_gradient_tile "in_place_gradient_tile"(
    int one, int rows, const void *row_tile, Py_ssize_t row, Py_ssize_t output
) noexcept nogil:
    cdef RowTile tile = (<const RowTile *>row_tile)[0]
    cdef const t.Product *job = tile.job
    cdef float *gradient = job.c + output * job.c_stride
    cdef const float *x[t.QUAD]
    cdef vec deltas[t.QUAD]
    cdef vec total
    cdef Py_ssize_t k = 0, features = job.columns
    cdef int r, v
    if rows > t.QUAD:
        return  # never asked for
    if row == 0 and not job.start:
        for v in range(t.pieces(features, LANES)):
            store(gradient + v * LANES, in_register(splat(0)))
    for r in range(rows):
        x[r], deltas[r] = t.row_in_place(job, row + r), splat(job.b[(row + r) * job.b_stride + output])
    while k + 16 <= features:
        for r in range(t.COMING_ROWS):
            t.prefetch(tile.coming[r] + 4 * k)
        for v in range(16 // LANES):
            total = load(gradient + k + v * LANES)
            for r in range(rows):
                total = total + deltas[r] * load(x[r] + k + v * LANES)
            store(gradient + k + v * LANES, total)
        k += 16
    while k < features:
        total = splat(0)
        for r in range(rows):
            total = total + deltas[r] * load(x[r] + min(k, features - LANES))
        if k + LANES > features:
            total = first_lanes(k + LANES - features, splat(0), total)
        store(gradient + min(k, features - LANES), load(gradient + min(k, features - LANES)) + total)
        k += LANES


cdef inline void each_row_tile(
    const ShapedTile *tiles, const t.Product *job, Py_ssize_t rows, Py_ssize_t outputs, t.Ahead *ahead
) noexcept nogil:
    cdef RowTile tile
    cdef Py_ssize_t row = 0, output
    cdef const char *coming
    cdef int count, i
    tile.job = job
    while row < rows:
        count = <int>min(rows - row, t.QUAD)
        for output in range(outputs):
            ahead.credit += count * ahead.rate
            for i in range(t.COMING_ROWS):
                coming = next_row(ahead) if ahead.credit >= t.ONE_LINE else NULL
                if coming:
                    ahead.credit -= t.ONE_LINE
                # With nothing to ask for, ask for what is being read.
                tile.coming[i] = coming if coming else <const char *>t.row_in_place(job, row)
            shaped(tiles, 1, count)(&tile, row, output)
        row += count


cdef void in_place_forward(const void *job, t.Context *context) noexcept nogil:
    cdef const t.Product *product = <const t.Product *>job
    each_row_tile(in_place_forward_tiles, product, product.rows, product.columns, &context.ahead)


cdef void in_place_gradient(const void *job, t.Context *context) noexcept nogil:
    cdef const t.Product *product = <const t.Product *>job
    each_row_tile(in_place_gradient_tiles, product, product.depth, product.rows, &context.ahead)
