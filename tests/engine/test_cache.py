import subprocess
import sys

from catalogue import data_path

FITS = f"""
import glmmbench
from glmmbench.jit import on_compile

model = glmmbench.Model("SiblingNegotiation ~ (1|Nest)", {str(data_path("owls"))!r}, family="nbinom2", zi="~1")
with on_compile(lambda: print("compiled")):
    for method in ("laplace", "laplace-sparse", "quadrature", "em"):
        print(glmmbench.fit(model, method).status)
"""


def test_a_second_process_compiles_nothing():
    for _ in range(2):
        printed = subprocess.run([sys.executable, "-c", FITS], capture_output=True, text=True, check=True).stdout
    assert printed.split() == ["ok"] * 4
