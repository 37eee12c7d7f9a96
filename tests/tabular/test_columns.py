import re
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from gravida.platform.errors import Invalid
from gravida.tabular.headers import COLUMN_FIELDS, recognise
from tests.tabular.reading import codes, cohort, errors, fields, question, results, table, values

PIMA = "Pregnancies,Glucose,BloodPressure,SkinThickness,Insulin,BMI,DiabetesPedigreeFunction,Age,"
SIMULATED_PIMA_ROWS = "2,131,0,21,0,30.2,0.412,41,1\n0,97,64,0,55,24.9,0.25,23,0\n"


@pytest.mark.parametrize(
    ("header", "field", "unit"),
    [
        ("GTT (FBS)", "fasting_glucose", None),
        ("Glucose tolerance test at 1 hours (1H)", "glucose_1h", None),
        ("GTT (2H)", "glucose_2h", None),
        ("2-hr plasma glucose [mmol/l]", "glucose_2h", "mmol/L"),
        ("fasting_glucose_mg_dl", "fasting_glucose", "mg/dL"),
        ("Glucose 1h 50g", "challenge_glucose", None),
        ("HbA1c (mmol/mol)", "hba1c", "mmol/mol"),
        ("Hemoglobin A1C HBA1C", "hba1c", None),
        ("A1c %", "hba1c", "%"),
        ("NO. Pregnant", "pregnancies", None),
        ("Pregnant? (Y/N)", "pregnant", None),
        ("Body mass index (weight in kg/height in m)", "bmi", None),
        ("Height (in)", "height", "in"),
        ("WEIGHT_LBS", "weight", "lb"),
        ("Maternal age in years", "age", "years"),
        ("Class variable (0 or 1)", "outcome", None),
    ],
)
def test_usual_headers(header, field, unit):
    heading = recognise(header)
    assert (heading.field.name, heading.unit and heading.unit.name) == (field, unit)
    assert not heading.unclear


@pytest.mark.parametrize(
    "header",
    ["Baby weight", "Birthweight", "Sex (baby)", "Gestation at delivery", "GA at booking", "GAD",
     "Fasting insulin", "Urine glucose", "2h postprandial glucose", "Father age", "Test"],
)  # fmt: skip
def test_lookalikes_are_no_field(header):
    assert recognise(header) is None


def test_every_name_and_alias_means_its_field():
    for field in COLUMN_FIELDS.values():
        for header in (field.name, field.label, *field.aliases):
            assert recognise(header.upper()).field is field, header


def test_the_docs_list_every_field():
    lines = []
    for field in COLUMN_FIELDS.values():
        names = (field.label.casefold(), *field.aliases)
        others = [name for name in names if name != field.name.replace("_", " ")]
        lines.append(f"| `{field.name}` | {', '.join(others)} |")
    page = (Path(__file__).parents[2] / "docs" / "tables.md").read_text(encoding="utf-8")
    expected = "\n".join(lines)
    assert f"|\n{expected}\n\n" in page, f"docs/tables.md should hold:\n{expected}"


def test_cells_as_people_type_them():
    rows = values(
        "Gender,GA,BP,Previous GDM,FBS,A1c\n"
        "F,24+3,120/80,Positive,5.1 mmol/L,NULL\nfemale,26w 2d,NA,n,<20 mg/dL,5.5%\nm,,,,90,\n"
    )
    assert rows[0] == approx(
        {"sex": "female", "gestational_weeks": 24 + 3 / 7, "pregnant": True, "prior_gdm": True}
        | {"systolic_bp": 120, "diastolic_bp": 80, "fasting_glucose": 5.1 * 18.0156}
    )
    assert (rows[1]["gestational_weeks"], rows[1]["hba1c"]) == (26 + 2 / 7, 5.5)
    assert rows[2] == {"sex": "male", "fasting_glucose": 90}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("age,FBS,fasting glucose\n30,90,91\n", "could each be fasting_glucose"),
        ("age,age\n30,31\n", "could each be age"),
        ("age,sex\n30,1\n31,2\n", "unit=sex=female:1,male:2"),
        ("age,prior gdm\n30,1\n31,2\n", "unit=prior_gdm=yes:1,no:2"),
        ("age,FBS (g/L)\n30,0.9\n", "'g/L' is not understood"),
        ("a,b\n1,2\n", "No column is a known field"),
    ],
)
def test_ambiguity_gets_a_message(text, message):
    with pytest.raises(Invalid, match=re.escape(message)):
        table(text)


