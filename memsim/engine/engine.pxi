# The engine's face to Python: it builds the levels, owns their memory and reports their counts.

from typing import get_args

import numpy as np

from memsim import geometry

include "vectors.pxi"
include "distances.pxi"
include "sets.pxi"
include "replacement.pxi"
include "requests.pxi"
include "probes.pxi"
include "blocks.pxi"
include "repeats.pxi"
include "inputs.pxi"


cdef inline uint64_t plane_words(Level *level) noexcept:
    return (row_of(level, level.sets) + 15) & ~<uint64_t>15


cdef inline uint64_t rank_words(Level *level) noexcept:
    return 2 * level.sets if level.policy == PLRU or level.policy == SRRIP else 0


cdef int build_level(Level *level, cache, hierarchy, bint ignores_writes) except -1:
    level.sets, level.ways, level.line_bytes = cache.sets, cache.ways, cache.line
    level.vacancies = cache.lines
    level.vectors = (level.ways + LANES - 1) // LANES
    level.sets_are_power_of_two = count_bits(level.sets) == 1
    level.reciprocal = UINT64_MAX // level.sets
    level.line_shift, level.page_shift = lowest_bit(cache.line), lowest_bit(hierarchy.page)
    level.scattered, level.seed = cache.physical, hierarchy.seed
    level.tag_shift = 0 if cache.physical else cache.sets.bit_length() - 1
    level.policy = get_args(geometry.Policy).index(cache.policy)
    level.inclusion = get_args(geometry.Inclusion).index(cache.inclusion)
    level.prefetcher = get_args(geometry.Prefetch).index(cache.prefetch)
    level.prefetch_degree = cache.prefetch_degree or (8 if level.prefetcher == STREAM else 1)
    level.writes_back = cache.write == "back" and not ignores_writes
    level.recent_mask = 0 if cache.physical else min(cache.sets & -cache.sets, RECENT_SLOTS) - 1
    level.writes_through, level.allocates = cache.write == "through", cache.allocate
    if level.policy == PLRU:
        plan_tree(level)
    return map_planes(level)


