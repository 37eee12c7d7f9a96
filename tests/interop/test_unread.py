"""A glucose that cannot be used is named, and is critical if its value or its flag is."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gravida.clinical.unread import read_number
from tests.interop.hl7.lab import FASTING, RANDOM, WEEKS, Lab, message, obr, obx, pid, rows, unique
from tests.interop.records import (
    ASSESS,
    LOINC,
    SERVICE,
    answer_to,
    bundle,
    call,
    coded,
    observation,
    of_new_woman,
    quantity,
    weeks,
    woman,
)

FLAGS = "http://terminology.hl7.org/CodeSystem/v3-ObservationInterpretation"


def flagged(flag):
    return {"interpretation": [coded(FLAGS, flag)]}


def named(name, value=None, unit="mg/dL", code="X1", system="urn:lab", **more):
    concept = {"coding": [{"system": system, "code": code, "display": name}]}
    return observation(code, value, unit, **more) | {"code": concept}


def notices(answer):
    return {notice["code"]: notice["text"] for notice in answer["notices"]}


CRITICAL = {
    "meter, low": observation("41653-7", 38),
    "meter, in mmol/L": observation("14743-9", 25, "mmol/L"),
    "arterial": observation("41651-1", 450),
    "after a meal": observation("14761-1", 26, "mmol/L"),
    "unknown code": named("Glucose, serum", 456, code="70551", system=LOINC),
    "local code": named("POC BG", 2.1, "mmol/L"),
    "LOINC under no system": named(None, 456, code="2345-7", system=None),
    "with insulin in its name": named("Glucose during labour, before insulin", 456),
    "German": named("Blutzucker", 30),
    "in g/L": named("Glycémie", 4.6, "g/L"),
    "no code at all": observation("1", 500) | {"code": {"text": "Random blood sugar"}},
    "bound as text": observation("2345-7", valueString=">600 mg/dL"),
    "bound in words": observation("2345-7", valueString="less than 1.1 mmol/L"),
    "text with a remark": observation("2345-7", valueString="612 mg/dL (repeated)"),
    "text with no unit": observation("2345-7", valueString=">600"),
    "text with a flag": observation("2345-7", valueString="450 CH"),
    "text in stars": observation("2345-7", valueString="**450**"),
    "bound as a plus": observation("2345-7", valueString="600+"),
    "bound left escaped": observation("2345-7", valueString="&gt;600"),
    "a laboratory's own flag": observation("2345-7", valueString="see note", **flagged("H*")),
    "SNOMED CT alone": named(None, 25, "mmol/L", "434912009", "http://snomed.info/sct"),
    "number in quotes": observation("2345-7", "456"),
    "open range": observation("2345-7", valueRange={"low": {"value": 600, "unit": "mg/dL"}}),
    "a meter's HI": observation("41653-7", valueCodeableConcept={"text": "HI"}),
    "flag and no value": observation("2345-7", **flagged("HH")),
    "flag and words": observation("2345-7", valueString="see note", **flagged("LL")),
    "flag as text": observation("2345-7", interpretation=[{"text": "Panic high"}]),
    "flag on a usable value": observation("2345-7", 58, **flagged("LL")),
    "flag and a name that tells nothing": named("Analyte 7", 31, "mmol/L", **flagged("AA")),
    "component": observation("24323-8", component=[named("GLU", 700)]),
    "component in no list": observation("24323-8", component=observation("2345-7", 700)),
    "a name in place of its code": observation("1", 500) | {"code": "Glucose"},
    "a decimal": observation("2345-7", valueDecimal=520.0),
    "quantity as text": observation("2345-7", valueQuantity="38 mg/dL"),
    "quantity in a list": observation("2345-7", valueQuantity=[quantity(38, "mg/dL")]),
}


@pytest.mark.parametrize("resource", CRITICAL.values(), ids=CRITICAL)
def test_a_critical_glucose_is_critical_however_it_comes(server, resource):
    answer = answer_to(server, woman(), weeks(26), resource)
    assert (answer["severity"], answer["action"]) == ("critical", "same_day_review")
    [card] = server.client.post(SERVICE, json=of_new_woman(call(woman(), resource))).json()["cards"]
    assert card["indicator"] == "critical"


@pytest.mark.parametrize(
    ("code", "value", "unit", "severity"),
    [
        ("2345-7", 520, "mg/dL", "critical"),
        ("1558-6", 140, "mg/dL", "warning"),
        ("4548-4", 9, "%", "warning"),
        ("1558-6", 80, "mg/dL", "info"),
    ],
)
def test_a_result_with_a_malformed_code_is_not_used_but_is_as_grave(
    server, code, value, unit, severity
):
    coding = {"system": LOINC, "code": code}
    for malformed in (
        code,
        coding,
        [{"coding": [coding]}],
        {"coding": coding},
        {"coding": [code]},
        {"coding": [{"code": code}]},
        coded("LOINC", code),
        coded(LOINC, f"{code} "),
    ):
        answer = answer_to(server, woman(), observation(code, value, unit) | {"code": malformed})
        assert (answer["severity"], answer["diagnosis"]["evidence"]) == (severity, []), malformed


OTHERS = {
    "potassium": named("Potassium", 6.9, "mmol/L", **flagged("HH")),
    "potassium by LOINC alone": observation("2823-3", 2.1, "mmol/L", **flagged("LL")),
    "any named LOINC": named("Valproate", 200, code="4086-5", system=LOINC, **flagged("HH")),
    "a blood gas": named("BG K", 2.1, "mmol/L", **flagged("LL")),
    "insulin": named("Insulin 2 h after glucose", 900, "pmol/L", **flagged("HH")),
    "another unit": named("Analyte 7", 9, "10*9/L", **flagged("LL")),
    "unflagged": named("Analyte 7", 900),
    "not critical": named("Analyte 7", 900, interpretation=[{"text": "Non-critical"}]),
    "urine": named("Glucose, urine", 1000, **flagged("HH")),
    "urine by its specimen": named("Glucose", 1000, specimen={"display": "Urine"}),
    "urine by a LOINC under no system": named("Glucose", 1000, code="1555-2", system=None),
    "dipstick": named("Glucose", valueString="Negative"),
    "spinal fluid": named("CSF glucose", 20),
    "enzyme": named("Glucose-6-phosphate dehydrogenase", 2, "U/g"),
    "estimated mean": named("Estimated average glucose", 420),
    "the dose": named("Glucose given", 50, "g"),
    "a panel": named("Glucose tolerance panel"),
    "withdrawn": named("Glucose", 456, status="entered-in-error"),
    "long ago": named("Glucose", 456, days=200),
}


@pytest.mark.parametrize("resource", OTHERS.values(), ids=OTHERS)
def test_another_test_is_not_taken_for_a_glucose(server, resource):
    assert answer_to(server, woman(), resource)["notices"] == answer_to(server, woman())["notices"]


def test_each_result_that_is_not_read_is_named_and_none_is_used(server):
    sent = named("Glucose, fasting", 130), named("Glucose 2 h", 150), named("HbA1c", 5.1, "%")
    answer = answer_to(server, woman(), *sent)
    told = [one["text"] for one in answer["notices"] if one["code"] == "result_not_read"]
    assert sorted(text.partition(" on ")[0] for text in told) == [
        "The glucose “Glucose 2 h” of 150 mg/dL",
        "The glucose “Glucose, fasting” of 130 mg/dL",
        "The result “HbA1c” of 5.1 %",
    ]
    assert (answer["diagnosis"]["evidence"], answer["severity"]) == ([], "info")


@pytest.mark.parametrize(
    ("resource", "code"),
    [
        (named("Glucose", 250), "diabetes_range_not_used"),
        (named("Hemoglobin A1c", 9.1, "%", **flagged("HH")), "diabetes_range_not_used"),
        (observation("59261-8", 8.5, "mmol/mol"), "hba1c_unit_doubtful"),
        (observation("4548-4", 17.9, "mmol/mol"), "hba1c_unit_doubtful"),
    ],
)
def test_a_doubtful_result_is_a_warning_and_never_normal(server, resource, code):
    answer = answer_to(server, woman(), resource)
    assert code in notices(answer)
    assert (answer["severity"], answer["diagnosis"]["evidence"]) == ("warning", [])


def test_an_old_critical_result_yields_to_a_later_one_that_was_read(server):
    old = named("Glucose", 456, days=30)
    assert answer_to(server, woman(), old)["severity"] == "critical"
    assert answer_to(server, woman(), old, observation("1558-6", 85))["severity"] != "critical"


@pytest.mark.parametrize(
    ("first", "then"),
    [
        (named("Glucose", 500), named("Glucose", status="entered-in-error")),
        (named("X", 500, **flagged("HH")), named("X", 500, status="cancelled")),
        (named("X", 500, **flagged("HH")), named("X", 100, status="corrected")),
    ],
)
def test_a_later_version_takes_back_a_critical_result_that_was_not_read(server, first, then):
    her = unique()
    for version, is_critical in ((first, True), (then, False)):
        resource = version | {"id": "one", "subject": {"reference": f"Patient/{her}"}}
        reply = server.integration.post(ASSESS, json=bundle(woman(her), resource))
        assert ("same_day_review" in reply.text, '"Task"' in reply.text) == (is_critical,) * 2


def test_the_prefetch_asks_for_meters_and_for_past_diagnoses(server):
    [service] = server.client.get("/cds-services").json()["services"]
    assert {"41653-7", "14743-9"} <= set(service["prefetch"]["observations"].split(","))
    assert "resolved" in service["prefetch"]["conditions"].partition("clinical-status=")[2]


@pytest.mark.parametrize("text", ["2 tubes clotted", "2 hours late", "2+", "3 lost"])
def test_a_number_among_other_words_is_no_result(text):
    assert read_number(text, "random_glucose") is None


@given(st.integers(1, 2000), st.sampled_from(["", ">", "GT ", "≥ "]), st.sampled_from(["", " "]))
def test_a_number_in_text_keeps_its_value_and_its_unit(value, comparator, gap):
    number = read_number(f"{comparator}{value}{gap}mg/dl", "random_glucose")
    assert (number.value, bool(number.comparator)) == (value, bool(comparator))
    assert (number.unit, number.exact) == ("mg/dl", True)


def awaiting_review(server):
    ids, query = [], {}
    while True:
        page = server.clinician.get("/hl7/readings", params=query).json()
        ids += [reading["id"] for reading in page["items"]]
        if not page["next_cursor"]:
            return ids
        query = {"cursor": page["next_cursor"]}


def flagged_obx(code, value, flag, unit="mg/dL", status="F"):
    return f"OBX|1|ST|{code}||{value}|{unit}||{flag}|||{status}"


@pytest.mark.parametrize(
    "result",
    [
        flagged_obx(RANDOM, "GT 600", "HH"),
        flagged_obx(RANDOM, "see comment", "LL"),
        flagged_obx(RANDOM, "", "A~HH"),
        flagged_obx("GLU^Glucose^L", "see comment", "HH"),
        flagged_obx("GLU^Glucose^L", 456, ""),
        flagged_obx("2H^2 hour^L", 456, ""),
        flagged_obx("X17^^L", 1.2, "LL^Critical low^HL70078", "mmol/L"),
        obx(RANDOM, "4\r40"),
    ],
)
def test_a_critical_result_from_a_laboratory_reaches_review(server, result):
    lab = Lab(server)
    reading = lab.send(result)
    [answer] = lab.logged()
    assert (answer["severity"], rows(reading)["PREDICTION"][0]) == ("critical", answer["id"])
    assert answer["id"] in awaiting_review(server)


@pytest.mark.parametrize(
    "result", [flagged_obx("K^Kalium^L", 7.2, "HH", "mmol/l"), obx("GLU^Glucose^L", 90)]
)
def test_any_other_unmapped_result_only_waits_for_its_code(server, result):
    lab = Lab(server)
    lab.send(result)
    assert lab.logged() == []


def test_a_reading_names_the_unmapped_glucose_beside_those_that_it_reads(server):
    lab = Lab(server)
    lab.send(obx(WEEKS, 26, "wk"), obx(FASTING, 95), obx("G2^Glucose 2 h^L", 160))
    assert "“Glucose 2 h” of 160 mg/dL" in notices(lab.logged()[-1])["result_not_read"]


def test_a_correction_takes_back_a_critical_flag(server):
    lab = Lab(server)
    lab.send(flagged_obx("X17^^L", 600, "HH"))
    lab.send(flagged_obx("X17^^L", 100, "N", status="C"))
    critical = lab.logged()[0]
    assert critical["severity"] == "critical"
    assert critical["id"] not in awaiting_review(server)


@pytest.mark.parametrize("field", ["random_glucose", "ignore"])
def test_mapping_its_code_replaces_the_reading_of_a_critical_result(server, field):
    lab = Lab(server)
    lab.send(flagged_obx("X17^^L", 600, "HH"))
    server.admin.post(f"{lab.url}/codes", json={"code": "X17", "field": field}).raise_for_status()
    server.admin.post(f"{lab.url}/reprocess").raise_for_status()
    waiting = awaiting_review(server)
    standing = [answer for answer in lab.logged() if answer["id"] in waiting]
    assert [answer["inputs"].get("random_glucose") for answer in standing] == (
        [] if field == "ignore" else [600]
    )
    assert not any("critical_not_used" in notices(answer) for answer in standing)


def test_a_corrected_result_of_another_test_gets_no_reading(server):
    lab = Lab(server)
    lab.send(flagged_obx("X17^^L", 100, "N", status="C"))
    assert lab.logged() == []


def test_a_glucose_in_a_urinalysis_is_not_hers(server):
    lab = Lab(server)
    order = obr("U1", panel="UA^Urinalysis^L")
    lab.post(message(pid(lab.patient), order, obx("GLU^Glucose^L", 1000), sender=lab.name))
    assert lab.logged() == []


def test_the_shared_examples_are_answered_rightly(server, shared):
    def sent(name):
        return (shared / "faults" / name).read_bytes()

    for name in ("meter-code.json", "unknown-code.json"):
        resources = [entry["resource"] for entry in json.loads(sent(name))["entry"]]
        assert answer_to(server, *resources, day="2026-03-02")["severity"] == "critical"
    [card] = server.client.post(SERVICE, json=json.loads(sent("text-value.json"))).json()["cards"]
    assert card["indicator"] == "critical"
    for name, finding in (("flagged-unread.hl7", "|AA|"), ("oul.hl7", "diabetes^")):
        assert finding in server.client.post("/hl7?reply=oru", content=sent(name)).text
