import csv
import io
import json
import zipfile
from contextlib import suppress

import fastexcel
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gravida.clinical.assess import Models
from gravida.platform.errors import GravidaError, Invalid, Malformed, TooLarge
from gravida.platform.formulas import as_text
from gravida.tabular.mapping import Mapping
from gravida.tabular.output import to_csv, to_xlsx
from gravida.tabular.scoring import read_patients
from tests.tabular.reading import (
    TODAY,
    cohort,
    errors,
    old_workbook,
    question,
    results,
    table,
    values,
    workbook,
)

ROWS = [["ID", "Âge", "BMI", "GDM"], ["007", 31, 28.125, "yes"], ["Zoë", 40, 33.5, "no"]]
CLEAN = "".join(",".join(map(str, row)) + "\n" for row in ROWS)
FORMS = {
    "bom": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decimal comma": "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
    "titles and gaps": "Clinic export\nAge,2024\n\n" + CLEAN.replace("yes\n", "yes\n,,,\n \n"),
    "units row": CLEAN.replace("GDM\n", "GDM\n,years,kg/m²,\n"),
    "placeholder units row": CLEAN.replace("GDM\n", "GDM\n,-,-,\n"),
    "header repeated": CLEAN.replace("yes\n", "yes\nID,Âge,BMI,GDM\n"),
    "xlsx": workbook([["Notes"]], [["Title"], [], *ROWS]),
    "xls": old_workbook([["Notes"]], [["Title"], [], *ROWS]),
    "all quoted": "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in ROWS),
    "zeros kept for Excel": CLEAN.replace("007", '="007"'),
    "json lines": "\n".join(json.dumps(dict(zip(ROWS[0], row, strict=True))) for row in ROWS[1:]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(form):
    assert values(FORMS[form]) == [
        {"patient_id": "007", "age": 31, "bmi": 28.125},
        {"patient_id": "Zoë", "age": 40, "bmi": 33.5},
    ]
    assert cohort(FORMS[form]).fingerprints.tolist() == cohort(CLEAN).fingerprints.tolist()


def test_rows_that_are_not_rows_are_marked():
    good, shifted, total, note = values("age,bmi,name\n30,22,a\n31,28,4,b\nTotal,50,\nBy Ann\n")
    assert good == {"age": 30, "bmi": 22}
    assert "has 4 cells" in shifted and "sums up" in total and "a note" in note


@pytest.mark.parametrize(
    "foot",
    [
        "Total,,2610",
        "Clinic A total,,2610",
        "Average (n=3):,30,870",
        ",90,2610",
        ",Sum,2610",
        "Subtotal clinic A,,2610",
        "Total: March,,2610",
        "Summe,,2610",
        "n=3,,2610",
    ],
)
def test_a_row_of_totals_is_only_that(foot):
    *women, last = results("MRN,Age,FBS\n" + "T,30,870\n" * 3 + foot)
    assert (last["error"], last["critical"]) == ("The row sums up the others.", "")
    assert all(row["critical"] == "true" for row in women)


def test_a_row_that_only_sounds_like_a_total_is_read():
    assert errors("Name,Age\nAnn,30\nMax,31\n") == ["", ""]
    assert errors("Operation,Age\nTotal hysterectomy,50\nSubtotal colectomy,51\n") == ["", ""]


@pytest.mark.parametrize("name", ["Zoë", "Ibáñez", "CONCEIÇÃO", "O’Brien", "kg/m²"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_the_encoding_is_detected_and_named(name, encoding):
    read = table(f"Name,Age\n{name},30\n".encode(encoding))
    assert (read.sheet.texts(0)[0], read.report.encoding) == (name, encoding)


def test_an_accent_far_down_the_file_still_counts():
    data = ("Name,Age\n" + "Ann,30\n" * 50_000 + "Zoë,31\n").encode()
    assert table(data).sheet.texts(0)[-1] == "Zoë"


def test_an_encoding_that_is_given_overrules():
    data = "姓名,Age\n王芳,30\n".encode("gbk")
    assert results(data, encoding="GBK")[0]["姓名"] == "王芳"
    assert values("\ufeffAge,BMI\n30,22\n", encoding="utf-8") == [{"age": 30, "bmi": 22}]
    assert "is no encoding" in question(data, encoding="zip")
    with pytest.raises(Malformed, match="not text in utf-8"):
        table(data, encoding="utf-8")


@settings(max_examples=60, derandomize=True)
@given(
    st.lists(st.lists(st.text(' ",\nab1', max_size=3), min_size=2, max_size=2), max_size=8),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    st.integers(1, 40),
)
def test_rows_are_the_same_wherever_a_block_ends(rows, quoting, block):
    text = io.StringIO()
    rows = [["30", *row] for row in rows]
    csv.writer(text, quoting=quoting).writerows([["age", "x", "y"], *rows])
    expected = list(csv.reader(io.StringIO(text.getvalue()), skipinitialspace=True))[1:]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gravida.tabular.delimited._BLOCK", block)
        cells = table(text.getvalue()).sheet.cells
    assert cells.rows() == [(*row, number, None) for number, row in enumerate(expected, 2)]


def test_a_group_of_the_babys_columns():
    assert values("Mother,,Baby,\nAge,BMI,Sex,Weight\n30,22,M,3.4\n") == [{"age": 30, "bmi": 22}]


def test_the_separator_that_names_most_fields_beats_one_that_makes_more_cells():
    assert values("Age;BMI;Note\n31;27,5;a, b, c, d, e\n") == [{"age": 31, "bmi": 27.5}]


def test_a_decimal_mark_is_never_guessed():
    assert "could be 1.234 or 1234" in errors("age;insulin_2h\n30;1,234\n")[0]
    assert "could be 1.234 or 1234" in errors("bmi;insulin_2h\n22,5;1.234\n")[0]
    assert values('bmi,insulin_2h\n22.5,"1,234"\n')[0]["insulin_2h"] == 1234
    assert values("bmi;insulin_2h\n22,5;1.234,5\n")[0]["insulin_2h"] == 1234.5


@pytest.mark.parametrize(
    "data", [b"", b"\n\n", b'age,name\n30,"Ann\n31,Bea\n', b"PK\x03\x04x", b"\xd0\xcf\x11\xe0"]
)
def test_unreadable_files(data):
    with pytest.raises(Malformed):
        table(data)


def test_an_endless_cell_names_its_likely_cause():
    with pytest.raises(Malformed, match="quotation mark"):
        table('age,note\n30,"' + "x" * 200_000)


def edited(part, old, new):
    file = io.BytesIO()
    source = zipfile.ZipFile(io.BytesIO(workbook([["age", "name"], *[[30, "x"]] * 400])))
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            content = source.read(name)
            assert part not in name or old in content
            target.writestr(name, content.replace(old, new) if part in name else content)
    return file.getvalue()


def test_limits():
    for data in (
        edited("sheet1", b'r="B2"', b'r="XFD1048576"'),
        edited("sharedStrings", b">x<", b">%b<" % (b"x" * 10**6)),
        edited("sharedStrings", b'uniqueCount="3"', b'uniqueCount="99999999999"'),
        edited("sheet1", b"</sheetData>", b"<row>%b</row></sheetData>" % (b"<c/>" * 30_000)),
        workbook([["age"], [f"{n}{'x' * 32_000}" for n in range(40)]]),
        b"age" + b"," * 3000,
    ):
        with pytest.raises(TooLarge):
            table(data)
    with pytest.raises(TooLarge, match="over 2 rows"):
        read_patients(b"age\n30\n31\n32\n", Mapping(), Models(None, None), TODAY, max_rows=2)


def test_json_lines_that_all_repeat_a_key_are_refused_for_that():
    with pytest.raises(Invalid, match="'age' is given twice"):
        table('{"age": 30, "age": 31}\n{"age": 32, "age": 33}\n')


@pytest.mark.parametrize(
    ("cell", "guarded"),
    [
        ("-E5", True),
        ("+e2", True),
        ("\ufe66A1", True),
        ("-1+1", True),
        ("-1e5", False),
        ("a=", False),
    ],
)
def test_a_table_and_an_export_guard_the_same_cells(cell, guarded):
    read = table(f"age,note\n30,{cell}\n")
    _, row = csv.reader(io.StringIO(to_csv(read, [Invalid("no") for _ in read.rows()]).decode()))
    assert row[1] == as_text(cell) == "'" * guarded + cell


def test_output_keeps_the_input_and_runs_no_formula():
    read = table("id;bmi;=note;error\n007;22,5;=1+1;-3\n008;23;{=A1};@a\n")
    results = [Invalid("no")] * len(read.rows())
    header, first, second = csv.reader(io.StringIO(to_csv(read, results).decode()))
    assert header[:5] == ["id", "bmi", "'=note", "input_error", "finding"]
    assert (first[:4], second[3]) == (["007", "22.5", "'=1+1", "-3"], "'@a")
    book = to_xlsx(read, results)
    assert b"<f" not in zipfile.ZipFile(io.BytesIO(book)).read("xl/worksheets/sheet1.xml")
    assert fastexcel.read_excel(book).load_sheet(0, use_columns="A:C").to_polars().row(0)[:3] == (
        "007",
        22.5,
        "=1+1",
    )


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.integers(18, 50), st.integers(1500, 6000)), min_size=1, max_size=5),
    st.text(st.characters(exclude_categories=["Cs", "Cc"]), max_size=8),
    st.sampled_from(",;\t"),
    st.sampled_from(".,"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_is_written_is_read(rows, name, separator, mark, encoding):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(
        [["age", "bmi", "name"], *([a, str(b / 100).replace(".", mark), name] for a, b in rows)]
    )
    read = table(text.getvalue().encode(encoding))
    assert [row.values for row in read.rows()] == [{"age": a, "bmi": b / 100} for a, b in rows]
    assert read.sheet.texts(2)[0] == name.lstrip(" ")


PIECES = st.sampled_from(
    [*',,,,;\t\n\n\n"\0{}', "age", "FBS", "BP", "sex", "GA", "unit", "outcome", "Glucose", "timing",
     "extra.", "id", "1", "0", "5.1", "1,234", "<3", "1e999", "24+3", "120/80", "m", "yes", "lb"]
)  # fmt: skip


@settings(max_examples=150)
@given(st.sampled_from(["", "age,FBS,x,outcome\n", '{"age":']), st.lists(PIECES, max_size=30))
def test_any_text_gives_rows_or_a_message(start, pieces):
    text = start + "".join(pieces)
    with suppress(GravidaError):
        read = table(text)
        rows = read.rows()
        assert len(rows) == read.report.rows_used
        to_csv(read, [Invalid("no")] * len(rows))
    with suppress(GravidaError):
        read = cohort(text)
        assert len(read) == read.report.rows_used
