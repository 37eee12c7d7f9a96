"""SMART's EHR launch, against a simulated EHR."""

import re
from urllib.parse import urlencode
from uuid import uuid4

import pytest

from tests.console.helpers import Person, token_in
from tests.console.test_sessions import ROUTES
from tests.interop.records import SERVICE, call, observation, weeks, woman


@pytest.fixture
def patient(ehr):
    """The id of a new woman at 26 weeks, with a raised fasting glucose in her chart."""
    id = uuid4().hex
    ehr.charts[id] = [woman(id), weeks(26, of=id), observation("1558-6", 99, of=id)]
    return id


@pytest.fixture
def launch(hospital, provider, ehr):
    def launch(patient, http=None, base="r4", **claims):
        http = http or hospital.with_key(None)
        sent = http.get("/smart/launch", params={"iss": f"{ehr.url}/{base}/", "launch": "opaque"})
        claims = {"fhirUser": "Practitioner/lee", "name": None} | claims
        callback = provider.authorize(sent.headers["location"], {"patient": patient}, **claims)
        return http, http.get(callback)

    return launch


def record_in(reply):
    assert reply.status_code == 303, reply.text
    return re.fullmatch(r"/console/records/([\w-]+)", reply.headers["location"])[1]


def newest_answer(server):
    return server.admin.get("/predictions?limit=1").json()["items"][0]


def framers(reply):
    return reply.headers["content-security-policy"].partition("frame-ancestors ")[2]


def test_a_launch_adds_her_chart_to_her_record_and_keeps_no_token(
    hospital, provider, ehr, patient, launch
):
    record = record_in(launch(patient)[1])
    assert (provider.asked["aud"], provider.asked["launch"]) == (f"{ehr.url}/r4", "opaque")
    assert {"launch", "openid", "fhirUser"} < set(provider.asked["scope"].split())
    answer = newest_answer(hospital)
    assert (answer["record_id"], answer["caller"]) == (record, "Lee Chan")
    assert "fasting_glucose" in hospital.integration.get(f"/records/{record}").text
    assert record_in(launch(patient)[1]) == record
    kept = b"".join(path.read_bytes() for path in hospital.site.home.iterdir() if path.is_file())
    assert b"Lee Chan" in kept
    assert not [token for token in provider.tokens if token.encode() in kept]


def test_a_launch_sees_her_and_is_refused_everything_else(hospital, ehr, patient, launch):
    ehr.charts["another"] = [woman("another")]
    other_record = record_in(launch("another")[1])
    other_answer = newest_answer(hospital)["id"]
    nobodys_answer = hospital.client.post("/predict", json={"age": 30}).json()["id"]
    http, _ = launch(patient)
    page = http.get(f"/console/answers/{newest_answer(hospital)['id']}")
    assert page.status_code == 200 and framers(page) == ehr.url
    assert "/console/history" not in page.text
    form = {"token": token_in(page)}
    for method, path in [("GET", "/"), *ROUTES]:
        if path in ("/console/sign-out", "/console/token"):
            continue
        for id in {other_record, other_answer, nobodys_answer} if "/x" in path else {"x"}:
            reply = http.request(method, path.replace("/x", f"/{id}"), data=form)
            assert reply.status_code == 403 and "you can see only her" in reply.text, path
    assert http.get("/predictions").status_code == 401
    [refusal] = hospital.admin.get("/audit?action=access.refused&limit=1").json()["events"]
    assert refusal["actor_id"] == "ehr:North/Practitioner/lee"


def test_a_launch_goes_on_when_her_record_is_merged(hospital, patient, launch):
    http, reply = launch(patient)
    into = hospital.integration.post("/predict", json={"patient_id": uuid4().hex}).json()
    merge = {"into": into["record_id"], "reason": "Registered twice"}
    assert hospital.admin.post(f"/records/{record_in(reply)}/merge", json=merge).is_success
    page = http.get(reply.headers["location"])
    links = re.findall(r'href="(/console/(?!static)[^"]*)"', page.text)
    assert f"/console/answers/{into['id']}" in links and any("/tasks/" in one for one in links)
    assert {http.get(one).status_code for one in links} == {200}


@pytest.mark.parametrize(
    "user",
    [
        None,
        "Patient/ana",
        "RelatedPerson/bo",
        "PractitionerRole/lee",
        "Patient/Practitioner/lee",
        "Practitioner/../Patient/ana",
        "https://another.example/Practitioner/lee",
    ],
)
def test_only_a_practitioner_gets_in(ehr, patient, launch, user):
    ehr.paths.clear()
    http, reply = launch(patient, fhirUser=user)
    assert reply.status_code == 403 and "names as a Practitioner" in reply.text
    assert "gravida_launch_session" not in http.cookies
    assert ehr.paths == ["/r4/.well-known/smart-configuration"]


def test_a_practitioner_may_be_named_in_full(ehr, patient, launch):
    assert record_in(launch(patient, fhirUser=f"{ehr.url}/r4/Practitioner/lee")[1])


