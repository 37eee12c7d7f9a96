"""Observations, as observed values."""

import re
from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

from gravida.clinical import loinc, unread
from gravida.clinical.fields import FIELDS, GLUCOSE, RESULTS
from gravida.clinical.observation import CORRECTIONS, WITHDRAWN, Observation
from gravida.clinical.patient import COMPARATORS, weeks_from_text
from gravida.interop.fhir import elements as e
from gravida.interop.fhir.elements import Json

_STATUSES = (
    "final",
    "amended",
    "corrected",
    "preliminary",
    "registered",
    "cancelled",
    "entered-in-error",
)
_GENERAL = ("random_glucose", "weight")
"""Senders add the codes of these fields beside a more exact one."""
_RESULT_FIELDS = {code: one.field for code, one in loinc.LOINC.items() if one.field in RESULTS}
_MISCODED = "its code is not sent as a LOINC coding"
_ANNOTATION = re.compile(r"\{[^{}]*\}")


class Value(NamedTuple):
    value: float | bool | date | None = None
    unit: str | None = None
    comparator: str | None = None
    problem: str | None = None


def panel_load(resource: Json) -> int | None:
    """The load of the tolerance test that an order, a report or a panel is coded as."""
    loads = map(loinc.ORDER_LOADS.get, e.codes(resource, "code", e.LOINC))
    return next(filter(None, loads), None)


def read_observation(observation: Json, source: str, loads: Mapping[str, int]) -> list[Observation]:
    """Its own value and its components'. `loads` is by the id of an order, or of a result."""
    holders = [observation, *e.loose_parts(observation.get("component"))]
    coded = [(holder, _input_codes(holder)) for holder in holders]
    unknown = [
        one for holder, codes in coded if not codes and (one := _unread(holder, observation))
    ]
    if not unknown and not any(codes for _, codes in coded):
        return []
    status = observation.get("status")
    written = _clinical_time(observation)
    time = e.moment(written)
    issued = e.moment(e.text(observation, "issued")) if status != "final" else None
    order = _order(observation)
    load = loads.get(order or "") or loads.get(e.last_name(source))
    if len(holders) > 1:
        load = load or panel_load(observation)
    problem = None
    if written and not time:
        problem = "its date cannot be read"
    elif written and not order and e.is_partial(written):
        order = source  # With no day, it cannot be put in one test with any other draw.
    if _is_about_another(observation):
        problem = "it is about someone else, such as the fetus"
    elif observation.get("modifierExtension"):
        problem = "a modifier extension changes its meaning"

    status = status if status in _STATUSES else "unknown"
    observed = [
        one._replace(time=time, status=status, order=order, source=source, issued=issued)
        for one in unknown
    ]
    for holder, (code, *others) in (pair for pair in coded if pair[1]):
        meaning = loinc.LOINC[code]
        value = _value(holder, meaning.field)
        if meaning.field == "gestational_weeks" and meaning.unit and "valueInteger" in holder:
            # An integer has no place for a unit, and these codes say "in weeks" or "in days".
            value = value._replace(unit=value.unit or meaning.unit.name)
        if any(loinc.LOINC[other].field not in (meaning.field, *_GENERAL) for other in others):
            value = value._replace(problem="its codes name different tests")
        is_glucose = meaning.field in GLUCOSE
        observed.append(
            Observation(
                meaning.field,
                value.value,
                value.unit,
                value.comparator,
                time,
                status,
                order,
                code,
                meaning.load or (load if is_glucose else None),
                source,
                problem or value.problem,
                issued,
                is_glucose and _is_critical(holder, meaning.field),
            )
        )
    return observed


def _unread(holder: Json, observation: Json) -> Observation | None:
    """A result with no sound code of an input, if it may be a glucose or an HbA1c."""
    quantity = e.part(holder, "valueQuantity")
    codes: list[str] = []
    local: list[str] = []
    names = []
    for coding in e.loose_parts(holder.get("code"), "coding"):
        if given := (e.text(coding, "code") or "").strip():
            (codes if e.system_of(coding) == e.LOINC else local).append(given)
        names.append(e.text(coding, "text") or e.text(coding, "display"))
    said = [one for one in (*names, *local) if one]
    code = next(filter(_is_never_read, codes + local), codes[0] if codes else None)
    # The LOINC of a result, in a wrong place or system, still tells which limits hold for it.
    miscoded = _RESULT_FIELDS.get(code or next(filter(_RESULT_FIELDS.get, local), ""))
    flagged = "interpretation" in holder and _is_critical(holder, loinc.UNKNOWN_TEST)
    # A later version may lack the flag or the value, and must still replace the one that had it.
    status = observation.get("status")
    field = miscoded or unread.unread_kind(
        code,
        " ".join(said)[: e.MAX_TEXT],
        e.text(quantity, "code") or e.text(quantity, "unit") or "",
        e.text(e.part(observation, "specimen"), "display") or "",
        flagged or status in CORRECTIONS or status in WITHDRAWN,
    )
    if field is None or not (
        flagged or status in WITHDRAWN or any(name.startswith("value") for name in holder)
    ):
        return None
    if field == loinc.OTHER_GLUCOSE and unread.is_dipstick(_said(holder)):
        return None
    value = _value(holder, field)
    shown = e.printable(code or (local[0] if local else ""), 40) or None
    return Observation(
        field,
        value.value,
        value.unit,
        value.comparator,
        code=shown,
        problem=_MISCODED if miscoded else unread.why_unread(code),
        critical=_is_critical(holder, field),
        name=e.printable(said[0]) if said else shown,
    )


