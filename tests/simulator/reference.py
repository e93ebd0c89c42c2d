"""A slow, readable model of every option, which the engine must equal count for count."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise

from memsim import Cache, Kind

MASK = 2**64 - 1
GOLDEN = 0x9E3779B97F4A7C15
DEMAND = {Kind.READ: ("reads", "read_misses"), Kind.WRITE: ("writes", "write_misses")} | {
    Kind.FETCH: ("fetches", "fetch_misses")
}
COUNTERS = DEMAND | {"prefetch": ("prefetch_accesses", "prefetch_misses")}


def splitmix(value):
    value &= MASK
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 & MASK
    value = (value ^ value >> 27) * 0x94D049BB133111EB & MASK
    return value ^ value >> 31


def pieces(address, size, line):
    """The parts of a range that lie in each line, as (address, size)."""
    stop = min(address + size, 2**64)
    while address < stop:
        end = min(stop, (address // line + 1) * line)
        yield address, end - address
        address = end


def stack_distance(stack, line):
    """Moves a line to the top of an LRU stack, and returns its depth there; None if it is new."""
    depth = stack.index(line) if line in stack else None
    if depth is not None:
        stack.remove(line)
    stack.insert(0, line)
    return depth


@dataclass(eq=False)
class Line:
    number: int
    dirty: bool = False
    prefetched: bool = False
    age: int = 0
    prediction: int = 2


class Set:
    def __init__(self, level):
        self.level, self.policy = level, level.cache.policy
        self.ways = [None] * level.cache.ways
        self.points_up = defaultdict(bool)
        self.clock = 0

    def find(self, number):
        return next((line for line in self.ways if line and line.number == number), None)

    def remove(self, line):
        self.ways[self.ways.index(line)] = None

    def use(self, line, is_new=False):
        self.clock += 1
        if is_new or self.policy == "lru":
            line.age = self.clock
        line.prediction = 2 if is_new else 0
        way, start, stop = self.ways.index(line), 0, len(self.ways)
        while stop - start > 1:
            middle = (start + stop) // 2
            self.points_up[start, stop] = way < middle
            start, stop = (start, middle) if way < middle else (middle, stop)

    def add(self, line):
        way = self.ways.index(None) if None in self.ways else self.victim()
        old, self.ways[way] = self.ways[way], line
        self.use(line, is_new=True)
        return old

    def victim(self):
        if self.policy == "plru":
            start, stop = 0, len(self.ways)
            while stop - start > 1:
                middle = (start + stop) // 2
                start, stop = (middle, stop) if self.points_up[start, stop] else (start, middle)
            return start
        if self.policy == "srrip":
            while all(line.prediction < 3 for line in self.ways):
                for line in self.ways:
                    line.prediction += 1
            return [line.prediction for line in self.ways].index(3)
        if self.policy == "random":
            self.level.draws += 1
            return splitmix(self.level.seed + self.level.draws * GOLDEN) * len(self.ways) >> 64
        return min(range(len(self.ways)), key=lambda way: self.ways[way].age)

    def last_to_first(self):
        lines = [line for line in self.ways if line]
        return sorted(lines, key=lambda line: line.age) if self.policy in ("lru", "fifo") else lines[::-1]


class Level:
    def __init__(self, cache, hierarchy, above):
        self.cache, self.seed, self.above, self.below = cache, hierarchy.seed, above, None
        self.page_lines = hierarchy.page // cache.line
        self.sets = defaultdict(lambda: Set(self))
        self.counts = Counter()
        self.stack, self.streams, self.draws = [], {}, 0

    def set_of(self, number):
        if self.cache.physical:
            page, offset = divmod(number, self.page_lines)
            number = (splitmix(page + self.seed * GOLDEN) * self.page_lines + offset) & MASK
        return self.sets[number % self.cache.sets]

    def count_access(self, kind, region):
        if kind in COUNTERS:
            self.counts[COUNTERS[kind][0]] += 1
        self.counts["accesses", region] += kind in DEMAND

    def count_miss(self, kind, region, depth):
        if kind in COUNTERS:
            self.counts[COUNTERS[kind][1]] += 1
        if kind in DEMAND:
            self.counts["misses", region] += 1
            cause = "compulsory" if depth is None else "capacity" if depth >= self.cache.lines else "conflict"
            self.counts[cause] += 1

    def request(self, address, size, kind, region, action):
        """The action is load, store, spill or spill dirty. Returns whether a dirty line came up."""
        came_dirty = False
        for start, length in pieces(address, size, self.cache.line):
            number = start // self.cache.line
            line, depth = self.set_of(number).find(number), stack_distance(self.stack, number)
            self.count_access(kind, region)
            if not line:
                self.count_miss(kind, region, depth)
            serve = self.serve_as_victim_level if self.cache.inclusion == "victim" else self.serve
            came_dirty = bool(serve(line, number, start, length, kind, region, action))
        return came_dirty

    def serve(self, line, number, address, size, kind, region, action):
        stores, through = action == "store", self.cache.write == "through"
        trains = kind != "writeback" and (not line or line.prefetched)
        if line:
            if trains:
                line.prefetched = False
                self.counts["useful_prefetches"] += 1
            line.dirty |= stores and not through
            self.set_of(number).use(line)
        elif stores and not self.cache.allocate:
            through = True
        else:
            is_whole = kind == "writeback" and stores and size == self.cache.line
            came_dirty = not is_whole and self.load(number, kind, region)
            self.install(Line(number, dirty=came_dirty or (stores and not through)), region)
        if stores and through:
            self.send(address, size, kind, region, "store")
        if trains:
            self.prefetch(number, region)

    def serve_as_victim_level(self, line, number, address, size, kind, region, action):
        if line and action == "load":
            self.set_of(number).remove(line)
            return line.dirty
        if action == "load":
            return self.load(number, kind, region)
        if line:
            line.dirty |= action != "spill"
            self.set_of(number).use(line)
        elif action == "store":
            self.send(address, size, kind, region, "store")
        else:
            self.install(Line(number, dirty=action == "spill dirty"), region)
        return False

    def load(self, number, kind, region):
        size = self.cache.line
        self.counts["bytes_in"] += size
        return bool(self.below) and self.below.request(number * size, size, kind, region, "load")

    def send(self, address, size, kind, region, action):
        self.counts["bytes_out"] += size
        if self.below:
            self.below.request(address, size, kind, region, action)

    def install(self, line, region):
        old = self.set_of(line.number).add(line)
        if not old:
            return
        address, size = old.number * self.cache.line, self.cache.line
        self.counts.update(evictions=1, wasted_prefetches=int(old.prefetched))
        for upper in self.above if self.cache.inclusion == "inclusive" else ():
            for start, length in pieces(address, size, upper.cache.line):
                if upper.invalidate(start // length):
                    upper.counts.update(writebacks=1, bytes_out=length)
                    old.dirty = True
        self.counts["writebacks"] += old.dirty
        if self.below and self.below.cache.inclusion == "victim":
            self.send(address, size, "writeback", region, "spill dirty" if old.dirty else "spill")
        elif old.dirty:
            self.send(address, size, "writeback", region, "store")

    def invalidate(self, number):
        line = self.set_of(number).find(number)
        if line:
            self.set_of(number).remove(line)
            self.counts.update(invalidations=1, wasted_prefetches=int(line.prefetched))
        return line and line.dirty

    def prefetch(self, number, region):
        page = number // self.page_lines if self.page_lines else 0
        degree = self.cache.prefetch_degree or (8 if self.cache.prefetch == "stream" else 1)
        direction = int(self.cache.prefetch == "next-line")
        if self.cache.prefetch == "stream":
            step = number - self.streams.get(page, number)
            direction = (step > 0) - (step < 0) if abs(step) <= degree else 0
            self.streams[page] = number
            if len(self.streams) > 16:
                del self.streams[next(iter(self.streams))]
        for ahead in range(1, degree + 1) if direction else ():
            target = number + direction * ahead
            if target // self.page_lines == page and not self.set_of(target).find(target):
                self.counts["prefetches"] += 1
                self.install(Line(target, self.load(target, "prefetch", region), prefetched=True), region)

    def refer(self, address, size, kind, region):
        """Cachegrind's rules."""
        self.count_access(kind, region)
        missed = False
        for start, _ in pieces(address, size, self.cache.line):
            number = start // self.cache.line
            line, depth = self.set_of(number).find(number), stack_distance(self.stack, number)
            if line:
                self.set_of(number).use(line)
                continue
            if not missed:
                self.count_miss(kind, region, depth)
            missed = True
            self.counts["bytes_in"] += self.cache.line
            self.install(Line(number), region)
        if missed and self.below:
            self.below.refer(address, size, kind, region)

    def maintain(self, address, size, kind, region):
        numbers = [start // self.cache.line for start, _ in pieces(address, size, self.cache.line)]
        if size == 0:
            numbers = [line.number for i in sorted(self.sets) for line in self.sets[i].last_to_first()]
        for number in numbers:
            line = self.set_of(number).find(number)
            if kind == Kind.INVALIDATE:
                self.invalidate(number)
            elif line and line.dirty:
                line.dirty = False
                self.counts["writebacks"] += 1
                self.send(number * self.cache.line, self.cache.line, "writeback", region, "store")


class Reference:
    def __init__(self, hierarchy):
        self.is_cachegrind = hierarchy.counting == "cachegrind"
        self.caches, self.tlbs = [], []
        for cache in filter(None, (hierarchy.instruction_level, *hierarchy.data_levels)):
            self.caches.append(Level(cache, hierarchy, list(self.caches)))
        for tlb in hierarchy.active_tlbs:
            cache = Cache(tlb.name, tlb.entries * hierarchy.page, tlb.ways, hierarchy.page)
            self.tlbs.append(Level(cache, hierarchy, []))
        data_path = self.caches[bool(hierarchy.instruction_level) :]
        for path in (data_path, self.tlbs):
            for level, below in pairwise(path):
                level.below = below
        self.code, self.data = self.caches[0], data_path[0]
        self.code.below = self.data.below
        self.references = Counter()
        self.stack, self.depths = [], []

    def access(self, address, size, kind, region):
        if kind in (Kind.COPY_BACK, Kind.INVALIDATE):
            for level in self.caches:
                level.maintain(address, size, kind, region)
        elif kind == Kind.MODIFY:
            for part in [Kind.READ] if self.is_cachegrind else [Kind.READ, Kind.WRITE]:
                self.access(address, size, part, region)
        else:
            self.references[region] += 1
            if self.is_cachegrind:
                size = min(size, *(level.cache.line for level in self.caches))
            self.touch(address, size, kind, region)

    def record(self, address, stride, size, count, references, write, region):
        self.references[region] += references
        for start in [(address + index * stride) & MASK for index in range(count)]:
            for piece, length in pieces(start, size, self.data.cache.line):
                if self.is_cachegrind:
                    piece, length = piece - piece % self.data.cache.line, 1
                self.touch(piece, length, Kind(write), region)

    def touch(self, address, size, kind, region):
        first = self.code if kind == Kind.FETCH else self.data
        if self.is_cachegrind:
            first.refer(address, size, kind, region)
        else:
            first.request(address, size, kind, region, "store" if kind == Kind.WRITE else "load")
        for start, _ in pieces(address, size, first.cache.line) if kind != Kind.FETCH else ():
            self.depths.append(stack_distance(self.stack, start // first.cache.line))
            if self.tlbs:
                self.tlbs[0].request(start, 1, kind, region, "load")

    def curve_misses(self, lines):
        return sum(depth is None or depth >= lines for depth in self.depths)
