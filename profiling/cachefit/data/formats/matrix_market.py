"""MatrixMarket files, through SciPy."""

import io
from pathlib import Path

from cachefit.data.contents import Contents, DataError
from cachefit.data.limits import check_shape
from cachefit.data.streams import read_bytes


def read(path: Path) -> Contents:
    from scipy.io import mminfo, mmread

    text = read_bytes(path)
    rows, columns, entries, *_ = mminfo(io.BytesIO(text))
    check_shape(path, rows, columns)
    # SciPy allocates what the header announces before it reads an entry.
    if entries > len(text) + rows:
        raise DataError(
            path, f"is cut short: its header announces {entries:,} entries in {len(text):,} bytes"
        )
    return Contents(mmread(io.BytesIO(text), spmatrix=False))
