"""Which model is a special case of which."""

import pytest

from glmmbench.inference.terms.nesting import equivalent, nesting
from glmmbench.model.model import Model

from catalogue import read_data


def owls(right, family="poisson", zi=None):
    return Model(f"SiblingNegotiation ~ {right}", read_data("owls"), family, zi)


@pytest.mark.parametrize(
    ("small", "large", "expected"),
    [
        (("ArrivalTime",), ("poly(ArrivalTime, 2)",), (1, 0)),
        (("BroodSize",), ("factor(BroodSize)",), (5, 0)),
        (("offset(log(BroodSize))",), ("log(BroodSize)",), (1, 0)),
        (("1",), ("(1|Nest)",), (1, 1)),
        (("(1|Nest)",), ("(ArrivalTime|Nest)",), (2, 1)),
        (("1",), ("1", "nbinom2"), (1, 1)),
        (("1", "geometric"), ("1", "nbinom2"), (1, 0)),
        (("1",), ("1", "poisson", "~1"), (1, 1)),
        (("SexParent",), ("FoodTreatment + ArrivalTime",), None),
        (("offset(log(BroodSize))",), ("BroodSize",), None),
        (("1", "nbinom1"), ("SexParent", "nbinom2"), None),
        (("1",), ("1", "truncated_poisson", "~1"), None),
        (("(1|Nest)",), ("SexParent + (1|BroodSize)",), None),
    ],
)
def test_nesting_gives_df_and_boundaries(small, large, expected):
    found = nesting(owls(*small), owls(*large))
    assert (found and found[:2]) == expected


def test_centring_gives_the_same_model():
    assert equivalent(owls("ArrivalTime"), owls("center(ArrivalTime)"))
    assert not equivalent(owls("ArrivalTime"), owls("log(ArrivalTime)"))
