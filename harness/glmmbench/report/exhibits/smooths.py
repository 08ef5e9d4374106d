"""Each smooth's curve with its band, its effective degrees of freedom and its test."""

from typing import Any

from glmmbench.contract import Fit
from glmmbench.inference.smooths.curves import Curve, fitted_curves
from glmmbench.inference.smooths.significance import smooth_tests
from glmmbench.model.structures.smooth import Smooth
from glmmbench.report.exhibits.layers import finding
from glmmbench.report.fit.smooths import bend_notes, cramped_notes
from glmmbench.results.exhibit import Exhibit, Panel, layer, table
from glmmbench.wording import listed

MOST_PANELS = 9
_MOST_SERIES = 4
_STRAIGHT = 0.1  # in edf, beyond the unpenalised part


def smooth_exhibit(fit: Fit, private: bool = False) -> Exhibit | None:
    if not (tests := smooth_tests(fit)):
        return None
    rows = [[_name(each.block.term.group, each.block.predictor), each.edf, *each.test[:3]] for each in tests]
    bent = [each.edf - each.most + len(each.block.term.levels) > _STRAIGHT for each in tests]
    groups: dict[str, list[str]] = {"Clear, and curved": [], "Clear, and straight": [], "Not clear": []}
    for row, each, is_bent in zip(rows, tests, bent, strict=True):
        kind = "Not clear" if not each.test.p < 0.05 else f"Clear, and {'curved' if is_bent else 'straight'}"
        groups[kind].append(f"{row[0]} (edf {each.edf:.1f})")
    reading = " ".join(f"{lead}: {listed(names, 6)}." for lead, names in groups.items() if names)
    panels = smooth_panels(fit, near_data=not private)
    notes = [
        "Each curve is its own part of the linear predictor, with a 95% band that allows for the doubt about its "
        "smoothness. The effective degrees of freedom (edf) are 1 for a straight line.",
        *([f"The first {MOST_PANELS} of {len(panels)} panels are shown."] if len(panels) > MOST_PANELS else []),
        *bend_notes(fit),
        *cramped_notes(tests),
    ]
    listing = table(["Smooth", "edf", "Test df", "χ²" if fit.freedom is None else "F", "p"], rows)
    content: dict[str, Any] = {"panels": panels[:MOST_PANELS], "table": listing, "paragraph": " ".join(notes)}
    return finding("interpretation", "smooths", "Each smooth on its own", reading, folded=True, **content)


def smooth_panels(fit: Fit, level: float = 0.95, near_data: bool = True) -> list[Panel]:
    """A few curves of one call share a panel. A surface has one for its values and one for their errors."""
    together: dict[tuple[str, str], list[Curve]] = {}
    panels = []
    for curve in fitted_curves(fit, level, near_data):
        term, predictor, _ = curve.block
        assert isinstance(term.structure, Smooth)
        curves = term.structure.curves
        shares = len(curve.axes) == 1 and 1 < len(curves.labels) <= _MOST_SERIES
        together.setdefault((curves.call.label + curves.labels[0] if shares else term.group, predictor), []).append(
            curve
        )
    for (_, predictor), members in together.items():
        link = fit.model.predictors[predictor].link
        measure = "Effect" if link == "identity" else f"Effect on the {link} scale"
        panels += _surface(members[0], measure) if len(members[0].axes) > 1 else [_lines(members, measure)]
    return panels


def _name(label: str, predictor: str) -> str:
    return label if predictor == "cond" else f"{label} (zero part)"


def _lines(curves: list[Curve], measure: str) -> Panel:
    layers = [layer("hline", y=0.0, muted=True)]
    for (term, *_), _, points, summary in curves:
        shared: dict[str, Any] = {"x": points[:, 0], "label": term.group if curves[1:] else "fitted"}
        layers.append(layer("band", lower=summary.lower, upper=summary.upper, **shared))
        layers.append(layer("line", y=summary.estimate, **shared))
    (term, predictor, _), (axis,), *_ = curves[0]
    title = _name(f"s({axis})" if curves[1:] else term.group, predictor)
    return Panel(layers=layers, title=title, x_label=axis, y_label=measure)


def _surface(curve: Curve, measure: str) -> list[Panel]:
    (term, predictor, _), (first, second), (x, y) = curve.block, curve.axes, curve.points.T
    return [
        Panel(
            layers=[layer("points", 3, x=x, y=y, shade=values, shade_label=label)],
            title=_name(term.group, predictor) + suffix,
            x_label=first,
            y_label=second,
        )
        for suffix, label, values in (
            ("", measure, curve.summary.estimate),
            (": error", "Standard error", curve.summary.se),
        )
    ]
