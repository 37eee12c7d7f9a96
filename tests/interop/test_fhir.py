"""$assess, through a real server."""

import copy
import json
import random
from uuid import uuid4

import pytest
from fhir.resources.R4B import get_fhir_model_class

from gravida.interop.fhir.chart import MAX_NESTING, MAX_RESOURCES
from tests.interop.records import (
    ASSESS,
    LOINC,
    SERVICE,
    SNOMED,
    ago,
    bundle,
    call,
    coded,
    condition,
    long_record,
    observation,
    outcome,
    pregnancy_status,
    pressure,
    quantity,
    relative,
    resource_of,
    searchset,
    weeks,
    woman,
)


def logged(server, body, **query):
    """The log's entry for a Bundle, with the reply."""
    response = server.client.post(ASSESS, json=body, params={"record": False} | query)
    assert response.status_code == 200, response.text
    assert response.headers["content-type"] == "application/fhir+json"
    id = response.json()["identifier"]["value"].removeprefix("urn:uuid:")
    return server.client.get(f"/predictions/{id}").json() | {"reply": response.json()}


def inputs(server, *resources):
    given = logged(server, bundle(woman(), *resources))["inputs"]
    return {name: given[name] for name in given.keys() - {"patient_id", "sex", "age"}}


def refusal(response):
    assert response.headers["content-type"] == "application/fhir+json"
    [issue] = response.json()["issue"]
    assert issue["severity"] == "error"
    return response.status_code, issue["code"]


def test_the_risk_is_a_percentage_with_a_period_and_the_finding_is_an_observation(server):
    fasting = observation("1558-6", 85)
    entry = logged(server, bundle(woman(), weeks(26), fasting))
    risk, finding = (resource_of(entry["reply"], k) for k in ("RiskAssessment", "Observation"))
    [prediction] = risk["prediction"]
    assert prediction["probabilityDecimal"] == pytest.approx(100 * entry["risk"]["probability"])
    assert prediction["rationale"].startswith(f"{prediction['probabilityDecimal']:.1f}%")
    assert prediction["whenPeriod"] == {"start": ago(0), "end": ago(0)}
    assert risk["subject"] == finding["subject"] == {"reference": "Patient/ana"}
    assert {"reference": f"Observation/{fasting['id']}"} in risk["basis"]
    assert finding["valueCodeableConcept"]["coding"][0]["code"] == "incomplete"
    assert (entry["source"], entry["action"], risk["mitigation"]) == (
        "fhir",
        "ogtt",
        entry["next_step"],
    )


def test_a_superseded_risk_is_left_out(server):
    reply = logged(server, bundle(woman(), weeks(26), observation("1552-9", 99)))["reply"]
    assert "prediction" not in resource_of(reply, "RiskAssessment")
    assert "in 100" not in json.dumps(reply)


def test_a_threshold_is_compared_in_the_unit_sent(server):
    for value, finding in ((5.1, "gestational_diabetes"), (5.0, "incomplete")):
        entry = logged(server, bundle(woman(), weeks(26), observation("14996-3", value, "mmol/L")))
        assert entry["diagnosis"]["finding"] == finding


def test_hba1c_in_mmol_per_mol_is_not_taken_for_a_percentage(server):
    entry = logged(server, bundle(woman(), observation("59261-8", 48, "mmol/mol")))
    assert entry["diagnosis"]["finding"] == "diabetes"
    assert inputs(server, observation("59261-8", 6.9, "%")) == {}


@pytest.mark.parametrize(
    ("sent", "weight"),
    [
        ({"value": 150, "unit": "lbs"}, {"value": 150, "unit": "lb"}),
        (quantity(150, "[lb_av]") | {"unit": "pounds or so"}, {"value": 150, "unit": "lb"}),
        ({"value": 70, "unit": "kg", "system": SNOMED, "code": "258683005"}, 70),
        (quantity(70, "kg{body}"), 70),
        (quantity(11, "[stone_av]") | {"unit": "kg"}, None),
        ({"value": 70}, None),
        (quantity("70", "kg"), None),
        (quantity(70, "kg", comparator=">"), None),
    ],
)
def test_a_unit_is_read_from_its_code_or_its_words_and_else_reported(server, sent, weight):
    weighed = observation("29463-7", valueQuantity=sent)
    entry = logged(server, bundle(woman(), weighed))
    assert entry["inputs"].get("weight") == weight
    assert (weighed["id"] in json.dumps(resource_of(entry["reply"], "OperationOutcome"))) == (
        weight is None
    )


