"""A batch's rows, from a JSON list or a table: as columns, or one by one."""

from collections.abc import Sequence, Set
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson

from gravida.clinical.assess import Models
from gravida.clinical.columns import ABSENT, Columns, MemberCodes
from gravida.clinical.dates import Today
from gravida.clinical.patient import ACCEPTED, Patient, patient_or_error
from gravida.platform.bodies import parse_json_items
from gravida.platform.clock import Clock
from gravida.platform.errors import Invalid, TooLarge
from gravida.tabular.mapping import OPTIONS, Mapping

if TYPE_CHECKING:
    from gravida.tabular.scoring import PatientTable


class ListRows:
    table = None

    def __init__(self, data: bytes, mapping: Mapping, max_rows: int, clock: Clock) -> None:
        if mapping != Mapping():
            raise Invalid(f"The options {', '.join(OPTIONS)} are for a table file, not for JSON.")
        given, self._faults = parse_json_items(data)
        if not isinstance(given, list):
            raise Invalid("The body must be a JSON list of patients, or a table file.")
        if len(given) > max_rows:
            raise TooLarge(f"A batch holds at most {max_rows:,} patients: split this one.")
        self._given: list[Any] = given
        self.today = Today(clock.today(), clock.zone)

    def __len__(self) -> int:
        return len(self._given)

    def gives(self, fields: Set[str]) -> bool:
        return any(type(row) is dict and not fields.isdisjoint(row) for row in self._given)

    def read(self, places: Sequence[int]) -> dict[int, Patient | Invalid]:
        faults, given = self._faults, self._given
        return {k: faults.get(k) or patient_or_error(given[k], *self.today) for k in places}

    def columns(self) -> Columns:
        """A row with `extra`, `glucose_timing` or an unknown field is alone."""
        usual = frozenset(ACCEPTED).issuperset
        rows = [row if type(row) is dict and usual(row) else {} for row in self._given]
        lengths = np.fromiter(map(len, rows), np.intp, len(rows))
        alone = lengths == 0
        alone[list(self._faults)] = True

        code_of = MemberCodes(first=1)
        cells = map(orjson.dumps, chain.from_iterable(map(dict.items, rows)))
        found = np.fromiter(map(code_of.__getitem__, cells), np.int32)
        members = [ABSENT, *code_of]
        if not _repeats_enough(len(members), len(rows)):
            return _all_alone(len(rows))
        names = [member.split(b'"', 2)[1] for member in members]
        column_of = {name: place for place, name in enumerate(set(names))}
        column_of_code = np.array(list(map(column_of.__getitem__, names)))
        codes = np.zeros((len(column_of), len(rows)), np.int32)
        codes[column_of_code[found], np.arange(len(rows)).repeat(lengths)] = found
        by_name = {name.decode(): codes[place] for name, place in column_of.items() if name}
        return Columns(members, by_name, alone)

    def inputs(self, places: Sequence[int], _: Columns) -> list[str]:
        """These rows as they were given, as JSON."""
        return list(map(bytes.decode, map(orjson.dumps, map(self._given.__getitem__, places))))


class TableRows:
    def __init__(
        self, data: bytes, mapping: Mapping, models: Models, max_rows: int, clock: Clock
    ) -> None:
        from gravida.tabular.scoring import read_patients

        self.today = Today(clock.today(), clock.zone)
        self.table: PatientTable = read_patients(data, mapping, models, self.today, max_rows)

    def __len__(self) -> int:
        return len(self.table)

    def gives(self, fields: Set[str]) -> bool:
        return bool(self.table.plan.reading(*fields))

    def read(self, places: Sequence[int]) -> dict[int, Patient | Invalid]:
        """Without those that lack a required field."""
        return self.table.rows_at(places)

    def columns(self) -> Columns:
        from gravida.tabular.as_columns import columns_of

        read = self.table.plan.read()
        # A timing or a site's own input is not among these.
        is_usual = all(column.name in ACCEPTED for column in read)
        if is_usual and _repeats_enough(sum(len(column.distinct) for column in read), len(self)):
            return columns_of(self.table, range(len(self)), with_ids=True)
        return _all_alone(len(self))

    def inputs(self, places: Sequence[int], columns: Columns) -> list[str]:
        """These rows' usable cells, as JSON."""
        # No field's name has a comma.
        members = (f",{one[1:-1].replace(b',', b':', 1).decode()}" for one in columns.members[1:])
        texts = np.array(["", *members], object)
        rows = np.array(places)
        cells = [texts[codes[rows]].tolist() for codes in columns.codes.values()]
        return [f"{{{row[1:]}}}" for row in map("".join, zip(*cells, strict=True))]


Rows = ListRows | TableRows


def _repeats_enough(distinct_values: int, rows: int) -> bool:
    """Whether checking each distinct value is less work than reading each row."""
    return distinct_values <= 2000 + 3 * rows


def _all_alone(rows: int) -> Columns:
    return Columns([ABSENT], {}, np.ones(rows, bool))
