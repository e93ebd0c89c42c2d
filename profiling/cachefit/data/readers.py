"""The table of readers: every file that holds features or targets is read through it."""

import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from cachefit.data.contents import Contents, DataError
from cachefit.data.formats import cifar, idx, matrix_market, numpy_files
from cachefit.data.streams import plain_name


class Reader(NamedTuple):
    format: str
    file_name: str
    read: Callable[[Path], Contents]


READERS = (
    Reader(".npy", r"\.npy$", numpy_files.read_npy),
    Reader(".npz", r"\.npz$", numpy_files.read_npz),
    Reader("MatrixMarket", r"\.(mm|mtx)$", matrix_market.read),
    Reader("CIFAR-10", cifar.FILE_NAME, cifar.read),
    Reader("CIFAR-10", cifar.ARCHIVE_NAME, cifar.read_archive),
    Reader("IDX", idx.FILE_NAME, idx.read),
)

# What the libraries underneath raise on a damaged file.
_DAMAGE = (
    ValueError,
    OSError,
    EOFError,
    KeyError,
    OverflowError,
    TypeError,
    zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
)


def reader_for(path: Path) -> Reader | None:
    return next((reader for reader in READERS if re.search(reader.file_name, plain_name(path))), None)


def read_file(path: Path) -> Contents:
    if not path.is_file():
        raise DataError(path, "is not a regular file" if path.exists() else "no such file")
    if not path.stat().st_size:
        raise DataError(path, "is empty")
    if not (reader := reader_for(path)):
        raise DataError(path, "unknown format")
    try:
        return reader.read(path)
    except DataError:
        raise
    except _DAMAGE as error:
        raise DataError(path, f"cannot be read as {reader.format}: {error}") from error
