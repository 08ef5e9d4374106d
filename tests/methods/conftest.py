import pytest

from glmmbench.contract import Settings
from glmmbench.run.discovery import load_method
from glmmbench.run.in_process import fit_here


@pytest.fixture(scope="session")
def installed():
    """installed(spec) gives the method, or skips the test and says what is missing."""

    def load(spec):
        method = load_method(spec)
        if reason := method.unavailable():
            pytest.skip(reason)
        return method

    return load


@pytest.fixture(scope="session")
def fit_by(installed):
    """fit_by(spec, model, **settings) gives the diagnosed fit, made in this process."""
    return lambda spec, model, **settings: fit_here(model, installed(spec), Settings(**settings))
