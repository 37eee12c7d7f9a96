"""Work that is shared between patients who are alike must give each the answer that is her own."""

import csv
import io
import json
import random
import tracemalloc
from datetime import UTC, datetime, time, timedelta
from functools import partial
from itertools import cycle, permutations, product
from zoneinfo import ZoneInfo

import pytest

from gravida.assessments.batch import assess_rows
from gravida.assessments.batch_rows import ListRows, TableRows
from gravida.assessments.entries import Entry, Origin, Selected, prepare
from gravida.assessments.tables import retries
from gravida.auth.audit import SYSTEM
from gravida.clinical import likeness
from gravida.clinical.assess import Models, assess, profiler_for
from gravida.clinical.fields import FIELDS, GLUCOSE
from gravida.clinical.guidelines import GUIDELINES
from gravida.clinical.patient import Patient, patient_or_error
from gravida.platform.clock import Clock
from gravida.platform.errors import as_option
from gravida.tabular import as_columns, bulk, output
from gravida.tabular.mapping import Mapping
from gravida.tabular.scoring import read_patients
from tests.clinical.conftest import models
from tests.tabular.reading import TODAY

__all__ = ["models"]

FLAGS = [name for name, field in FIELDS.items() if field.kind == "flag"]
WEEKS = [week + day / 7 for week in (4, 6, 12, 13, 14, 15, 19, 23, 26, 28, 42) for day in range(8)]
NUMBERS = {
    "age": [9, 10, 17, 17.9, 18, 25, 34, 34.9, 35, 44, 55, 56, 80],
    "gestational_weeks": WEEKS,
    "weeks_postpartum": [*WEEKS, 52, 160],
    "bmi": [16, 22.9, 23, 24.9, 25, 30, 30.1, 39.9, 40, 70],
    "height": [150, 160, 200],
    "weight": [30, 58.88, 64, 76.8, 90, 102.4],
    "pregnancies": [0, 1, 2, 12],
    "parity": [0, 1, 2],
    "systolic_bp": [90, 120],
    "diastolic_bp": [70, 90],
    "waist": [70, 130],
    "ogtt_load": [75, 75, 100],
    "hba1c": [n / 10 for n in range(50, 68)],
    "sex": ["female", "male"],
} | {name: [*range(50, 210), 399, 400, 500] for name in GLUCOSE}


def simulated(rng, families, each):
    """Each of a family differs from its first in one field, so that many are nearly alike."""

    def value(name):
        if name in GLUCOSE and rng.random() < 0.3:
            return {"value": rng.randrange(28, 115) / 10, "unit": "mmol/L"}
        return rng.choice(NUMBERS.get(name, [False, False, True]))

    patients = []
    for _ in range(families):
        likely = ["age", "bmi", "fasting_glucose", "pregnant"]
        names = [n for n in (*NUMBERS, *FLAGS) if rng.random() < (0.7 if n in likely else 0.17)]
        first = {name: value(name) for name in ("age", *names)}
        for name in rng.choices([*first, *first, *NUMBERS, *FLAGS], k=each):
            patients.append(first | {name: value(name)})
    return patients


def as_table(patients):
    def text(value):
        return f"{value['value']} {value['unit']}" if isinstance(value, dict) else value

    file = io.StringIO()
    writer = csv.DictWriter(file, sorted({name for one in patients for name in one}))
    writer.writeheader()
    writer.writerows({name: text(value) for name, value in one.items()} for one in patients)
    return file.getvalue().encode()


def stated(data):
    """Every column by name, so that no doubt about the odd mix of values is raised."""
    names = data.decode().splitlines()[0].split(",")
    return [f"{name}={name}" for name in names]


@pytest.mark.parametrize("name", GUIDELINES)
def test_an_outline_loses_nothing_that_a_rule_reads(models, name):
    """A patient with a date has no outline: the rules read her own values."""
    given, guideline = simulated(random.Random(name), 500, 4), GUIDELINES[name]

    def patients(**more):
        rows = (patient_or_error(one | more, TODAY.day, retypable=False) for one in given)
        return [one for one in rows if isinstance(one, Patient)]

    plain, dated = patients(), patients(observed_at=TODAY.day.isoformat())
    profile_of = profiler_for(models, guideline).profile_of
    assert len(plain) > 1000
    for one, same in zip(plain, dated, strict=True):
        assert profile_of(one) is profile_of(same), one.given
    assert assess(plain, models, guideline) == assess(dated, models, guideline)


