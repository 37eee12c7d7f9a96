"""Statements that are compiled once and then run on the driver.

SQLAlchemy spends several times as long on a small statement as the database does, and a
transaction that changes records has a dozen of them.
"""

from collections import namedtuple
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.sql.compiler import SQLCompiler

from gravida.platform.database import driver_of

KEYS: Any = sa.bindparam("keys", expanding=True)
"""Where a query takes its keys: `column.in_(KEYS)`."""

_KEYS_AT_A_TIME = 1024

_Converter = Callable[[Any], Any]


class _Compiled(NamedTuple):
    sql: str
    names: Sequence[str]
    """Of its parameters, in order."""
    constants: Mapping[str, Any]
    converters: Mapping[str, _Converter]

    def parameters(self, given: Mapping[str, Any]) -> list[Any]:
        values = {**self.constants, **given}
        for name, convert in self.converters.items():
            values[name] = convert(values[name])
        return [values[name] for name in self.names]


class PreparedQuery:
    """A select whose only parameter, if any, is `KEYS`. Its rows are named tuples."""

    def __init__(self, select: sa.Select[*tuple[Any, ...]]) -> None:
        self._select = select
        self._row = namedtuple("Row", select.selected_columns.keys(), rename=True)  # type: ignore[misc]
        self._compiled = cache(self._compile)
        self._converters = cache(self._find_converters)

    def rows(self, connection: sa.Connection) -> list[Any]:
        return self._fetch(connection, [])

    def rows_for(self, connection: sa.Connection, keys: Collection[str]) -> list[Any]:
        listed, rows = list(keys), []
        for start in range(0, len(listed), _KEYS_AT_A_TIME):
            some = listed[start : start + _KEYS_AT_A_TIME]
            # Each number of keys is another statement, so it is rounded up to a power of two.
            spare = (1 << (len(some) - 1).bit_length()) - len(some)
            rows += self._fetch(connection, some + some[-1:] * spare)
        return rows

    def _fetch(self, connection: sa.Connection, keys: list[str]) -> list[Any]:
        database = connection.dialect.name
        sql, constants, places = self._compiled(database, len(keys))
        parameters = list(map((keys + constants).__getitem__, places))
        rows = driver_of(connection).execute(sql, parameters).fetchall()
        if rows and (converters := self._converters(database)):
            rows = list(map(list, rows))
            for place, convert in converters:
                for row in rows:
                    row[place] = convert(row[place])
        return [tuple.__new__(self._row, row) for row in rows]

    def _compile(self, database: str, count: int) -> tuple[str, list[Any], list[int]]:
        """The SQL, its constants, and each parameter's place among the keys and then those."""
        compiled = _compile(self._select, database, {"keys": [*range(count)]} if count else {})
        keys = [f"keys_{number}" for number in range(1, count + 1)]
        others = [name for name in compiled.names if not name.startswith("keys_")]
        constants = compiled._replace(names=others).parameters({})
        places = {name: place for place, name in enumerate([*keys, *others])}
        return compiled.sql, constants, [places[name] for name in compiled.names]

    def _find_converters(self, database: str) -> list[tuple[int, _Converter]]:
        dialect = _positional(database)
        found: list[tuple[int, _Converter]] = []
        for place, column in enumerate(self._select.selected_columns):
            # psycopg gives floats as they are, and SQLAlchemy would want the cursor to tell.
            if not isinstance(column.type, sa.Float) and (
                convert := column.type.dialect_impl(dialect).result_processor(dialect, None)
            ):
                found.append((place, convert))
        return found


class PreparedChange:
    """An insert, update or delete. Python's defaults for columns are not applied."""

    def __init__(self, statement: sa.Insert | sa.Update | sa.Delete) -> None:
        self._statement = statement
        self._compiled = cache(self._compile)

    def run(self, connection: sa.Connection, each: Sequence[Mapping[str, Any]]) -> None:
        """Once for each set of parameters. All of them have the same names."""
        if each:
            compiled = self._compiled(connection.dialect.name, tuple(each[0]))
            cursor = driver_of(connection).cursor()
            cursor.executemany(compiled.sql, list(map(compiled.parameters, each)))
            cursor.close()

    def _compile(self, database: str, names: tuple[str, ...]) -> _Compiled:
        return _compile(self._statement, database, dict.fromkeys(names))


@cache
def _positional(database: str) -> sa.Dialect:
    """The dialect of that name, with parameters that go by their place."""
    if database == "sqlite":
        return sa.create_engine("sqlite://").dialect
    return sa.create_engine("postgresql+psycopg://", paramstyle="format").dialect


def _compile(statement: sa.ClauseElement, database: str, given: dict[str, Any]) -> _Compiled:
    dialect = _positional(database)
    compiler = statement.compile(dialect=dialect, column_keys=list(given))
    assert isinstance(compiler, SQLCompiler)
    state = compiler.construct_expanded_state(given)
    names = state.positiontup or []
    converters = {
        name: convert
        for parameter, name in compiler.bind_names.items()
        if name in names
        and (convert := parameter.type.dialect_impl(dialect).bind_processor(dialect))
    }
    return _Compiled(state.statement, names, state.parameters, converters)
