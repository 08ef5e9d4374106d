"""The commands about what can be run: list and check-method."""

from typing import Annotated

from typer import Argument, Exit

from glmmbench.errors import InputError


def list_all() -> None:
    """List the built-in cases, and the methods with their options."""
    from glmmbench.model.case import case_summaries
    from glmmbench.run.columns import in_columns
    from glmmbench.run.discovery import method_names
    from glmmbench.run.progress import show

    cases = [
        [case.name, case.title + " (simulated)" * (case.simulated and "simulated" not in case.title.lower())]
        for case in case_summaries()
    ]
    for row, case in zip(cases, case_summaries(), strict=True):
        row[1] += " (not in run-all)" * (not case.default)
    methods = [row for name in method_names() for row in _method_rows(name)]
    show("\n".join(["Cases", *in_columns(cases, "<<"), "", "Methods", *in_columns(methods, "<<<")]))


def _method_rows(name: str) -> list[list[str]]:
    from glmmbench.run.discovery import load_method, method_summary, option_names

    try:
        method = load_method(name)
    except InputError as error:
        return [[name, "broken", str(error)]]
    rows = [[name, "native" if method.native else "outside", method_summary(method)]]
    if options := option_names(type(method)):
        rows.append(["", "", f"Options: {', '.join(f'{option}={getattr(method, option)}' for option in options)}"])
    if reason := method.unavailable():
        rows.append(["", "", f"Unavailable: {reason}"])
    return rows


def check_method(
    method: Annotated[str, Argument(metavar="FILE", help="A method's .py file or name, with any options.")],
) -> None:
    """Test a method against the contract."""
    raise Exit(1)