ODD_CELLS = {
    "plain": {},
    "faults": {"patient_id": ["7", "", "é", "#REF!", "n/a"], "fasting_glucose": [88, "x", "<30"]},
    "dates": {"due_date": ["", "", "2026-09-01", "2026-11-20"], "ethnicity": ["a", "b", ""]},
    "born": {"age": ["", "", 31], "birth_date": ["1995-06-01", "1991-06-02", "2008-06-02", ""]},
    "timing": {"glucose": [90, 91, 130, 450, ""], "glucose_timing": ["fasting", "2h", ""]},
    "untimed": {"glucose": [90, 91, 130, 450, ""]},
}


@pytest.mark.parametrize(("kind", "name"), [*zip(ODD_CELLS, cycle(GUIDELINES))])
def test_a_table_in_bulk_is_answered_as_it_is_row_by_row(models, monkeypatch, kind, name):
    monkeypatch.setattr(bulk, "BLOCK_ROWS", 700)
    monkeypatch.setattr(likeness, "BLOCK_ROWS", 300)
    monkeypatch.setattr(as_columns, "DISTINCT_AT_A_TIME", 500)
    rng, guideline = random.Random(kind), GUIDELINES[name]
    odd = ODD_CELLS[kind]
    patients = simulated(rng, 60, 30)
    data = as_table([one | {n: rng.choice(cells) for n, cells in odd.items()} for one in patients])
    mapping = Mapping.of(column=stated(data), require=["height"] if kind == "faults" else [])

    table = read_patients(data, mapping, models, TODAY)
    rows = table.rows()
    answers = iter(assess([one for one in rows if isinstance(one, Patient)], models, guideline))
    results = [next(answers) if isinstance(one, Patient) else one for one in rows]
    expected = output.to_csv(table, results, as_option)

    again = read_patients(data, mapping, models, TODAY)
    blocks = bulk.answer_table(again, models, guideline)
    frames = [output.results_frame(again, *block) for block in blocks]
    written = output.csv_header(again) + b"".join(map(output.as_csv, frames))
    assert len(rows) > 300
    assert written.splitlines() == expected.splitlines()
    assert again.report == table.report


NOW = datetime.combine(TODAY.day, time(12), UTC)
CLOCK, ORIGIN = Clock(ZoneInfo("UTC"), lambda: NOW), Origin(SYSTEM, "batch")
ODD_VALUES = {
    "patient_id": ["7", 'a"\\é', "", 7, None],
    "age": [True, "30", None, 30.0, [30], -1],
    "pregnant": [1, 0, None],
    "parity": [1.0, 1.5],
    "weight": [{"value": 150, "unit": "lb"}, {"value": 70}],
    "gestational_weeks": [{"value": 170, "unit": "d"}],
    "hba1c": [{"value": 48, "unit": "mmol/mol"}, {"value": 6.5, "unit": "%"}, 48],
    "fasting_glucose": [{"value": 30, "unit": "mg/dL", "comparator": "<"}, 5.1, 92.0, 92],
    "glucose": [90, 130, 450, None, {"value": 11.1, "unit": "mmol/l"}],
    "glucose_timing": ["fasting", None],
    "due_date": ["2026-09-01", None],
    "ethnicity": ["a", "b"],
    "extra": [{"a": 1}, None],
    "extra.a": [1],
    "agee": [None],
}


def assert_columns_agree(make_rows, models, guideline, least):
    """Every cell of the log, but for ids and the order of what was given."""

    def logged(row):
        if not isinstance(row, Entry):
            return str(row)
        id, *cells = row.row
        return [json.loads(c.replace(id, "")) if str(c)[0] == "{" else c for c in cells]

    rows, expected = make_rows(), {}
    for place, row in rows.read(range(len(rows))).items():
        if isinstance(row, Patient):
            [row] = prepare([Selected(row, ORIGIN, guideline)], models, NOW)
        expected[place] = logged(row)
    for _ in ("new", "remembered"):
        again = make_rows()
        found = assess_rows(again, ORIGIN, guideline, models, NOW)
        assert list(found) == list(expected)
        for place, row in found.items():
            assert logged(row) == expected[place]
        ids = [row.id for row in found.values() if isinstance(row, Entry)]
        assert ids == sorted(ids)
        assert not rows.table or rows.table.report == again.table.report
    assert sum(row.patient is None for row in found.values() if isinstance(row, Entry)) >= least


