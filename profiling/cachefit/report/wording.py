"""Numbers as people read them. A missing number is always a dash, never a zero."""

import math
from collections.abc import Iterable

MISSING = "\N{EN DASH}"


def significant(value: float, digits: int = 3) -> str:
    """At least `digits` significant digits and every digit before the point: 0.0123, 12.3, 12,345."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    magnitude = math.floor(math.log10(abs(float(f"{value:.{digits}g}"))))
    if not -5 < magnitude < 18:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(digits - 1 - magnitude, 0)}f}"


def count(value: float | None) -> str:
    if value is None:
        return MISSING
    return f"{value:,.0f}" if float(value).is_integer() and abs(value) < 1e18 else significant(value)


def seconds(value: float | None) -> str:
    if value is None:
        return MISSING
    scale, unit = time_unit(value)
    return f"{significant(value / scale)} {unit}"


def time_unit(value: float) -> tuple[float, str]:
    """The unit that suits a time, and its length in seconds."""
    for scale, unit in ((1.0, "s"), (1e-3, "ms"), (1e-6, "\N{MICRO SIGN}s")):
        if abs(value) >= scale * 0.9995 or value == 0:
            return scale, unit
    return 1e-9, "ns"


def size(value: float | None) -> str:
    """Bytes in binary units: 32 KiB, 1.6 MiB."""
    if value is None:
        return MISSING
    units = ("B", "KiB", "MiB", "GiB", "TiB")
    power = sum(abs(value) >= 1024**power for power in range(1, len(units)))
    scaled = value / 1024**power
    return f"{scaled:{',.0f' if abs(scaled) >= 100 else '.3g'}} {units[power]}"


def percent(share: float | None) -> str:
    """A share of 1 as a percentage; small ones keep two significant digits."""
    if share is None:
        return MISSING
    value = 100 * share
    return f"{significant(value, 2) if abs(value) < 1 else format(value, ',.1f')}%"


def change(share: float | None) -> str:
    """A relative difference with its sign: +1.2%."""
    if share is None:
        return MISSING
    return "0.0%" if abs(share) < 5e-4 else f"{100 * share:+,.1f}%"


def listing(items: Iterable[str]) -> str:
    """Items joined as in a sentence: a, b and c."""
    *first, last = list(items) or [""]
    return f"{', '.join(first)} and {last}" if first else last
