"""Each kind of file gives the model that the plain table gives."""

import io
import zipfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest

from glmmbench import InputError, Model, read_table
from glmmbench.model.cases.case import case_from_data, load_case, save_case

from commands import glmmbench

HERE = Path(__file__).parent
PLAIN = HERE / "faults" / "no_totals.csv"
CLEAN = pd.read_csv(PLAIN)
FORMULA = "count ~ cover + treat + (1|site)"
WRITERS = {
    **dict.fromkeys(["csv.gz", "csv.bz2", "csv.xz", "csv.zip"], lambda path: CLEAN.to_csv(path, index=False)),
    "feather": CLEAN.to_feather,
    "dta": CLEAN.to_stata,
    "dta.gz": CLEAN.to_stata,
    "sav": lambda path: pyreadstat.write_sav(CLEAN, path),
    "zsav": lambda path: pyreadstat.write_sav(CLEAN, path, compress=True),
    "xpt": lambda path: pyreadstat.write_xport(CLEAN, path),
    "csv.zst": lambda path: path.write_bytes(pa.compress(PLAIN.read_bytes(), "zstd", asbytes=True)),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_kinds_of_file(suffix, tmp_path):
    WRITERS[suffix](path := tmp_path / f"counts.{suffix}")
    assert Model(FORMULA, path).fingerprint == Model(FORMULA, CLEAN).fingerprint


@pytest.mark.parametrize("suffix", ["gz", "zip", "xz", "feather", "dta", "sav", "por", "sas7bdat", "xpt"])
def test_a_file_of_another_kind_than_its_name(suffix, tmp_path):
    (path := tmp_path / f"counts.{suffix}").write_bytes(PLAIN.read_bytes())
    with pytest.raises(InputError, match="Cannot read"):
        read_table(path)


def test_an_archive_holds_one_table_of_limited_size(tmp_path, monkeypatch):
    with zipfile.ZipFile(path := tmp_path / "counts.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data/counts.csv", "y\n" + "1\n" * 5000)
        archive.writestr("__MACOSX/data/._counts.csv", "")
    assert len(read_table(path)) == 5000
    monkeypatch.setattr("glmmbench.data.sources.MAX_BYTES", 2000)
    with pytest.raises(InputError, match="larger than the limit"):
        read_table(path)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("other.csv", "y\n1\n")
    with pytest.raises(InputError, match=r"counts\.csv and other\.csv"):
        read_table(path)


def test_standard_input(monkeypatch, tmp_path):
    def pipe():
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO((HERE / "faults/total_on_top.csv").read_bytes())))

    pipe()
    assert "36 rows" in glmmbench("fit", "-", "count ~ cover").out
    pipe()
    case = load_case(save_case(case_from_data(Path("-"), FORMULA, keep_rows=[1]), tmp_path / "case"))
    assert len(case.table) == 37


@pytest.mark.parametrize("name", ["row_names.txt", "aligned.txt"])
def test_text_as_r_writes_and_prints_it(name):
    model = Model("y ~ x", HERE / "faults" / name)
    assert (model.y.tolist(), model.cond.matrix[:, 1].tolist()) == ([1, 2, 3, 10, 20, 30], [0, 0, 0, 1, 1, 1])


def test_spaces_in_quotes_and_empty_cells_survive(tmp_path):
    (path := tmp_path / "counts.txt").write_text('  y  site\n  1  "a  b" \n 10  c\n')
    assert read_table(path).site.tolist() == ["a  b", "c"]
    path.write_text("y x z\n1  3\n4 5 6\n7 8 9\n")
    assert read_table(path).z.tolist() == [3, 6, 9]


@pytest.mark.parametrize("saved_as", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "UTF8"])
def test_a_stated_encoding(saved_as, encoding, tmp_path):
    (path := tmp_path / "counts.csv").write_text("année,y\n1,2\n", saved_as)
    assert read_table(path, encoding=encoding).columns.tolist() == ["année", "y"]


@pytest.mark.parametrize("kind", ["sav", "dta"])
def test_value_labels(kind, tmp_path):
    frame = pd.DataFrame({"y": [1, 5, 2, 4], "dose": [2, 1, 3, 1], "age": [31, 99, 45, 20], "mass": [2, 3, 4, -999]})
    labels = {"dose": {1: "none", 2: "low", 3: "high"}, "age": {99: "refused"}}
    getattr(pyreadstat, f"write_{kind}")(frame, path := tmp_path / f"counts.{kind}", variable_value_labels=labels)
    assert Model("y ~ dose", path).factors == {"dose": ("none", "low", "high")}
    with pytest.raises(InputError, match=r"text in row 2 \('refused'\)"):
        Model("y ~ age", path)
    with pytest.raises(InputError, match="--missing=-999"):
        Model("y ~ mass", path)
    table = read_table(path, missing=["refused", -999])
    assert Model("y ~ age", table).cond.matrix[:, 1].tolist() == [31, 45, 20]
    assert Model("y ~ mass", table).cond.matrix[:, 1].tolist() == [2, 3, 4]


def test_dates_long_integers_and_na_levels_are_what_r_holds():
    """`doses.R` wrote them."""
    table = read_table(HERE / "kinds.rds")
    assert table.day.dropna().tolist() == [pd.Timestamp("2020-05-01"), pd.Timestamp("1960-02-29")]
    assert table.stamp.dropna().tolist() == [pd.Timestamp("2020-05-01 23:30"), pd.Timestamp("2020-12-01 06:00")]
    assert table.tag.dropna().tolist() == [900123456789012001, 900123456789012002]
    assert Model("y ~ sex", table).factors == {"sex": ("m", "f", "NA")}
    with pytest.raises(InputError, match="holds dates"):
        Model("y ~ day", table)


def test_sheets_with_the_same_columns_are_not_chosen_by_size(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "counts.xlsx") as book:
        CLEAN[:10].to_excel(book, sheet_name="2023", index=False)
        CLEAN[10:].to_excel(book, sheet_name="2024", index=False)
    with pytest.raises(InputError, match="sheets 2023 and 2024"):
        read_table(path)
    assert len(read_table(path, "2023")) == 10
