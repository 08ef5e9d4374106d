"""A file as people save it gives the clean file's model, or a message that names the cause."""

import re
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glmmbench import InputError, Model
from glmmbench.data.table import read_table

from catalogue import REFERENCES, data_path, read_data, reference_model

HERE = Path(__file__).parent
GOPHER = data_path("gopher").read_text()
FORMULA = REFERENCES["gopher"]["formula"]
EUROPEAN = GOPHER.replace(",", ";").replace(".", ",")


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8", name="counts.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


def assert_is_gopher(table, **options):
    assert Model(FORMULA, table, **options).fingerprint == reference_model("gopher").fingerprint


def with_area(text, cell):
    """In the first row."""
    return re.sub(r"15[.,]2", cell, text, count=1)


SAME = {
    "crlf": GOPHER.replace("\n", "\r\n"),
    "cr": GOPHER.replace("\n", "\r"),
    "tabs": GOPHER.replace(",", "\t"),
    "spaces": GOPHER.replace(",", " "),
    "decimal commas": EUROPEAN,
    "decimal commas with a title": "Tortoises, Florida, 2009\n\n" + EUROPEAN,
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', GOPHER),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', GOPHER),
    "padded": GOPHER.replace(",", " ,\u00a0"),
    "title": "Shell counts,,,,,\nExported:,2021-03-04,,,,\n,,,,,\n" + GOPHER,
    "comments": "# site, year, count, area, density, prevalence\n" + GOPHER + "# end\n",
    "separator line": "sep=;\n" + GOPHER.replace(",", ";"),
    "group names above": "Where,,Counts,,,\n" + GOPHER,
    "empty rows": GOPHER.replace("\nCB", "\n\n,,,,,\n  \nCB") + ",,,,,\n\n",
    "trailing separator": GOPHER.replace("\n", ",\n"),
    "footnote": GOPHER + "Counted by the field crew\n",
    "total": GOPHER + "Total,,54,,,\n",
    "row names": read_data("gopher").to_csv(),
    "whole numbers with a point": read_data("gopher").astype({"year": float, "shells": float}).to_csv(index=False),
}


