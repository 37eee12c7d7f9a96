"""One schema on SQLite and PostgreSQL: connections, transactions and migrations."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from functools import lru_cache, partial, reduce
from math import inf
from operator import iadd
from typing import Any, Self, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from gravida.platform.errors import Conflict, Invalid, Outage
from gravida.platform.settings import Settings
from gravida.platform.sqlite import Damaged, SqliteFile, is_busy, is_whole, outage

T = TypeVar("T")

WAIT_SECONDS = 3
"""How long a write waits for a lock or a connection before the caller is told to try again."""

CHECKED_AT_START_BYTES = 500_000_000
"""A larger SQLite file would take too long to read through at every start."""

_ROWS_PER_INSERT = 100
_AFTER_COMMIT = "gravida.after_commit"

metadata = sa.MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
        "pk": "pk_%(table_name)s",
    }
)

Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
"""A primary key that counts up by itself on both databases."""
Identifier = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
"""Text that sorts byte by byte on both databases."""


class Moment(sa.TypeDecorator[datetime]):
    """An instant, stored in UTC and read back with its zone."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


def now() -> datetime:
    return datetime.now(UTC)


class Database:
    """Whoever opens `read` or `write` owns the transaction; functions given one never commit."""

    def __init__(self, settings: Settings) -> None:
        self.url = _url(settings)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.file = SqliteFile(self.url, WAIT_SECONDS) if self.is_sqlite else None
        self.engine = self.file.readers if self.file else _postgres_engine(self.url)
        self._writers = self.file.writers if self.file else self.engine
        self._writer = ThreadPoolExecutor(1, "writer")
        self.failed_at = -inf
        """When the database last failed this process, on the monotonic clock."""
        self.failure = ""
        """Why it did, in words for whoever runs the service."""

    @classmethod
    def open(cls, settings: Settings) -> Self:
        """Connect, and bring the schema up to date."""
        database = cls(settings)
        try:
            database.migrate()
        except BaseException:
            database.close()
            raise
        return database

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self._outages(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction that is durable once the block ends, and undone if the block raises."""
        with self._writing() as connection, _transaction(connection) as callbacks:
            yield connection
        for callback in callbacks:
            callback()

    def write_alone(self, statement: sa.Update) -> int:
        """Commit one statement without taking a turn, and return how many rows it changed.

        It is for a process that is short of CPU, which would keep others waiting while it had the
        turn. SQLite commits a lone statement within one call. If others leave it no gap, it takes
        a turn after all.
        """
        guard = self.file.no_checkpoint() if self.file else nullcontext()
        with self._outages(), guard, self._writers.begin() as connection:
            try:
                return connection.execute(statement).rowcount
            except sa.exc.OperationalError as error:
                if not is_busy(error.orig):
                    raise
        with self.write() as connection:
            return connection.execute(statement).rowcount

    async def write_soon(self, work: Callable[[sa.Connection], T]) -> T:
        """Run `work` in a transaction on the writer thread, leaving the event loop free."""

        def commit() -> T:
            with self.write() as connection:
                return work(connection)

        return await self._on_writer(commit)

    async def append(
        self, table: sa.Table, rows: Sequence[Sequence[Any]], columns: Sequence[str]
    ) -> None:
        """Commit an `insert_many` by itself. One statement needs no transaction around it."""
        if self.file and 0 < len(rows) <= _ROWS_PER_INSERT:
            attempt = partial(self._try_write, *_sqlite_insert(table, rows, columns))
            # Handing over to a thread and back takes as long as a quick disk's commit.
            is_lone = len(rows) == 1 and self.file.is_quick
            if attempt() if is_lone else await self._on_writer(attempt):
                return

        def insert(connection: sa.Connection) -> None:
            if not self.is_sqlite:
                connection.execution_options(isolation_level="AUTOCOMMIT")
            insert_many(connection, table, rows, columns)

        await self.write_soon(insert)

    def _try_write(self, statement: str, parameters: Sequence[Any]) -> bool:
        assert self.file
        try:
            return self.file.try_write(statement, parameters)
        except sqlite3.Error:
            with self._outages():
                raise

    def _on_writer(self, work: Callable[[], T]) -> "asyncio.Future[T]":
        return asyncio.get_running_loop().run_in_executor(self._writer, work)

    def migrate(self) -> None:
        """Safe when several processes start at once: one migrates while the others wait."""
        deadline = time.monotonic() + 5 * WAIT_SECONDS
        while True:
            try:
                with self._writing() as connection:
                    return _upgrade(connection)
            except Outage as error:
                if not error.passing or time.monotonic() > deadline:
                    raise
                time.sleep(0.2)
            except sa.exc.ProgrammingError as error:
                # A mistyped option in the URL, a user without rights, or another program's tables.
                raise Outage.at(self.url, error.orig) from error

    @contextmanager
    def alone(self) -> Iterator[sa.Connection]:
        """A connection to a SQLite file that nothing else has open, or can open meanwhile."""
        assert self.file
        with self._outages(), self.file.alone() as connection:
            yield connection

    def check(self) -> None:
        """Refuse a SQLite file that is damaged, since writing to it would spread the damage."""
        if self.file and self.file.path.stat().st_size <= CHECKED_AT_START_BYTES:
            with self.read() as connection:
                driver: Any = connection.connection.driver_connection
                if not is_whole(driver, "quick"):
                    raise Damaged(self.file.path)

    def scrub(self) -> None:
        """Leave no old copy of deleted rows in SQLite's files. Call it after the write."""
        if self.file:
            self.file.scrub()

    def close(self) -> None:
        self._writer.shutdown()
        if self.file:
            self.file.close()
        self.engine.dispose()

    @contextmanager
    def _writing(self) -> Iterator[sa.Connection]:
        turn = self.file.turn() if self.file else nullcontext()
        with self._outages(), turn, self._writers.connect() as connection:
            yield connection

    @contextmanager
    def _outages(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not (found := error if isinstance(error, Outage) else self._outage(error)):
                raise
            self.failed_at, self.failure = time.monotonic(), found.cause
            if found is error:
                raise
            raise found from error

    def _outage(self, error: Exception) -> Outage | None:
        # `insert_many` goes past SQLAlchemy, so the driver's own errors come here too.
        cause = error.orig if isinstance(error, sa.exc.DBAPIError) else error
        if self.file:
            return outage(self.file.path, cause) if isinstance(cause, sqlite3.Error) else None
        # PostgreSQL calls it internal when it cannot write a file, or is a read-only standby.
        driver = self.engine.dialect.loaded_dbapi
        if isinstance(cause, sa.exc.TimeoutError | driver.OperationalError | driver.InternalError):
            return Outage.at(self.url, cause)
        return None


def after_commit(connection: sa.Connection, callback: Callable[[], object]) -> None:
    """Call this once the present `Database.write` has committed, and never if it is undone."""
    connection.info[_AFTER_COMMIT].append(callback)


@contextmanager
def _transaction(connection: sa.Connection) -> Iterator[list[Callable[[], object]]]:
    callbacks: list[Callable[[], object]] = []
    info = connection.info
    info[_AFTER_COMMIT] = callbacks
    sqlite_driver = driver_of(connection) if connection.dialect.name == "sqlite" else None
    try:
        if sqlite_driver:
            sqlite_driver.execute("BEGIN IMMEDIATE")
        yield callbacks
        try:
            connection.commit()
        except sa.exc.DBAPIError:
            if sqlite_driver:  # SQLite may keep the transaction open, and SQLAlchemy assumes not.
                sqlite_driver.rollback()
            raise
    finally:
        info.pop(_AFTER_COMMIT, None)


def _upgrade(connection: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "gravida.migrations:.")
    if connection.dialect.name == "sqlite":
        # SQLite alters a table by copying it and dropping the old one, which would cascade.
        connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
        connection.detach()  # So that no later write goes unchecked.
    try:
        with _transaction(connection):
            lock(connection, "migrations")
            command.upgrade(config, "head")
    except CommandError as error:
        message = f"A newer Gravida has used this database: upgrade this one. ({error})"
        raise Conflict(message) from None


def _url(settings: Settings) -> sa.URL:
    if not settings.database_url:
        return sa.URL.create("sqlite", database=str(settings.sqlite_path))
    cure = "GRAVIDA_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///PATH."
    try:
        url = sa.make_url(settings.database_url)
    except (sa.exc.ArgumentError, ValueError):
        raise Invalid(cure) from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise Invalid(cure)
    return url


def _postgres_engine(url: sa.URL) -> sa.Engine:
    return sa.create_engine(
        url,
        hide_parameters=True,
        pool_size=5,
        max_overflow=15,
        pool_timeout=WAIT_SECONDS,
        connect_args={
            "connect_timeout": WAIT_SECONDS,
            "tcp_user_timeout": 10_000,
            "client_encoding": "utf8",
            "options": f"-c timezone=UTC -c lock_timeout={WAIT_SECONDS}s "
            + str(url.query.get("options", "")),
        },
    )


def lock(connection: sa.Connection, name: str) -> None:
    """Until this write ends, keep out others that lock `name`. SQLite has one writer anyway."""
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext(name))))


