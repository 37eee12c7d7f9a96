import random
from datetime import date

import pytest
from pytest import approx

from gravida.clinical.assess import Models
from gravida.platform.errors import Cure, Invalid, as_option
from gravida.tabular import scoring, training
from gravida.tabular.mapping import Mapping
from tests.tabular.reading import TODAY, codes, cohort, errors, question, results, table, values


def test_each_interface_words_a_cure_itself():
    error = Invalid("It is unclear.", Cure("column", "age", "Her age", "If it is hers"))
    assert str(error) == "It is unclear. If it is hers, send the parameter 'column=age=Her age'."
    assert error.words(as_option).endswith("give --column 'age=Her age'.")


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("BP", "120/"),
        ("BMI", "#NULL!"),
        ("Age", "thirty"),
        ("DOB", "31/02/1990"),
        ("1h", "clotted"),
    ],
)
def test_a_bad_cell_spoils_only_itself(header, cell):
    good = {"DOB": "1990-01-01", "BP": "120/80"}.get(header, "")
    row, _ = results(f"GA,FPG (mmol/L),{header}\n26,24,{cell}\n26,5,{good}\n")
    assert (row["critical"], row["action"], row["severity"]) == (
        "true",
        "same_day_review",
        "critical",
    )
    assert row["error"].startswith("CRITICAL") and f"{header} is {cell!r}" in row["error"]


@pytest.mark.parametrize(
    ("header", "cell", "code"),
    [
        ("FPG", "haemolysed", "result_not_read"),
        ("FPG", "5.1", "result_not_read"),
        ("FPG", "2026-03-02", "result_not_read"),
        ("FPG", "<70", "result_not_read"),
        ("FPG", "vomited after 30 min", "result_not_read"),
        ("FPG (mmol/L)", "left before the 2h sample", "result_not_read"),
        ("FPG (mmol/L)", "repeat at 28 weeks", "result_not_read"),
        ("FPG (mmol/L)", "24.1 at 2 hours", "critical_not_used"),
        ("FPG (mmol/L)", "12.1 H", "diabetes_range_not_used"),
        ("FPG", "140 H", "diabetes_range_not_used"),
        ("FPG", "12", "diabetes_range_not_used"),
        ("HbA1c", "74", "diabetes_range_not_used"),
        ("FPG", "24", "critical_not_used"),
        ("FPG", "2,1", "critical_not_used"),
        ("FPG", "450 (rechecked)", "critical_not_used"),
        ("FPG", "HI", "critical_not_used"),
        ("FPG (mmol/L)", "450", "critical_not_used"),
    ],
)
def test_a_result_that_cannot_be_used_is_told_with_how_grave_it_may_be(header, cell, code):
    content = f"Age;Pregnant;{header}\n30;no;{cell}\n"
    assert codes(content) == [[code]]
    [row] = results(content)
    severities = {"critical_not_used": "critical", "diabetes_range_not_used": "warning"}
    assert row["severity"] == severities.get(code, "info") and cell in row["error"]


@pytest.mark.parametrize(
    ("headers", "cells"),
    [("Sex,GA", "M,26"), ("Pregnant,GA", "no,26"), ("Height,Weight (kg)", "101,300")],
)
def test_cells_that_contradict_each_other_do_not_hide_a_result(headers, cells):
    [row] = results(f"{headers},FBS\n{cells},450\n")
    assert row["error"] and row["action"] == "same_day_review" and row["finding"]


def test_a_row_of_too_many_cells_is_not_assessed_but_is_still_critical():
    [_, row] = results("Age,FBS\n30,90\n30,450,x\n")
    assert (row["finding"], row["critical"]) == ("", "true")


def test_a_glucose_with_no_timing_is_assessed_with_a_warning():
    content = "Age,Glucose\n30,140\n30,450\n"
    unsure, high = results(content)
    assert not unsure["error"] and unsure["severity"] != "none" and high["critical"] == "true"
    assert "does not say when" in table(content).report.warnings[0].cause
    assert "does not say when" in question("Age,Glucose,GDM\n30,140,1\n", cohort)


