"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

TIMEOUT = 300.0

Methods = Annotated[
    list[str] | None,
    Option("--method", "-m", metavar="METHOD", help="A name, a .py file, or either with options: quadrature:nodes=25."),
]
Out = Annotated[Path, Option("--out", metavar="DIR", help="Where results/ and reports/ go.")]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, metavar="N", help="Seeds every method.")]
Threads = Annotated[
    int | None,
    Option(min=1, max=1024, metavar="N", help="Threads for each fit.  [default: all cores]"),
]
Repeats = Annotated[
    int | None,
    Option(min=0, metavar="N", help="Warm fits to time.  [default: up to 9 within a second]"),
]
Timeout = Annotated[float, Option(metavar="SECONDS", help="The time limit of one fit.")]
Memory = Annotated[
    float | None,
    Option(metavar="GB", help="The memory limit of one fit.  [default: half of the machine's]"),
]
Resume = Annotated[bool, Option("--resume", help="Continue this command's latest run, or the one named.")]
Name = Annotated[
    str | None,
    Option("--name", metavar="RUN", help="The run's folder name.  [default: what is run, and when]"),
]
Export = Annotated[
    list[str] | None,
    Option(metavar="FORMAT", help="Also save each figure as svg, png or pdf, or each table as csv. Repeatable."),
]
