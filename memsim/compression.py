"""Tells a stream's compression from its first bytes."""

import bz2
import gzip
import lzma
import re
import sys
import zlib
from collections.abc import Callable
from typing import Any

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SIGNATURE_BYTES = 8
DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError)
"""What the decompressors raise on a damaged stream."""

_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b\x08": gzip.open,
    rb"BZh\d(1AY|\x17rE)": bz2.open,  # then a first block, or the end of an empty stream
    rb"\xfd7zXZ\0": lzma.open,
    rb"\x28\xb5\x2f\xfd": zstd.open,
}


def opener_for(start: bytes) -> Callable[[Any], Any] | None:
    """What opens a path or a stream that starts like this; None if it is not compressed."""
    return next((opener for signature, opener in _OPENERS.items() if re.match(signature, start)), None)
