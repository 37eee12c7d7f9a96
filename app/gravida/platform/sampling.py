"""Even samples of a table, by the last two hex digits of ids, which count from a random start."""

from math import ceil

import sqlalchemy as sa

PARTS = 256


def parts_for(wanted: int, rows: int) -> int:
    """How many parts hold about `wanted` of `rows`."""
    return min(ceil(PARTS * wanted / max(rows, 1)), PARTS)


def in_sample(id: sa.Column[str], parts: int) -> sa.ColumnElement[bool]:
    """True for `parts` in 256 of the ids. SQLite uses a partial index only for a literal."""
    return (
        sa.literal_column(f"substr({id.name}, 35) < '{parts:02x}'") if parts < PARTS else sa.true()
    )
