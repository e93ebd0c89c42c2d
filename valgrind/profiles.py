"""Reads the profiles that Cachegrind and Callgrind write."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from operator import add
from pathlib import Path

from valgrind.geometry import Cache, Geometry

Counts = dict[str, int]

MAX_EVENTS = 256
MAX_COUNT = 1 << 64
MOST_PENDING = 1000
CACHE = re.compile(r"(I1|D1|LL|L2) cache:\s*(\d+) B, (\d+) B, (?:(\d+)-way|direct-mapped)")
COMPRESSED_NAME = re.compile(r"\((\d+)\)(?: (.*))?")
SETTING = re.compile(r"([a-z]+)([=:])\s*(.*)")
COST_STARTS = frozenset("0123456789+-*")
CALLGRIND_HEADERS = frozenset({"version", "creator", "positions"})


@dataclass
class Profile:
    """``functions`` holds each function's own cost, without its callees'; ``events`` is their sum."""

    kind: str = "cachegrind"
    command: str | None = None
    geometry: Geometry | None = None
    events: Counts = field(default_factory=dict)
    functions: dict[str, Counts] = field(default_factory=dict)


def is_profile(start: str) -> bool:
    """Whether text that starts like this is a Cachegrind or Callgrind profile."""
    return re.search(r"^(events:|desc: |# callgrind format)", start, re.MULTILINE) is not None


def read_profile(path: Path) -> Profile:
    with path.open(encoding="utf-8", errors="replace") as lines:
        return parse_profile(lines, str(path))


def parse_profile(lines: Iterable[str], source: str) -> Profile:
    """Raises ValueError, naming ``source`` and the line, for a malformed, truncated or altered profile."""
    parser = _Parser()
    for number, line in enumerate(lines, 1):
        try:
            parser.read(line.strip())
        except ValueError as error:
            raise ValueError(f"{source}, line {number}: {error}") from None
    try:
        return parser.finish()
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None


def add_counts(all_counts: Iterable[Counts], events: Iterable[str]) -> Counts:
    rows = list(all_counts)
    return {event: sum(counts[event] for counts in rows) for event in events}


class _Parser:
    def __init__(self) -> None:
        self.profile = Profile()
        self.command_lines: list[str] = []
        self.events: list[str] = []
        self.caches: dict[str, Cache] = {}
        self.names: dict[str, str] = {}
        self.costs: dict[str, list[int]] = {}
        self.pending: list[list[int]] = []
        # Most lines of a profile repeat the counts of an earlier one.
        self.counts = lru_cache(1 << 12)(self.parse_counts)
        self.function: str | None = None
        self.positions = 1
        self.after_call = False
        # Other programs write Callgrind's format too, and need not close it with totals.
        self.closing: str | None = "summary"
        self.stated: list[int] | None = None

    def read(self, line: str) -> None:
        if self.events and line[:1] in COST_STARTS:
            self.add_cost(line)
        elif self.in_command(line):
            self.command_lines.append(line)
        elif setting := SETTING.fullmatch(line):
            key, mark, value = setting.groups()
            (self.set_position if mark == "=" else self.set_header)(key, value)
        elif self.events and line and not line.startswith("#"):
            raise ValueError(f"expected a name or a line of counts, not {line[:40]!r}")

    def in_command(self, line: str) -> bool:
        """Cachegrind does not quote the newlines in a command's arguments."""
        started = self.profile.kind == "cachegrind" and bool(self.command_lines)
        return started and not self.events and not line.startswith("events:")

    def add_cost(self, line: str) -> None:
        if self.after_call:  # The inclusive cost of a call is already counted in the callee.
            self.after_call = False
        elif self.function is None:
            raise ValueError("counts come before any fn= line")
        else:
            fields = line.split(None, self.positions)
            if len(fields) > self.positions:
                self.pending.append(self.counts(fields[-1]))
                if len(self.pending) == MOST_PENDING:
                    self.add_up()

    def add_up(self) -> None:
        """Lines wait so that their columns are summed together, which is faster than line by line."""
        if self.pending and self.function is not None:
            earlier = self.costs.get(self.function) or [0] * len(self.events)
            self.costs[self.function] = list(map(sum, zip(earlier, *self.pending, strict=True)))
            self.pending.clear()

    def parse_counts(self, text: str) -> list[int]:
        fields = text.split()
        if len(fields) > len(self.events):
            raise ValueError(f"{len(fields)} counts for {len(self.events)} events")
        try:
            counts = list(map(int, fields))
        except ValueError:
            counts = list(map(_rare_count, fields))
        if counts and not -MAX_COUNT < min(counts) <= max(counts) < MAX_COUNT:
            raise ValueError("a count is out of range")
        return counts + [0] * (len(self.events) - len(counts))

    def set_position(self, key: str, value: str) -> None:
        if key == "calls":
            self.after_call = True
        elif key in ("fn", "cfn", "jfn"):
            name = self.expand(value)
            if key == "fn":
                self.add_up()
                self.function = name

    def expand(self, name: str) -> str:
        compressed = COMPRESSED_NAME.fullmatch(name)
        if compressed is None:
            return name
        number, spelt = compressed.groups()
        if spelt is not None:
            self.names[number] = spelt
        elif number not in self.names:
            raise ValueError(f"function ({number}) is used before it is named")
        return self.names[number]

    def set_header(self, key: str, value: str) -> None:
        if key in CALLGRIND_HEADERS and self.profile.kind != "callgrind":
            self.profile.kind, self.closing = "callgrind", None
        if key == "creator" and value.startswith("callgrind"):
            self.closing = "totals"
        elif key == "cmd":
            self.command_lines = [value]
        elif key == "positions":
            self.positions = len(value.split())
        elif key == "desc" and (cache := CACHE.match(value)):
            name, size, line, ways = cache.groups()
            self.caches[name.replace("L2", "LL")] = Cache(int(size), int(ways or 1), int(line))
        elif key == "events":
            self.set_events(value.split())
        elif key == self.closing and self.events:
            counts = self.counts(value)
            self.stated = list(map(add, self.stated, counts)) if self.stated else counts

    def set_events(self, events: list[str]) -> None:
        if not 0 < len(set(events)) == len(events) <= MAX_EVENTS:
            raise ValueError(f"events: must list from 1 to {MAX_EVENTS} different names")
        if self.events and events != self.events:
            raise ValueError("the events differ from those listed earlier")
        self.events = events

    def finish(self) -> Profile:
        if not self.events:
            raise ValueError("there is no events: line, so the profile is cut short")
        if self.closing and self.stated is None:
            raise ValueError(f"there is no closing {self.closing}: line, so the profile is cut short")
        profile = self.profile
        profile.command = "\n".join(self.command_lines).strip() or None
        self.add_up()
        profile.functions = {
            name: dict(zip(self.events, own, strict=True)) for name, own in self.costs.items()
        }
        profile.events = add_counts(profile.functions.values(), self.events)
        for (event, total), stated in zip(profile.events.items(), self.stated or [], strict=False):
            if total != stated:
                raise ValueError(f"{event} adds up to {total}, but the {self.closing}: line says {stated}")
        if len(self.caches) == 3:
            profile.geometry = Geometry(**self.caches)
        return profile


def _rare_count(text: str) -> int:
    try:
        return 0 if text == "." else int(text, 16 if text.startswith("0x") else 10)
    except ValueError:
        raise ValueError(f"{text[:40]!r} is not a count") from None
