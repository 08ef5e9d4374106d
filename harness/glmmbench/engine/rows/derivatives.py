"""Each row's log density and its derivatives, for any family, with or without a zero part.

Results go to the lines of one array, named by the derivative: E for the count predictor eta, Z for the zero part's
predictor zeta, D for the log dispersion. So `out[EED]` is the third derivative in eta, eta and the log dispersion.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import kernel, routine
from glmmbench.compiled.vector_math import logistic, positive_part
from glmmbench.model.families import Family
from glmmbench.model.families._kernel import SIGNATURE, chain

L, E, EE, EEE, D, ED, EED, DD, Z, EZ, ZZ, ZD, EEZ, EZZ, ZZZ, EZD, ZZD = range(17)
PLAIN_LINES, INFLATED_LINES = DD + 1, ZZD + 1

_BATCH = 2048


@intrinsic
def _call_family(_context: Any, address: Any, rows: Any, y: Any, trials: Any, eta: Any, disp: Any, out: Any) -> Any:
    """Call a family's row loop through its address. The arrays must be contiguous."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arrays = {k: context.make_array(signature.args[k])(context, builder, values[k]) for k in (2, 3, 4, 6)}
        function_type = context.get_function_pointer_type(types.ExternalFunctionPointer(SIGNATURE, get_pointer=id))
        stride = builder.extract_value(arrays[6].shape, 1)
        arguments = [values[1], arrays[2].data, arrays[3].data, arrays[4].data, values[5], arrays[6].data, stride]
        builder.call(builder.inttoptr(values[0], function_type), arguments)
        return context.get_dummy_value()

    return types.void(types.intp, types.intp, y, trials, eta, types.float64, out), generate


@routine
def _add_zero_part(y: Floats, zeta: Floats, dispersed: bool, out: Floats) -> None:
    """Turn l into log(1 - pi) + l for a positive count, and into log(pi + (1 - pi) exp(l)) for a zero.

    The latter is log(1 - pi) + zeta + softplus(l - zeta), whose derivatives in l are the cumulants k1, k2, k3 of "this
    zero came from the count part". Separate loops keep each simple enough to vectorise.
    """
    k1, k2, k3 = out[EZ], out[EEZ], out[EZZ]  # borrowed until the last loop
    for i in range(len(y)):
        pi, not_pi, tail = logistic(zeta[i])
        base = out[L, i]
        counted, structural, gap = logistic(base - zeta[i] if y[i] == 0.0 else 1e3)
        larger = zeta[i] if y[i] == 0.0 and zeta[i] > base else base
        out[L, i] = larger + gap - positive_part(zeta[i]) - tail
        spread = counted * structural
        skew = spread * (structural - counted)
        k1[i], k2[i], k3[i] = counted, spread, skew
        out[Z, i] = structural * not_pi - counted * pi
        out[ZZ, i] = spread - pi * not_pi
        out[ZZZ, i] = pi * not_pi * (pi - not_pi) - skew
    if dispersed:
        for i in range(len(y)):
            e, d = out[E, i], out[D, i]
            mixed = chain((0.0, k1[i], k2[i], k3[i]), (0.0, e, out[EE, i], 0.0, d, out[ED, i], out[EED, i], out[DD, i]))
            out[ZD, i], out[EZD, i], out[ZZD, i] = -k2[i] * d, -k3[i] * e * d - k2[i] * out[ED, i], k3[i] * d
            out[D, i], out[ED, i], out[EED, i], out[DD, i] = mixed[4], mixed[5], mixed[6], mixed[7]
    for i in range(len(y)):
        e, ee = out[E, i], out[EE, i]
        mixed = chain((0.0, k1[i], k2[i], k3[i]), (0.0, e, ee, out[EEE, i], 0.0, 0.0, 0.0, 0.0))
        out[EZ, i], out[EEZ, i], out[EZZ, i] = -k2[i] * e, -k3[i] * e * e - k2[i] * ee, k3[i] * e
        out[E, i], out[EE, i], out[EEE, i] = mixed[1], mixed[2], mixed[3]


@kernel
def row_derivatives(
    family: int, y: Floats, trials: Floats, eta: Floats, zeta: Floats, log_dispersion: float, out: Floats
) -> None:
    """Fill `out[:, :len(y)]`, leaving out the family's constant.

    `family` is `Family.kernel()`. `out` is C-ordered, with PLAIN_LINES lines, or with INFLATED_LINES if there is a zero
    part (`zeta` is not read otherwise). Pass NaN for `log_dispersion` if the family has none: its D lines stay as is.
    """
    _call_family(family, len(y), y, trials, eta, log_dispersion, out)
    if len(out) == INFLATED_LINES:
        _add_zero_part(y, zeta, log_dispersion == log_dispersion, out)


def derivatives(
    family: Family, y: Floats, trials: Floats, eta: Floats, zeta: Floats | None, dispersion: float, lines: list[int]
) -> Floats:
    """The chosen lines, stacked on a new first axis, for arrays that broadcast together."""
    arrays = np.broadcast_arrays(y, trials, eta, eta if zeta is None else zeta)
    flat = [np.array(array, float, order="C").reshape(-1) for array in arrays]
    log_dispersion = np.log(dispersion) if family.dispersion else np.nan
    result = np.empty((len(lines), len(flat[0])))
    out = np.zeros((PLAIN_LINES if zeta is None else INFLATED_LINES, min(_BATCH + 8, len(flat[0]))))
    for start in range(0, len(flat[0]), _BATCH):
        batch = [array[start : start + _BATCH] for array in flat]
        row_derivatives(family.kernel(), *batch, log_dispersion, out)
        result[:, start : start + _BATCH] = out[lines, : len(batch[0])]
    return result.reshape(len(lines), *arrays[0].shape)


def log_density(
    family: Family, y: Floats, trials: Floats, eta: Floats, zeta: Floats | None, dispersion: float
) -> Floats:
    """Each element's log density with all constants, for arrays that broadcast together."""
    constant = family.constant(np.asarray(y, dtype=float), np.asarray(trials, dtype=float))
    return derivatives(family, y, trials, eta, zeta, dispersion, [L])[0] + constant
