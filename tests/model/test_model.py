"""Rows, levels and responses: the ways in which a model comes to differ from the one that was meant."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glmmbench import InputError, Model
from glmmbench.model.structures.unstructured import Unstructured

from catalogue import REFERENCES, data_path, read_data, reference_model


def table(**columns):
    plain = {"y": [0, 1, 2, 3, 4, 5], "x": [1.5, 2, 4, 3, 8, 1], "g": list("aabbcc")}
    return pd.DataFrame(plain | columns)


def test_one_mask_covers_every_part():
    owls = read_data("owls")
    for position, column in enumerate(["SiblingNegotiation", "ArrivalTime", "Nest", "BroodSize", "SexParent"]):
        owls.loc[2 * position, column] = None
    formula = "SiblingNegotiation ~ ArrivalTime + offset(log(BroodSize)) + (1|Nest)"
    model = Model(formula, owls.assign(unused=np.nan), zi="~SexParent", drop_rows=[2])
    assert model.rows[:5].tolist() == [4, 6, 8, 10, 11]
    assert model.fingerprint == Model(formula, owls.drop(1).dropna(), zi="~SexParent").fingerprint
    assert model.notes[0] == (
        "Left out 6 of 599 rows: 1 on purpose, 1 with no SiblingNegotiation, 1 with no ArrivalTime, "
        "1 with no SexParent, 1 with no BroodSize, 1 with no Nest."
    )


def test_centring_uses_all_of_a_columns_values():
    model = Model("y ~ center(x)", table(y=[None, 1, 2, 3, 4, 5], x=[10, 1, 2, 3, 4, None]))
    assert model.cond.matrix[:, 1].tolist() == [-3, -2, -1, 0]


def test_an_offset_belongs_to_its_own_formula():
    data = table(z=[1, 2, 3, 4, 5, 6])
    model = Model("y ~ offset(x) + (1|g)", data, zi="~offset(z)")
    assert (model.cond.offset.tolist(), model.zi.offset.tolist()) == (data.x.tolist(), data.z.tolist())
    repeated = Model("y ~ z + offset(x) + (1|g)", data, zi="~.").zi
    assert (repeated.terms, repeated.random[0].group, repeated.offset.any()) == (("(Intercept)", "z"), "g", False)
    assert Model("y ~ x", data, zi="~0").zi is None


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (["Banana", "apple", "cherry"], ("apple", "Banana", "cherry")),
        (["Zug", "Évian", "fjord"], ("Évian", "fjord", "Zug")),
        ([10, 9, -100], ("-100", "9", "10")),
        ([10**15, 9, 10**15 + 1], ("9", "1000000000000000", "1000000000000001")),
        ([10.0, 9.5, 2.0], ("2", "9.5", "10")),
        (["10", "9", "2"], ("2", "9", "10")),
        (["None", "Low", "High"], ("High", "Low", "None")),
        (pd.Categorical(["low", "high", "mid"], ["unused", "low", "mid", "high"]), ("low", "mid", "high")),
    ],
)
def test_order_of_levels(values, levels):
    model = Model("y ~ factor(f)", pd.DataFrame({"y": [1, 2, 3], "f": values}))
    assert model.factors["factor(f)"] == levels
    assert f"factor(f): 3 levels, baseline '{levels[0]}'." in model.notes


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(-5, 5), min_size=2, max_size=12, unique=True)
    | st.lists(st.text("aAbé1 .", min_size=1, max_size=3).filter(str.strip), min_size=2, max_size=12, unique=True)
)
def test_every_row_keeps_its_own_group(labels):
    rows = labels + labels[::-1]
    (term,) = Model(
        "y ~ (1|g)", {"y": [1] * len(rows), "g": rows}, levels={"g": labels[:1]} if isinstance(labels[0], str) else None
    ).cond.random
    assert [term.levels[code] for code in term.codes] == list(map(str, rows))


def test_levels_set_the_baseline_or_the_order():
    assert Model("y ~ g", table(), levels={"g": "c"}).cond.terms == ("(Intercept)", "ga", "gb")
    assert Model("y ~ g", table(), levels={"g": ["unused", "b", "c", "a"]}).cond.terms == ("(Intercept)", "gc", "ga")
    assert Model("y ~ n", table(n=[1, 2, 3] * 2), levels={"n": 3}).cond.terms == ("(Intercept)", "n1", "n2")
    with pytest.raises(InputError, match=r"Unknown level of g 'C'\. Did you mean 'c'"):
        Model("y ~ g", table(), levels={"g": "C"})


def test_a_baseline_whose_rows_are_gone_is_not_the_baseline():
    assert Model("y ~ g", table(y=[None, None, 1, 2, 3, 4])).factors == {"g": ("b", "c")}


@pytest.mark.parametrize("formula", ["y ~ g", "y ~ (1|g)"])
@pytest.mark.parametrize("slip", ["Male", "male ", "ma le", "male.", "\uff4dale"])
def test_levels_that_look_alike_are_pointed_out(formula, slip):
    frame = table(g=["male", "male", slip, "female", "female", "female"])
    with pytest.raises(InputError, match="Spell them alike"):
        Model(formula, frame)
    model = Model(formula, frame, levels={"g": "female"})
    assert any(f"{slip!r} (row 3)" in note and "'male' (rows 1, 2)" in note for note in model.notes)


def test_obs_is_the_row_number_unless_the_table_has_one():
    (term,) = Model("y ~ (1|obs)", table(y=[1, None, 2, 3, 4, 5])).cond.random
    assert term.levels == ("1", "3", "4", "5", "6")
    assert Model("y ~ (1|obs)", table(obs=list("uuuvvv"))).cond.random[0].levels == ("u", "v")


def test_nesting_separates_labels_that_are_reused_and_counts_them():
    model = Model("y ~ (1|g/plot)", table(plot=[1, 2] * 3))
    assert model.notes[:2] == ("plot:g: 6 groups.", "g: 3 groups.")


@pytest.mark.parametrize(
    ("formula", "columns", "y", "trials"),
    [
        ("r ~ 1", {"r": [0, 1, 1]}, [0, 1, 1], [1, 1, 1]),
        ("r ~ 1", {"r": [False, True, True]}, [0, 1, 1], [1, 1, 1]),
        ("r ~ 1", {"r": ["yes", "No", "yes"]}, [1, 0, 1], [1, 1, 1]),
        ("r ~ 1", {"r": pd.Categorical(["alive", "dead", "dead"], ["dead", "alive"])}, [1, 0, 0], [1, 1, 1]),
        ("r > 0 ~ 1", {"r": [0, 7, None]}, [0, 1], [1, 1]),
        ("cbind(k, n - k) ~ 1", {"k": [1, 0, 4], "n": [3, 0, 4]}, [1, 4], [3, 4]),
    ],
)
def test_binomial_responses(formula, columns, y, trials):
    model = Model(formula, columns, "binomial")
    assert (model.y.tolist(), model.trials.tolist()) == (y, trials)


@pytest.mark.parametrize(
    ("formula", "columns", "options", "message"),
    [
        ("y ~ offset(log(x))", {"x": [1, 0, 2, -1, 3, 4]}, {}, "x is 0 or less in rows 2 (0), 4 (-1)"),
        ("y ~ sqrt(x)", {"x": [1, 0, 2, -1, 3, 4]}, {}, "x is negative in row 4 (-1)"),
        ("y ~ I(1/x)", {"x": [1, 0, 2, 1, 3, 4]}, {}, "no finite value in row 2"),
        ("y ~ x", {"x": [1, np.inf, 2, 1, 3, 4]}, {}, "x is infinite in row 2"),
        ("y ~ x", {"x": [1, 1e200, 2, 1, 3, 4]}, {}, "x holds numbers too large"),
        ("y ~ x", {"y": [1, 2, -1, 0, 0, 0]}, {}, "negative in row 3 (-1)"),
        ("y ~ x", {"y": [1, 2.5, 1, 0, 0, 0]}, {}, "fractional in row 2 (2.5)"),
        ("y ~ x", {"y": [1, 2, 3, "many", 0, 0]}, {}, "text in row 4 ('many')"),
        ("y ~ x", {"x": ["1.5", "2", "dry", "3", "4", "5"]}, {}, "text in row 3 ('dry')"),
        ("y ~ x", {"x": ["1.5", "2", "<0.1", "3", "4", "5"]}, {}, "text in row 3 ('<0.1')"),
        ("y ~ x", {"x": ["1.5", "2", "2.5", "3", "4", "5"]}, {}, "numbers stored as text"),
        ("y ~ x", {"x": pd.date_range("2020-01-01", periods=6)}, {}, "dates or times"),
        ("y ~ x", {"x": pd.to_timedelta(range(6), "D")}, {}, "dates or times"),
        ("y ~ x", {"x": [None] * 6}, {}, "No row is left to fit: 6 with no x"),
        ("y ~ x", {}, {"family": "binomial"}, "must be 0 or 1 for a binomial model, but is not in rows 3 (2)"),
        ("g ~ x", {}, {"family": "binomial"}, "two levels, and g has 3"),
        ("cbind(y, 4 - y) ~ x", {}, {"family": "binomial"}, "more successes than trials: 4 - y is negative in row 6"),
        ("y > 1 ~ x", {}, {"family": "betabinomial"}, "no dispersion to estimate"),
        ("y ~ x", {}, {"family": "truncated_poisson"}, "y is 0 in row 1"),
        ("y ~ x", {}, {"family": "quasipoisson", "zi": "~1"}, "cannot have zero inflation"),
        ("y ~ (1|obs)", {}, {"family": "gaussian"}, "cannot be told from the residual SD"),
        ("y ~ x", {}, {"family": "poison"}, "Did you mean 'poisson'?"),
        ("y ~ x", {}, {"zi": "y ~ 1"}, "nothing left of the ~"),
        ("y ~ x", {}, {"drop_rows": [0]}, "Rows count from 1 to 6"),
        ("y ~ 0", {}, {}, "no fixed effect"),
    ],
)
def test_bad_data_are_named(formula, columns, options, message):
    with pytest.raises(InputError) as caught:
        Model(formula, table(**columns), **options)
    assert message in str(caught.value)


def test_a_stray_word_is_found_in_a_column_that_r_made_a_factor():
    values = pd.Categorical([f"{number}.5" for number in range(400)] + ["lost"])
    with pytest.raises(InputError, match=r"row 401 \('lost'\)"):
        Model("y ~ x", {"y": [1] * 401, "x": values})


def test_an_unknown_option_is_an_error():
    with pytest.raises(TypeError, match="control"):
        Model("y ~ x", table(), control="x")


@pytest.mark.parametrize(
    "converted",
    [
        lambda owls: owls.astype(object),
        lambda owls: owls.convert_dtypes(),
        lambda owls: owls.convert_dtypes(dtype_backend="pyarrow"),
        lambda owls: owls.astype({"SexParent": "category", "BroodSize": "uint8", "SiblingNegotiation": "float32"}),
        lambda owls: owls.assign(ArrivalTime=[Decimal(str(time)) for time in owls.ArrivalTime]),
        lambda owls: owls.set_index("Nest"),
        lambda owls: owls.set_axis([7] * len(owls)).rename_axis("row"),
        lambda owls: owls.to_dict("list"),
        lambda owls: pl.from_pandas(owls),
        lambda owls: pl.from_pandas(owls).cast({"SexParent": pl.Categorical}).lazy(),
        lambda owls: data_path("owls"),
    ],
)
def test_every_kind_of_table_gives_the_same_model(converted):
    model = Model(REFERENCES["owls-poisson"]["formula"], converted(read_data("owls")))
    assert model.fingerprint == reference_model("owls-poisson").fingerprint
    assert model.rows[[0, -1]].tolist() == [1, 599]


def test_a_polars_enum_keeps_its_order():
    frame = pl.from_pandas(table()).cast({"g": pl.Enum(["c", "a", "b"])})
    assert Model("y ~ g", frame).factors == {"g": ("c", "a", "b")}


def test_a_model_and_its_callers_table_do_not_touch_each_other():
    data = table(y=np.arange(6.0), z=np.arange(6.0))
    original = data.copy()
    model = Model("y ~ x + offset(z) + (x|g)", data)
    pd.testing.assert_frame_equal(data, original)
    data.loc[:, ["y", "x", "z"]] = 0.0
    assert model.fingerprint == Model(model.formula, original).fingerprint
    with pytest.raises(AttributeError):
        model.formula = "y ~ 1"


def test_a_subset_is_the_model_of_those_rows():
    data, kept = table(f=list("uuvwvw")), [2, 3, 4, 5]
    part = Model("y ~ x + (1|g)", data).subset(kept)
    assert part.fingerprint == Model("y ~ x + (1|g)", data.iloc[kept]).fingerprint
    assert part.frame.index.tolist() == part.rows.tolist() == [3, 4, 5, 6]
    assert Model("y ~ f", data).subset([0, 1, 2]).cond.terms == ("(Intercept)", "fv")


def test_a_covariance_gives_back_its_sds_and_correlations():
    structure = Unstructured(3)
    covariances = np.array([[[4.0, 3, -2], [3, 9, 6], [-2, 6, 25]], np.diag([1.0, 0, 4])])
    assert structure.values(covariances) == pytest.approx(np.array([[2, 3, 5, 0.5, -0.2, 0.4], [1, 0, 2, 0, 0, 0]]))
