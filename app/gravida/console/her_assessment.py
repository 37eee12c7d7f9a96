"""Assessing from her page, where her record says who she is and lends what it holds."""

from typing import NamedTuple

from gravida.assessments.cases import Case
from gravida.assessments.entries import Entry, Origin, RecordLink, Selected
from gravida.assessments.service import AssessmentService
from gravida.clinical.guidelines import Guideline
from gravida.clinical.selection import select
from gravida.clinical.timeline import Timeline
from gravida.console import pages, record_facts
from gravida.console.page_request import PageRequest
from gravida.platform.database import lock
from gravida.platform.errors import Conflict, Invalid
from gravida.records import reading, store
from gravida.records.identity import CAUSES, contradiction, traits_of
from gravida.records.keeper import RecordKeeper
from gravida.records.record import Record
from gravida.records.tables import LOCK


class Her(NamedTuple):
    record: Record
    url: str
    patient_id: str
    identity: record_facts.Identity
    stage: record_facts.Stage
    is_pregnant: bool
    lent: list[record_facts.Known]


def load(page: PageRequest, record_id: str) -> Her:
    record = reading.get(page.database, page.caller, record_id)
    timeline = record_facts.lending_timeline(record, page.services.get(RecordKeeper))
    identity, patient = record_facts.identity(record, timeline), select(timeline)
    with page.database.read() as connection:
        aliases = store.aliases(connection)
    # A number whose system has since been linked to another names that system's record.
    usable = [id for id in identity.identifiers if id.system not in aliases]
    if not usable:
        raise Conflict("Her number now names another record. An admin must resolve the conflict.")
    return Her(
        record,
        pages.record_url(record_id),
        str(usable[0]),
        identity,
        record_facts.stage(timeline),
        bool(patient.values.get("pregnant")),
        record_facts.known(patient, with_results=True),
    )


def refuse_contradiction(her: Her, case: Case) -> None:
    """On her own form it is a slip of the hand, or the wrong woman's page."""
    known = [one.traits for one in her.record.accepted]
    if cause := contradiction(traits_of(case.arrival.submission), known):
        raise Invalid(f"Nothing was logged: {CAUSES[cause]}. Is this her page?", field=cause)


def what_if(page: PageRequest, her: Her, case: Case, origin: Origin, guideline: Guideline) -> Entry:
    """It reads her record and adds nothing. It is logged under her, to be erased with her."""
    service = page.services.get(AssessmentService)
    own, today = case.arrival.submission, service.clock.today()
    timeline = Timeline(her.record.submissions(), guideline, today, own)
    patient = select(timeline, case.as_of, case.stated)
    with page.database.write() as connection:
        lock(connection, LOCK)
        id = store.surviving_id(connection, her.record.id)
        link = RecordLink(id, None, id)
        return service.log(connection, [Selected(patient, origin, guideline, link)])[0]
