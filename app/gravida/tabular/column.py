"""A column of a table, and how it is to be read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import polars as pl

from gravida.tabular.cells import MISSING, Reader
from gravida.tabular.headers import Heading, recognise
from gravida.tabular.report import ColumnReport

SAMPLE = 1000
_REMEMBERED_TEXTS = 20_000
_IS_FILLED = ~pl.first().str.strip_chars().str.to_lowercase().is_in(list(MISSING))
# A number that can only have this decimal mark: 5.1 and 0.125, but not 1.234.
_DECIMAL = r"^[^\w.,]*(\d*{0}(\d\d?|\d{{4,}})|(0|\d{{4,}}|\d+[., ]\d{{3}}){0}\d{{3}})([^\d.,]|$)"
_NOTATION = [
    pl.first().str.contains(pattern).any().alias(name)
    for name, pattern in {
        "decimal_point": _DECIMAL.format("[.]"),
        "decimal_comma": _DECIMAL.format("[,]"),
        "three_decimals": r"\d[.,]\d{3}",
        "groups_with_points": r"^\s*-?\d{1,3}(\.\d{3})+,\d|^\s*-?\d{1,3}(\.\d{3}){2}",
    }.items()
]


class Notation(NamedTuple):
    """What some number in a column shows."""

    decimal_point: bool
    decimal_comma: bool
    three_decimals: bool
    """A mark before three digits, which may be thousands."""
    groups_with_points: bool


@dataclass(eq=False)
class Column:
    header: str
    texts: pl.Series
    place: int | None = None
    """None for a value that the user gives to every row."""
    reader: Reader | None = None
    subgroup: str | None = None
    note: str = ""
    chosen: bool = False
    """The user has said what it is, or to ignore it, so no doubt overrules that."""
    load: int | None = None
    missed: bool = False
    """It is not read, though it may bear on the answer."""
    unread_result: Reader | None = None
    """For a missed column of results: how to tell whether one of them is grave."""
    _memory: tuple[Reader, Callable[[str], Any]] | None = field(default=None, init=False)

    @property
    def name(self) -> str | None:
        return self.reader.field.name if self.reader else None

    @property
    def written(self) -> str:
        """The header without the place that tells it from another of the same name."""
        return self.header.removesuffix(f" #{(self.place or 0) + 1}")

    @property
    def heading(self) -> Heading | None:
        """What its header says, whatever the user has said."""
        return recognise(self.written)

    @property
    def read(self) -> Callable[[str], Any]:
        """Its reader's `read`, which remembers texts until the reader changes."""
        assert self.reader
        if not self._memory or self._memory[0] != self.reader:
            self._memory = self.reader, lru_cache(_REMEMBERED_TEXTS)(self.reader.read)
        return self._memory[1]

    def rewrite(self, texts: pl.Series) -> None:
        self.texts = texts
        for cached in ("sample", "distinct", "notation"):
            vars(self).pop(cached, None)

    @cached_property
    def sample(self) -> list[str]:
        """Values from the whole length of the column."""
        texts = self.texts.gather_every(len(self.texts) // (50 * SAMPLE) + 1)
        filled = texts.filter(texts.to_frame().select_seq(_IS_FILLED).to_series())
        return filled.gather_every(len(filled) // SAMPLE + 1).to_list()

    @cached_property
    def distinct(self) -> pl.Series:
        return self.texts.unique()

    @property
    def variety(self) -> list[str]:
        """Each text of the sample once, and perhaps others of the column.

        A check that finds no fault in these need not take the sample, which is slower.
        """
        return self.distinct.to_list() if len(self.distinct) <= SAMPLE else list(set(self.sample))

    @property
    def filled(self) -> pl.Series:
        """Which cells hold more than a word for a missing value."""
        texts = [text for text in self.distinct if text.strip().casefold() not in MISSING]
        return self.texts.is_in(texts)

    def values(self) -> list[Any]:
        """The sample as it would be read."""
        return [value for value in map(self.read, self.sample) if value is not None]

    @cached_property
    def notation(self) -> Notation:
        return Notation(**self.distinct.to_frame().select_seq(_NOTATION).row(0, named=True))

    @property
    def marks(self) -> str:
        """The decimal marks that its numbers show."""
        return "." * self.notation.decimal_point + "," * self.notation.decimal_comma

    def leave(self, note: str) -> None:
        self.reader, self.note = None, note

    def report(self) -> ColumnReport:
        report = ColumnReport(header=self.header, field=self.name, note=self.note)
        if self.subgroup:
            report.field = self.subgroup
        elif self.reader and self.reader.order:
            report.unit = self.reader.order
        elif self.reader and self.reader.field.units:
            unit = self.reader.unit or self.reader.field.units[0]
            report.unit = None if self.reader.unit_in_doubt else unit.name
            if not (self.reader.unit or self.note) and len(self.reader.field.units) > 1:
                report.note = "The default unit: none is stated."
        return report