@pytest.mark.parametrize(
    ("headers", "rows", "code"),
    [
        ("FPG,2h glucose", "88,999 84,104 90,999", "999"),
        ("FPG,2h glucose", "88,999.0 999.0,104", "999"),
        ("Age,FPG (mmol/L)", "30,999 31,4.4 32,999", "999"),
        ("FPG,2hr PP", "88,999 84,104 90,999", "999"),
        ("FPG,BMI", "88,99.9 84,24 90,99.9", "bmi=99.9"),
        ("Age,FPG (mmol/L)", "30,99 31,4.4 32,99", "fasting_glucose=99"),
    ],
)
def test_a_repeated_code_is_a_question(headers, rows, code):
    content = "\n".join([f"ID,{headers}", *(f"999,{row}" for row in rows.split())])
    assert f"--missing {code}." in question(content)
    settled = results(content, missing=code)
    assert not any(row["error"] or row["critical"] == "true" for row in settled)
    assert values(content, missing=code)[0]["patient_id"] == "999"


def test_a_value_that_looks_like_a_code_can_be_real():
    assert values("Age,FPG\n30,99\n31,99\n32,999\n")[2]["fasting_glucose"] == 999
    assert len(values("Age\n" + "".join(f"{age}\n" for age in range(60, 101)) * 50)) == 2050
    assert len(values("Age,FPG\n30,999\n31,999\n", column="fasting_glucose=FPG")) == 2


@pytest.mark.parametrize(
    "content",
    [
        "Height (in),Weight\n64,128\n66,141\n",
        "Height,Weight\n5'4\",128\n5 ft 6 in,141\n",
        "Height,BMI,Weight\n163,19,111\n",
        "Age,Weight\n30,128\n31,141\n32,165\n",
    ],
)
def test_weights_that_may_be_pounds_are_a_question(content):
    assert "--unit weight=lb" in question(content)
    assert values(content, unit="weight=lb")[0]["weight"] < 60
    assert values(content, unit="weight=kg")[0]["weight"] > 100


def test_kilograms_beside_inches_or_a_high_bmi_are_no_question():
    assert values("Height (in),Weight\n64,62\n")[0]["bmi"] == approx(23.46, abs=0.01)
    assert len(values("Height,BMI,Weight\n" + "163,48,128\n" * 3)) == 3


@pytest.mark.parametrize(
    ("cell", "kg"), [("11st 4lb", 71.67), ("9 st 2", 58.06), ("10 stone", 63.5)]
)
def test_a_weight_in_stones_is_read(cell, kg):
    assert values(f"Age,Weight\n30,{cell}\n")[0]["weight"] == approx(kg, abs=0.01)


def test_a_hint_counts_every_kind_of_diabetes_as_yes():
    hint = question("Age,Outcome\n30,NGT\n35,GDM-A1\n28,GDM-A2\n", cohort)
    assert "outcome=yes:GDM-A1,yes:GDM-A2,no:NGT." in hint


def test_one_hint_comes_from_the_values_found():
    labels = question("Age,Outcome\n30,Uncomplicated\n35,GDM\n28,Uncomplicated\n", cohort)
    assert labels.count("--unit") == 1 and "--unit outcome=yes:GDM,no:Uncomplicated." in labels
    for heights, unit in (("64 66 62", "in"), ("1.64 1.66 1.62", "m")):
        hint = question("Height,GDM\n" + "".join(f"{h},1\n" for h in heights.split()), cohort)
        assert hint.count("--unit") == 1 and f"--unit height={unit}." in hint


@pytest.mark.parametrize(
    "written",
    ["1990-12-25", "25/12/1990", "12/25/1990", "25.12.1990", "25-Dec-90", "25 December 1990",
     "Dec 25th, 1990", "Tuesday, 25 Dec 1990", "1990/12/25", "19901225", "33232",
     "25/12/90 00:00", "12/25/1990 2:30 PM", "1990-12-25 00:00:00", "25DEC1990"],
)  # fmt: skip
def test_dates_as_people_save_them(written):
    assert values(f"DOB;BMI\n{written};22\n") == [
        {"birth_date": date(1990, 12, 25), "age": 35, "bmi": 22}
    ]


def test_a_year_of_two_digits_is_not_a_birth_in_the_future():
    assert values("DOB,BMI\n25/12/60,22\n")[0]["age"] == 65


