"""A path, a compressed file or standard input -> bytes, and the name that says what kind of file they are."""

import lzma
import sys
import zipfile
from pathlib import Path
from typing import IO

import pyarrow as pa

from glmmbench.errors import InputError
from glmmbench.wording import listed

MAX_BYTES = 2 * 10**9
STANDARD_INPUT = "-"


def read_source(path: Path) -> tuple[bytes, Path]:
    if str(path) == STANDARD_INPUT:
        return _limited(sys.stdin.buffer, Path("standard input"))
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a table.")
    _check_size(path.stat().st_size, path)
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            # macOS adds a hidden file beside each real one.
            names = [name for name in archive.namelist() if name[-1] != "/" and Path(name).name[0] != "."]
            if len(names) != 1:
                raise InputError(f"{path.name} holds {listed(names) or 'no file'}. Unpack it, and give one table.")
            return _limited(archive.open(names[0]), Path(names[0]))
    if suffix == ".xz":
        with lzma.open(path) as stream:
            return _limited(stream, path.with_suffix(""))
    if codec := {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}.get(suffix):
        with pa.input_stream(path, codec) as stream:
            return _limited(stream, path.with_suffix(""))
    return path.read_bytes(), path


def _limited(stream: IO[bytes] | lzma.LZMAFile, name: Path) -> tuple[bytes, Path]:
    pieces: list[bytes] = []
    while piece := stream.read(1 << 24):
        pieces.append(piece)
        _check_size(sum(map(len, pieces)), name)
    return b"".join(pieces), name


def _check_size(size: int, path: Path) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path.name} is larger than the limit of {MAX_BYTES / 1e9:g} GB.")