def test_options_beat_what_is_detected():
    text = "age,age,Glucose,Sex,Weight,BMI\n30,31,5.1,2,3.4,22\n"
    options = {"column": ["age=#2", "glucose_2h=glucose"], "ignore": ["weight"], "set": ["bmi=25"]}
    [row] = values(text, unit=["glucose_2h=mmol/l", "sex=female:2,male:1"], **options)
    assert row == approx({"age": 31, "glucose_2h": 5.1 * 18.0156, "sex": "female", "bmi": 25})


def test_timing_unit_and_load_can_come_from_the_table():
    [row] = values("Glucose,Timing,Weight,Weight unit\n99,Fasting,100,lb\n")
    assert row == approx({"fasting_glucose": 99, "weight": 45.359237})
    tested, untested = values("age,OGTT 100 g 1h\n30,170\n31,\n")
    assert (tested["ogtt_load"], untested) == (100, {"age": 31})


def test_a_column_in_another_unit_is_not_read_in_part():
    assert "--unit height=m" in errors("height\n1.65\n")[0]
    assert all("needs its unit" in row for row in errors("A1c\n48\n39\n19\n"))
    with pytest.raises(Invalid, match="unit=fasting_glucose=mmol/L"):
        cohort("FBS,outcome\n5.1,1\n4.4,0\n")


def test_an_unread_result_is_told_in_its_row():
    assert codes("FBS,Glucose\n90,110\n90,\n90,250\n90,450\n") == [
        ["column_not_read"],
        [],
        ["column_not_read", "diabetes_range_not_used"],
        ["column_not_read", "critical_not_used"],
    ]


@pytest.mark.parametrize(
    ("header", "cell"), [("GTT week", 24), ("Urine glucose", 500), ("OGTT done", 1)]
)
def test_a_number_about_a_glucose_test_is_not_taken_for_its_level(header, cell):
    assert "critical_not_used" not in codes(f"FBS,{header}\n90,{cell}\n")[0]


@pytest.mark.parametrize("labels", ["0 1 2", "1 2 1", "no yes borderline"])
def test_an_unclear_label_is_refused(labels):
    with pytest.raises(Invalid, match="takes two"):
        cohort("age,class\n" + "".join(f"30,{label}\n" for label in labels.split()) * 10)


def test_training_reports_every_cell_and_row_it_cannot_use():
    read = cohort(
        "id,age,FBS,Ferritin,Visit no,GDM\n01,30,haemolysed,12,1,yes\n01,300,90,13,2,No\n"
        "02,31,91,14,3,\n03,32,<20 mg/dL,15,4,0\n"
    )
    assert list(read.columns) == ["age", "fasting_glucose", "extra.Ferritin"]
    np.testing.assert_equal(read.columns["fasting_glucose"], [np.nan, 90, np.nan])
    assert (read.outcome.tolist(), read.groups.tolist()) == ([True, False, False], [0, 0, 1])
    assert [(c.row, c.column) for c in read.report.unusable] == [(2, "FBS"), (3, "age"), (5, "FBS")]
    assert [group.rows for group in read.report.dropped] == [[4]]


@pytest.mark.parametrize("header", [PIMA + "Outcome\n", ""])
def test_the_pima_layout(header):
    read = cohort(header + SIMULATED_PIMA_ROWS)
    assert read.implied.future and read.report.layout == "pima"
    assert read.columns["glucose_2h"].tolist() == [131, 97]
    assert read.columns["pregnancies"].tolist() == [2, 0]
    np.testing.assert_equal(read.columns["insulin_2h"], [np.nan, 55])


def test_london_with_its_traps(shared):
    data = (shared / "data" / "london.csv").read_bytes()
    read = cohort(data, unit=["glucose=mmol/L"], require=["fasting_glucose", "glucose_2h"])
    assert (len(read), read.outcome.sum()) == (13_465, 1_487)
    ignored = {column.header for column in read.report.columns if not column.field}
    assert ignored == {"Sex", "Gestation", "Glucoselevelblood"}
    assert len(read) + sum(len(group.rows) for group in read.report.dropped) == 18_792
    assert np.nanmax(read.columns["pregnancies"]) <= 30


