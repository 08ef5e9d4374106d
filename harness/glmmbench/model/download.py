"""Data files that may not be redistributed: found in a local folder or the cache, else downloaded; always hash-checked."""

import hashlib
import os
from pathlib import Path

from platformdirs import user_cache_path

from glmmbench.errors import InputError

DATA_VARIABLE = "GLMMBENCH_DATA"
_SECONDS_OF_SILENCE = 4


class DataUnavailable(InputError):
    """A case's file is not on this machine and cannot be fetched. The message says where to get it."""


def _cache_folder(sha256: str) -> Path:
    return user_cache_path("glmmbench") / "data" / sha256[:16]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def local_copy(name: str, sha256: str) -> Path | None:
    """The file in the folder that GLMMBENCH_DATA names, or else in the cache."""
    folder = os.environ.get(DATA_VARIABLE)
    if folder and (own := Path(folder).expanduser() / name).is_file():
        if file_sha256(own) != sha256:
            raise DataUnavailable(f"{own} is damaged or another version: its SHA-256 should be {sha256}.")
        return own
    cached = _cache_folder(sha256) / name
    return cached if cached.is_file() and file_sha256(cached) == sha256 else None


def fetch(name: str, url: str, sha256: str) -> Path:
    try:
        return local_copy(name, sha256) or _download(name, url, sha256)
    except DataUnavailable:
        raise
    except (OSError, ValueError) as error:
        cause = "what arrived has the wrong SHA-256" if "SHA256" in str(error) else type(error).__name__
        raise DataUnavailable(
            f"{name} could not be fetched ({cause}). Get it from {url} and set {DATA_VARIABLE} to the folder that holds it."
        ) from error


def _download(name: str, url: str, sha256: str) -> Path:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(timeout=_SECONDS_OF_SILENCE)
    return Path(pooch.retrieve(url, f"sha256:{sha256}", name, _cache_folder(sha256), downloader=downloader))