@pytest.mark.parametrize("panel", ["85354-9", "55284-4", "35094-2"])
def test_pressures_are_found_by_component_code_under_any_panel(server, panel):
    assert inputs(server, pressure(120, 70, panel)) == {"systolic_bp": 120, "diastolic_bp": 70}


def test_an_outcome_in_a_search_is_no_result(server):
    body = searchset(outcome("warning"), woman(), observation("4548-4", 5.2, "%"))
    assert logged(server, body)["diagnosis"]["finding"] == "normal"


def test_with_no_birth_date_it_says_that_age_is_missing(server):
    entry = logged(server, bundle(woman(birthDate=None), observation("1558-6", 130)))
    risk = resource_of(entry["reply"], "RiskAssessment")
    assert "prediction" not in risk
    assert "age is missing" in risk["note"][0]["text"]
    assert entry["diagnosis"]["finding"] == "diabetes"


@pytest.mark.parametrize(
    ("born", "age"), [("1990-06-15", 29), ("1990-06-14", 30), ("1990", 29), ("1990-05", 30)]
)
def test_age_is_counted_at_the_date_asked_for(server, born, age):
    entry = logged(server, bundle(woman(birthDate=born)), **{"as-of": "2020-06-14"})
    assert entry["inputs"]["age"] == age


def timed(**time):
    return observation("4548-4", 5.2, "%", effectiveDateTime=None, **time)


@pytest.mark.parametrize(
    ("resource", "expected"),
    [
        (observation("2345-7 1558-6", 90), {"fasting_glucose": 90}),
        (observation("1558-6 1518-0", 90), {}),
        (observation("29463-7 8339-4", 30, "kg"), {}),
        (observation("1555-2", 90), {}),
        (observation("11977-6", 2, "{#}"), {}),
        (observation("x", 90) | {"code": coded("http://lab.example", "1558-6")}, {}),
        (observation("29463-7", 30, "kg", focus=[{"display": "fetus"}]), {}),
        (observation("1558-6", 90, subject={"reference": "Device/meter"}), {}),
        (observation("1558-6", 90, modifierExtension=[{"url": "urn:x"}]), {}),
        (observation("1558-6", 90, dataAbsentReason={"text": "haemolysed"}), {}),
        (observation("1558-6", 90, status="unknown"), {}),
        (observation("11996-6", valueInteger=3), {"pregnancies": 3}),
        (observation("11996-6", 3, "{#}"), {"pregnancies": 3}),
        (
            observation("18185-9", days=0, valueString="24+0"),
            {"gestational_weeks": 24, "pregnant": True},
        ),
        (
            observation("49051-6", days=0, valueInteger=26),
            {"gestational_weeks": 26, "pregnant": True},
        ),
        (observation("18185-9", valueInteger=26), {}),
        (pregnancy_status(False), {"pregnant": False}),
        (timed(effectivePeriod={"start": ago(400)}), {}),
        (timed(effectiveInstant=ago(400) + "T08:00:00.123456789Z"), {}),
        (timed(effectiveTiming={"event": [ago(400)]}), {}),
        (timed(issued=ago(400) + "T08:00:00Z"), {}),
        (timed(effectivePeriod={"end": ago(40)[:7]}), {"hba1c": 5.2}),
        (timed(effectiveInstant="last week"), {}),
        (condition("E11.9"), {"known_diabetes": True}),
        (condition("O24.012"), {"known_diabetes": True}),
        (condition("E23.2"), {}),
        (condition("R73.03"), {}),
        (condition("44054006", "resolved"), {}),
        (condition("44054006", verificationStatus=coded("urn:x", "refuted")), {}),
        (condition("44054006", verificationStatus=coded("urn:x", "provisional")), {}),
        (condition("Z86.32"), {"prior_gdm": True}),
        (condition("O24.410", onsetDateTime=ago(9)), {"current_gdm": True, "pregnant": True}),
        (condition("Z3A.28", recordedDate=ago(7)), {"gestational_weeks": 29, "pregnant": True}),
        (condition("Z3A.49", recordedDate=ago(7)), {"pregnant": True}),
        (condition("Z3A.01", recordedDate=ago(7)), {"pregnant": True}),
        (condition("72892002", "resolved"), {"pregnant": False}),
        (condition("Z98.84"), {"bariatric_surgery": True}),
        (condition("Z83.3"), {"family_history": True}),
        (relative(), {"family_history": True}),
        (relative(role="HUSB"), {}),
        (relative("709044004"), {}),
        (relative(status="entered-in-error"), {}),
    ],
)
def test_what_a_resource_gives(server, resource, expected):
    assert inputs(server, resource) == expected


