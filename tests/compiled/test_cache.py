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
