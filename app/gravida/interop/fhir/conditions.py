"""Conditions, procedures, medicines and family histories, as facts about her."""

from datetime import date

from gravida.clinical.diagnosis_codes import (
    Diagnosis,
    OwnCodes,
    meanings,
    read_diagnosis,
    taken_back,
)
from gravida.clinical.facts import Denial, Facts, voided
from gravida.clinical.observation import Condition, Observation
from gravida.interop.fhir import elements as e
from gravida.interop.fhir.elements import Json

CORTICOSTEROIDS = ("H02AB01", "H02AB02")
"""In ATC, systemic betamethasone and dexamethasone: the short course before a preterm birth."""
CLOSE_RELATIVES = (
    *("PRN", "NPRN", "MTH", "NMTH", "NMTHF", "FTH", "NFTH", "NFTHF"),
    *("SIB", "NSIB", "SIS", "NSIS", "BRO", "NBRO", "TWIN", "TWINSIS", "TWINBRO"),
    *("FTWIN", "FTWINSIS", "FTWINBRO", "ITWIN", "ITWINSIS", "ITWINBRO"),
    *("CHILD", "NCHILD", "DAU", "DAUC", "SON", "SONC", "FAMMEMB"),
)
"""Parents, siblings and children, and a family member who is not further described."""

_VOID = {"refuted", "entered-in-error"}
_SUSPECTED = {"unconfirmed", "provisional", "differential"}
_ROLES = "http://terminology.hl7.org/CodeSystem/v3-RoleCode"
_ATC = "http://www.whocc.no/atc"
_POSITIVE = "10828004"


def _statuses(condition: Json, name: str) -> list[str]:
    """Before R4 these were plain codes."""
    plain = e.text(condition, name)
    return [plain] if plain else e.codes(condition, name)


def _date(condition: Json, name: str, *ends: str) -> date | None:
    period = e.part(condition, f"{name}Period")
    written = (e.text(condition, f"{name}DateTime"), *(e.text(period, end) for end in ends))
    return e.day(next(filter(None, written), None))


def read_condition(condition: Json, source: str, own: OwnCodes) -> Facts:
    codings = e.codings(condition, "code")
    if not meanings(codings, own):
        return []
    verification = set(_statuses(condition, "verificationStatus"))
    over = {"inactive", "remission", "resolved"}.intersection(
        _statuses(condition, "clinicalStatus")
    ) or any(name.startswith("abatement") and value for name, value in condition.items())
    categories = (e.codes({"of": one}, "of") for one in e.parts(condition, "category"))
    diagnosis = Diagnosis(
        codings,
        source,
        onset=_date(condition, "onset", "start", "end"),
        recorded=e.day(e.text(condition, "recordedDate")),
        end=_date(condition, "abatement", "end", "start"),
        active=not over,
        suspected=bool(verification & _SUSPECTED),
        of_visit=["encounter-diagnosis"] in categories,
    )
    facts = read_diagnosis(diagnosis, own)
    return voided(facts) if verification & _VOID else facts


def denied_by(condition: Json, source: str, own: OwnCodes) -> list[Denial]:
    """An earlier version may have had another code, or been sure."""
    verification = set(_statuses(condition, "verificationStatus"))
    if verification & _VOID:
        return [Denial(source)]
    kinds = taken_back(e.codings(condition, "code"), bool(verification & _SUSPECTED), own)
    return [Denial(source, kind) for kind in kinds]


def read_procedure(procedure: Json, source: str, own: OwnCodes) -> Facts:
    """Bariatric surgery, or the end of a pregnancy."""
    codings = e.codings(procedure, "code")
    if not meanings(codings, own).keys() & {"bariatric_surgery", "birth", "loss"}:
        return []
    day = _date(procedure, "performed", "end", "start") or _date(
        procedure, "occurrence", "end", "start"
    )
    facts = read_diagnosis(Diagnosis(codings, source, day), own)
    is_done = procedure.get("status") in ("completed", "unknown", None)
    return facts if is_done and not procedure.get("notDone") else voided(facts)


def read_administration(given: Json, source: str, own: OwnCodes) -> Facts:
    codes = e.codes(given, "medicationCodeableConcept", _ATC)
    code = next((code for code in codes if code in CORTICOSTEROIDS), None)
    period = e.part(given, "effectivePeriod")
    time = e.moment(
        e.text(given, "effectiveDateTime") or e.text(period, "end") or e.text(period, "start")
    )
    if not (code and time):
        return []
    facts: Facts = [Observation("corticosteroids", True, time=time, code=code, source=source)]
    if given.get("status") in ("entered-in-error", "not-done"):
        return voided(facts)
    return facts if given.get("status") in ("completed", "in-progress") else []


def read_family_history(history: Json, source: str, own: OwnCodes) -> Facts:
    roles = e.codes(history, "relationship", _ROLES)
    if roles and not any(role in CLOSE_RELATIVES for role in roles):
        return []
    for condition in filter(_is_affirmed, e.parts(history, "condition")):
        found = meanings(e.codings(condition, "code"), own)
        if code := found.get("known_diabetes") or found.get("family_history"):
            facts: Facts = [Condition("family_history", code=code, source=source)]
            return voided(facts) if history.get("status") == "entered-in-error" else facts
    return []


def _is_affirmed(condition: Json) -> bool:
    """Cerner lists what a relative does not have too, with a modifier that says so."""
    for modifier in e.parts(condition, "modifierExtension"):
        name = (e.text(modifier, "url") or "").rpartition("/")[2]
        said = e.codes(modifier, "valueCodeableConcept")
        said += [word.lower() for word in e.words(e.part(modifier, "valueCodeableConcept"))]
        if name == "condition-result":
            affirms = _POSITIVE in said or "positive" in said
        else:  # FHIR forbids reading past a modifier that is not understood.
            void = {"entered-in-error", "canceled", "cancelled"}.intersection(said)
            affirms = name == "condition-lifecycle-status" and not void
        if not affirms:
            return False
    return True


READERS = {
    "Condition": read_condition,
    "Procedure": read_procedure,
    "MedicationAdministration": read_administration,
    "FamilyMemberHistory": read_family_history,
}
