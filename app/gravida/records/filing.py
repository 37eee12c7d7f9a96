"""Adding to records, and voiding what was added, within one transaction."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from gravida.clinical.facts import Denial
from gravida.clinical.submission import Submission
from gravida.platform.database import insert_many, lock, upsert
from gravida.platform.ids import rising_ids
from gravida.platform.prepared import KEYS, PreparedQuery
from gravida.records import sender_view, store, tables
from gravida.records.claims import Claims
from gravida.records.encoding import decode, digest, digest_of, encode
from gravida.records.identity import (
    Cause,
    PatientId,
    adds_second_number,
    contradiction,
    linking_ids,
    traits_of,
)
from gravida.records.record import (
    Filed,
    Record,
    current_versions,
    facts_of,
    retractions,
    with_facts,
)
from gravida.records.tables import LOCK, submissions

Void = Literal["withdrawn", "superseded"]

_MAX_STEPS = 10
"""How far claims are followed, from an identifier to one that came with it, and so on."""
_OF_SUBJECTS = PreparedQuery(
    sa.select(submissions.c.record_id).where(
        submissions.c.subject.in_(KEYS),
        submissions.c.subject.is_not(None),
        submissions.c.void.is_(None),
    )
)


class Arrival(NamedTuple):
    submission: Submission
    patient_id: PatientId | None
    """The message's own id for her. Any others are in its `person`."""
    sender_id: str
    subject: str | None = None
    """What it is the latest word on, such as an order. It supersedes the last one."""
    denied: Collection[Denial] = ()


class Filing(NamedTuple):
    """Where an arrival went."""

    record: Record
    filed: Filed
    conflict: Cause | None
    linked: Sequence[Record] = ()
    """The records that a conflict ties to this one, which may hold more from its sender."""
    aliases: Mapping[str, str] = MappingProxyType({})

    def senders_own(self) -> list[Filed]:
        return sender_view.filed_with(self.filed, [self.record, *self.linked], self.aliases)

    @property
    def is_senders_alone(self) -> bool:
        """Whether the whole record is just what its sender may read."""
        return [one.id for one in self.senders_own()] == [one.id for one in self.record.filed]

    def earlier(self, whole: bool = True) -> list[Submission] | None:
        """What its answer may borrow from: the whole record, or only what its own sender sent.

        None if it contradicts that, or the record is full, and so it must stand alone.
        """
        known = self.record.accepted if whole else self.senders_own()
        if not any(one is self.filed for one in known):
            return None
        if len(known) == 1:
            return []
        versions = zip(known, current_versions(known), strict=True)
        return [submission for one, submission in versions if one is not self.filed]


class _SubmissionRow(NamedTuple):
    id: str
    record_id: str
    home_id: str
    sender_id: str
    digest: str
    subject: str | None
    conflict_id: str | None
    content: str
    repeats: str | None


