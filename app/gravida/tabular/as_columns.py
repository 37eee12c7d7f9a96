"""A table's cells as `Columns`. Each distinct text in a column is read once."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import orjson
import polars as pl

from gravida.clinical.columns import ABSENT, Columns, Numbers, compact
from gravida.clinical.patient import MAX_ID_LENGTH
from gravida.clinical.scorer import Flags
from gravida.tabular.cells import Unusable
from gravida.tabular.sheet import FAULT
from gravida.tabular.table import Table

_PLAIN_ID = rf"^[[:alnum:]][ -~]{{0,{MAX_ID_LENGTH - 1}}}$"
"""Text that cannot be at fault. Any other id is read with its row."""
DISTINCT_AT_A_TIME = 50_000


def parts_of(table: Table) -> Iterator[range]:
    """Its rows, in as many parts as keep the distinct values of one part few. Ids do not count."""
    distinct = sum(len(one.distinct) for one in table.plan.read() if one.name != "patient_id")
    size = max(1, len(table) * DISTINCT_AT_A_TIME // max(distinct, DISTINCT_AT_A_TIME))
    return (range(len(table))[start : start + size] for start in range(0, len(table), size))


def columns_of(table: Table, rows: range, with_ids: bool) -> Columns:
    """A row with a bad cell is alone, and so is one that may lack a required field."""
    members, codes = [ABSENT], dict[str, Numbers]()
    part = slice(rows.start, rows.stop)
    alone = table.sheet.cells[FAULT][part].is_not_null().to_numpy(writable=True)
    given: dict[str, Flags] = defaultdict(lambda: np.zeros(len(rows), bool))
    for column in table.plan.columns:
        if column.missed:
            alone |= column.filled[part].to_numpy()
        if not (name := column.name):
            continue
        texts = column.texts[part]
        if name == "patient_id" and not with_ids:
            alone |= _unusual_ids(texts, name in table.required)
            given[name] = np.ones(len(rows), bool)
            continue
        distinct = column.distinct if len(rows) == len(table) else texts.unique()
        values = list(map(column.read, distinct.to_list()))
        own = np.zeros(len(values), np.int32)
        for place, value in enumerate(values):
            if type(value) is Unusable:
                own[place] = -1
            elif value is not None:
                own[place] = len(members)
                members.append(compact(orjson.dumps((name, value))))
        found = own[texts.cast(pl.Enum(distinct)).to_physical().to_numpy()]
        alone |= found < 0
        codes[name], given[name] = found.clip(0), found > 0
    for name in table.required:
        has = given[name] | (given["height"] & given["weight"]) if name == "bmi" else given[name]
        alone |= ~has
    return Columns(members, codes, alone)


def _unusual_ids(texts: pl.Series, required: bool) -> Flags:
    plain = texts.str.contains(_PLAIN_ID)
    # No word for a missing value has a digit.
    return (
        ~(plain & texts.str.contains("[0-9]") if required else plain | (texts == ""))
    ).to_numpy()
