"""Public data sets by name: fetched once into the user's cache folder, and checked on every use."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from cachefit.data import credits
from cachefit.data.contents import DataError
from cachefit.files import user_cache_folder

_TIMEOUT_SECONDS = 20


class Download(NamedTuple):
    """``files`` maps the names under ``address`` to their checksums.

    ``data`` and ``labels`` are what to load from the files' folder; by default the folder itself.
    """

    address: str
    files: Mapping[str, str]
    credit: str
    data: str = ""
    labels: str | None = None


DOWNLOADS = {
    "mnist": Download(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        {
            "train-images-idx3-ubyte.gz": "sha256:440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
            "train-labels-idx1-ubyte.gz": "sha256:3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
            "t10k-images-idx3-ubyte.gz": "sha256:8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
            "t10k-labels-idx1-ubyte.gz": "sha256:f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
        },
        credits.MNIST,
    ),
    # The publishers of Fashion-MNIST and CIFAR-10 give only MD5 sums.
    "fashion-mnist": Download(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        {
            "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
            "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
            "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
        },
        credits.FASHION_MNIST,
    ),
    "cifar10": Download(
        "https://www.cs.toronto.edu/~kriz/",
        {"cifar-10-binary.tar.gz": "md5:c32a1d4ab5d03f1284b67883e8d87530"},
        credits.CIFAR_10,
    ),
    "chembl346": Download(
        "http://homes.esat.kuleuven.be/~jsimm/",
        {
            "chembl-IC50-compound-feat.mm": "sha256:f9fe0d296272ef26872409be6991200dbf4884b0cf6c96af8892abfd2b55e3bc",
            "chembl-IC50-346targets.mm": "sha256:10c3e1f989a7a415a585a175ed59eeaa33eff66272d47580374f26342cddaa88",
        },
        credits.CHEMBL_346,
        data="chembl-IC50-compound-feat.mm",
        labels="chembl-IC50-346targets.mm",
    ),
}


def fetch(name: str) -> Path:
    """The folder that holds the set's files. A file that is there already is never replaced."""
    download, folder = DOWNLOADS[name], user_cache_folder("data", name)
    for file, checksum in download.files.items():
        if not (folder / file).exists():
            _retrieve(name, folder, file)
            continue
        algorithm, _, expected = checksum.partition(":")
        with (folder / file).open("rb") as stream:
            found = hashlib.file_digest(stream, lambda: hashlib.new(algorithm, usedforsecurity=False))  # noqa: B023
        if found.hexdigest() != expected:
            raise DataError(
                folder / file,
                "has not the published checksum; delete it to download it again, or give --data its path",
            )
    return folder


def _retrieve(name: str, folder: Path, file: str) -> None:
    import pooch

    download = DOWNLOADS[name]
    try:
        downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS, chunk_size=1 << 20)
        pooch.retrieve(download.address + file, download.files[file], file, folder, downloader=downloader)
    except (OSError, ValueError) as error:
        cause = type(error).__name__ if isinstance(error, OSError) else "it has not the published checksum"
        missing = [other for other in download.files if not (folder / other).exists()]
        raise RuntimeError(
            f"cannot download {file} for {name} ({cause}). Fetch {', '.join(missing)} from {download.address} "
            f"and put {'them' if missing[1:] else 'it'} in {folder}"
        ) from error
