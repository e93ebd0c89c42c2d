# One pass over weights, gradient and state for each rule.

cdef inline vec note_poison(vec poison, vec weight) noexcept nogil:
    """Zero until a weight is not finite, and NaN from then on."""
    return either(poison, weight - weight)


cdef inline void report_poison(vec poison, t.Optimizer *optimizer) noexcept nogil:
    if lane_sum(poison) != 0:
        optimizer.diverged = True


cdef inline void update_tile "update_tile"(
    int one, int rule, const void *job, Py_ssize_t zero, Py_ssize_t also_zero
) noexcept nogil:
    cdef t.Update update = (<const t.Update *>job)[0]
    cdef t.Optimizer *optimizer = update.optimizer
    cdef vec rate = splat(optimizer.rate), epsilon = splat(optimizer.epsilon), l2 = splat(update.l2)
    cdef vec decay = splat(optimizer.decay), second_decay = splat(optimizer.second_decay)
    cdef vec weight, gradient, move, poison = splat(0)
    cdef Py_ssize_t row, v, vectors = t.pieces(update.columns, LANES), state_offset = optimizer.state_offset
    cdef float *weights
    cdef vec *first
    cdef vec *second
    if rule > t.ADAM:
        return  # never asked for
    for row in range(update.rows):
        weights = update.weights + (update.features[row] if update.features else row) * update.stride
        first = <vec *>(weights + state_offset)
        second = <vec *>(weights + 2 * state_offset)
        for v in range(vectors):
            weight = in_register(load(weights + v * LANES))
            gradient = load(update.gradient + row * update.stride + v * LANES) + l2 * weight
            if rule == t.SGD:
                move = rules.sgd(gradient, rate)
            elif rule == t.MOMENTUM:
                move = rules.momentum(gradient, first + v, rate, decay)
            elif rule == t.NESTEROV:
                move = rules.nesterov(gradient, first + v, rate, decay)
            elif rule == t.ADAGRAD:
                move = rules.adagrad(gradient, first + v, rate, epsilon)
            elif rule == t.RMSPROP:
                move = rules.rmsprop(gradient, first + v, rate, decay, epsilon)
            elif rule == t.ADADELTA:
                move = rules.adadelta(gradient, first + v, second + v, rate, decay, epsilon)
            else:
                move = rules.adam(gradient, first + v, second + v, rate, decay, second_decay, epsilon)
            weight = weight - move
            store(weights + v * LANES, weight)
            poison = note_poison(poison, weight)
    report_poison(poison, optimizer)


cdef void update_weights(const void *job, t.Context *context) noexcept nogil:
    shaped(update_tiles, 1, (<const t.Update *>job).optimizer.rule)(job, 0, 0)
