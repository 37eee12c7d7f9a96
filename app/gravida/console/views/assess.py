"""The assessment form."""

from collections.abc import Mapping, Sequence
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from gravida.clinical.fields import EXTRA
from gravida.clinical.patient import parse_patient
from gravida.console import pages, patient_form
from gravida.console.visits import AsClinician, Visit, set_cookies
from gravida.errors import Conflict, GravidaError, Invalid, Unavailable
from gravida.predictions import log
from gravida.predictions.entries import Origin

SOURCE = "console"
UNITS_COOKIE = "gravida_units"
YEAR = 365 * 24 * 3600

router = APIRouter()


def _form(visit: Visit, typed: Mapping[str, str], faults: Sequence[GravidaError] = ()) -> Response:
    guideline = visit.state.predictor.guideline()
    remembered = dict(parse_qsl(visit.request.cookies.get(UNITS_COOKIE, "")))
    usual = patient_form.usual_switches(guideline) | patient_form.switches_in(remembered)
    extras = {*visit.state.shelf.usual.models.extras, *(n for n in typed if n.startswith(EXTRA))}
    return visit.page(
        "assess",
        faults[0] if faults else None,
        errors={fault.field: str(fault) for fault in faults},
        typed=usual | {"guideline": guideline.name, **typed},
        switches=patient_form.SWITCHES,
        extras=sorted(extras),
    )


def blank_form(visit: AsClinician) -> Response:
    return _form(visit, {})


@router.get("/answers/{id}/again")
def filled_form(visit: AsClinician, id: str) -> Response:
    answer = log.get(visit.database, visit.caller, id)
    if answer["source"] != SOURCE:
        raise Conflict("This answer came from another system: correct its values there.")
    guideline = {"guideline": answer["diagnosis"]["guideline"]}
    return _form(visit, patient_form.refill(answer["inputs"]) | guideline)


@router.post("/assess")
async def assess(visit: AsClinician) -> Response:
    typed, predictor = visit.form.text, visit.state.predictor
    given, faults = patient_form.read(typed)
    if not faults and not given.keys() - {"patient_id"}:
        faults = [Invalid("There is nothing to assess. Enter her age, or a result.")]
    if faults:
        return await run_in_threadpool(_form, visit, typed, faults)
    try:
        guideline = predictor.guideline(typed.get("guideline"))
        origin = Origin(visit.caller, SOURCE)
        [entry] = await predictor.answer([parse_patient(given)], origin, guideline)
    except (Invalid, Unavailable) as fault:
        return await run_in_threadpool(_form, visit, typed, [fault])
    onward = pages.redirect(f"/console/answers/{entry.answer['id']}")
    units = urlencode(patient_form.switches_in(typed))
    return set_cookies(visit.request, onward, {UNITS_COOKIE: units}, YEAR)
