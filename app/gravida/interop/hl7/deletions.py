"""Diagnoses that their sender has deleted, found in her record."""

from collections.abc import Iterator, Sequence

from gravida.clinical.facts import END_TESTING, Facts
from gravida.clinical.observation import Condition, Observation, Person
from gravida.interop.hl7.results import Deletion, is_diagnosis_from
from gravida.records.identity import Traits, contradiction
from gravida.records.record import Filed, Record, current_versions, facts_of

_OF_ONE_PREGNANCY = ("pregnancy", "gdm", "multiple_pregnancy", "glycosuria")


def deleted_in(
    record: Record, deletions: Sequence[Deletion], sender_id: str, traits: Traits
) -> Iterator[tuple[Filed, Facts]]:
    """Each submission that has any of them, with those. `traits` are the deleting message's."""
    fits_record = not contradiction(traits, [one.traits for one in record.accepted])
    # One that is held as a conflict counts too: a `client` reads it, and an admin may accept it.
    hers = [
        one
        for one in record.filed
        if (fits_record and not one.conflict_id) or not contradiction(traits, [one.traits])
    ]
    sent = [
        fact
        for one in hers
        for fact in facts_of(one.submission)
        if is_diagnosis_from(fact.source, sender_id)
    ]
    gone: set[Condition | Observation] = set()
    for deleted, is_dated in deletions:
        coded = [one for one in sent if one.code == deleted.code]
        # The same code with another date may be of another pregnancy.
        if is_dated and isinstance(deleted, Condition) and deleted.kind in _OF_ONE_PREGNANCY:
            coded = [o for o in coded if isinstance(o, Condition) and o.onset == deleted.onset]
        gone.update(coded)
    for one in hers:
        if facts := [fact for fact in facts_of(one.submission) if fact in gone]:
            yield one, facts


def no_longer_in(record: Record, person: Person) -> Facts:
    """What an old message gave that would end her tests, and has left her record since."""
    held = {
        one._replace(source="")
        for submission in current_versions(record.filed)
        for one in submission.person.conditions
    }
    ending = (one for one in person.conditions if one.kind in END_TESTING)
    return [one for one in ending if one._replace(source="") not in held]