@pytest.mark.parametrize("name", GUIDELINES)
def test_a_list_as_columns_is_answered_as_it_is_row_by_row(models, name):
    rng = random.Random(name)
    patients = [*simulated(rng, 100, 8), {}, 7, None, [{"age": 30}]]
    for patient in rng.sample(patients[:800], 300):
        field = rng.choice([*ODD_VALUES])
        patient[field] = rng.choice(ODD_VALUES[field])
    data = json.dumps(patients).replace("[", '[{"age": 30, "age": 31},', 1).encode()
    rows = partial(ListRows, data, Mapping(), 1000, CLOCK)
    assert_columns_agree(rows, models, GUIDELINES[name], least=200)


@pytest.mark.parametrize(("kind", "name"), [*zip(ODD_CELLS, cycle(GUIDELINES))])
def test_a_table_as_columns_is_answered_as_it_is_row_by_row(models, kind, name):
    rng, odd = random.Random(kind), ODD_CELLS[kind]
    patients = simulated(rng, 60, 10)
    data = as_table([one | {n: rng.choice(cells) for n, cells in odd.items()} for one in patients])
    mapping = Mapping.of(column=stated(data), require=["bmi"] if kind == "faults" else [])
    rows = partial(TableRows, data, mapping, models, 1000, CLOCK)
    assert_columns_agree(rows, models, GUIDELINES[name], least=0 if kind == "timing" else 20)


@pytest.mark.parametrize("name", ["ada", "nice"])
def test_dates_in_columns_are_counted_as_they_are_row_by_row(models, name):
    rng = random.Random(name)
    days_ago = {
        "birth_date": [-2, *range(6570, 6578), *range(12775, 12790), 50_000],
        "due_date": [*range(-290, 60), 400],
        "pregnancy_end_date": [-2, -1, 0, *range(0, 200, 7), 400, 4000],
        "observed_at": [-2, -1, 0, 1, 30, 200],
    }
    patients = simulated(rng, 150, 10)
    for patient in patients:
        for field in ("age", "gestational_weeks", "weeks_postpartum", "pregnant"):
            if rng.random() < 0.7:
                patient.pop(field, None)
        for field, days in days_ago.items():
            if rng.random() < (0.8 if field == "birth_date" else 0.4):
                at = rng.choice(["", "", "T23:30:00-05:00"])
                patient[field] = f"{TODAY.day - timedelta(rng.choice(days))}{at}"
    rows = partial(ListRows, json.dumps(patients).encode(), Mapping(), 2000, CLOCK)
    assert_columns_agree(rows, models, GUIDELINES[name], least=400)


def test_what_is_remembered_holds_on_another_day_and_with_no_model(models):
    patients = simulated(random.Random(0), 30, 4)
    for patient in patients[::2]:
        patient["observed_at"] = f"{TODAY.day + timedelta(1)}T23:30:00Z"
    data = json.dumps(patients).encode()
    for active in (models, Models(None, None)):
        for days, zone in ((0, "UTC"), (0, "Asia/Tokyo"), (1, "UTC"), (-1, "UTC")):
            clock = Clock(ZoneInfo(zone), partial(NOW.__add__, timedelta(days)))
            rows = partial(ListRows, data, Mapping(), 1000, clock)
            assert_columns_agree(rows, active, GUIDELINES["ada"], least=10)


