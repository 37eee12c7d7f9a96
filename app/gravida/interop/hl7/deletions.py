"""Diagnoses that their sender has deleted, found in her record."""

from collections.abc import Iterator, Sequence

from gravida.clinical.observation import Condition, Observation
from gravida.interop.facts import Facts
from gravida.interop.hl7.results import Deletion, is_diagnosis_from
from gravida.records.record import Filed, Record, facts_of

_OF_ONE_PREGNANCY = ("pregnancy", "gdm", "multiple_pregnancy", "glycosuria")


def deleted_in(
    record: Record, deletions: Sequence[Deletion], sender_id: str
) -> Iterator[tuple[Filed, Facts]]:
    """Each submission that has any of them, with those."""
    sent = [
        fact
        for one in record.accepted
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
    for one in record.accepted:
        if facts := [fact for fact in facts_of(one.submission) if fact in gone]:
            yield one, facts
