"""One way to page a list, which stays quick however long the list grows."""

import base64
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from typing import Annotated, Any, Generic, TypeVar

import sqlalchemy as sa
from pydantic import AwareDatetime, BaseModel, Field, TypeAdapter
from pydantic_core import to_json

from gravida.platform.database import Moment
from gravida.platform.errors import Invalid

T = TypeVar("T")

MAX_COUNT = 1000
PIECE_ROWS = 5000

Cursor = Annotated[str, Field(min_length=1, max_length=4000)]


class PageQuery(BaseModel):
    """A route takes it as `Annotated[PageQuery, Query()]`. Subclass it to add filters."""

    cursor: Cursor | None = Field(default=None, description="The last page's `next_cursor`.")
    limit: int = Field(default=50, ge=1, le=1000)


class Page(BaseModel, Generic[T]):
    items: list[T]
    next_cursor: str | None = Field(description="Pass it as `cursor`. Null on the last page.")


def read_page(
    connection: sa.Connection,
    query: sa.Select[Any],
    keys: Sequence[sa.ColumnElement[Any]],
    paging: PageQuery,
    item: Callable[[sa.Row[Any]], T],
    *,
    descending: bool = False,
) -> Page[T]:
    """The rows of `query` that follow the cursor in the order of `keys`, each made an `item`.

    The keys are selected by `query`, are never null, and together are unique. Their values go
    into the cursor, and so into URLs: none may identify a person.
    """
    if paging.cursor:
        place, last = sa.tuple_(*keys), sa.tuple_(*_values_in(paging.cursor, keys))
        query = query.where(place < last if descending else place > last)
    query = query.order_by(None).order_by(*(key.desc() if descending else key for key in keys))
    rows = connection.execute(query.limit(paging.limit + 1)).all()
    shown, next_cursor = rows[: paging.limit], None
    if len(rows) > paging.limit:
        next_cursor = _cursor_of([shown[-1]._mapping[key] for key in keys])
    return Page(items=[item(row) for row in shown], next_cursor=next_cursor)


def in_pieces(connection: sa.Connection, key: sa.Column[str]) -> Iterator[sa.ColumnElement[bool]]:
    """Conditions that divide a table by its key, in order, for a long read to take one at a time.

    SQLite cannot empty its write-ahead log while a statement runs, but can between two.
    """
    after = ""
    while True:
        edge = sa.select(key).where(key > after).order_by(key).offset(PIECE_ROWS - 1).limit(1)
        if (last := connection.scalar(edge)) is None:
            yield key > after
            return
        yield (key > after) & (key <= last)
        after = last


def count(connection: sa.Connection, table: sa.Table, *where: sa.ColumnElement[bool]) -> int:
    """Counts up to `MAX_COUNT`."""
    rows = sa.select(sa.literal(1)).select_from(table).where(*where).limit(MAX_COUNT).subquery()
    return connection.execute(sa.select(sa.func.count()).select_from(rows)).scalar_one()


# For each type of key: the values that both databases take, and the type to send them as.
_KEY_TYPES: dict[type, tuple[TypeAdapter[Any], sa.types.TypeEngine[Any]]] = {
    sa.Integer: (TypeAdapter(Annotated[int, Field(gt=-(2**63), lt=2**63)]), sa.BigInteger()),
    sa.String: (TypeAdapter(Annotated[str, Field(pattern=r"^[^\x00]*$")]), sa.Text()),
    sa.Date: (TypeAdapter(date), sa.Date()),
    Moment: (TypeAdapter(AwareDatetime), Moment()),
}
_VALUES = TypeAdapter(list[int | str])


def _cursor_of(values: Sequence[object]) -> str:
    """A lone id is its own cursor. Anything else is packed, so that it is safe in a URL."""
    if len(values) == 1 and str(values[0]).isalnum():
        return str(values[0])
    return "." + base64.urlsafe_b64encode(to_json(values)).decode().rstrip("=")


def _values_in(cursor: str, keys: Sequence[sa.ColumnElement[Any]]) -> list[sa.ColumnElement[Any]]:
    bound: list[sa.ColumnElement[Any]] = []
    try:
        values: Sequence[object] = [cursor]
        if cursor.startswith("."):
            values = _VALUES.validate_json(base64.urlsafe_b64decode(cursor[1:] + "=="))
        for key, value in zip(keys, values, strict=True):
            [(adapter, sent_as)] = [v for k, v in _KEY_TYPES.items() if isinstance(key.type, k)]
            bound.append(sa.literal(adapter.validate_python(value), sent_as))
    except ValueError:
        cause = "cursor must be the last page's next_cursor."
        raise Invalid(cause, field="cursor", plain="There is no such page of this list.") from None
    return bound
