"""The identifiers that came together in a message which a conflict holds.

No record joins them, and some may name no record at all. But the conflict may be with what others
sent, which a `client` must not notice. So `sender_view` needs every record that they lead to.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

import sqlalchemy as sa

from gravida.platform.database import upsert
from gravida.platform.prepared import KEYS, PreparedQuery
from gravida.records.identity import PatientId
from gravida.records.record import Record
from gravida.records.tables import claimed_ids

MAX_PARTNERS = 40
"""A made-up number can be claimed with any number of others. Only this many are followed."""

_partner = claimed_ids.alias()
_PARTNERS = PreparedQuery(
    sa.select(claimed_ids.c.value.label("claimed"), *_partner.c["value", "system"])
    .join(_partner, _partner.c.conflict_id == claimed_ids.c.conflict_id)
    .where(claimed_ids.c.value.in_(KEYS))
)


class Claims:
    """One transaction's claims. They are found by value alone, as a system can become an alias."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._partners: dict[str, set[PatientId]] = defaultdict(set)
        self._looked_up: set[str] = set()
        self._new: list[dict[str, str]] = []

    def load(self, ids: Iterable[PatientId]) -> set[PatientId]:
        """The identifiers that were claimed with those of these that were not yet loaded."""
        values = {id.value for id in ids} - self._looked_up
        self._looked_up |= values
        found = set()
        for claimed, value, system in _PARTNERS.rows_for(self._connection, values):
            if len(self._partners[claimed]) < MAX_PARTNERS:
                self._partners[claimed].add(partner := PatientId(value, system))
                found.add(partner)
        return found

    def add(self, conflict_id: str, ids: Sequence[PatientId]) -> None:
        for id in ids:
            self._partners[id.value].update(ids)
            self._new.append({**id._asdict(), "conflict_id": conflict_id})

    def write(self) -> None:
        """Call it once their conflicts are stored."""
        insert = upsert(self._connection, claimed_ids).on_conflict_do_nothing()
        self._connection.execute(insert, self._new)
        self._new = []

    def linked(
        self, record: Record, named: Mapping[PatientId, Record], aliases: Mapping[str, str]
    ) -> list[Record]:
        """The other loaded records that claims lead to from this one, in any number of steps."""
        if not self._partners:
            return []
        records, waiting, seen = {record.id: record}, set(record.identifiers), set[PatientId]()
        while waiting:
            seen.add(id := waiting.pop())
            onward = {id.under(aliases), *self._partners.get(id.value, ())}
            if (holder := named.get(id)) and holder.id not in records:
                records[holder.id] = holder
                onward.update(holder.identifiers)
            waiting |= onward - seen
        return list(records.values())[1:]


def conflicts_naming(connection: sa.Connection, ids: Collection[PatientId]) -> list[str]:
    query = sa.select(claimed_ids).where(claimed_ids.c.value.in_({id.value for id in ids}))
    return [id for *claimed, id in connection.execute(query) if PatientId(*claimed) in ids]