@pytest.mark.parametrize("header", ["50g 1hr", "1-hour 50 g", "GCT 50g", "Glucose screen 1hr"])
def test_the_screen_as_clinics_name_it(header):
    assert values(f"Age,{header}\n30,150\n")[0]["challenge_glucose"] == 150


@pytest.mark.parametrize(
    "header",
    [
        *("2hr PP", "2h post-prandial", "G120", "CBG", "DIPSI", "1h post lunch"),
        *("Repeat 2h", "Ward RBS", "After breakfast", "90 min"),
    ],
)
def test_a_glucose_of_no_known_test_is_neither_passed_over_in_silence_nor_an_input(header):
    [row] = table(f"Age,{header}\n30,150\n").rows()
    assert [notice["code"] for notice in row.notices] == ["column_not_read"]
    assert list(cohort(f"Age,{header},GDM\n30,250,1\n31,99,0\n").columns) == ["age"]


@pytest.mark.parametrize("header", ["Repeat FBS", "Postnatal FBG (mmol/L)", "fasting_rpt"])
def test_a_grave_result_of_another_occasion_is_told(header):
    [row] = table(f"Age,FBS (mmol/L),{header}\n30,4.5,7.8\n").rows()
    assert "diabetes_range_not_used" in [notice["code"] for notice in row.notices]


@pytest.mark.parametrize("header", ["Metformin before dinner", "30 min walks", "Repeat weight"])
def test_a_column_that_is_no_glucose_raises_no_alarm(header):
    [row] = table(f"Age,{header}\n30,500\n").rows()
    assert not row.notices


def test_a_whole_test_in_one_cell_is_not_passed_over_in_silence():
    [row] = results("Age,OGTT result\n30,F 5.6 2h 12.0\n")
    assert "F 5.6 2h 12.0" in row["error"]


@pytest.mark.parametrize(("header", "cell"), [("Trimester", 2), ("Gestation", 38)])
def test_each_row_says_that_a_sign_of_pregnancy_was_not_read(header, cell):
    rows = table(f"Age,FBS,{header}\n" + f"30,88,{cell}\n" * 5).rows()
    assert all(header in row.notices[0]["text"] for row in rows)


@pytest.mark.parametrize(
    "second",
    [
        "MRN,Age,2h (mmol/L),FPG (mmol/L)",
        "MRN,Age,FPG (mg/dL),2h (mg/dL)",
        "MRN,Age,BMI,FPG (mmol/L)",
    ],
)
def test_a_second_table_is_not_read_under_the_header_of_the_first(second):
    first = "MRN,Age,FPG (mmol/L),2h (mmol/L)"
    content = f"{first},GDM\n1,30,4.6,6,no\n{second},GDM\n2,31,20,5.9,yes\n"
    for read in (table, cohort):
        assert "Row 3 is a second header" in question(content, read)


def test_a_header_that_is_repeated_in_other_words_stops_nothing():
    content = "Age,FPG (mmol/L),2h (mmol/L)\n30,4.6,6\nAGE,Fasting,2h glucose\n31,5.9,7\n"
    rows = results(content)
    assert [row["critical"] for row in rows] == ["false"] * 3 and not rows[2]["error"]


def test_a_woman_whose_cells_name_other_tests_is_no_header():
    rows = results("Age,FPG (mmol/L),2h (mmol/L)\n30,4.6,6\n31,RBS,HbA1c\n")
    assert [bool(row["error"]) for row in rows] == [False, True]


def test_a_row_for_each_test_is_not_answered_as_if_she_had_no_results():
    content = "MRN,GA,Test,Result\n1,26,Haemoglobin,121\n1,26,Fasting glucose,450\n"
    assert "'Test' names the test whose result is in 'Result'" in question(content)
    assert len(values(content, ignore=["Result"])) == 2


def test_gestation_in_sevenths():
    assert values("GA\n26 3/7\n") == values("GA\n26+3\n")


def test_a_count_under_pregnant_is_not_half_read_as_yes_and_no():
    content = "Age,Pregnant\n30,2\n35,1\n40,0\n33,3\n"
    with pytest.raises(Invalid, match="pregnancies=Pregnant"):
        table(content)
    assert values(content, column=["pregnancies=Pregnant"])[1] == {"age": 35, "pregnancies": 1}