@pytest.mark.parametrize("variant", SAME)
def test_text_variants(variant, saved):
    assert_is_gopher(saved(SAME[variant]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("site", ["Peñón", "Forêt à côté", "µ – 2"])
def test_encodings(encoding, site, saved):
    table = read_table(saved(GOPHER.replace("BS", site), encoding))
    assert (table.columns[0], table.Site.iloc[0], len(table)) == ("Site", site, 30)


@pytest.mark.parametrize("start", ["y", '"y"', "#", "é", "1 y", "\ufeffy"])
@pytest.mark.parametrize("word", ["\u22123 m", "Ã", "北海道", "€", "a\u00a0b", "charset=cp1252 é"])
def test_utf8_is_never_taken_for_another_encoding(start, word, saved):
    assert read_table(saved(f"{start};x\n1;{word}\n")).x.tolist() == [word]


def test_utf16_without_its_mark_is_named_and_can_be_set(saved):
    path = saved(GOPHER, "utf-16-le")
    with pytest.raises(InputError, match="--encoding utf-16-le"):
        read_table(path)
    assert_is_gopher(read_table(path, encoding="utf-16-le"))


def test_a_guessed_encoding_is_stated_and_can_be_set(saved):
    path = saved(GOPHER.replace("BS", "Река"), "cp1251")
    assert "--encoding" in Model(FORMULA, path).notes[0]
    assert read_table(path, encoding="windows-1251").Site.iloc[0] == "Река"
    with pytest.raises(InputError, match="klingon"):
        read_table(path, encoding="klingon")


def test_an_accent_is_one_letter_however_it_is_stored(saved):
    path = saved("y,anne\u0301e\n1,e\u0301te\u0301\n2,\u00e9t\u00e9\n3,hiver\n")
    assert Model("y ~ ann\u00e9e", path).factors == {"ann\u00e9e": ("\u00e9t\u00e9", "hiver")}


@pytest.mark.parametrize("text", [GOPHER, EUROPEAN], ids=["points", "commas"])
@pytest.mark.parametrize("cell", ["", " ", "NA", "na", "N/A", "n/a", "NaN", "NULL", ".", "-", "?", "#N/A", "#DIV/0!"])
def test_spellings_of_a_missing_number(text, cell, saved):
    model = Model(FORMULA, saved(with_area(text, cell)))
    assert model.fingerprint == reference_model("gopher", drop_rows=[1]).fingerprint
    assert "Left out 1 of 30 rows: 1 with no Area." in model.notes


def test_words_that_are_levels_stay_levels(saved):
    table = read_table(saved("y,salt,test,seen\n1,None,+,TRUE\n2,Na,-,false\n3,NA,+,\n4,K,-,True\n"))
    assert table.salt.dropna().tolist() == ["None", "Na", "K"]
    assert table.test.tolist() == list("+-+-")
    assert Model("y ~ seen", table).cond.matrix[:, 1].tolist() == [1, 0, 1]


@pytest.mark.parametrize("text", [GOPHER, EUROPEAN], ids=["points", "commas"])
@pytest.mark.parametrize("formula", [FORMULA, "shells ~ Area"])
def test_a_stray_word_names_its_row_and_leaving_the_row_out_mends_it(text, formula, saved):
    path = saved(with_area(text, "flooded"))
    with pytest.raises(InputError, match=r"Area .* text in row 1 \('flooded'\)"):
        Model(formula, path)
    expected = Model(formula, read_data("gopher"), drop_rows=[1])
    assert Model(formula, path, drop_rows=[1]).fingerprint == expected.fingerprint


def test_rows_keep_their_numbers_below_the_header(saved):
    assert read_table(saved("A title\n\ny,x\n1,2\n\n3,4\na remark\n5,6\n")).index.tolist() == [1, 3, 5]


def test_a_row_of_sums_is_known_without_its_label(saved):
    model = Model("shells ~ 1", saved(GOPHER + "Yhteensä,,54,,,\n"))
    assert model.nobs == 30
    assert model.notes[0].startswith("Skipped row 31: a total")


def test_ordinary_values_raise_no_doubt(saved):
    model = Model(
        "y ~ lon + area + dose",
        saved("y,lon,area,dose\n1,-99,999,5 mg\n2,-97,400,10 mg\n3,-80,12,5 mg\n4,-85,7,5 mg\n"),
    )
    assert model.cond.terms == ("(Intercept)", "lon", "area", "dose5 mg")


def test_a_level_called_average_is_data(saved):
    assert len(read_table(saved("state,y,note\nPoor,1,\nAverage,2,wet\nGood,3,mean\n"))) == 3


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('y,x\n1,"1,250.5"\n2,3\n', [1250.5, 3]),
        ("y;x\n1;1.250,5\n2;3\n", [1250.5, 3]),
        ("y;x\n1;1 250\n2;\u22123\n", [1250, -3]),
        ("y;x;z\n1;1,250;0,5\n2;3;2\n", [1.25, 3]),
        ("y,x\n1,1.250\n2,+3e0\n", [1.25, 3]),
    ],
)
def test_numbers_that_the_file_settles(text, values, saved):
    assert Model("y ~ x", saved(text)).cond.matrix[:, 1].tolist() == values


@pytest.mark.parametrize(("cell", "mark"), [("1,250", ","), ("1.250", ".")])
def test_an_open_decimal_mark_is_asked_for_only_if_the_column_is_used(cell, mark, saved):
    path = saved(f"y;x\n1;{cell}\n2;3\n")
    assert Model("y ~ 1", path).nobs == 2
    with pytest.raises(InputError, match=f"'{cell}' could be a decimal or a number of thousands.*--decimal"):
        Model("y ~ x", path)
    for given_mark in ".,":
        model = Model("y ~ x", read_table(path, decimal=given_mark))
        assert model.cond.matrix[0, 1] == (1.25 if given_mark == mark else 1250)


