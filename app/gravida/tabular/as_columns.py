"""A table's cells as `Columns`. Each distinct text in a column is read once."""

from collections import defaultdict

import numpy as np
import orjson
import polars as pl

from gravida.clinical.columns import ABSENT, Columns, Numbers
from gravida.clinical.patient import MAX_ID_LENGTH
from gravida.clinical.scorer import Flags
from gravida.tabular.cells import Unusable
from gravida.tabular.column import Column
from gravida.tabular.sheet import FAULT
from gravida.tabular.table import Table

_PLAIN_ID = rf"^[[:alnum:]][ -~]{{0,{MAX_ID_LENGTH - 1}}}$"
"""Text that cannot be at fault. Any other id is read with its row."""


def columns_of(table: Table, with_ids: bool) -> Columns:
    """A row with a bad cell is alone, and so is one that may lack a required field."""
    members, codes = [ABSENT], dict[str, Numbers]()
    alone = table.sheet.cells[FAULT].is_not_null().to_numpy(writable=True)
    given: dict[str, Flags] = defaultdict(lambda: np.zeros(len(table), bool))
    for column in table.plan.columns:
        if column.missed:
            alone |= column.filled.to_numpy()
        if not (name := column.name):
            continue
        if name == "patient_id" and not with_ids:
            alone |= _unusual_ids(column.texts, name in table.required)
            given[name] = np.ones(len(table), bool)
            continue
        values, places = list(map(column.read, column.distinct.to_list())), _places(column)
        own = np.zeros(len(values), np.int32)
        for place, value in enumerate(values):
            if type(value) is Unusable:
                own[place] = -1
            elif value is not None:
                own[place] = len(members)
                members.append(orjson.dumps((name, value)))
        found = own[places]
        alone |= found < 0
        codes[name], given[name] = found.clip(0), found > 0
    for name in table.required:
        has = given[name] | (given["height"] & given["weight"]) if name == "bmi" else given[name]
        alone |= ~has
    return Columns(members, codes, alone)


def _places(column: Column) -> Numbers:
    """Each row's place in `column.distinct`."""
    return column.texts.cast(pl.Enum(column.distinct)).to_physical().to_numpy()


def _unusual_ids(texts: pl.Series, required: bool) -> Flags:
    plain = texts.str.contains(_PLAIN_ID)
    # No word for a missing value has a digit.
    return (
        ~(plain & texts.str.contains("[0-9]") if required else plain | (texts == ""))
    ).to_numpy()
