"""Reading and writing our own files, and where to keep a user's cache."""

import os
import tempfile
from pathlib import Path

from swsgd.replacing import replacing


def write_atomically(path: str | os.PathLike[str], content: bytes | str) -> None:
    """Replace ``path`` in one step, once ``content`` is on the disk. Missing folders are made."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(content.encode(errors="replace") if isinstance(content, str) else content)


def read_limited(path: Path, limit: int, what: str) -> bytes:
    """The content of a file that is ``what``, such as "a report", and may have ``limit`` bytes."""
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}") from None
    if len(content) > limit:
        raise ValueError(f"{path}: larger than {limit >> 20} MiB, the limit for {what}")
    return content


def user_cache_folder(*parts: str) -> Path:
    """A writable folder under ``$XDG_CACHE_HOME/cachefit``, by default in ``~/.cache``.

    With a read-only home it is a private folder among the temporary files.
    """
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    folder = home.joinpath("cachefit", *parts)
    if home.is_absolute() and _make_writable(folder):
        return folder
    private = Path(tempfile.gettempdir(), f"cachefit-{os.getuid()}")
    private.mkdir(mode=0o700, exist_ok=True)
    if private.lstat().st_uid != os.getuid() or not _make_writable(private.joinpath(*parts)):
        raise RuntimeError(f"neither {folder} nor {private} is yours to write in; set XDG_CACHE_HOME")
    return private.joinpath(*parts)


def _make_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)
