"""Data files that may not be redistributed: found locally or else downloaded, and always checked by their hash."""

import hashlib
import os
import threading
from concurrent.futures import Future
from pathlib import Path

from platformdirs import user_cache_path

from glmmbench.data.paths import user_path
from glmmbench.errors import InputError

DATA_VARIABLE = "GLMMBENCH_DATA"
SECONDS_OF_SILENCE = 5.0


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
    if folder and (own := user_path(folder) / name).is_file():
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
        raise DataUnavailable(
            f"{name} could not be fetched ({_cause(error)}). "
            f"Get it from {url} and set {DATA_VARIABLE} to the folder that holds it."
        ) from error


def _cause(error: Exception) -> str:
    if isinstance(error, ValueError):
        return "what arrived has the wrong SHA-256" if "SHA256" in str(error) else str(error)
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code}"
    return f"{error.strerror}: {error.filename}" if isinstance(error, OSError) and error.filename else "no connection"


def _download(name: str, url: str, sha256: str) -> Path:
    """In a thread, since a time-out covers neither looking up the host nor trying its addresses one after another."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    heard, outcome = threading.Event(), Future[str]()
    downloader = pooch.HTTPDownloader(timeout=SECONDS_OF_SILENCE, hooks={"response": lambda *_, **__: heard.set()})

    def retrieve() -> None:
        try:
            folder = _cache_folder(sha256)
            outcome.set_result(pooch.retrieve(url, f"sha256:{sha256}", name, folder, downloader=downloader))
        except Exception as error:
            outcome.set_exception(error)
        heard.set()

    threading.Thread(target=retrieve, daemon=True).start()
    if not heard.wait(SECONDS_OF_SILENCE):
        raise TimeoutError
    return Path(outcome.result())