def test_a_code_for_missing_is_not_taken_for_a_measurement(saved):
    path = saved("y,x\n1,-999\n2,3\n4,5\n")
    with pytest.raises(InputError, match="--missing=-999"):
        Model("y ~ x", path)
    assert Model("y ~ x", read_table(path, missing=[-999])).rows.tolist() == [2, 3]
    assert Model("y ~ x", read_table(path, missing=["NA"])).nobs == 3
    assert Model("y ~ x", read_table(saved("y,x\n1,-999.0\n2,3.5\n4,5\n"), missing=["-999"])).nobs == 2


def test_labels_that_would_merge_as_numbers_do_not(saved):
    with pytest.raises(InputError, match=r"both '1\.1' and '1\.10'"):
        Model("y ~ (1|factor(plot))", saved("y,plot\n1,1.1\n2,1.10\n3,1.2\n"))
    for tag in (10**17, 10**24):
        assert len(Model("y ~ (1|tag)", saved(f"y,tag\n1,{tag}\n2,{tag + 1}\n")).cond.random[0].levels) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("y,x\n", "no rows"),
        ("1,2\n3,4\n", "no header"),
        ("y,x,x\n1,2,3\n", "2 columns named 'x'"),
        ("y,x\n1,2\n3,4,5\n6,7\n", "Row 2 of counts.csv has 3 cells"),
        ("y,x,z\n1,2,3\n4,5,6\n7,8", "Row 3 of counts.csv has 2 cells"),
        ("y,x\na,1,2\nb,3,4\nc,5,6\n", "has 2 cells, but the rows have 3"),
        ('y,x,note\n1,2,\n3,4,"big\n5,6,\n7,8,\n', "row 2 of counts.csv, a quotation mark"),
        ('y,x,note\n1,2,\n3,4,"big\n5,6,\n', "row 2 of counts.csv, a quotation mark"),
        ('note,y,x\n,1,2\n"big,3,4\n,5,6\n', "row 2 of counts.csv, a quotation mark"),
        ("y,x\nn,cm\n1,2\n3,4\n5,6\n", "text in row 1 ('n')"),
        ("y,x\n1,2\n3,4\n5\n7,9\n", "Row 3 of counts.csv has 1 cell "),
        ("y,x\n1,9999\n2,1.5\n3,5\n", "--missing=9999"),
        ("y,x\n1,ND\n2,ND\n3,2.5\n4,ND\n5,3.5\n", "text in rows 1 ('ND')"),
        ("y,x\n" + "".join(f"1,{depth} m\n" for depth in range(40)), "text in rows 1 ('0 m')"),
        ("y,x\n1,2\0\n", "line 2 holds a NUL"),
    ],
)
def test_a_damaged_file_is_named(text, message, saved):
    with pytest.raises(InputError) as caught:
        Model("y ~ x", saved(text))
    assert message in str(caught.value)


def test_a_quoted_note_may_hold_line_breaks(saved):
    assert read_table(saved('y,x,note\n1,2,"wet,\nwindy"\n3,4,\n')).y.tolist() == [1, 3]


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.rds", "a.RData"])
def test_a_file_that_is_not_what_its_name_says(name, saved):
    with pytest.raises(InputError, match="Cannot read"):
        read_table(saved(GOPHER, name=name))


def test_a_file_that_is_absent_or_too_large(saved, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="There is no file"):
        read_table(tmp_path / "absent.csv")
    monkeypatch.setattr("glmmbench.data.sources.MAX_BYTES", 100)
    with pytest.raises(InputError, match="larger than the limit"):
        read_table(saved(GOPHER))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(["y", "x", "1", "2,5", "-", "NA", "Total", *'\n\n\r,,;\t ".#']), max_size=25))