def test_sex_beside_a_label_of_gestational_diabetes_is_the_babys():
    rows = "30,M,1\n31,F,0\n32,M,0\n33,F,1\n"
    assert "baby's" in cohort(f"Age,Sex,Class (GDM/Non GDM)\n{rows}").report.warnings[0].cause
    assert not cohort(f"Age,Sex,Diabetes\n{rows}").report.warnings


def test_gravida_and_para_as_midwives_write_them():
    rows = values("Gravida,Para\nG3,P1\n3,1+1\n")
    assert rows == [{"pregnancies": 3, "parity": 1}] * 2


def test_men_with_no_gestational_diabetes_stay_men():
    read = cohort("Age,Sex,GDM\n30,M,0\n31,F,0\n32,M,0\n33,F,1\n")
    assert read.report.columns[1].field == "sex" and len(read) == 2
    assert len(cohort("Age,Sex,Diabetes\n30,M,0\n31,F,0\n32,M,0\n33,F,1\n")) == 4


@pytest.mark.parametrize(
    ("header", "cell", "field"),
    [
        ("Gest", 26, "gestational_weeks"),
        ("EGA (wks)", 26, "gestational_weeks"),
        ("Hosp No", "H1", "patient_id"),
        ("Pt ID", "H1", "patient_id"),
        ("Grav", 2, "pregnancies"),
        ("Mat weight", 70, "weight"),
        ("Pre-preg BMI", 27, "bmi"),
        ("HbA1c 1st trimester", 5.2, "hba1c"),
        ("Lab HbA1c result", 5.2, "hba1c"),
        ("G", 2, "pregnancies"),
        ("P", "1+1", "parity"),
        ("P", 72, None),
        ("h/o GDM", "y", "prior_gdm"),
        ("Earlier GDM V1", 1, "prior_gdm"),
        ("FHx DM", "y", "family_history"),
        ("Fam hx of diabetes", "y", "family_history"),
        ("age_v1", 30, "age"),
        ("pre_BMI", 24, "bmi"),
        ("BMI (baseline)", 24, "bmi"),
        ("prev_gdm___1", 1, "prior_gdm"),
        ("prev_gdm___2", 1, None),
        ("V1 HbA1c (mmol/mol)", 74, "hba1c"),
        ("hba1c_visit2", 6, "hba1c"),
        ("pre_hypertension", 1, None),
        ("Week", 12, None),
        ("PCOS", "y", "pcos"),
        ("Waist (in)", 32, "waist"),
        ("Ethnic group", "Tamil", "ethnicity"),
    ],
)
def test_headers_in_shorthand_or_with_a_mark(header, cell, field):
    assert fields(f"FBS,{header}\n90,{cell}\n")[header] == field


def test_a_marked_header_is_read_only_where_no_other_column_fits():
    assert values("Age,age_v2\n30,31\n") == [{"age": 30}]
    assert values("FBS,bmi_v1,bmi_v2\n90,22,25\n") == [{"fasting_glucose": 90}]
    assert values("GA V1,FBS V2\n12,90\n") == [{"fasting_glucose": 90}]
    assert "could each be hba1c" in question("V1 HbA1c,V2 HbA1c\n5.2,8.9\n")
    assert codes("HbA1c,V2 HbA1c\n5.2,8.9\n") == [["column_not_read", "diabetes_range_not_used"]]


def test_a_visits_hba1c_gives_its_finding():
    [row] = results("GA,Load,OGTT 0h,OGTT 1h,OGTT 2h,V1 HbA1c (mmol/mol)\n26,75,80,126,108,74\n")
    assert row["finding"] == "diabetes"


def test_what_is_known_only_after_the_birth_is_not_an_input():
    late = "Caesarean,C-section,Shoulder dystocia,BW >4kg,LGA,Induction of labour"
    read = cohort(f"Age,{late},Previous caesarean,GDM\n30,1,1,1,1,1,1,1,1\n31,0,0,0,0,0,0,0,0\n")
    assert list(read.columns) == ["age", "extra.Previous caesarean"]


def test_ethnicity_is_a_subgroup_in_training():
    assert cohort("Age,Ethnicity,GDM\n30,Tamil,1\n").subgroups["ethnicity"].tolist() == ["Tamil"]
