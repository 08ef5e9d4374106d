"""What R has installed, read from its packages' descriptions: loading them to ask would take seconds."""

import os
import re
import subprocess
from collections.abc import Iterable
from email.message import Message
from email.parser import HeaderParser
from functools import cache
from pathlib import Path


def installed_versions(rscript: str, packages: Iterable[str]) -> dict[str, str]:
    """The versions of those of `packages` that R has, and of all that they load. R itself is among them."""
    versions: dict[str, str] = {}
    waiting = ["base", *packages]
    while waiting:
        name = waiting.pop()
        if name not in versions and (description := _description(rscript, name)):
            versions[name] = description.get("Version", "0")
            needs = ",".join(description.get(field, "") for field in ("Depends", "Imports"))
            waiting += re.findall(r"(?:^|,)\s*([\w.]+)", needs)
    return {"R" if name == "base" else name: version for name, version in versions.items()}


def is_older(version: str, than: str) -> bool:
    """R parts the numbers of a version with dots or dashes."""
    first, second = ([int(number) for number in re.findall(r"\d+", text)] for text in (version, than))
    return first < second


def _description(rscript: str, package: str) -> Message | None:
    for folder in _libraries(rscript):
        if (path := folder / package / "DESCRIPTION").is_file():
            return HeaderParser().parsestr(path.read_text("latin-1"))
    return None


@cache
def _libraries(rscript: str) -> list[Path]:
    """R's package folders. Without its default packages R answers in under a tenth of a second."""
    command = [rscript, "--default-packages=NULL", "-e", "writeLines(.libPaths())"]
    answer = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    # On Windows R writes UTF-8, which is not the code page that Python would read text in.
    return [Path(os.fsdecode(line)) for line in answer.stdout.splitlines()]
