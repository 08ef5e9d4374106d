"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

_RUN = "Running"

Methods = Annotated[
    list[str] | None,
    Option("--method", "-m", metavar="METHOD", help="A name, a .py file, or either with options: quadrature:nodes=25."),
]
Out = Annotated[Path, Option(metavar="DIR", help="Where results/ and reports/ go.", rich_help_panel=_RUN)]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, metavar="N", help="Seeds every method.", rich_help_panel=_RUN)]
Threads = Annotated[
    int | None,
    Option(min=1, max=1024, metavar="N", show_default="all cores", help="Threads for each fit.", rich_help_panel=_RUN),
]
Repeats = Annotated[
    int | None,
    Option(min=0, metavar="N", show_default="up to 9 in a second", help="Warm fits to time.", rich_help_panel=_RUN),
]
Timeout = Annotated[float, Option(metavar="SECONDS", help="The time limit of one fit.", rich_help_panel=_RUN)]
Memory = Annotated[
    float | None,
    Option(metavar="GB", show_default="half of the machine's", help="A fit's memory limit.", rich_help_panel=_RUN),
]
Resume = Annotated[
    bool, Option("--resume", help="Continue this command's latest run, or the one named.", rich_help_panel=_RUN)
]
Name = Annotated[
    str | None,
    Option(metavar="RUN", show_default="what is run, and when", help="The run's folder name.", rich_help_panel=_RUN),
]
Export = Annotated[
    list[str] | None,
    Option(metavar="FORMAT", help="Also save each figure as svg, png or pdf, or each table as csv. Repeatable."),
]