@pytest.mark.parametrize(("pkce", "status"), [(["S256"], 303), (["plain"], 403), (None, 403)])
def test_only_an_ehr_that_checks_pkce_may_leave_the_nonce_out(
    provider, patient, launch, pkce, status
):
    provider.discovery = {"code_challenge_methods_supported": pkce}
    reply = launch(patient, nonce=None)[1]
    assert (reply.status_code, "its nonce" in reply.text) == (status, status == 403)
    assert launch(patient, nonce="another")[1].status_code == 403


@pytest.mark.parametrize("fault", [{"nonce": "another"}, {"aud": "gravida"}, {"exp": 1}])
def test_a_launch_with_a_faulty_id_token_is_refused(patient, launch, fault):
    assert launch(patient, **fault)[1].status_code == 403


def test_an_unlisted_ehr_is_refused_and_never_called(hospital, ehr):
    ehr.paths.clear()
    for iss in (f"{ehr.url}/r4-other", f"{ehr.url}/r4/../other", ehr.url, ""):
        reply = hospital.anonymous.get(f"/smart/launch?{urlencode({'iss': iss, 'launch': 'x'})}")
        assert reply.status_code == 403 and "not listed" in reply.text
    assert ehr.paths == []


@pytest.mark.parametrize(
    ("named", "status"), [(None, 403), ("../x", 403), ("gone", 503), ("swapped", 422)]
)
def test_without_her_own_chart_nobody_gets_in(ehr, launch, named, status):
    ehr.charts["swapped"] = [woman("someone-else")]
    http, reply = launch(named)
    assert reply.status_code == status
    assert "gravida_launch_session" not in http.cookies


def test_an_ehr_that_publishes_no_keys_is_told_what_to_set(hospital, provider, ehr):
    provider.discovery = {"issuer": None}
    reply = hospital.anonymous.get("/smart/launch", params={"iss": f"{ehr.url}/r4", "launch": "x"})
    assert reply.status_code == 503 and "must give its issuer" in reply.text


def test_a_launch_and_a_sign_in_each_take_the_others_place(hospital, patient, launch):
    person = Person(hospital, hospital.admin.key)
    assert framers(person.get("/")) == "'none'"
    person.http.follow_redirects = False
    launch(patient, person.http)
    assert person.get("/console/keys").status_code == 403
    person.token = token_in(person.get("/console/sign-in"))
    person.post("/console/sign-in", key=hospital.admin.key)
    assert person.get("/console/keys").status_code == 200


def test_a_launch_that_fails_does_not_leave_the_last_patient_open(hospital, patient, launch):
    http, _ = launch(patient)
    page = f"/console/answers/{newest_answer(hospital)['id']}"
    launch(patient, http, fhirUser="Patient/ana")
    assert http.get(page).status_code == 303


def test_over_https_the_launch_cookie_is_only_for_frames_and_partitioned(hospital, ehr):
    reply = hospital.with_key(None).get(
        "/smart/launch",
        params={"iss": f"{ehr.url}/r4", "launch": "x"},
        headers={"X-Forwarded-Proto": "https"},
    )
    [cookie] = [one for one in reply.headers.get_list("set-cookie") if "gravida_launch=" in one]
    assert {"httponly", "secure", "samesite=none", "partitioned"} < set(cookie.lower().split("; "))


def test_a_listed_ehrs_card_links_to_the_launch(hospital, server, ehr):
    def links(server, fhir_server):
        body = call(woman(), weeks(26), user=uuid4().hex, fhirServer=fhir_server)
        return server.client.post(SERVICE, json=body).json()["cards"][0].get("links")

    [link] = links(hospital, f"{ehr.url}/r4")
    assert (link["type"], link["url"]) == ("smart", f"{hospital.url}/smart/launch")
    assert links(hospital, f"{ehr.url}/other") is None
    assert links(server, f"{ehr.url}/r4") is None


def test_a_chart_that_contradicts_her_record_opens_neither(hospital, ehr, patient, launch):
    hers, _ = launch(patient)
    ehr.charts[patient] = [woman(patient, age=70, gender="male")]
    http, reply = launch(patient)
    assert reply.status_code == 409 and "gravida_launch_session" not in http.cookies
    assert hers.get(f"/console/answers/{newest_answer(hospital)['id']}").status_code == 403


def test_a_launch_and_the_ehrs_cds_calls_reach_one_record(hospital, provider, patient, launch):
    signed = provider.sign(iss="north", aud="north", jti=uuid4().hex)
    body = call(woman(patient), weeks(26, of=patient))
    body["context"]["patientId"] = patient
    [card] = hospital.with_key(signed).post(SERVICE, json=body).json()["cards"]
    http, reply = launch(patient)
    assert (
        record_in(reply) == hospital.admin.get(f"/predictions/{card['uuid']}").json()["record_id"]
    )
    assert http.get(f"/console/answers/{card['uuid']}").status_code == 200


def test_another_ehr_has_its_own_patients_frames_and_listed_issuer(hospital, patient, launch):
    north = record_in(launch(patient)[1])
    http, reply = launch(patient, base="south")
    assert record_in(reply) != north
    page = http.get(f"/console/answers/{newest_answer(hospital)['id']}")
    assert (page.status_code, framers(page)) == (200, "https://south.example")
