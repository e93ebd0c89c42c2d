"""What the model and the tuner return. Counts and times are per step unless a name says otherwise."""

from __future__ import annotations

from msgspec import Struct, field

from cachefit.results import CachegrindCounts, Unavailable
from swsgd.nested.records import NestingPlan

CALIBRATION_FORMAT = 1
MEMORY = "memory"
"""The name of what lies beyond the last cache."""
ARITHMETIC = "arithmetic"


class CachegrindPrediction(CachegrindCounts, frozen=True, kw_only=True):
    """Cachegrind's three counts, and how they divide among the trainer's regions.

    ``old_row_hit_share`` is the share of the window's lines that a step finds in D1 or LL; None at window 0.
    ``window`` is the window used, and ``row_bytes`` the mean size of a row in it.
    """

    window: int = 0
    row_bytes: float = 0.0
    regions: dict[str, CachegrindCounts] = field(default_factory=dict)
    old_row_hit_share: float | None = None


class MissClasses(Struct, frozen=True):
    compulsory: float
    capacity: float
    conflict: float


class MissExplanation(Struct, frozen=True):
    """Each level's misses by class, and the misses of a fully associative LRU cache of each size."""

    classes: dict[str, MissClasses]
    curve_bytes: list[int]
    curve_misses: list[float]


class LevelTraffic(Struct, frozen=True):
    """Lines at one level. ``fills`` counts the prefetcher's as well as the demand ``misses``, of
    which ``store_misses`` are the stores'."""

    accesses: float
    misses: float
    fills: float
    writebacks: float
    store_misses: float = 0.0


class TrafficPrediction(Struct, frozen=True):
    """The full hierarchy with its prefetchers, innermost level first: the prediction for perf."""

    references: float
    levels: dict[str, LevelTraffic]


class TimePrediction(Struct, frozen=True):
    """A step's time: arithmetic, plus the waiting on each level that the arithmetic does not hide.

    ``bound`` names the largest part: ``"arithmetic"``, a level, or ``"memory"``.
    """

    step_seconds: float
    arithmetic_seconds: float
    waiting_seconds: dict[str, float]
    bound: str


class LevelSpeed(Struct, frozen=True):
    """A cache level, or memory (which has no sizes), as timing found it."""

    name: str
    listed_bytes: int | None
    effective_bytes: int | None
    latency_seconds: float
    bytes_per_second: float


class OldRowCost(Struct, frozen=True):
    """The time to read one old row again from a window of this size."""

    window_bytes: int
    seconds: float


class CalibrationKey(Struct, frozen=True):
    """What a calibration holds for; it is redone when any of this changes."""

    machine: str
    cpu: int
    ranks: int
    build: str
    variant: str
    seconds: float


class Calibration(Struct, frozen=True, kw_only=True):
    """One core of one machine, by timing alone.

    ``levels`` runs from the innermost cache to memory. The row costs are for rows of ``row_bytes``.
    ``kernel_seconds`` is the in-cache cost of one unit of each kind of tile work, and ``waiting_seconds``
    what one line of each kind of traffic adds to it. The kernels' costs hold when the calibration's
    reference network takes ``reference_seconds`` a step.
    """

    format: int = CALIBRATION_FORMAT
    key: CalibrationKey
    created: str
    levels: list[LevelSpeed]
    row_bytes: int
    old_row_costs: list[OldRowCost]
    fresh_row_seconds: float
    reference_seconds: float
    kernel_seconds: dict[str, float]
    waiting_seconds: dict[str, float]


class LevelFit(Struct, frozen=True, kw_only=True):
    """The largest window that fits one level.

    ``capacity_bytes`` is the size that was used: the effective one on the host, else ``listed_bytes``.
    ``budget`` gives the bytes of the model, optimizer_state, activations and window. ``advice`` says what
    to change when nothing fits. ``overhead`` is the predicted share that the window adds to a step, and
    ``timed_step_seconds`` is from the confirming timing, where there was one.
    """

    level: str
    listed_bytes: int
    capacity_bytes: int
    window: int
    reason: str
    budget: dict[str, int]
    advice: str | None = None
    step_seconds: float | None = None
    overhead: float | None = None
    timed_step_seconds: float | None = None


class CheapWindow(Struct, frozen=True, kw_only=True):
    """The largest fitting window that adds at most ``max_overhead`` to the step without a window."""

    window: int
    max_overhead: float
    overhead: float
    step: TimePrediction
    reason: str


class Racer(Struct, frozen=True):
    """One window at its best learning rate: seconds to the target for each seed, None if it fell short."""

    window: int
    lr: float
    seconds: list[float | None]
    median_seconds: float | None


class Race(Struct, frozen=True, kw_only=True):
    """The fastest window to a held-out loss. ``within_noise`` means that no window clearly beat none."""

    window: int
    lr: float
    target_loss: float
    within_noise: bool
    reason: str
    racers: list[Racer]


class Tuning(Struct, frozen=True, kw_only=True):
    """The three answers: ``levels`` (in short, ``fits``), ``cheap`` and ``fastest``.

    ``basis`` says what the capacities are: ``"effective"`` (this host, calibrated), ``"listed"`` (a given
    geometry) or ``"estimate"`` (byte counts of somebody's own trainer). ``code`` is the line of Python to
    use, and ``command`` the same for the shell.
    """

    fits: dict[str, int]
    recommended: int
    reason: str
    code: str
    command: str | None = None
    basis: str
    batch: int
    row_bytes: float
    levels: list[LevelFit]
    cheap: CheapWindow | Unavailable
    fastest: Race | Unavailable
    nested: NestingPlan | None = None
    notes: list[str] = []
