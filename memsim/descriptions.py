"""Hierarchies from TOML: users' files, the presets, and single settings."""

import difflib
import os
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from memsim.geometry import Cache, Hierarchy, Tlb
from memsim.sizes import parse_shape, parse_size
from memsim.sysfs import host

MAX_FILE_BYTES = 1 << 20

_PRESET_FOLDER = Path(__file__).parent / "presets"
PRESETS = tuple(sorted(file.stem for file in _PRESET_FOLDER.glob("*.toml")))

_SIZE_KEYS = {"size", "line", "page"}
_CHOICE_KEYS = {"policy", "write", "inclusion", "prefetch", "holds", "counting"}
_Record = TypeVar("_Record", bound=msgspec.Struct)


def load_hierarchy(source: str | os.PathLike[str] = "host", cpu: int | None = None) -> Hierarchy:
    """The hierarchy that ``host``, a preset's name or a TOML file's path stands for."""
    name = os.fspath(source).lower()
    if name == "host":
        return host(cpu)
    if name not in PRESETS and (name.endswith(".toml") or Path(source).exists()):
        return read_hierarchy(source)
    return preset(os.fspath(source))


def preset(name: str) -> Hierarchy:
    """One of ``PRESETS``. Its ``assumed`` lists the facts that are not from the maker or the chip."""
    if name.lower() not in PRESETS:
        raise ValueError(f"no cache preset {name!r}; use host, a TOML file, or one of {', '.join(PRESETS)}")
    return read_hierarchy(_PRESET_FOLDER / f"{name.lower()}.toml")


def read_hierarchy(path: str | os.PathLike[str]) -> Hierarchy:
    """A hierarchy from a TOML file whose keys are the fields of Hierarchy, Cache and Tlb."""
    with Path(path).open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    try:
        if len(content) > MAX_FILE_BYTES:
            raise ValueError("a cache description is at most 1 MiB")
        table = _normalised(tomllib.loads(content.decode("utf-8-sig")), Hierarchy)
        for key, record in (("levels", Cache), ("tlbs", Tlb)):
            entries = table.get(key, [])
            if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
                raise ValueError(f"{key} must be a list of tables, each written [[{key}]]")
            table[key] = [_build(e, record, f"[[{key}]] {n}") for n, e in enumerate(entries, start=1)]
        return msgspec.convert({"name": Path(path).stem} | table, Hierarchy)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: {error}") from None


def with_settings(hierarchy: Hierarchy, settings: Iterable[str]) -> Hierarchy:
    """A copy changed by texts such as ``L2.policy=srrip`` or ``page=2M``, checked after the last of them."""
    records = {level.name.lower(): msgspec.structs.asdict(level) for level in hierarchy.levels}
    whole = msgspec.structs.asdict(hierarchy)
    for setting in settings:
        target, equals, value = setting.partition("=")
        level, _, key = target.strip().lower().rpartition(".")
        if not equals or (level and level not in records):
            names = ", ".join(cache.name for cache in hierarchy.levels)
            raise ValueError(f"{setting!r} is not KEY=VALUE or LEVEL.KEY=VALUE, with LEVEL one of {names}")
        (records[level] if level else whole)[key] = value.strip()
    whole["levels"] = [_build(record, Cache, "setting") for record in records.values()]
    return _build(whole, Hierarchy, "setting")


def with_shapes(hierarchy: Hierarchy, i1: str | None, d1: str | None, ll: str | None) -> Hierarchy:
    """If any is given as ``bytes,ways,line``, Cachegrind's three caches, completed from the hierarchy."""
    shapes = [None if text is None else parse_shape(text) for text in (i1, d1, ll)]
    return hierarchy.for_cachegrind(*shapes) if any(shapes) else hierarchy


def _build(table: dict[str, Any], record: type[_Record], place: str) -> _Record:
    try:
        return msgspec.convert(_normalised(table, record), record, strict=False)
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def _normalised(table: dict[str, Any], record: type[msgspec.Struct]) -> dict[str, Any]:
    """Lower-case keys and choices, and sizes in bytes."""
    result = {}
    for written, value in table.items():
        key, known = written.lower().replace("-", "_"), record.__struct_fields__
        if key not in known:
            hint = " or ".join(difflib.get_close_matches(key, known, n=1) or known)
            raise ValueError(f"unknown key {written!r}; did you mean {hint}?")
        if key in result:
            raise ValueError(f"key {key!r} is given twice")
        if isinstance(value, str) and key in _CHOICE_KEYS:
            value = value.lower()
        if isinstance(value, str) and key in _SIZE_KEYS:
            try:
                value = parse_size(value)
            except ValueError as error:
                raise ValueError(f"{written}: {error}") from None
        result[key] = value
    return result
