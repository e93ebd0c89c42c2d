# Products of dense matrices. `rows`, `vectors` and `columns` of a tile are constants after inlining.

cdef inline void begin_sums(vec *sums, const float *start, int vectors) noexcept nogil:
    cdef int v
    if start:
        for v in range(vectors):
            sums[v] = load(start + v * LANES)
    else:
        for v in range(vectors):
            sums[v] = splat(0)


cdef inline void add_multiple(vec *sums, float factor, const float *row, int vectors) noexcept nogil:
    cdef vec factors = splat(factor)
    cdef int v
    for v in range(vectors):
        sums[v] = sums[v] + factors * load(row + v * LANES)


cdef inline void finish_sums(const vec *sums, float *c, t.Finish finish, int vectors) noexcept nogil:
    cdef int v
    if finish == t.KEEP:
        for v in range(vectors):
            store(c + v * LANES, sums[v])
    elif finish == t.RELU:
        for v in range(vectors):
            store(c + v * LANES, where_positive(sums[v], sums[v]))
    else:
        for v in range(vectors):
            store(c + v * LANES, where_positive(load(c + v * LANES), sums[v]))


cdef inline void product_tile(
    const t.Product *job, Py_ssize_t row, Py_ssize_t column, int rows, int vectors
) noexcept nogil:
    cdef vec sums[t.MOST_ROWS][t.MOST_VECTORS]
    cdef Py_ssize_t a_stride = job.a_stride, a_step = job.a_depth_stride, b_step = job.b_stride
    cdef Py_ssize_t c_stride = job.c_stride, _k
    cdef const float *a = job.a + row * a_stride
    cdef const float *b = job.b + column
    cdef float *c = job.c + row * c_stride + column
    cdef t.Finish finish = job.finish
    cdef int r
    if rows > t.product_rows(shape(), vectors):
        return  # never asked for; saying so spares the compiler the code
    if job.start:
        for r in range(rows):
            begin_sums(sums[r], job.start + (row + r) * job.start_stride + column, vectors)
    else:
        for r in range(rows):
            begin_sums(sums[r], NULL, vectors)
    for _k in range(job.depth):
        for r in range(rows):
            add_multiple(sums[r], a[r * a_stride], b, vectors)
        a += a_step
        b += b_step
    for r in range(rows):
        finish_sums(sums[r], c + r * c_stride, finish, vectors)


cdef inline void product_tile_of_width(const t.Product *job, const t.Tile *tile, int vectors) noexcept nogil:
    cdef int rows
    for rows in range(1, t.MOST_ROWS + 1):
        if tile.rows == rows:
            product_tile(job, tile.row, tile.column * LANES, rows, vectors)


cdef void multiply(const void *job, t.Context *context) noexcept nogil:
    cdef const t.Product *product = <const t.Product *>job
    cdef t.Tile tile = t.Tile(0, 0, 0, 0, 0)
    cdef int vectors
    while t.next_product_tile(&tile, shape(), product.rows, t.pieces(product.columns, LANES)):
        earn_prefetches(&context.ahead, tile.rows * tile.columns * product.depth)
        for vectors in range(1, t.MOST_VECTORS + 1):
            if tile.columns == vectors:
                product_tile_of_width(product, &tile, vectors)


cdef inline void dot_tile(
    const t.Product *job, Py_ssize_t row, Py_ssize_t column, int rows, int columns, t.Ahead *ahead
) noexcept nogil:
    cdef vec sums[t.MOST_DOT_ROWS][t.QUAD]
    cdef vec weights
    cdef quad result
    cdef Py_ssize_t a_stride = job.a_stride, b_stride = job.b_stride, depth = job.depth
    cdef const float *a = job.a + row * a_stride
    cdef const float *b = job.b + column * b_stride
    cdef float *c
    cdef Py_ssize_t k = 0, last
    cdef int r, n
    if rows > t.dot_rows(shape(), columns):
        return  # never asked for
    for r in range(rows):
        begin_sums(sums[r], NULL, t.QUAD)
    while k < depth:
        # Only with one column is a tile so short of work that memory must be kept busy from inside it.
        last = min(k + t.PIECE * LANES, depth) if columns == 1 else depth
        if columns == 1:
            earn_prefetches(ahead, rows * (last - k) // LANES)
        while k < last:
            for n in range(columns):
                weights = load(b + n * b_stride + k)
                for r in range(rows):
                    sums[r][n] = sums[r][n] + load(a + r * a_stride + k) * weights
            k += LANES
    for r in range(rows):
        c = job.c + (row + r) * job.c_stride + column
        result = sum_each(sums[r][0], sums[r][1], sums[r][2], sums[r][3])
        if job.start:
            result = result + load_quad(job.start + column)
        if job.finish == t.GATE:
            result = quad_where_positive(load_quad(c), result)
        elif job.finish == t.RELU:
            result = quad_where_positive(result, result)
        store_quad(c, result)


cdef inline void dot_band(const t.Product *job, Py_ssize_t row, int rows, t.Ahead *ahead) noexcept nogil:
    cdef Py_ssize_t column = 0
    cdef int columns
    while column + t.QUAD <= job.columns:
        dot_tile(job, row, column, rows, t.QUAD, ahead)
        column += t.QUAD
    for columns in range(1, t.QUAD):
        if job.columns - column == columns:
            dot_tile(job, row, column, rows, columns, ahead)


cdef void multiply_transposed(const void *job, t.Context *context) noexcept nogil:
    cdef t.Product product = (<const t.Product *>job)[0]
    cdef int most = t.dot_rows(shape(), product.columns), band, rows
    cdef Py_ssize_t row = 0
    while row < product.rows:
        band = t.next_piece(product.rows - row, most)
        if product.columns > 1:
            earn_prefetches(&context.ahead, band * product.columns * product.depth // LANES)
        for rows in range(1, t.MOST_DOT_ROWS + 1):
            if band == rows:
                dot_band(&product, row, rows, &context.ahead)
        row += band
