import json
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="session")
def as_in_r():
    """Holds a frame to a table of references.json, which references.R writes. p is compared by its logarithm."""
    references = json.loads(Path(__file__).with_name("references.json").read_text())

    def check(frame, model, table, rel=1e-3):
        for column, expected in references[model][table].items():
            if column == "term":
                assert frame.term.tolist() == expected
                continue
            found, expected = frame[column].to_numpy(float), np.array(expected, float)
            if column == "p":  # R's ptukey has no digits left below 1e-10
                found, expected = (np.log(np.maximum(p, 1e-10)) for p in (found, expected))
            assert found == pytest.approx(expected, rel=rel, abs=rel * (column == "p"), nan_ok=True), column

    return check
