import subprocess
import sys

import pytest

from glmmbench.compiled.jit import kernel

from catalogue import data_path

FITS = f"""
import glmmbench
from glmmbench.compiled.jit import on_compile

model = glmmbench.Model("SiblingNegotiation ~ (1|Nest)", {str(data_path("owls"))!r}, family="nbinom2", zi="~1")
with on_compile(lambda: print("compiled")):
    for method in ("laplace", "laplace-sparse", "quadrature", "em"):
        print(glmmbench.fit(model, method).status)
"""


def test_a_second_process_compiles_nothing():
    for _ in range(2):
        printed = subprocess.run([sys.executable, "-c", FITS], capture_output=True, text=True, check=True).stdout
    assert printed.split() == ["ok"] * 4


def double(x):
    return 2 * x


@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize(
    "damage",
    [lambda whole: b"", lambda whole: whole[: len(whole) // 2], lambda whole: bytes(len(whole))],
    ids=["empty", "cut short", "zeros"],
)
def test_a_damaged_file_is_a_miss_and_is_replaced(tmp_path, monkeypatch, files, damage):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("glmmbench.compiled.jit._fingerprint", lambda module: "0")
    kernel(double)(1.0)
    (path,) = tmp_path.rglob(files)
    path.write_bytes(damage(path.read_bytes()))
    for loads in (0, 1):
        compiled = kernel(double)
        assert compiled(2.0) == 4.0
        assert len(compiled.stats.cache_hits) == loads


def test_a_first_fit_waits_for_no_part_of_scipy_and_leaves_it_whole():
    code = """
import sys, glmmbench, pandas as pd
frame = pd.DataFrame({"y": [0, 1, 1, 0, 1, 1, 0] * 30, "g": [*range(10)] * 21})
for family in ("poisson", "binomial"):
    assert glmmbench.fit(glmmbench.Model("y ~ (1|g)", frame, family), "laplace").estimates is not None
assert not [name for name in sys.modules if name.startswith(("scipy.linalg", "scipy.special"))]
import scipy.linalg.cython_lapack
assert scipy.linalg.cython_lapack.__pyx_capi__ and scipy.linalg.cholesky([[4.0]])[0, 0] == 2
"""
    for _ in range(2):  # the first may have to compile, for which numba imports SciPy
        done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
