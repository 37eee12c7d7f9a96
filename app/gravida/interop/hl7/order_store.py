"""The orders of one transaction. They are read together, and stored together."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from gravida.interop.hl7 import order_state
from gravida.interop.hl7.orders import Order
from gravida.interop.hl7.readings import Status
from gravida.interop.hl7.tables import orders, readings
from gravida.platform.database import insert_many, stored_moment
from gravida.platform.prepared import KEYS, PreparedChange, PreparedQuery

MAX_WITH_ONE_NUMBER = 10

_LOAD = PreparedQuery(
    sa.select(orders.c.state, *readings.c["id", "status", "corrects"])
    .outerjoin_from(orders, readings, readings.c.id == orders.c.reading_id)
    .where(orders.c.id.in_(KEYS))
)
_TELLING_NUMBERS = (
    sa.select(orders.c.number_key)
    .where(orders.c.number_key.in_(KEYS))
    .group_by(orders.c.number_key)
    .having(sa.func.count() <= MAX_WITH_ONE_NUMBER)
    .correlate(None)
)
_WITH_NUMBERS = PreparedQuery(
    sa.select(*orders.c["number_key", "id"]).where(orders.c.number_key.in_(_TELLING_NUMBERS))
)
_DELETE = PreparedChange(orders.delete().where(orders.c.id == sa.bindparam("order_id")))


class Latest(NamedTuple):
    """An order's last reading."""

    id: str
    status: Status
    corrects: bool


class _OrderRow(NamedTuple):
    id: str
    patient_id: str | None
    record_id: str | None
    updated_at: str
    reading_id: str | None
    number_key: str
    state: str


class OrderStore:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self.latest: dict[str, Latest] = {}
        self._orders: dict[str, Order | None] = {}
        self._stored: set[str] = set()
        self._changed: dict[str, Order] = {}
        self._numbered: dict[str, set[str]] = defaultdict(set)

    def load(self, ids: Iterable[str]) -> list[Order]:
        """Returns the stored orders that had not been loaded yet."""
        wanted = {id for id in ids if id not in self._orders}
        self._orders |= dict.fromkeys(wanted)
        found = []
        for state, *latest in _LOAD.rows_for(self._connection, wanted):
            found.append(order := order_state.load(state))
            self._orders[order.id] = order
            self._stored.add(order.id)
            if latest[0]:
                self.latest[order.id] = Latest(*latest)
        return found

    def get(self, id: str) -> Order | None:
        """An order that `load` has looked for."""
        return self._orders[id]

    def load_numbers(self, keys: set[str]) -> None:
        for key, id in _WITH_NUMBERS.rows_for(self._connection, keys):
            self._numbered[key].add(id)

    def ids_with_number(self, key: str) -> set[str]:
        """For a key that `load_numbers` has looked for. Empty if too many orders share it."""
        ids = self._numbered[key]
        return set(ids) if len(ids) <= MAX_WITH_ONE_NUMBER else set()

    def keep(self, order: Order) -> None:
        self._orders[order.id] = self._changed[order.id] = order
        self._numbered[order.number_key].add(order.id)

    def write(self, now: datetime) -> None:
        replaced = self._stored & self._changed.keys()
        _DELETE.run(self._connection, [{"order_id": id} for id in replaced])
        at = stored_moment(now)
        rows = [
            _OrderRow(
                id=id,
                patient_id=order.person.id,
                record_id=order.record_id,
                updated_at=at,
                reading_id=self.latest[id].id if id in self.latest else None,
                number_key=order.number_key,
                state=order_state.dump(order),
            )
            for id, order in self._changed.items()
        ]
        insert_many(self._connection, orders, rows)
        self._stored |= self._changed.keys()
        self._changed = {}
