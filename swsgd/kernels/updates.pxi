# One pass over weights, gradient and state for each rule.

cdef inline void update_by(t.Rule rule, const t.Update *job) noexcept nogil:
    cdef t.Update update = job[0]
    cdef t.Optimizer *optimizer = update.optimizer
    cdef vec rate = splat(optimizer.rate), epsilon = splat(optimizer.epsilon), l2 = splat(update.l2)
    cdef vec decay = splat(optimizer.decay), second_decay = splat(optimizer.second_decay)
    cdef vec weight, gradient, move, poison = splat(0)
    cdef Py_ssize_t row, v, vectors = t.pieces(update.columns, LANES), state_offset = optimizer.state_offset
    cdef float *weights
    cdef vec *first
    cdef vec *second
    for row in range(update.rows):
        weights = update.weights + (update.features[row] if update.features else row) * update.stride
        first = <vec *>(weights + state_offset)
        second = <vec *>(weights + 2 * state_offset)
        for v in range(vectors):
            weight = load(weights + v * LANES)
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
            poison = poison + (weight - weight)  # NaN for ever once a weight is not finite
    if lane_sum(poison) != 0:
        optimizer.diverged = True


cdef void update_weights(const void *job, t.Context *context) noexcept nogil:
    cdef const t.Update *update = <const t.Update *>job
    cdef int rule
    for rule in range(t.ADAM + 1):
        if <int>update.optimizer.rule == rule:
            update_by(<t.Rule>rule, update)