def test_the_load_comes_from_the_order_or_the_report(server):
    order = {"resourceType": "ServiceRequest", "id": "o1", "code": coded(LOINC, "50608-9")}
    draw = observation("20438-8", 150, basedOn=[{"reference": "ServiceRequest/o1"}])
    assert inputs(server, order, draw)["ogtt_load"] == 100
    report = {
        "resourceType": "DiagnosticReport",
        "code": coded(LOINC, "81324-6"),
        "contained": [observation("20438-8", 150, id="one")],
        "result": [{"reference": "#one"}],
    }
    assert inputs(server, report) == {"glucose_1h": 150, "ogtt_load": 75}


def test_draws_of_two_orders_are_not_combined(server):
    draws = [
        observation(code, 120, basedOn=[{"reference": f"ServiceRequest/{order}"}])
        for code, order in (("1507-3", "a"), ("1518-0", "b"))
    ]
    assert len(inputs(server, *draws).keys() & {"glucose_1h", "glucose_2h"}) == 1


def about(subject, url=None, **patient):
    body = bundle(woman(**patient), observation("1558-6", 85, subject=subject))
    body["entry"][0]["fullUrl"] = url
    return body


UUID = "urn:uuid:0c3151bd-1cbf-4d64-b04d-cd9187a4c6e0"
MRN = {"system": "urn:mrn", "value": "77"}


@pytest.mark.parametrize(
    "body",
    [
        about({"reference": "https://ehr.example/r4/Patient/ana/_history/2"}),
        about({"reference": UUID}, UUID),
        about({"reference": "Patient?identifier=urn:mrn|77"}, identifier=[MRN]),
        about({"identifier": MRN}, identifier=[MRN]),
        about(None),
        bundle(observation("1558-6", 85)),
        bundle(woman(), searchset(woman(), observation("1558-6", 85)), type="batch-response"),
        bundle(
            observation("1558-6", 85, id="a"), observation("1558-6", 99, id="a"), type="history"
        ),
        {
            "resourceType": "Parameters",
            "parameter": [
                {"name": "record", "resource": bundle(observation("1558-6", 85, days=500))},
                {"name": "as-of", "valueDate": ago(499)},
            ],
        },
    ],
)
def test_each_way_to_send_her_record_gives_the_same(server, body):
    given = logged(server, body)["inputs"]
    assert (given["patient_id"], given["fasting_glucose"]) == ("ana", 85)


@pytest.mark.parametrize(
    "body",
    [
        bundle(woman(), woman("bea")),
        bundle(woman(), observation("718-7", 13, of="bea")),
        bundle(woman(), relative(of="bea")),
        bundle(woman(), {"resourceType": "Encounter", "subject": {"reference": "Patient/bea"}}),
        bundle(observation("1558-6", 85), observation("1558-6", 85, of="bea")),
        about({"reference": UUID}),
        about({"identifier": MRN | {"value": "78"}}, identifier=[MRN]),
        about({"reference": "https://b.example/Patient/ana"}, "https://a.example/Patient/ana"),
    ],
)
def test_mixed_patients_are_refused(server, body):
    assert refusal(server.client.post(ASSESS, json=body)) == (422, "business-rule")


def test_sex_comes_from_an_extension_before_the_administrative_gender(server):
    url = "http://hl7.org/fhir/us/core/StructureDefinition/us-core-birthsex"
    for gender, code, sex in ((None, "M", "male"), ("male", "F", "female")):
        patient = woman(gender=gender, extension=[{"url": url, "valueCode": code}])
        assert logged(server, bundle(patient))["inputs"]["sex"] == sex


