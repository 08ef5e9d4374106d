"""Case folders that users write, and cases made from a command's arguments."""

import shutil

import pytest

from glmmbench import InputError
from glmmbench.model.cases.case import case_from_data, load_case, save_case

from catalogue import data_path, read_data

HEAD = 'data = "gopher.csv"\n'
MODEL = '[model]\nformula = "shells ~ prev + (1|Site)"\n'


@pytest.fixture
def folder(tmp_path):
    def write(text):
        place = tmp_path / "my tortoises é"
        place.mkdir()
        shutil.copy(data_path("gopher"), place)
        (place / "case.toml").write_text(text, "utf-8-sig")
        return place

    return write


def fingerprints(case):
    return {name: model.fingerprint for name, model in case.models.items()}


def test_a_folder_with_a_case_file_is_a_case(folder):
    place = folder(HEAD + MODEL)
    for given in (place, str(place / "case.toml")):
        case = load_case(given)
        assert (case.name, list(case.models)) == ("my tortoises é", ["headline"])
        assert (case.models["headline"].family.name, case.models["headline"].nobs) == ("poisson", 30)


def test_variants_state_only_what_differs(folder):
    headline = 'zi = "~1"\npriors = { ranef = "halfnormal(1)", zi_prob = "beta(1, 4)" }\n'
    variants = '[variants.nb]\nfamily = "nbinom1"\n[variants.plain]\nzi = "~0"\n[variants.free]\npriors = {}\n'
    models = load_case(folder(HEAD + MODEL + headline + variants)).models
    found = {name: (model.family.name, model.zi_formula, len(model.priors)) for name, model in models.items()}
    assert found == {
        "headline": ("poisson", "~1", 2),
        "nb": ("nbinom1", "~1", 2),
        "plain": ("poisson", None, 1),
        "free": ("poisson", "~1", 0),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MODEL, 'needs either data = "FILE"'),
        (HEAD, "at model: Field required"),
        (HEAD + "[model\n", "line 2"),
        (HEAD + MODEL + 'famly = "poisson"', "Did you mean 'family'?"),
        (HEAD + MODEL + "zi = 1", "at model.zi"),
        (HEAD + 'site = "site"\n' + MODEL, "Did you mean 'Site'?"),
        ('data = "absent.csv"\n' + MODEL, "There is no file"),
        (HEAD + MODEL + 'priors = { disp = "gamma(1, 2)" }', "needs a family with a dispersion"),
        (HEAD + MODEL + '[variants.b]\nformula = "shells ~ prevv"', "In the model b: Unknown column"),
        (HEAD + MODEL + '[variants.b]\npriors = { fixef = "normal" }', "In the model b: Cannot read the prior"),
        (HEAD + MODEL + "[variants.headline]", "headline model's name"),
        (HEAD + MODEL + '[[leave_out]]\nrows = [31]\nreason = "Flooded."', "no row 31"),
        ('[simulate]\nrows = 9\ncolumns.x = { normal = [0, 1] }\n[model]\nformula = "y ~ x"', "needs cond.(Intercept)"),
        ("[simulate]\nrows = 1_000_000_000\ncolumns = {}\n" + MODEL, "at simulate.rows"),
    ],
)
def test_a_fault_in_a_case_file_is_named(text, message, folder):
    with pytest.raises(InputError) as caught:
        fingerprints(load_case(folder(text)))
    assert message in str(caught.value)


def test_all_combinations_share_their_rows():
    gopher = read_data("gopher")
    gopher.loc[4, "density"] = None
    formulas = ["shells ~ prev", "shells ~ prev + density"]
    case = case_from_data(gopher, formulas, ["poisson", "quasipoisson"], ["~0", "~1"], drop_rows=[1])
    assert list(case.models) == [f"m{k}-{kind}" for k in (1, 2) for kind in ("poisson", "poisson-zi", "quasipoisson")]
    assert {tuple(model.rows[:4]) for model in case.models.values()} == {(2, 3, 4, 6)}


@pytest.mark.parametrize("kind", ["frame", "text", "workbook"])
def test_a_saved_case_has_the_same_models_without_the_original_file(kind, tmp_path):
    data = read_data("gopher").rename(columns={"Area": 'area "ha"'})
    options = {"levels": {"year": [2006, 2004, 2005]}, "drop_rows": [3], "site": "Site"}
    options |= {"priors": {"ranef": "gamma(1e8, 2.5)", "fixef[prev]": "normal(0, 1)"}}
    (originals := tmp_path / "originals").mkdir()
    if kind == "text":
        data.to_csv(data := originals / "counts.txt", sep=";", decimal=",", index=False)
        options |= {"decimal": ",", "missing": ["4,8"]}
    elif kind == "workbook":
        data.to_excel(data := originals / "counts.xlsx", sheet_name="2009", index=False)
        options |= {"sheet": "2009"}
    formulas = ['shells ~ prev + year + offset(log(`area "ha"`)) + (1|Site)', "shells ~ density"]
    case = case_from_data(data, formulas, ["poisson", "nbinom2"], [None, "~1"], **options)
    expected = fingerprints(case)
    path = save_case(case, tmp_path / "saved")
    shutil.rmtree(originals)
    assert fingerprints(load_case(path)) == expected
    assert (len(expected), load_case(path).site) == (8, "Site")


@pytest.mark.parametrize("name", ["culcita", "prussian", "bbs-simulated"])
def test_a_built_in_case_can_be_saved_as_a_start(name, tmp_path):
    case = load_case(name)
    copy = load_case(save_case(case, tmp_path / "copy"))
    assert (fingerprints(copy), copy.credit) == (fingerprints(case), case.credit)


def test_saving_overwrites_nothing(tmp_path):
    (tmp_path / "case.toml").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        save_case(load_case("gopher"), tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_failed_save_leaves_nothing_in_the_way(tmp_path):
    case = case_from_data(read_data("gopher").assign(notes=[1, "a", 2.5] * 10), "shells ~ prev")
    with pytest.raises(InputError, match="Cannot save"):
        save_case(case, tmp_path / "saved")
    assert save_case(load_case("gopher"), tmp_path / "saved").exists()
