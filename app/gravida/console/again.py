"""What the form holds when it is opened from an earlier answer."""

from datetime import datetime
from typing import Any

from gravida.assessments.log import Logged
from gravida.clinical.body_size import BODY_SIZE
from gravida.clinical.dates import PRESUMED_OVER_WEEK
from gravida.clinical.fields import RESULTS
from gravida.clinical.pregnancy import PREGNANCY_FIELDS
from gravida.clinical.selection_log import IN_RECORD
from gravida.clinical.stored import stored_patient
from gravida.console import patient_form
from gravida.platform.clock import Clock

_OF_THEIR_DAY = (
    *RESULTS,
    *("ogtt_load", "insulin_2h", "systolic_bp", "diastolic_bp", "symptoms", "corticosteroids"),
    "observed_at",
)
_OF_ONE_PREGNANCY = (*PREGNANCY_FIELDS, "multiple_pregnancy", "glycosuria")
_RESTATED = (*PREGNANCY_FIELDS, *BODY_SIZE)
"""The log has these as her record read them: a gestation is that on the day of her last test."""


def _own_inputs(answer: Logged) -> dict[str, Any]:
    """Sent again, what was borrowed would look new, and might go into another woman's record."""
    borrowed = {one["field"] for one in answer["from_record"]}
    if "birth_date" in borrowed:
        borrowed.add("age")
    own = {name: value for name, value in answer["inputs"].items() if name not in borrowed}
    if not (provenance := answer["provenance"]):
        return own
    return {name: value for name, value in own.items() if name not in _RESTATED} | {
        one["field"]: one if one["field"] == "weight" else one["value"]
        for one in (*provenance["used"], *provenance["dropped"])
        if one["field"] in _RESTATED and one.get("source") != IN_RECORD
    }


def boxes(answer: Logged, clock: Clock, has_record: bool) -> dict[str, str]:
    """A withdrawn answer is entered again as of its own day. Any other is assessed as of today."""
    at = clock.local(datetime.fromisoformat(answer["created_at"]))
    own = _own_inputs(answer)
    guideline = {"guideline": answer["diagnosis"]["guideline"]}
    if at.date() == clock.today():
        return patient_form.refill(own) | guideline
    if answer["withdrawal"]:
        return {"observed_at": at.date().isoformat()} | patient_form.refill(own) | guideline
    if has_record:
        return guideline

    days = (clock.today() - (stored_patient(own, at).as_of or at.date())).days
    kept = {name: value for name, value in own.items() if name not in _OF_THEIR_DAY}
    for name in kept.keys() & {"gestational_weeks", "weeks_postpartum"}:
        weeks = round(7 * kept[name] + days) / 7
        kept[name] = weeks if name == "gestational_weeks" else round(weeks, 1)
    if "age" in kept:
        kept["age"] += days // 365
    if kept.get("gestational_weeks", days / 7 * bool(kept.get("pregnant"))) >= PRESUMED_OVER_WEEK:
        kept = {name: value for name, value in kept.items() if name not in _OF_ONE_PREGNANCY}
        if kept.pop("current_gdm", False):
            kept["prior_gdm"] = True
    return patient_form.refill(kept) | guideline
