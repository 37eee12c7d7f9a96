"""A record as it would be if only one sender had ever sent anything. A `client` key reads this.

Others' messages can link identifiers that it sent apart, or hold out what it sent as a conflict.
So its submissions are filed again here, by the same rules, under the identifiers that each gave.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from operator import attrgetter

from gravida.records.encoding import digest
from gravida.records.identity import PatientId, Traits, adds_second_number, contradiction
from gravida.records.record import Filed, Record


@dataclass(eq=False)
class _Person:
    ids: set[PatientId] = field(default_factory=set)
    traits: set[Traits] = field(default_factory=set)
    filed: list[Filed] = field(default_factory=list)


def masked(ids: Iterable[PatientId]) -> tuple[tuple[str, str], ...]:
    """Identifiers for `Submission.sent_under`. One of them may be another woman's number."""
    return tuple((digest(id.value), id.system) for id in ids)


def filed_with(own: Filed, records: Iterable[Record], aliases: Mapping[str, str]) -> list[Filed]:
    """What its sender has sent about the same person, oldest first. Empty if it is a conflict."""
    sent = (one for record in records for one in record.filed if one.sender_id == own.sender_id)
    people: dict[PatientId, _Person] = {}
    accepted: dict[object, _Person] = {}
    hers: list[Filed] = []
    for one in sorted(sent, key=attrgetter("id")):
        under = one.submission.sent_under or ((one.home_id, ""),)
        # The same identifiers and traits, once accepted, need not be matched again.
        if not (person := accepted.get(claim := (under, one.traits))):
            ids = [PatientId(*id).under(aliases) for id in under]
            if not (person := _accept(ids, one.traits, people)):
                continue
            accepted[claim] = person
        person.filed.append(one)
        if one is own:
            hers = person.filed
    return hers


def _accept(
    ids: list[PatientId], traits: Traits, people: dict[PatientId, _Person]
) -> _Person | None:
    """The person whom these name, who gains them. None if they are a conflict."""
    named = {people[id] for id in ids if id in people}
    if len(named) > 1:
        return None
    person = named.pop() if named else people.setdefault(ids[0], _Person({ids[0]}))
    if adds_second_number(ids, person.ids) or contradiction(traits, list(person.traits)):
        return None
    people |= dict.fromkeys(ids, person)
    person.ids.update(ids)
    # Rounded, so that an age that is sent every day adds few traits to compare.
    about = traits.born_about
    person.traits.add(traits._replace(born_about=about and round(about, 1)))
    return person