class RecordBatch:
    """The records of one transaction. They are read together, and `write` stores them together."""

    def __init__(self, connection: sa.Connection, now: datetime) -> None:
        lock(connection, LOCK)
        self.connection, self.now = connection, now
        self.aliases = store.aliases(connection)
        self.records: dict[str, Record] = {}
        self.changed: dict[str, Record] = {}
        self._named: dict[PatientId, Record] = {}
        self._subjects: dict[str, tuple[Record, Filed]] = {}
        self._looked_up: set[str] = set()
        self._claims = Claims(connection)
        self._ids = rising_ids(now)
        self._new_records: list[tuple[str]] = []
        self._new_identifiers: list[tuple[str, str, str, str]] = []
        self._new_submissions: list[_SubmissionRow] = []
        self._new_conflicts: dict[str, dict[str, Any]] = {}

    def load(self, arrivals: Sequence[Arrival]) -> None:
        """Read every record that these name. Call it with all of them, before adding any."""
        ids = {id for one in arrivals for id in self._ids_of(one)}
        self.load_named(ids)
        self.load_subjects({one.subject for one in arrivals if one.subject})
        for _ in range(_MAX_STEPS):
            if not (ids := self._claims.load([*ids, *self._named])):
                return
            self.load_named([*ids, *(id.under(self.aliases) for id in ids)])

    def load_named(self, ids: Collection[PatientId]) -> None:
        wanted = {id for id in ids if id not in self._named}
        found = store.holders(self.connection, {id.value for id in wanted})
        self.load_records({found[id] for id in wanted if id in found})

    def load_subjects(self, subjects: Collection[str]) -> None:
        new = set(subjects) - self._looked_up
        self._looked_up |= new
        self.load_records({id for (id,) in _OF_SUBJECTS.rows_for(self.connection, new)})

    def load_records(self, ids: Collection[str]) -> None:
        for record in store.load(self.connection, set(ids) - self.records.keys()).values():
            self.records[record.id] = record
            self._named |= dict.fromkeys(record.identifiers, record)
            self._subjects |= {one.subject: (record, one) for one in record.filed if one.subject}

    def reload(self, *ids: str) -> list[Record]:
        """Read these again, after a change that was made in the database itself."""
        self.write()
        for gone in filter(None, (self.records.pop(id, None) for id in ids)):
            for id in gone.identifiers:
                self._named.pop(id, None)
        self.load_records(ids)
        self.changed |= {id: self.records[id] for id in ids}
        return [self.records[id] for id in ids]

    def named(self, id: PatientId) -> Record | None:
        """The record of an identifier that has been loaded."""
        return self._named.get(id)

    def about(self, subject: str) -> Filing | None:
        """The submission that stands for a subject, which has been loaded."""
        if subject not in self._subjects:
            return None
        return self._filing(*self._subjects[subject], None)

    def _filing(self, record: Record, filed: Filed, conflict: Cause | None) -> Filing:
        linked = self._claims.linked(record, self._named, self.aliases)
        return Filing(record, filed, conflict, linked, self.aliases)

    def add(self, arrival: Arrival, id: str | None = None) -> Filing | None:
        """File an arrival that has been loaded. With no identifier it goes in no record.

        `id` is for one that came in the past, since a submission's id tells when it came.
        """
        submission, _, sender_id, subject, denied = arrival
        ids, content = self._ids_of(arrival), digest_of(submission)
        if subject and (last := self.about(subject)):
            if last.filed.digest == content and ids and ids[0] in last.record.identifiers:
                return last
            self.void(last.record, [last.filed], "superseded")
        if not ids:
            return None
        if not (named := [id for id in ids if id in self._named]):
            self.start_record(ids[0])
            named = ids[:1]
        record = self._named[named[0]]
        other = next((self._named[id] for id in named if self._named[id] is not record), None)
        cause = "two_records" if other else self._contradiction(record, ids, submission)
        conflict_id = self.note_conflict(record, other, cause, ids, submission) if cause else None
        home_id = record.identifiers[named[0]]
        for one in () if cause else ids:
            if one not in record.identifiers:
                self.name(record, one, home_id)
        if denied:
            own = (
                o for o in record.filed if (o.sender_id, o.conflict_id) == (sender_id, conflict_id)
            )
            if taken_back := retractions(own, denied, submission):
                submission = with_facts(submission, [*facts_of(submission), *taken_back])
                content = digest_of(submission)

        submission = submission._replace(sent_under=sender_view.masked(ids))
        filed = Filed(
            id or next(self._ids), home_id, sender_id, content, subject, conflict_id, submission
        )
        return self._filing(record, self._append(record, filed), cause)

    def _append(self, record: Record, filed: Filed) -> Filed:
        """Store what is new in it. If it is the last one sent again, return that one."""
        earlier = [] if filed.subject else _same_source(record, filed)
        if earlier and earlier[-1].digest == filed.digest:
            return earlier[-1]
        if record.is_full:
            return filed
        record.filed.append(filed)
        if earlier and not filed.submission.time_assumed:
            # If its sender will read it, it may leave out only what that sender reads elsewhere.
            own = {one.id for one in self._filing(record, filed, None).senders_own()}
            earlier = [one for one in earlier if one.id in own or not own]
        new, repeats = _without_repeats(filed.submission, earlier)
        if repeats:
            filed = record.filed[-1] = replace(filed, submission=new)
        record.timeline = None
        self._new_submissions.append(
            _SubmissionRow(
                filed.id,
                record.id,
                filed.home_id,
                filed.sender_id,
                filed.digest,
                filed.subject,
                filed.conflict_id,
                encode(filed.submission),
                repeats,
            )
        )
        if filed.subject:
            self._subjects[filed.subject] = (record, filed)
        self.changed[record.id] = record
        return filed

    def void(self, record: Record, gone: Sequence[Filed], why: Void) -> None:
        """Take submissions out of a loaded record. What another repeated stays, as its own."""
        self.write()
        ids = [one.id for one in gone]
        update = submissions.update().where(submissions.c.id.in_(ids))
        self.connection.execute(update.values(void=why))
        record.filed = [one for one in record.filed if one.id not in ids]
        record.timeline = None
        for one in gone:
            if one.subject:
                del self._subjects[one.subject]
            else:
                self._hand_over(record, one)
        self.changed[record.id] = record

    def write(self) -> None:
        connection = self.connection
        insert_many(connection, tables.records, self._new_records, ("id",))
        named = ("value", "system", "record_id", "home_id")
        insert_many(connection, tables.identifiers, self._new_identifiers, named)
        insert_many(connection, submissions, self._new_submissions)
        if self._new_conflicts:
            insert = upsert(connection, tables.conflicts).on_conflict_do_nothing()
            connection.execute(insert, list(self._new_conflicts.values()))
            self._claims.write()
        self._new_records, self._new_identifiers, self._new_submissions = [], [], []
        self._new_conflicts = {}

    def _ids_of(self, arrival: Arrival) -> list[PatientId]:
        person, own = arrival.submission.person, arrival.patient_id
        if own and not person.identifiers:
            return [own.under(self.aliases)]
        return linking_ids(own, person, self.aliases)

    def start_record(self, id: PatientId) -> Record:
        record = Record(next(self._ids), is_new=True)
        self.records[record.id] = record
        self._new_records.append((record.id,))
        self.name(record, id, record.id)
        return record

    def name(self, record: Record, id: PatientId, home_id: str) -> None:
        record.identifiers[id], self._named[id] = home_id, record
        self._new_identifiers.append((*id, record.id, home_id))

    def _contradiction(
        self, record: Record, ids: list[PatientId], submission: Submission
    ) -> Cause | None:
        if adds_second_number(ids, record.identifiers):
            return "second_number"
        if not record.filed:
            return None
        traits, last = traits_of(submission), record.filed[-1]
        if traits == last.traits and not last.conflict_id:  # As for each order of a message.
            return None
        return contradiction(traits, list({one.traits for one in record.accepted}))

    def note_conflict(
        self,
        record: Record,
        other: Record | None,
        cause: Cause,
        ids: list[PatientId],
        submission: Submission,
    ) -> str:
        other_id = other.id if other else None
        row = _conflict_row(record.id, other_id, cause, ids, submission, self.now)
        id: str = row["id"]
        self._new_conflicts.setdefault(id, row)
        self._claims.add(id, ids)
        return id

    def _hand_over(self, record: Record, gone: Filed) -> None:
        """Give each fact of a voided submission to the first later one that repeated it."""
        facts = {digest(fact): fact for fact in facts_of(gone.submission)}
        query = sa.select(*submissions.c["id", "repeats", "content"]).where(
            submissions.c.record_id == record.id,
            submissions.c.sender_id == gone.sender_id,
            submissions.c.void.is_(None),
            submissions.c.repeats.is_not(None),
            submissions.c.id > gone.id,
        )
        for id, repeats, content in self.connection.execute(query.order_by(submissions.c.id)).all():
            if taken := [facts.pop(one) for one in repeats.split() if one in facts]:
                heir = decode(content)
                heir = with_facts(heir, [*taken, *facts_of(heir)])
                update = submissions.update().where(submissions.c.id == id)
                self.connection.execute(update.values(content=encode(heir)))
                next(one for one in record.filed if one.id == id).submission = heir
            if not facts:
                return