def upsert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An insert that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return (sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert)(table)


def insert_many(
    connection: sa.Connection,
    table: sa.Table,
    rows: Sequence[Sequence[Any]],
    columns: Sequence[str] | None = None,
) -> None:
    """Insert `NamedTuple` rows whose fields are columns, or plain tuples in the order of `columns`.

    Values go to the driver as they are: JSON as text, and a `Moment` through `stored_moment`. A
    column that is not named gets the database's default, not one given in Python.
    """
    if not rows:
        return
    if columns is None:
        if len(kinds := set(map(type, rows))) > 1 or not hasattr(rows[0], "_fields"):
            raise TypeError(f"Rows for {table.name} must be of one NamedTuple, not {kinds}.")
        columns = rows[0]._fields
    elif set(map(len, rows)) != {len(columns)}:
        raise ValueError(f"Each row for {table.name} must have {len(columns)} values.")
    if connection.dialect.name == "sqlite":
        execute = driver_of(connection).execute
        for start in range(0, len(rows), _ROWS_PER_INSERT):
            execute(*_sqlite_insert(table, rows[start : start + _ROWS_PER_INSERT], columns))
    else:
        copy_rows(connection, table, rows, columns)


def _sqlite_insert(
    table: sa.Table, rows: Sequence[Sequence[Any]], columns: Sequence[str]
) -> tuple[str, list[Any]]:
    """`executemany` gives up the GIL at each row, and a busy event loop is slow to hand it back."""
    return _insert_values(table, tuple(columns), len(rows)), reduce(iadd, rows, [])


