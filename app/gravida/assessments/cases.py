"""One person to assess, and the patient that she is once her record has been read."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime
from typing import NamedTuple, Self

from gravida.assessments.entries import Origin, RecordLink, Selected
from gravida.clinical.answer import Notice
from gravida.clinical.guidelines import Guideline
from gravida.clinical.patient import Patient
from gravida.clinical.selection import select
from gravida.clinical.submission import Submission, observed_at, submission_of
from gravida.clinical.timeline import Timeline
from gravida.platform.errors import Invalid
from gravida.platform.problems import log_fault
from gravida.records.filing import Arrival, Filing
from gravida.records.identity import CAUSES, PatientId
from gravida.records.record import MAX_FACTS

_RECORD_NOT_READ: Notice = {
    "code": "record_not_read",
    "text": "These values could not be read with her record, so were read alone. Check it.",
}


class Case(NamedTuple):
    arrival: Arrival
    as_of: date | None = None
    """A day or a time. None is now."""
    stated: Patient | None = None
    """Her values, where the request gave them as fields."""
    notices: Sequence[Notice] = ()
    """What the interface has to say of how it read her."""

    @classmethod
    def of(cls, patient: Patient, origin: Origin, now: datetime) -> Self:
        """`now` is in the site's zone."""
        submission = submission_of(patient, now, origin.source)
        id = patient.values.get("patient_id")
        arrival = Arrival(submission, PatientId.parse(id) if id else None, origin.caller.id)
        return cls(arrival, observed_at(patient, now.tzinfo), patient)


def select_for(
    case: Case,
    filing: Filing | None,
    origin: Origin,
    guideline: Guideline,
    today: date,
    whole: bool | None = None,
) -> Selected:
    """`whole` says whether it may read what others sent. By default the caller's role does."""
    whole = origin.reads_whole_record if whole is None else whole
    earlier = filing.earlier(whole) if filing else []
    unread = _why_unread(filing) if filing and earlier is None else None
    try:
        patient, timeline = _select(case, earlier or [], guideline, today)
    except Exception as error:
        if not earlier:
            raise
        if not isinstance(error, Invalid):
            log_fault(error)
        # Her own values may be critical, so they are answered whatever her record holds.
        patient, timeline = _select(case, [], guideline, today)[0], None
        unread = _RECORD_NOT_READ
    if unread and (whole or unread is _RECORD_NOT_READ):
        patient = replace(patient, notices=[*patient.notices, unread])
    if filing is None:
        return Selected(patient, origin, guideline, None)
    record, filed, day = filing.record, filing.filed, (patient.as_of or date.min).toordinal()
    if record.asked_about is None or day < record.asked_about:
        record.asked_about = day
    if whole and timeline and earlier is not None and _ends_with(filing, case):
        record.timeline = timeline.into_record()  # Tasks and outcomes need it next.
    shown = record.id if whole and earlier is not None else None
    return Selected(patient, origin, guideline, RecordLink(filed.home_id, filed.id, shown))


def _select(
    case: Case, earlier: list[Submission], guideline: Guideline, today: date
) -> tuple[Patient, Timeline | None]:
    if case.stated and not earlier:
        return case.stated, None
    own = case.arrival.submission
    timeline = Timeline(earlier, guideline, max(today, own.at.date()), own)
    patient = select(timeline, case.as_of, case.stated)
    patient.notices[:0] = case.notices
    return patient, timeline


def _ends_with(filing: Filing, case: Case) -> bool:
    """Whether her record ends with the whole of this request."""
    filed, held = filing.filed, filing.record.filed
    # A chart may bring an old version of a resource, which her record passes over.
    is_current = case.stated or filed.subject or len(held) == 1
    # The last member, `sent_under`, is added by filing.
    is_whole = filed.submission[:-1] == case.arrival.submission[:-1]
    return bool(is_current) and held[-1] is filed and is_whole


def _why_unread(filing: Filing) -> Notice:
    code = "identity_conflict"
    cause = CAUSES[filing.conflict] if filing.conflict else "it contradicts the record"
    if filing.record.is_full:
        code, cause = "record_full", f"it is at its limit of {MAX_FACTS:,} values"
    text = f"Her record was neither read nor added to: {cause}. Tell an admin."
    return {"code": code, "text": text}
