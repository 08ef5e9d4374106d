"""A study's folder: study.json, a line for each fit as it comes, and the summary."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import BaseModel

from glmmbench.contract import Status
from glmmbench.errors import InputError
from glmmbench.results.exhibit import Exhibit, Table
from glmmbench.results.files import append_line, write_csv, write_json, write_lines
from glmmbench.results.records import FORMAT_VERSION, RunSettings, now
from glmmbench.results.store import read_lines
from glmmbench.run.machine import describe_machine
from glmmbench.studies.work.jobs import PortableMethod


@dataclass(frozen=True)
class Setup:
    """Where a study runs and where it is kept."""

    settings: RunSettings
    workers: int = 1
    scheduler: str | None = None
    out: Path = Path()
    name: str | None = None
    resume: bool = False
    command: str = ""

    @property
    def shared_load(self) -> bool:
        return self.scheduler is not None or self.workers > 1


class StudyLine(BaseModel):
    """One fit."""

    method: str
    status: Status
    note: str = ""
    shared_load: bool = False
    """Other fits ran beside it, so its time is no benchmark."""
    key: str = ""
    """A hash of all that the fit depends on, but its place in the study."""

    @property
    def identity(self) -> Hashable:
        """Equal for two lines of the same fit."""
        return self.key


Line = TypeVar("Line", bound=StudyLine)


class StudyInfo(BaseModel):
    """study.json."""

    format_version: int = FORMAT_VERSION
    title: str
    command: str
    started: str
    finished: str | None = None
    machine: dict[str, str | int | float]
    settings: dict[str, Any]
    packages: dict[str, str]
    methods: list[str]
    design: dict[str, Any]
    """What the data were drawn from."""


class Study(NamedTuple):
    folder: Path
    info: StudyInfo
    summary: Table
    description: str
    exhibits: list[Exhibit]
    broken: int
    """How many fits crashed, or ran out of time where that was not the question."""


class StudyWriter(Generic[Line]):
    def __init__(
        self, folder: Path, title: str, design: dict[str, Any], entrants: Mapping[str, PortableMethod], setup: Setup
    ) -> None:
        if (folder / "run.json").exists():
            raise InputError(f"{folder} holds a run, not a study. Choose another --name.")
        where = {"scheduler": setup.scheduler} if setup.scheduler else {"workers": setup.workers}
        self.folder, self.lines = folder, list[Line]()
        self.info = StudyInfo(
            title=title,
            command=setup.command,
            started=now(),
            machine=describe_machine(),
            settings=setup.settings.model_dump(exclude_none=True) | where,
            packages={name: version for entrant in entrants.values() for name, version in entrant.packages.items()},
            methods=list(entrants),
            design=design,
        )
        self._save_info()

    def open(self, name: str, kind: type[Line], wanted: Collection[Hashable]) -> None:
        """Keep the wanted lines of earlier attempts. The others are set aside, and return if they are wanted again."""
        self._path, aside = self.folder / f"{name}.jsonl", self.folder / f"{name}-set-aside.jsonl"
        earlier = {line.identity: line for path in (aside, self._path) for line in read_lines(path, kind)}
        self.lines = [line for identity, line in earlier.items() if identity in wanted]
        if len(self.lines) < len(earlier):
            write_lines(aside, earlier.values())  # all of them, until the other file is safe
        write_lines(self._path, self.lines)
        if others := [line for identity, line in earlier.items() if identity not in wanted]:
            write_lines(aside, others)
        else:
            aside.unlink(missing_ok=True)

    def add(self, line: Line) -> None:
        append_line(self._path, line.model_dump_json())
        self.lines.append(line)

    def finish(self, summary: Table, description: str, exhibits: list[Exhibit], broken: int) -> Study:
        """Rewrites the lines in the order that `lines` has by now."""
        write_lines(self._path, self.lines)
        write_csv(self.folder / "summary.csv", summary.columns, summary.rows)
        self.info.finished = now()
        self._save_info()
        return Study(self.folder, self.info, summary, description, exhibits, broken)

    def _save_info(self) -> None:
        write_json(self.folder / "study.json", self.info)