cdef int map_planes(Level *level) except -1:
    """Pages that are never touched, such as an unused high plane's, cost nothing."""
    cdef size_t size = 8 * (plane_words(level) + rank_words(level))
    cdef size_t alignment = HUGE_PAGE if size >= HUGE_PAGE // 2 else 64
    cdef void *memory
    level.memory_bytes = size + 2 * alignment
    memory = mmap(NULL, level.memory_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
    if memory == MAP_FAILED:
        raise MemoryError(f"no room for {size} bytes of cache tags")
    use_huge_pages(memory, level.memory_bytes)
    level.memory = memory
    level.low = <uint32_t *>((<size_t>memory + alignment - 1) & -alignment)
    level.high = level.low + plane_words(level)
    level.ranks = <uint64_t *>(level.high + plane_words(level))
    return 0


cdef int link_path(Level *first, caches, takes_blocks) except -1:
    """Chain levels, and mark those that can work a block at a time."""
    cdef Level *level = first
    for depth, cache in enumerate(caches):
        level.below = level + 1 if depth + 1 < len(caches) else NULL
        lower = caches[depth + 1:]
        takes_blocks = level.takes_blocks = (
            takes_blocks
            and level.allocates
            and not level.writes_through
            and level.prefetcher == NO_PREFETCH
            and level.inclusion == NON_INCLUSIVE
            and cache.line == caches[0].line
            and all(other.inclusion != "inclusive" for other in lower)
            and all(other.inclusion != "victim" for other in lower[:1])
        )
        level += 1
    return 0


cdef void copy_level(Level *copy, Level *level) noexcept:
    memcpy(copy.low, level.low, 4 * plane_words(level) * (2 if level.wide else 1))
    memcpy(copy.ranks, level.ranks, 8 * rank_words(level))
    copy.wide, copy.may_be_dirty, copy.draws = level.wide, level.may_be_dirty, level.draws
    copy.stream_pages, copy.stream_lines = level.stream_pages, level.stream_lines
    copy.streams_started, copy.vacancies, copy.totals = level.streams_started, level.vacancies, level.totals
    copy.accesses, copy.misses, copy.block_misses = level.accesses, level.misses, level.block_misses
    copy_stack(&copy.stack, &level.stack)


cdef class Engine:
    """Levels are numbered: the instruction cache if there is one, the data path, then the TLBs."""

    cdef Machine machine
    cdef Level *levels
    cdef int level_count
    cdef tuple arguments
    cdef bint busy

    def __cinit__(self, hierarchy, int regions, bint classify, uint64_t curve_line):
        self.arguments = (hierarchy, regions, classify, curve_line)
        self.machine.regions = regions
        self.machine.has_curve = curve_line != 0
        if curve_line:
            self.machine.shortest_line = curve_line
            self.machine.data_shift = self.machine.curve.line_shift = lowest_bit(curve_line)
        if hierarchy is not None:
            self._build(hierarchy, classify)

    cdef int _build(self, hierarchy, bint classify) except -1:
        cdef Machine *machine = &self.machine
        cdef int i, split = hierarchy.instruction_level is not None
        caches = (hierarchy.instruction_level,) * split + hierarchy.data_levels
        tlbs = tuple(
            geometry.Cache(tlb.name, tlb.entries * hierarchy.page, tlb.ways, hierarchy.page)
            for tlb in hierarchy.active_tlbs
        )
        self.levels = <Level *>calloc(len(caches + tlbs), sizeof(Level))
        if not self.levels:
            raise MemoryError()
        machine.cache_count, self.level_count = len(caches), len(caches + tlbs)
        machine.counts_whole_accesses = hierarchy.counting == "cachegrind"
        for i, cache in enumerate(caches + tlbs):
            is_tlb = i >= len(caches)
            build_level(self.levels + i, cache, hierarchy, is_tlb or machine.counts_whole_accesses)
            self.levels[i].above, self.levels[i].last = self.levels, self.levels + machine.cache_count - 1
            self.levels[i].classifies = classify and not is_tlb
        machine.instructions, machine.data = self.levels, self.levels + split
        machine.tlb = self.levels + len(caches) if tlbs else NULL
        link_path(machine.data, hierarchy.data_levels, True)
        link_path(machine.tlb, tlbs, True)
        machine.instructions.below = machine.data.below
        # Cachegrind hands on the access and not the line, which blocks cannot express on part of a path.
        if machine.counts_whole_accesses and not self.levels[len(caches) - 1].takes_blocks:
            link_path(machine.data, hierarchy.data_levels, False)
        machine.data_shift = machine.data.line_shift
        machine.needs_sizes = machine.data.writes_through or not machine.data.allocates
        machine.shortest_line = min([cache.line for cache in caches])
        return 0

    def __dealloc__(self):
        cdef int i
        for i in range(self.level_count):
            if self.levels[i].memory:
                munmap(self.levels[i].memory, self.levels[i].memory_bytes)
            free_stack(&self.levels[i].stack)
        free(self.levels)
        free_stack(&self.machine.curve.stack)
        free(self.machine.curve.histogram)

    cdef int _check_usable(self) except -1:
        cdef int i
        if self.busy:
            raise RuntimeError("this simulator is in use by another thread, or was interrupted while it ran")
        out_of_memory = self.machine.curve.stack.out_of_memory
        for i in range(self.level_count):
            out_of_memory |= self.levels[i].stack.out_of_memory
        if out_of_memory:
            raise MemoryError("too many distinct lines for the miss curve or the miss classes")
        return 0

    cdef int _begin(self, bint may_write) except -1:
        cdef int i
        self._check_usable()
        self.busy = True
        for i in range(self.machine.cache_count):
            self.levels[i].may_be_dirty |= may_write and self.levels[i].writes_back
        return 0

    cdef int _end(self) except -1:
        self.busy = False
        return self._check_usable()

    def feed(
        self, const uint64_t[::1] addresses, const uint32_t[::1] sizes, const uint8_t[::1] kinds,
        const uint8_t[::1] regions,
    ):
        """The arrays are equally long and their values in range; all but the first may be None."""
        cdef int64_t count = addresses.shape[0]
        cdef uint32_t *size_of = NULL if sizes is None else <uint32_t *>&sizes[0]
        cdef uint8_t *kind_of = NULL if kinds is None else <uint8_t *>&kinds[0]
        cdef uint8_t *region_of = NULL if regions is None else <uint8_t *>&regions[0]
        self._begin(kind_of != NULL)
        with nogil:
            feed_accesses(&self.machine, &addresses[0], size_of, kind_of, region_of, count)
        self._end()

    def feed_records(self, const uint8_t[::1] records):
        """Returns how many were fed: all, unless one has an unknown region."""
        cdef int64_t count = records.shape[0] // sizeof(Record)
        self._begin(True)
        with nogil:
            count = feed_records(&self.machine, <const Record *>&records[0], count)
        self._end()
        return count

    def counts(self, int number):
        """A level's accesses and misses, each by region and kind, and its other totals."""
        cdef Level *level = self.levels + number
        cdef int i, labels = self.machine.regions * KINDS
        self._check_usable()
        for i in range(self.level_count):
            settle_block_counts(self.levels + i, labels)
        return (
            np.array(<uint64_t[:labels]>&level.accesses[0]).reshape(-1, KINDS),
            np.array(<uint64_t[:labels]>&level.misses[0]).reshape(-1, KINDS),
            level.totals,
        )

    def references(self):
        return [self.machine.references[region] for region in range(self.machine.regions)]

    def distances(self):
        """The number of first touches, and of touches at each stack distance."""
        cdef Curve *curve = &self.machine.curve
        self._check_usable()
        if not curve.length:
            return 0, np.zeros(0, np.uint64)
        return curve.cold, np.array(<uint64_t[:curve.length]>curve.histogram)

    def reset_counts(self):
        cdef int i
        cdef Level *level
        cdef Curve *curve = &self.machine.curve
        cdef size_t label_bytes = self.machine.regions * KINDS * sizeof(uint64_t)
        self._check_usable()
        for i in range(self.level_count):
            level = self.levels + i
            memset(&level.totals, 0, sizeof(Totals))
            memset(level.accesses, 0, label_bytes)
            memset(level.misses, 0, label_bytes)
            memset(level.block_misses, 0, 4 * label_bytes)
        memset(self.machine.references, 0, sizeof(self.machine.references))
        curve.cold = 0
        if curve.histogram:
            memset(curve.histogram, 0, curve.length * sizeof(uint64_t))

    def copy(self):
        cdef int i
        cdef Engine other = Engine(*self.arguments)
        cdef Curve *curve = &self.machine.curve
        cdef Curve *copy = &other.machine.curve
        self._check_usable()
        for i in range(self.level_count):
            copy_level(other.levels + i, self.levels + i)
        other.machine.references = self.machine.references
        copy_stack(&copy.stack, &curve.stack)
        copy.cold, copy.length = curve.cold, curve.length
        copy.histogram = <uint64_t *>duplicate(
            curve.histogram, curve.length * sizeof(uint64_t), &copy.stack.out_of_memory
        )
        other._check_usable()
        return other