def test_every_error_is_an_operation_outcome(server):
    post, good = server.client.post, bundle(woman())
    nested = good
    for _ in range(MAX_NESTING + 1):
        nested = bundle(nested)
    crowded = bundle(*[{"resourceType": "Basic"}] * MAX_RESOURCES)
    assert refusal(server.anonymous.post(ASSESS, json=good)) == (401, "login")
    assert refusal(post(ASSESS, content=b'{"resourceType": "Bun')) == (400, "structure")
    assert refusal(post(ASSESS, content=b"[" * 5000)) == (400, "structure")
    twice = b'{"resourceType": "Bundle", "entry": [{"resource": {"id": "a", "id": "b"}}]}'
    assert "given twice" in post(ASSESS, content=twice).text
    assert refusal(post(ASSESS, json=woman())) == (422, "invalid")
    assert refusal(post(ASSESS, json=bundle())) == (422, "invalid")
    for query in ({"as-of": "2026-02-30"}, {"asof": "2026-01-01"}, {"guideline": "none"}):
        assert refusal(post(ASSESS, json=good, params=query)) == (422, "invalid")
    assert refusal(post(ASSESS, json=nested)) == (413, "too-long")
    assert refusal(post(ASSESS, json=crowded)) == (413, "too-long")
    assert refusal(server.client.get("/fhir/Patient/ana")) == (404, "not-found")
    assert refusal(server.client.get(ASSESS)) == (405, "not-supported")


def test_a_whole_record_of_several_megabytes_is_answered(server):
    body = bundle(*long_record(5000))
    assert len(json.dumps(body)) > 2_000_000
    assert logged(server, body)["inputs"]["fasting_glucose"] == 88


def test_metadata_is_open_and_leads_to_the_operations_definition(server):
    [rest] = server.anonymous.get("/fhir/metadata").json()["rest"]
    [operation] = rest["resource"][0]["operation"]
    definition = server.client.get(operation["definition"]).json()
    assert (definition["url"], definition["code"]) == (operation["definition"], "assess")


@pytest.fixture(scope="module")
def everything_we_write(server):
    records = [
        long_record(100),
        [woman(), weeks(26), observation("1552-9", 99), observation("4548-4", 99, "%")],
        [woman(), observation("14749-6", valueQuantity=quantity(1.7, "mmol/L", comparator="<"))],
        [woman(), pregnancy_status(False), observation("4548-4", 5.0, "%")],
        [woman(gender="male"), condition("E11")],
        [{"resourceType": "Patient"}],
    ]
    replies = [server.client.post(ASSESS, json=bundle(*record)).json() for record in records]
    assert {reply["resourceType"] for reply in replies} == {"Bundle"}
    hook = call(woman("ordered"), weeks(26, of="ordered"))
    [card] = server.client.post(SERVICE, json=hook).json()["cards"]
    return [
        *replies,
        *(entry["resource"] for reply in replies for entry in reply["entry"]),
        card["suggestions"][0]["actions"][0]["resource"],
        server.client.get("/fhir/metadata").json(),
        server.client.get("/fhir/OperationDefinition/assess").json(),
        server.anonymous.post(ASSESS).json(),
    ]


def places(node):
    """Each container in a JSON document, with each of its keys."""
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def test_fhir_resources_accepts_our_fhir_and_nothing_in_it_is_empty(everything_we_write):
    for resource in everything_we_write:
        get_fhir_model_class(resource["resourceType"]).model_validate(resource)
        assert all(node[key] not in (None, "", [], {}) for node, key in places(resource))


def test_medplum_accepts_our_fhir_and_refuses_a_planted_fault(everything_we_write, run_node):
    planted = copy.deepcopy(resource_of(everything_we_write[0], "RiskAssessment"))
    planted["prediction"][0]["probabilityDecimal"] = 150
    *ours, caught = run_node("validate.js", [*everything_we_write, planted])
    assert ours == [[]] * len(everything_we_write)
    assert caught


JUNK = [None, True, -1, 1e308, 10**30, "", "\0", "0000", "0001-01-01T00:00:00+14:00", "x" * 500]
JUNK += ["9999-12-31T23:59:59-12:00", [], {}, [[]], [{}], {"coding": 1}, "Bundle", "Patient"]


