import pickle

import pytest

from catalogue import REFERENCES, reference_model


@pytest.mark.parametrize("reference_id", REFERENCES)
def test_rows_and_parameters_are_those_of_r(reference_id):
    model, entry = reference_model(reference_id), REFERENCES[reference_id]
    assert model.nobs == entry["nobs"]
    assert list(model.parameters) == [(row["component"], row["term"]) for row in entry["coefficients"]]
    assert pickle.loads(pickle.dumps(model)).fingerprint == model.fingerprint
    covered = [index for prior in model.sampling_priors for index in prior.parameters]
    assert covered == list(range(len(model.parameters)))
