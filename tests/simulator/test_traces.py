import bz2
import gzip
import io
import lzma
import struct

import numpy as np
import pytest

import memsim
from benchmarks import fuzz_traces
from memsim import Kind, traces
from memsim.compression import zstd

R, W, F = Kind.READ, Kind.WRITE, Kind.FETCH
LACKEY = b"==7== Lackey\nI  00401000,3\n L ffffffffffffff00,8\n S 1fff000d78,16\n M 0a,1\n--7-- note\n"
DIN = b"2 401003 anything\n0 FF\n1 0x10\n3 20\n4 30\n5 40\n"
XDIN = b"i 401000 3\nR 0xff 0x10\nw 10 8\nm 20 4\nc 0 0\nv 40 40\n"
TEXTS = {
    LACKEY: [(0x401000, 3, F), (2**64 - 256, 8, R), (0x1FFF000D78, 16, W), (10, 1, Kind.MODIFY)],
    DIN: [(0x401000, 4, F), (0xFC, 4, R), (16, 4, W), (32, 4, R), (48, 4, 4), (64, 4, 5)],
    XDIN: [(0x401000, 3, F), (255, 16, R), (16, 8, W), (32, 4, R), (0, 0, 4), (64, 64, 5)],
}
SAVED_AS = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "cr": lambda text: text.replace(b"\n", b"\r"),
    "byte order mark": lambda text: b"\xef\xbb\xbf" + text,
    "no last line end": bytes.rstrip,
    "empty rows": lambda text: b"\n# a comment\n" + text.replace(b"\n", b"  \n\t\n"),
    "tabs": lambda text: text.replace(b" ", b"\t"),
    "other case": bytes.swapcase,
    "gzip": lambda text: gzip.compress(text[:9]) + gzip.compress(text[9:]),
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": zstd.compress,
}


def read(content, trace_format=None):
    return [
        (int(address), 1 if sizes is None else int(sizes[i]), R if kinds is None else int(kinds[i]))
        for addresses, sizes, kinds in memsim.read_trace(io.BytesIO(content), trace_format)
        for i, address in enumerate(addresses)
    ]


def champsim(ip, stores=(0, 0), loads=(0, 0, 0, 0), branch=0):
    return struct.pack("<QBB6B2Q4Q", ip, branch, 0, *range(6), *stores, *loads)


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.mark.parametrize("text", TEXTS, ids=["lackey", "din", "xdin"])
@pytest.mark.parametrize("form", SAVED_AS)
def test_text_however_it_was_saved(text, form):
    assert read(SAVED_AS[form](text)) == TEXTS[text]


@pytest.mark.parametrize("form", ["clean", "crlf", "cr"])
def test_lines_and_their_numbers_survive_any_block_boundary(form, monkeypatch):
    for size in range(3, 40):
        monkeypatch.setattr(traces, "BLOCK_BYTES", size)
        assert read(SAVED_AS[form](LACKEY), "lackey") == TEXTS[LACKEY]
        with pytest.raises(ValueError, match="line 7:"):
            read(SAVED_AS[form](LACKEY + b" L oops\n"), "lackey")


def test_champsim_gives_the_fetch_then_loads_then_stores(monkeypatch):
    monkeypatch.setattr(traces, "BLOCK_BYTES", 100)
    content = champsim(0x400, stores=(0, 2**63), loads=(8, 0, 16, 0), branch=1) + champsim(0x404)
    assert read(lzma.compress(content)) == [
        (0x400, 1, F),
        (8, 1, R),
        (16, 1, R),
        (2**63, 1, W),
        (0x404, 1, F),
    ]


def test_npy_addresses_and_records(monkeypatch):
    monkeypatch.setattr(traces, "BLOCK_BYTES", 301)
    assert read(gzip.compress(npy(np.arange(200, dtype=">i4")))) == [
        (address, 1, R) for address in range(200)
    ]
    records = np.array(
        [(64, 8, True), (2**63, 4, False)], [("Address", "u8"), ("size", "i2"), ("write", "?")]
    )
    assert read(npy(records)) == [(64, 8, W), (2**63, 4, R)]


BAD_TRACES = [
    (b"", "holds no accesses"),
    (b"==7== only remarks\n", "holds no accesses"),
    (b"My trace\n" + LACKEY, "line 1: a lackey record begins with one of I L S M.*'My trace'"),
    (LACKEY + b" L 1234", "line 7: the address must be followed by a comma"),
    (LACKEY + b" L 1234,0\n", "line 7: .* size from 1 byte"),
    (LACKEY + b" L 1234,99999999999999999999999\n", "line 7: .* to 16 MiB"),
    (LACKEY + b" L 10000000000000000,4\n", "line 7: .* at most 64 bits"),
    (LACKEY + b" L 12,4 S 16,4\n", "line 7: there is more after the size"),
    (DIN + b"6 10\n", "line 7: a din record begins"),
    (DIN + b"0 12g4\n", "line 7: the address is not"),
    (XDIN + b"r 10\n", "line 7: .* a hexadecimal size"),
    (DIN + b"0 10 " + b"x" * (2 << 20), "line 7 is longer than 1 MiB"),
    (LACKEY.decode().encode("utf-16"), "UTF-16"),
    (gzip.compress(LACKEY)[:-9], "damaged or cut short"),
    (lzma.compress(LACKEY)[:-9], "damaged or cut short"),
    (zstd.compress(LACKEY)[:-9], "damaged or cut short"),
    (bz2.compress(LACKEY)[:-9], "damaged or cut short"),
    (champsim(4) + champsim(8)[:10], "offset 64: the last record is cut short"),
    (champsim(4) + champsim(8, branch=7), "offset 64: not a ChampSim record"),
    (npy(np.arange(4))[:-8], "offset 152: it ends after 3 of 4"),
    (npy(np.arange(4)) + bytes(8), "offset 160: there are bytes after"),
    (
        npy(np.arange(4)).replace(b"(4,), }            ", b"(4000000000000,), }"),
        "ends after 4 of 4000000000000",
    ),
    (npy(np.arange(4))[:30], "header is damaged"),
    (npy(np.array([0, -1])), "access 1 has address -1"),
    (npy(np.ones(4)), "this is float64"),
    (npy(np.array([print])), "this is object"),
    (npy(np.zeros((2, 2), int)), r"shape \(2, 2\)"),
    (npy(np.zeros(2, [("address", "u8"), ("stride", "u8")])), "the fields address"),
]


@pytest.mark.parametrize(("content", "message"), BAD_TRACES, ids=[message for _, message in BAD_TRACES])
def test_a_malformed_trace_is_an_error_with_its_place(content, message, tmp_path):
    (tmp_path / "bad.trace").write_bytes(content)
    with pytest.raises(ValueError, match=rf"bad\.trace: .*{message}"):
        list(memsim.read_trace(tmp_path / "bad.trace"))


def test_mutated_traces_are_read_or_refused():
    outcomes = fuzz_traces.fuzz(range(400))
    assert outcomes["read"] > 20
    assert outcomes["refused"] > 20
