"""An order as a submission to her record, and as a case to assess."""

from collections.abc import Sequence
from datetime import date, datetime, time, tzinfo

from gravida.assessments.cases import Case
from gravida.clinical.answer import Notice
from gravida.clinical.loinc import ANY_RESULT
from gravida.clinical.observation import WITHDRAWN, Defaults, Observation
from gravida.clinical.submission import Submission
from gravida.interop.hl7.identity import patient_id_of
from gravida.interop.hl7.orders import SOURCE, Order
from gravida.interop.hl7.profile import Profile
from gravida.records.filing import Arrival

_PARTLY_READ: Notice = {
    "code": "unmapped_results",
    "text": "Other results of this order were not read, as their codes are not mapped.",
}


def _arrival(
    order: Order, observed: Sequence[Observation], profile: Profile, zone: tzinfo
) -> Arrival:
    defaults = Defaults(preliminary=profile.accept_preliminary)
    if any(one.field in ANY_RESULT for one in observed):
        defaults = Defaults(profile.usual_load, profile.pregnant, profile.accept_preliminary)
    at = datetime.combine(order.day, time(), zone)
    submission = Submission(order.person, observed, at, SOURCE, defaults)
    own_id = patient_id_of(order.person, order.sender_id, profile)
    return Arrival(submission, own_id, order.caller_id, order.id)


def arrival_of(order: Order, profile: Profile, zone: tzinfo) -> Arrival:
    """What the order adds to her record: all that has not been withdrawn."""
    observed = [one for one in order.observations if one.status not in WITHDRAWN]
    return _arrival(order, observed, profile, zone)


def case_of(
    order: Order, profile: Profile, zone: tzinfo, context: Sequence[Observation] = ()
) -> Case | None:
    """The order as of its collection, or None if it has no laboratory result."""
    observed = order.observations
    if not any(one.field in ANY_RESULT for one in observed):
        return None
    collected = order.tested_at
    as_of: date = collected or order.day
    if collected and collected.time() == time():  # HL7 gave only the day.
        as_of = collected.date()
    arrival = _arrival(order, [*observed, *context], profile, zone)
    return Case(arrival, as_of, notices=[_PARTLY_READ] if order.partly_read else ())