@pytest.mark.parametrize("rounds", [150, pytest.param(2000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("path", [ASSESS, SERVICE, f"{SERVICE}/feedback"])
def test_mutated_and_truncated_requests_are_answered_or_refused(server, path, rounds):
    record = [weeks(26), pressure(120, 70), observation("1507-3", 190), pregnancy_status(True)]
    record += [observation("11778-8", valueDateTime=ago(-90)), relative()]
    record += [
        condition("72892002", "resolved", onsetDateTime=ago(900), abatementDateTime=ago(700))
    ]
    item = {"card": "c", "outcome": "overridden", "outcomeTimestamp": "2026-01-01T00:00:00Z"}
    whole = {
        ASSESS: bundle(woman(), *record),
        SERVICE: call(woman(), *record),
    }.get(path) or {"feedback": [item | {"overrideReason": {"reason": {"code": "x"}}}]}
    draw, statuses = random.Random(rounds), set()
    for _ in range(rounds):
        body = copy.deepcopy(whole)
        every = list(places(body))
        for node, key in draw.sample(every, draw.randint(1, min(6, len(every) // 4))):
            other, its = draw.choice(every)
            node[key] = copy.deepcopy(draw.choice([*JUNK, other[its]]))
        sent = json.dumps(body)
        cut = draw.randrange(len(sent)) if draw.random() < 0.05 else None
        response = server.client.post(path, content=sent[:cut])
        assert response.status_code < 500, sent
        statuses.add(response.status_code)
    assert {200, 400} <= statuses


@pytest.mark.parametrize(
    ("ending", "pregnant"),
    [
        (condition("Z37.0", recordedDate=ago(42)), False),
        (condition("O82", "resolved", onsetDateTime=ago(42)), False),
        (condition("O03.9", onsetDateTime=ago(100)), False),
        (condition("O03.9", recordedDate=ago(100)), True),
        (condition("O80", onsetDateTime=ago(700)), True),
    ],
)
def test_a_birth_or_a_miscarriage_ends_the_pregnancy(server, ending, pregnant):
    assert inputs(server, weeks(20, days=120), ending)["pregnant"] is pregnant


def test_the_last_correction_stands(server):
    corrections = [
        observation("1518-0", value, days=3, status="corrected", issued=f"{ago(days)}T12:00:00Z")
        for value, days in ((160, 2), (130, 1))
    ]
    for order in (corrections, corrections[::-1]):
        assert inputs(server, *order)["glucose_2h"] == 130


def read_in_turn(server, *resources):
    """The inputs of a new woman, once each of these has come in a Bundle of its own."""
    her = uuid4().hex
    for sent in (*([one] for one in resources), []):
        body = json.dumps(bundle(woman(), *sent)).replace('ana"', f'{her}"')
        entry = logged(server, json.loads(body), record=True)
    return entry["inputs"] | {"patient_id": None}


def report(id, *contained):
    return {"resourceType": "DiagnosticReport", "id": id, "contained": contained}


PROCEDURE = {"resourceType": "Procedure", "status": "completed", "performedDateTime": ago(1)}
STEROID = {
    "resourceType": "MedicationAdministration",
    "status": "completed",
    "medicationCodeableConcept": coded("http://www.whocc.no/atc", "H02AB01"),
    "effectiveDateTime": ago(1),
}


@pytest.mark.parametrize(
    "resource",
    [
        PROCEDURE | {"code": coded(SNOMED, "11466000")},
        PROCEDURE | {"code": coded(SNOMED, "430715008")},
        STEROID,
        relative(),
        condition("Z3A.30", onsetDateTime=ago(1)),
        report("one", observation("1558-6", 140)),
    ],
    ids=["birth", "bariatric surgery", "steroid", "relative", "gestation", "report"],
)
def test_what_is_sent_again_as_entered_in_error_leaves_her_record(server, resource):
    status = {"status": "entered-in-error", "verificationStatus": coded("x", "entered-in-error")}
    sent = weeks(26, days=5), resource | {"id": "one"}
    without = read_in_turn(server, sent[0])
    assert read_in_turn(server, *sent) != without
    assert read_in_turn(server, *sent, sent[1] | status) == without


@pytest.mark.parametrize(
    ("first", "then"),
    [
        (condition("E11.9"), condition("O24.410")),
        (condition("E11.9"), condition("Z83.3")),
        (condition("E11.9"), condition("E11.9", verificationStatus=coded("x", "provisional"))),
        (condition("O24.410"), condition("O24.410", verificationStatus=coded("x", "unconfirmed"))),
        (condition("E11.9"), condition("R73.03", verificationStatus=coded("x", "refuted"))),
        (condition("E11.9"), condition("R73.03")),
        (condition("E11.9"), condition("E11.A")),
        (condition("44054006"), condition("714628002")),
        (condition("O24.410"), condition("O99.810")),
        (condition("E28.2"), condition("J45", verificationStatus=coded("x", "entered-in-error"))),
        (STEROID, STEROID | {"status": "not-done"}),
        (STEROID | {"status": "not-done"}, STEROID),
    ],
)
def test_a_later_version_takes_back_what_it_no_longer_says(server, first, then):
    dating, first, then = weeks(26, days=5), first | {"id": "one"}, then | {"id": "one"}
    assert read_in_turn(server, dating, first, then) == read_in_turn(server, dating, then)


@pytest.mark.parametrize(
    ("first", "then"),
    [
        (condition("E11.9", id="one"), condition("R73.03", id="other")),
        (condition("E11.9", id=None), condition("R73.03", id=None)),
        (condition("E11.9", id="one"), condition("", id="one") | {"code": {"text": "Type 2"}}),
        (condition("E11.9", id="one"), condition("Z79.4", id="one")),
        (condition("44054006", id="one"), condition("7146280029", id="one")),
        (condition("O24.410", id="one"), condition("R73.03", id="one")),
    ],
)
def test_a_diagnosis_stays_unless_a_later_version_denies_it(server, first, then):
    assert read_in_turn(server, first, then) == read_in_turn(server, first)


def deletion(name, *older):
    entries = [{"request": {"method": "DELETE", "url": name}}, *({"resource": o} for o in older)]
    return bundle(type="history", entry=entries)


@pytest.mark.parametrize(
    "resource",
    [
        condition("E11.9"),
        observation("1558-6", 140),
        pressure(150, 95),
        STEROID,
        report("one", observation("1558-6", 140)),
    ],
)
def test_what_is_deleted_leaves_her_record_until_it_is_sent_again(server, resource):
    sent, kind = (weeks(26, days=5), resource | {"id": "one"}), resource["resourceType"]
    deleted = deletion(f"{kind}/one/_history/2", sent[1])
    assert read_in_turn(server, *sent, deleted, deleted) == read_in_turn(server, sent[0])
    held = read_in_turn(server, *sent)
    assert read_in_turn(server, *sent, deletion(f"{kind}/two")) == held
    assert read_in_turn(server, *sent, deleted, sent[1]) == held


def test_a_corrected_code_stands_whenever_the_original_comes(server):
    original = observation("1558-6", 140, id="one")
    corrected = observation("2345-7", 140, id="one", status="corrected")
    alone = read_in_turn(server, corrected)
    assert read_in_turn(server, corrected, original) == alone
    assert read_in_turn(server, original, corrected, original) == alone


def test_the_id_of_a_contained_result_names_nothing_in_another_report(server):
    first = report("a", observation("4548-4", 5.4, "%", id="1"))
    second = report("b", observation("4548-4", 5, "%", 9, id="1", status="corrected"))
    assert read_in_turn(server, first, second)["hba1c"] == 5.4


GLUCOSE = observation("2345-7", 520)
[CODING] = GLUCOSE["code"]["coding"]


@pytest.mark.parametrize(
    "entry",
    [
        GLUCOSE,
        *({"resource": GLUCOSE | {"resourceType": kind}} for kind in (None, "observation")),
        *(
            {"resource": GLUCOSE | {"code": code}}
            for code in (None, "2345-7", CODING, {"coding": CODING}, [{"coding": [CODING]}])
        ),
        *({"resource": GLUCOSE | {"code": {"coding": empty}}} for empty in ([], [{}], [7])),
    ],
)
def test_a_result_with_no_readable_type_or_code_is_not_passed_over_in_silence(server, entry):
    body = bundle(woman())
    assert "results_unknown" not in str(logged(server, body)["notices"])
    body["entry"].append(entry)
    answer = logged(server, body)
    assert "results_unknown" in [notice["code"] for notice in answer["notices"]]
    assert answer["severity"] != "none"


def test_a_page_that_was_not_sent_is_named(server):
    def codes(body):
        return [notice["code"] for notice in logged(server, body)["notices"]]

    url = "https://ehr.example.org/r4/Observation?page=2"
    first = searchset(woman(), weeks(26), link=[{"relation": "next", "url": url}])
    second = searchset(observation("1558-6", 88), link=[{"relation": "self", "url": url}])
    assert "results_partial" in codes(first)
    assert "results_partial" not in codes(bundle(first, second))