def _conflict_row(
    record_id: str,
    other_id: str | None,
    cause: Cause,
    ids: Sequence[PatientId],
    submission: Submission,
    now: datetime,
) -> dict[str, Any]:
    person, about = submission.person, traits_of(submission).born_about
    claim = {
        "identifiers": [str(id) for id in ids],
        "sex": person.sex,
        "birth_date": person.birth_date and person.birth_date.isoformat(),
        "birth_year": about and int(about) + 1,
    }
    return {
        "id": digest(record_id, other_id, cause, claim),
        "record_id": record_id,
        "other_record_id": other_id,
        "cause": cause,
        "claim": {"version": 1, "name": person.name, **claim},
        "source": submission.source,
        "created_at": now,
        "status": "open",
    }


def _same_source(record: Record, new: Filed) -> list[Filed]:
    """The earlier submissions that it may repeat. No unmerge or conflict can part them from it."""
    source, ids = (new.sender_id, new.home_id, new.conflict_id), set(new.submission.sent_under)
    return [
        one
        for one in record.filed
        if (one.sender_id, one.home_id, one.conflict_id) == source
        and not (one.subject or ids.isdisjoint(one.submission.sent_under))
    ]


def _without_repeats(
    submission: Submission, earlier: Sequence[Filed]
) -> tuple[Submission, str | None]:
    """What is new in it, and the digests of the rest."""
    if not earlier or submission.time_assumed:
        return submission, None
    held = set(_every_fact(current_versions(earlier)))
    if not (repeated := [fact for fact in facts_of(submission) if fact in held]):
        return submission, None
    new = with_facts(submission, (fact for fact in facts_of(submission) if fact not in held))
    return new, " ".join(map(digest, repeated))


def _every_fact(found: Sequence[Submission]) -> Iterator[Any]:
    return (fact for one in found for fact in facts_of(one))
