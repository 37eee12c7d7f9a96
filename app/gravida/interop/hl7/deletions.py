"""Diagnoses that their sender has deleted or replaced, found in her record."""

from collections.abc import Iterator

from gravida.clinical.facts import END_TESTING, Facts, is_void
from gravida.clinical.observation import Condition
from gravida.interop.hl7.orders import Order
from gravida.interop.hl7.results import Subject, is_diagnosis_from
from gravida.records.identity import Traits, contradiction
from gravida.records.record import Filed, Record, current_versions, facts_of

_OF_ONE_PREGNANCY = ("pregnancy", "gdm", "multiple_pregnancy", "glycosuria")


def deleted_in(
    record: Record, subject: Subject, sender_id: str, traits: Traits
) -> Iterator[tuple[Filed, Facts]]:
    """Each submission that has any of them, with those. `traits` are the deleting message's."""
    fits_record = not contradiction(traits, [one.traits for one in record.accepted])
    # One that is held as a conflict counts too: a `client` reads it, and an admin may accept it.
    hers = [
        one
        for one in record.filed
        if (fits_record and not one.conflict_id) or not contradiction(traits, [one.traits])
    ]
    held = (fact for one in current_versions(hers) for fact in facts_of(one))
    sent = [one for one in held if is_diagnosis_from(one.source, sender_id) and not is_void(one)]
    gone = {
        one
        for one in sent
        for name, kind in subject.denied
        if (one.source or "").startswith(name) and kind in (None, one[0])
    }
    for deleted, is_dated in subject.deletions:
        coded = [one for one in sent if one.code == deleted.code]
        # The same code with another date may be of another pregnancy.
        if is_dated and isinstance(deleted, Condition) and deleted.kind in _OF_ONE_PREGNANCY:
            coded = [o for o in coded if isinstance(o, Condition) and o.onset == deleted.onset]
        gone.update(coded)
    for one in hers:
        if facts := [fact for fact in facts_of(one.submission) if fact in gone]:
            yield one, facts


def no_longer_in(record: Record, order: Order, subject: Subject, message_id: str) -> Facts:
    """The diagnoses in an old message that have been deleted since it came."""
    held = [fact for one in current_versions(record.filed) for fact in facts_of(one)]
    void = {(fact.source, fact.code) for fact in held if is_void(fact)}
    conditions, results = subject.person.conditions, subject.reports[order.id].results
    given: Facts = [*conditions, *(one.observed for one in results)]
    deleted = [o for o in given if (o.source, o.code) in void or order.has_lost(o, message_id)]
    # Deleting a code that was not yet mapped leaves no trace, so what ends her tests must be held.
    known = {fact._replace(source="") for fact in held}
    ending = (one for one in conditions if one.kind in END_TESTING)
    return deleted + [one for one in ending if one._replace(source="") not in known]
