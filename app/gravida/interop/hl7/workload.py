"""How much work one transaction takes on, so that no caller waits long behind another."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import date
from functools import cache
from operator import itemgetter
from typing import TypeVar

from gravida.clinical.observation import Observation
from gravida.records.filing import Filing
from gravida.records.record import Filed, Record

T = TypeVar("T")

GROUP_WORK = 5000
"""The unit is about the time that it takes to read and store one result."""
MANY_ORDERS = 10
"""Up to this many orders of one patient in a message are each read with all of her record."""
_VALUES_FOR_ALL_ORDERS = 1000
_LEAST_VALUES = 3
_ORDER_WORK = 20
_BYTES_PER_UNIT = 500
_STORED_VALUES_PER_UNIT = 4


def work_of(raw: bytes) -> int:
    """An estimate from above. Each order is read beside all the results of its patient."""
    orders, results = raw.count(b"OBR"), raw.count(b"OBX")
    read = (orders + raw.count(b"PID")) * _ORDER_WORK + (orders + 1) * results
    return read // 2 + len(raw) // _BYTES_PER_UNIT


def size_of(record: Record) -> int:
    return sum(len(one.submission.observations) + 1 for one in record.filed)


def how_many_fit(messages: Iterable[Iterable[tuple[Record, int]]]) -> int:
    """Each message is given as its patients' records, each with her number of orders in it."""
    size = cache(size_of)

    def work_in(patients: Iterable[tuple[Record, int]]) -> int:
        values = sum((orders or 1) * size(record) for record, orders in patients)
        return values // _STORED_VALUES_PER_UNIT

    return len(first_group(messages, work_in))


def first_group(items: Iterable[T], work_in: Callable[[T], int]) -> list[T]:
    """A message is never split, so one that is over the limit makes a group by itself."""
    group: list[T] = []
    total = 0
    for item in items:
        total += work_in(item)
        if group and total > GROUP_WORK:
            break
        group.append(item)
    return group


class NearestValues:
    """Reading each of many orders with the whole of a large record would keep others waiting."""

    def __init__(self, filed: Sequence[Filed], orders: int) -> None:
        """The more `orders` there are to read, the fewer values each is read with."""
        self._count = max(_VALUES_FOR_ALL_ORDERS // orders, _LEAST_VALUES)
        self._filed = filed
        self._by_field: dict[str, list[tuple[int, int, Observation]]] = defaultdict(list)
        self._always: list[int] = []
        for place, one in enumerate(filed):
            submission = one.submission
            if submission.person.conditions or not submission.observations:
                self._always.append(place)
            for seen in submission.observations:
                day = (seen.time or submission.at).toordinal()
                self._by_field[seen.field].append((day, place, seen))
        for found in self._by_field.values():
            found.sort(key=itemgetter(0))
        self.are_all = all(len(found) <= self._count for found in self._by_field.values())

    def around(self, day: date, filing: Filing) -> Filing:
        """The same filing, in a record that has of each field only the values nearest to `day`."""
        kept: dict[int, list[Observation]] = {place: [] for place in self._always}
        for found in self._by_field.values():
            end = bisect_left(found, day.toordinal() + 1, key=itemgetter(0))
            later = min(len(found) - end, max(self._count - end, self._count // 3))
            for _, place, seen in found[max(end + later - self._count, 0) : end + later]:
                kept.setdefault(place, []).append(seen)
        record, own = filing.record, filing.filed
        others = [
            replace(filed, submission=filed.submission._replace(observations=kept[place]))
            for place in sorted(kept)
            if (filed := self._filed[place]).id != own.id
        ]
        return filing._replace(record=Record(record.id, record.identifiers, [*others, own]))