def test_a_retry_on_another_day_never_gives_a_row_the_answer_of_another(site):
    """The zones are 26 hours apart, so a date can be in the future in only one of them."""
    east, west = (site.serve(time_zone=zone) for zone in ("Etc/GMT-14", "Etc/GMT+12"))
    day = datetime.now(ZoneInfo("Etc/GMT-14")).date() + timedelta(1)
    due = datetime.now(ZoneInfo("Etc/GMT+12")).date() - timedelta(weeks=5)
    east_only = {"age": 50, "observed_at": str(day)}
    west_only = {"age": 40, "due_date": str(due), "pregnant": True}
    key, dated = east.client.key, ([east_only], [east_only, west_only])
    for number, (rows, others, servers) in enumerate(
        product(dated, (1, 60), permutations((east, west)))
    ):
        send = {"json": rows + [{"age": 30}] * others, "headers": {"Idempotency-Key": str(number)}}
        first, again, same = (
            one.with_key(key).post("/predict/batch", **send) for one in (*servers, servers[0])
        )
        assert (first.status_code, again.status_code) == (200, 422)
        assert "use a new key" in again.json()["detail"]
        assert same.json() == first.json()


def test_a_retry_is_refused_if_fewer_rows_passed_before_an_upgrade(site):
    client, send = (
        site.serve().client,
        {"json": [{"age": 30}] * 2, "headers": {"Idempotency-Key": "a"}},
    )
    first = client.post("/predict/batch", **send).json()["results"]
    with site.database.write() as connection:
        connection.execute(retries.update().values(prediction_ids=[first[1]["id"]]))
    assert client.post("/predict/batch", **send).status_code == 409


def memory_of(work):
    """In bytes: what is still held afterwards, and the most that was held."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


UNREPEATED = {
    "unrounded": lambda rng: {name: rng.uniform(70, 90) for name in ("age", "waist", "weight")},
    "impossible": lambda rng: {name: rng.uniform(6000, 7000) for name in NUMBERS},
    "times": lambda rng: {"observed_at": f"{NOW - timedelta(rng.uniform(1, 2000))}"},
    "long": lambda rng: {"sex": f"{rng.random()}" * 500},
}


@pytest.mark.parametrize("kind", UNREPEATED)
def test_values_that_never_repeat_take_little_memory_as_columns(models, kind):
    rng = random.Random(kind)
    data = json.dumps([UNREPEATED[kind](rng) for _ in range(600)]).encode()
    rows = ListRows(data, Mapping(), 600, CLOCK)
    grouper = likeness.RowGrouper(models, GUIDELINES["ada"])
    kept, most = memory_of(lambda: grouper.groups_of(rows.columns(), *rows.today))
    assert kept < 1_000_000
    assert most < 1_500_000 + 4 * len(data)


def test_a_table_of_unrounded_values_is_grouped_a_part_at_a_time(models, monkeypatch):
    monkeypatch.setattr(as_columns, "DISTINCT_AT_A_TIME", 1000)
    rng = random.Random(0)
    data = as_table([UNREPEATED["unrounded"](rng) for _ in range(1001)])
    table = read_patients(data, Mapping.of(column=stated(data)), models, TODAY)
    parts = list(as_columns.parts_of(table))
    assert [row for part in parts for row in part] == [*range(1001)]
    for part in parts:
        _, most = memory_of(partial(as_columns.columns_of, table, part, with_ids=False))
        assert most < 500_000


def test_rows_that_are_each_like_no_other_are_read_only_once(models):
    rng, flags = random.Random(0), [name for name in FLAGS if name != "pregnant"]
    patients = [{name: rng.random() < 0.5 for name in flags} for _ in range(3000)]
    rows = ListRows(json.dumps(patients).encode(), Mapping(), 3000, CLOCK)
    found = assess_rows(rows, ORIGIN, GUIDELINES["ada"], models, NOW)
    assert [entry.patient.given for entry in found.values()] == patients


def test_a_table_a_batch_and_single_requests_agree(server):
    def bare(answer):
        return {name: one for name, one in answer.items() if name not in ("id", "created_at")}

    replies = [
        (one, server.client.post("/predict", json=one))
        for one in simulated(random.Random(0), 40, 4)
    ]
    patients = [one for one, reply in replies if reply.is_success]
    singly = [bare(reply.json()) for _, reply in replies if reply.is_success]
    assert len(singly) > 60
    data = as_table(patients)
    for sent in ({"json": patients}, {"files": {"file": data}, "params": {"column": stated(data)}}):
        reply = server.client.post("/predict/batch", **sent).json()
        assert list(map(bare, reply["results"])) == singly
