"""A fit's smooths as a frame that says what it holds."""

from glmmbench.contract import Fit
from glmmbench.inference.smooths.significance import SmoothTest, smooth_tests
from glmmbench.model.structures.smooth import Smooth
from glmmbench.report.fit.frames import NotedFrame
from glmmbench.wording import listed

_CRAMPED = 0.85  # of what the basis allows
_EDF = "A small p says that the curve is not flat. An edf of 1 is a straight line, and more is a bend."


def smooth_table(fit: Fit) -> NotedFrame:
    """`den_df` is there if the tests are F tests."""
    tests = smooth_tests(fit)
    columns: dict[str, list[object]] = {
        "component": [each.block.predictor for each in tests],
        "term": [each.block.term.group for each in tests],
        "edf": [each.edf for each in tests],
    }
    fields = ("df", "statistic", "p") if fit.freedom is None else ("df", "den_df", "statistic", "p")
    columns |= {field: [getattr(each.test, field) for each in tests] for field in fields}
    heading = f"Smooths, with {'χ²' if fit.freedom is None else 'F'} tests of each whole curve"
    return NotedFrame.of(columns, heading, [_EDF, *bend_notes(fit), *cramped_notes(tests)])


def bend_notes(fit: Fit) -> list[str]:
    """As in x + s(x), where the coefficient of x is the curve's straight part."""
    model = fit.model
    bends = [
        block.term.group
        for block in model.layout.smooths
        if isinstance(own := block.term.structure, Smooth)
        and len(model.unpenalised(block)) < len(own.curves.unpenalised_names(block.term.group))
    ]
    note = f"Another term holds a straight part of {listed(bends)}. The edf and the test leave that part out, and "
    return [note + "that term's coefficient is not the curve's trend."] if bends else []


def cramped_notes(tests: list[SmoothTest]) -> list[str]:
    cramped = [each.block.term.group for each in tests if each.edf > max(_CRAMPED * each.most, each.most - 1.5)]
    return [f"The edf of {listed(cramped)} is close to what k allows. Try a larger k."] if cramped else []