def test_day_and_month_are_never_guessed():
    def due(content, **options):
        return values(content, **options)[0]["due_date"]

    assert "--unit due_date=dmy" in question("EDD,FPG\n08/09/2026,90\n")
    assert due("EDD,FPG\n08/09/2026,90\n", unit="due_date=mdy") == date(2026, 8, 9)
    assert due("EDD (dd/mm/yyyy),FPG\n08/09/2026,90\n") == date(2026, 9, 8)
    assert due("EDD,FPG\n08/09/2026,90\n08/30/2026,90\n") == date(2026, 8, 9)
    assert due("EDD,DOB\n08/09/2026,30/01/1990\n") == date(2026, 9, 8)
    assert "month first" in question("EDD\n08/09/2026\n08/30/2026\n30/08/2026\n")


def test_dates_are_counted_to_the_day_of_the_test():
    content = "Test date,DOB,EDD,GDM\n2020-03-02,1990-01-01,2020-06-08,1\n"
    assert [values(content)[0][name] for name in ("age", "gestational_weeks")] == [30, 26]
    assert cohort(content).columns["gestational_weeks"].tolist() == [26]


def test_an_older_export_keeps_its_own_age_and_gestation():
    content = "Age,DOB,GA,EDD,FPG\n30,1990-01-01,26,2020-06-08,95\n"
    assert values(content) == [
        {"age": 30, "gestational_weeks": 26, "pregnant": True, "fasting_glucose": 95}
    ]
    assert errors(content) == errors("Age,DOB\n30,01/02/1990\n") == [""]


COLUMNS = {
    "MRN": ["007", "8"],
    "Age": ["30", "41"],
    "DOB": ["01/02/1990", "03/04/1985"],
    "Seen": ["25/03/2026", "01/04/2026"],
    "Sex": ["M", "M"],
    "GA": ["26+3", "24"],
    "BP": ["120/80", "110/70"],
    "Height (in)": ["64", "66"],
    "Weight": ["128", "141"],
    "bmi_v1": ["22,5", "31,2"],
    "Insulin 120 min": ["1,234", "80"],
    "FPG": ["4,6", "5,1"],
    "2h": ["999", "999"],
    "Glucose": ["140", "99"],
    "HbA1c": ["48", "39"],
    "Ferritin": ["12", "1.250"],
    "GDM": ["1", "0"],
}


@pytest.mark.parametrize("seed", range(60))
def test_correcting_one_column_never_changes_how_another_is_read(seed):
    chance = random.Random(seed)
    headers = chance.sample(list(COLUMNS), chance.randint(4, len(COLUMNS)))
    rows = [headers, *zip(*map(COLUMNS.get, headers), strict=True)]
    data = "\n".join(map(";".join, rows)).encode()

    def readings(mapping):
        if seed % 2:
            read = training.Table(data, mapping, training=True, max_rows=9)
        else:
            read = scoring.PatientTable(data, mapping, Models(None, None), TODAY, 9)
        return [
            (column.header, column.name, column.reader and column.values())
            for column in read.plan.columns
        ]

    before = readings(Mapping())
    for header in chance.sample(headers, 3):
        corrections = [{"ignore": header}, {"column": f"skinfold={header}"}]
        corrections += [{"unit": "fasting_glucose=mmol/L"}] * (header == "FPG")
        after = readings(Mapping.of(**chance.choice(corrections)))
        assert [one for one in after if one[0] != header] == [
            one for one in before if one[0] != header
        ]


@pytest.mark.parametrize(
    ("header", "usable", "unusable"),
    [("FBS", "40", "39.9"), ("FBS", "2200", "2201"), ("FBS (mmol/L)", "40", "200")],
)
def test_a_plain_number_is_held_to_the_range_of_its_unit(header, usable, unusable):
    assert list(map(bool, errors(f"{header}\n{usable}\n{unusable}\n"))) == [False, True]


def test_what_planning_read_does_not_outlive_a_change_of_reader():
    """The weeks are first read before the table's decimal mark is known."""
    assert values("Gestation;BMI\n24,500;27,5\n")[0]["gestational_weeks"] == 24.5