def _said(holder: Json) -> str:
    """The words that stand as its value."""
    words = e.words(e.part(holder, "valueCodeableConcept"))
    return e.text(holder, "valueString") or (words[0] if words else "")


def _is_critical(holder: Json, field: str) -> bool:
    if "valueQuantity" in holder and "interpretation" not in holder:
        return False
    # Before R4 there was one interpretation, and not a list.
    concepts = e.parts(holder, "interpretation") or [e.part(holder, "interpretation")]
    flags = e.codes(holder, "dataAbsentReason")
    for concept in filter(None, concepts):
        flags += e.codes({"of": concept}, "of") + e.words(concept)
    return unread.is_critical(flags, _said(holder), field)


def _input_codes(holder: Json) -> list[str]:
    """Those of its codes that name an input, the most exact first."""
    given = e.codes(holder, "code", e.LOINC)
    found = [code for code in given if code in loinc.LOINC]
    if len(given) == 1 or not found:
        return found
    if any(map(_is_never_read, given)):
        return []
    return sorted(found, key=lambda c: (loinc.LOINC[c].field in _GENERAL, not loinc.LOINC[c].load))


def _is_never_read(code: str) -> bool:
    return code in loinc.LOOK_ALIKES or code in loinc.UNUSED_GLUCOSE


def _clinical_time(observation: Json) -> str | None:
    if written := e.text(observation, "effectiveDateTime"):
        return written
    period, events = (
        e.part(observation, "effectivePeriod"),
        e.part(observation, "effectiveTiming").get("event"),
    )
    return (
        e.text(observation, "effectiveInstant")
        or e.text(period, "start")
        or e.text(period, "end")
        or (str(events[0]) if isinstance(events, list) and events else None)
        or e.text(observation, "issued")
    )


def _order(observation: Json) -> str | None:
    for request in e.parts(observation, "basedOn"):
        if reference := e.text(request, "reference"):
            if "CarePlan/" not in reference:
                return e.last_name(reference)
        elif number := e.text(e.part(request, "identifier"), "value"):
            return number
    return None


def _is_about_another(observation: Json) -> bool:
    if not (focus := e.parts(observation, "focus")):
        return False
    subject = e.text(e.part(observation, "subject"), "reference")
    return subject is None or any(one.get("reference") != subject for one in focus)


def _value(holder: Json, field: str) -> Value:
    if "dataAbsentReason" in holder:
        return Value()
    if field == "pregnant":
        answers = [*map(loinc.PREGNANCY_ANSWERS.get, e.codes(holder, "valueCodeableConcept"))]
        answers.append(holder.get("valueBoolean"))
        return Value(next((answer for answer in answers if isinstance(answer, bool)), None))
    if field == loinc.URINE_GLUCOSE:
        return Value(unread.read_pluses(*e.codes(holder, "valueCodeableConcept"), _said(holder)))
    if field in loinc.DATES:
        written = e.text(holder, "valueDateTime") or e.text(holder, "valueDate")
        return Value(None if not written or e.is_partial(written) else e.day(written))
    if quantity := e.part(holder, "valueQuantity"):
        return _quantity(quantity, field)
    if type(count := holder.get("valueInteger")) is int:
        return Value(count)
    if field == "gestational_weeks" and (
        weeks := weeks_from_text(e.text(holder, "valueString") or "")
    ):
        return Value(weeks, "wk")
    if number := unread.read_number(_said(holder), field):
        problem = None if number.exact else unread.NOT_ONLY_A_NUMBER
        return Value(float(number.value), number.unit, number.comparator, problem)
    ends = e.part(holder, "valueRange")
    if len(stated := [name for name in ("low", "high") if e.part(ends, name)]) == 1:
        comparator = ">=" if stated == ["low"] else "<="
        return _quantity(ends[stated[0]] | {"comparator": comparator}, field)
    for name, misplaced in holder.items():
        if name.startswith("value"):
            # It is not used, but may still show that the result is critical.
            listed = e.parts(holder, name)
            found = _quantity(listed[0] if listed else {"value": misplaced}, field)
            return found._replace(problem="its value is not a quantity")
    return Value()


def _quantity(quantity: Json, field: str) -> Value:
    value, comparator = quantity.get("value"), quantity.get("comparator")
    code, words = e.text(quantity, "code"), e.text(quantity, "unit")
    if code and "{" in code:
        code = _ANNOTATION.sub("", code)
    # The code is the unit. The words stand in where it is absent, or of a system that is not UCUM.
    measure = FIELDS.get(loinc.measured_as(field))
    foreign = quantity.get("system") != e.UCUM and not (measure and measure.find_unit(code or ""))
    unit = words or code if foreign else code or words
    if value is not None and type(value) not in (int, float):
        # It is not used, but may still show that the result is critical.
        number = unread.read_number(value, field) if type(value) is str else None
        if number is None:
            return Value(None, unit, problem="its value is not a number")
        unit = unit or number.unit
        return Value(float(number.value), unit, number.comparator, "its value is sent as text")
    if comparator is not None and comparator not in COMPARATORS:
        return Value(value, unit, problem="its comparator is not known")
    return Value(value, unit, comparator)