def test_any_text_gives_a_table_or_an_input_error(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes("".join(pieces).encode())
    try:
        assert read_table(path).index.is_unique
    except InputError as error:
        assert error.__cause__ is None


def test_workbook_with_notes_a_title_and_merged_cells(tmp_path):
    gopher, book = read_data("gopher"), openpyxl.Workbook()
    book.active.title = "Notes"
    book.active.append(["variable", "meaning"])
    book.active.append(["prev", "seroprevalence"])
    sheet = book.create_sheet("Counts")
    for row in [["Shell counts"], [], gopher.columns, *gopher.to_numpy()]:
        sheet.append([None, *row])
    sheet.merge_cells("B4:B6")
    book.save(path := tmp_path / "counts.xlsx")
    assert_is_gopher(path)
    assert "Read 'Counts'" in Model(FORMULA, path).notes[0]
    assert read_table(path, sheet="Notes").meaning.tolist() == ["seroprevalence"]
    with pytest.raises(InputError, match="Did you mean 'Counts'"):
        read_table(path, sheet="counts")


def test_a_workbooks_numbers_are_exact(tmp_path):
    values = [1.125, 0.1 + 0.25, 1e-20, 1234.567, 2.5e20]
    pd.DataFrame({"y": 1, "x": values}).to_excel(path := tmp_path / "counts.xlsx", index=False)
    assert Model("y ~ x", path).cond.matrix[:, 1].tolist() == values


def test_parquet_keeps_the_order_of_levels(tmp_path):
    frame = pd.DataFrame({"y": [1, 2], "dose": pd.Categorical(["high", "low"], ["low", "high"])})
    frame.to_parquet(path := tmp_path / "counts.parquet")
    assert Model("y ~ dose", path).factors == {"dose": ("low", "high")}


@pytest.mark.parametrize(("name", "sheet"), [("doses.rds", None), ("doses.RData", "doses")])
def test_r_files_keep_the_order_of_levels_and_their_missing_values(name, sheet):
    """`doses.R` wrote them."""
    table = read_table(HERE / name, sheet)
    model = Model("y ~ dose + site + seen + x", table)
    assert model.factors == {"dose": ("none", "low", "high"), "site": ("Åre", "None"), "seen": ("FALSE", "TRUE")}
    assert model.rows.tolist() == [1, 2, 3, 4, 5, 6]
    assert model.y.tolist() == [0, 1, 2, 3, 4, 5]
    assert any("ordered factor" in note for note in Model("y ~ stage", table).notes)


def test_several_r_objects_are_chosen_by_name():
    with pytest.raises(InputError, match="holds several tables"):
        read_table(HERE / "doses.RData")
    with pytest.raises(InputError, match="Did you mean 'doses'"):
        read_table(HERE / "doses.RData", "dose")
    assert read_table(HERE / "doses.RData", ["doses", "counts"]).wren.tolist() == list(range(12, 23))


def test_a_code_for_missing_is_no_obstacle_once_its_rows_are_gone_or_mended(saved):
    path = saved("y,x\n1,-999\n2,3\n4,5\n0,9999\n3,4\n")
    with pytest.raises(InputError, match="--missing=9999"):
        Model("y ~ x", path, drop_rows=[1])
    assert Model("y ~ x", path, drop_rows=[1, 4]).rows.tolist() == [2, 3, 5]
    table = read_table(path)
    table["x"] = table.x.where(table.x.between(0, 100))
    assert Model("y ~ x", table).rows.tolist() == [2, 3, 5]


def test_unused_columns_may_share_a_name(saved):
    model = Model("y ~ x", saved("y,note,x,note\n1,a,2,b\n2,a,3,b\n4,a,5,b\n")).without_unused_columns()
    assert model.frame.columns.tolist() == ["y", "x"]


def test_a_file_name_may_start_with_a_tilde(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved("y,x\n1,2\n3,4\n", name="~counts.csv")
    assert read_table("~counts.csv").y.tolist() == [1, 3]
    with pytest.raises(InputError, match="There is no file"):
        read_table("~absent.csv")
