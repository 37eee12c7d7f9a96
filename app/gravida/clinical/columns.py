"""Many patients' values, a field at a time. Each distinct value is held once."""

from collections.abc import Iterable, Iterator
from datetime import date, tzinfo
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from gravida.clinical.fields import DATE_FIELDS, EXTRA
from gravida.clinical.patient import Patient, patient_or_error
from gravida.clinical.scorer import Flags

Numbers = NDArray[np.integer[Any]]

ABSENT = b'["",null]'
"""The member of a row that has no value in a column."""

_DERIVED_TOGETHER = (
    ("birth_date", "age"),
    (
        *("due_date", "pregnancy_end_date", "gestational_weeks", "weeks_postpartum"),
        *("pregnant", "current_gdm", "prior_gdm"),
    ),
)
"""With `observed_at`, the fields that `derive_from_dates` reads or sets, in independent parts."""


def compact(member: bytes) -> bytes:
    """A copy to keep. What orjson returns takes 4 KB, however short it is."""
    return bytes(memoryview(member))


class MemberCodes(dict[bytes, int]):
    """Gives each new member the next code, counting from `first`."""

    def __init__(self, first: int) -> None:
        self._first = first

    def __missing__(self, member: bytes) -> int:
        code = self[compact(member)] = self._first + len(self)
        return code


class Columns(NamedTuple):
    members: list[bytes]
    """Each distinct field and value as a JSON pair, such as `["age",31]`. `ABSENT` is first."""
    codes: dict[str, Numbers]
    """By field, each row's place in `members`."""
    alone: Flags
    """The rows that their source must read by themselves."""

    def patients(
        self, rows: Numbers, names: Iterable[str], today: date, zone: tzinfo | None = None
    ) -> Iterator[Patient | None]:
        """These fields of these rows. None for a row that is at fault, or that has a notice."""
        members, each = self.members, (self.codes[name][rows].tolist() for name in names)
        extras = [name for name in self.codes if name.startswith(EXTRA)]
        for _, *row in zip(rows, *each, strict=True):
            given = dict(orjson.loads(b"[%b]" % b",".join([members[n] for n in row if n])))
            if extras:
                given["extra"] = {n.removeprefix(EXTRA): given.pop(n) for n in extras if n in given}
            patient = patient_or_error(given, today, zone)
            yield patient if isinstance(patient, Patient) and not patient.notices else None


def with_dates_counted(columns: Columns, today: date, zone: tzinfo | None) -> Columns:
    """Ages and weeks in place of the dates that give them. `observed_at` becomes a day."""
    codes, alone = dict(columns.codes), columns.alone
    code_of = MemberCodes(len(columns.members))

    def derive(read: Iterable[str], derived: Iterable[str]) -> None:
        """Once for each distinct mix of the fields that are `read`."""
        nonlocal alone
        names = [name for name in read if name in columns.codes]
        first, groups = group([columns.codes[name] for name in names], len(alone))
        found: dict[str, Numbers] = {name: np.zeros(len(first), np.int32) for name in derived}
        is_faulty = np.ones(len(first), bool)
        for place, patient in enumerate(columns.patients(first, names, today, zone)):
            if patient:
                is_faulty[place], values = False, patient.values | {"observed_at": patient.as_of}
                for name in found.keys() & values.keys():
                    found[name][place] = code_of[orjson.dumps((name, values[name]))]
        codes.update(
            {name: own[groups] for name, own in found.items() if name in codes or own.any()}
        )
        alone = alone | is_faulty[groups]

    if "observed_at" in codes:
        derive(["observed_at"], ["observed_at"])
    for names in _DERIVED_TOGETHER:
        if dates := DATE_FIELDS.intersection(names, codes):
            derive([*names, "observed_at"], set(names) - DATE_FIELDS)
            for name in dates:
                del codes[name]
    return Columns([*columns.members, *code_of], codes, alone)


def group(keys: Iterable[NDArray[Any]], rows: int) -> tuple[Numbers, Numbers]:
    """The first row of each group that agrees in every key, and each row's group."""
    joined, size = np.zeros(rows, np.int64), 1
    for key in keys:
        if (kinds := int(key.max(initial=0)) + 1) > 1:
            if size * kinds >= 2**63:
                joined, size = np.unique(joined, return_inverse=True)[1], rows
            joined *= kinds
            joined += key
            size *= kinds
    return np.unique(joined, return_index=True, return_inverse=True)[1:]