@lru_cache(maxsize=1024)
def _insert_values(table: sa.Table, columns: tuple[str, ...], rows: int) -> str:
    marks = f"({','.join('?' * len(columns))})"
    return f"INSERT INTO {_insert_target(table, columns)} VALUES {','.join([marks] * rows)}"


def copy_rows(
    connection: sa.Connection,
    table: sa.Table,
    rows: Iterable[Sequence[Any]],
    columns: Sequence[str],
) -> None:
    """Stream rows into PostgreSQL, as one statement."""
    statement = f"COPY {_insert_target(table, tuple(columns))} FROM STDIN"
    with driver_of(connection).cursor() as cursor, cursor.copy(statement) as copy:
        for row in rows:
            copy.write_row(row)


def driver_of(connection: sa.Connection) -> Any:
    """The driver's own connection, in this one's transaction. It saves SQLAlchemy's overhead."""
    if not connection.in_transaction():
        connection.begin()
    return connection.connection.dbapi_connection


@lru_cache(maxsize=256)
def _insert_target(table: sa.Table, columns: tuple[str, ...]) -> str:
    if unknown := [name for name in columns if name not in table.columns]:
        raise ValueError(f"{table.name} has no column {', '.join(unknown)}.")
    names = ", ".join(f'"{name}"' for name in columns)
    return f'"{table.name}" ({names})'


def stored_moment(moment: datetime) -> str:
    """A `Moment` in the text that both databases take, for `insert_many`."""
    return moment.astimezone(UTC).isoformat(" ", "microseconds").removesuffix("+00:00")
