"""One SQLite file, shared safely and fairly by several processes.

Up to 3.51.2, SQLite can lose commits if one connection checkpoints the write-ahead log (WAL) while
another writes (sqlite.org/wal.html, "The WAL-Reset Bug"). Here the two cannot meet:

- A write holds the turn, or for a lone statement the checkpoint lock. Other connections only read.
- A checkpoint holds both. Automatic checkpoints are off.
- SQLite's own checkpoint at close runs only on the last connection, with the file locked.
"""

import fcntl
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import sqlalchemy as sa

from gravida.platform.errors import Conflict, Outage, Unavailable

WAL_BYTES = 16_000_000
"""A WAL that has grown past this is copied into the database, and begun again."""
LONGEST_WAIT_SECONDS = 30
"""How long a write waits while others keep writing."""

_POLL_SECONDS = 0.0003
_QUICK_SECONDS = 0.002
_WAL_LOOK_SECONDS = 0.02
_FIRST_PATIENCE_SECONDS, _MOST_PATIENCE_SECONDS = 0.05, 2.0
_SCRUB_PATIENCE_SECONDS = 0.5

_PRAGMAS = (
    "journal_mode=WAL",
    "wal_autocheckpoint=0",
    f"journal_size_limit={WAL_BYTES}",  # So the file is larger only when a checkpoint is due.
    "synchronous=FULL",
    "foreign_keys=ON",
    "secure_delete=ON",  # What is erased is overwritten.
    "cache_size=-16000",  # 16 MB, so that a large batch does not spill.
    "temp_store=MEMORY",  # An insert of many rows keeps a journal of its own, by default in a file.
)

# Without an adapter, sqlite3 searches for one at every such value, which takes far longer.
sqlite3.register_adapter(bool, int)
sqlite3.register_adapter(type(None), {None: None}.get)


class SqliteFile:
    def __init__(self, url: sa.URL, wait_seconds: float) -> None:
        self.path, self._wait_seconds = Path(str(url.database)), wait_seconds
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.path.exists():
            self.path.touch(mode=0o600)  # SQLite gives its WAL files the same mode.
        self.readers = _engine(url, wait_seconds, "query_only=ON")
        self.writers = _engine(url, wait_seconds)
        real = self.path.resolve()
        self._wal = Path(f"{real}-wal")
        self._next = _FileLock(f"{real}-next.lock")
        self._turn = _FileLock(f"{real}-turn.lock")
        self._checkpoints = _FileLock(f"{real}-checkpoint.lock")
        self._checkpointer = ThreadPoolExecutor(1, "checkpointer")
        self._closing = threading.Event()
        self._look_at, self._due_bytes = 0.0, WAL_BYTES
        self._patience, self._copied = _FIRST_PATIENCE_SECONDS, -1
        self._impatient: sqlite3.Connection | None = None
        self.is_quick = False
        """Whether the last `try_write` was so short that an event loop could have waited for it."""

    @contextmanager
    def turn(self) -> Iterator[None]:
        """The right to write. Whoever has just had it cannot get ahead of the one who is next."""
        with self._take_turn():
            yield
        self._watch_wal()

    def try_write(self, statement: str, parameters: Sequence[Any]) -> bool:
        """Commit one statement, unless that would mean waiting for another write."""
        if not self._next.try_acquire():
            return False
        has_turn = self._turn.try_acquire()
        self._next.release()
        if not has_turn:
            return False
        start = time.monotonic()
        try:
            self._impatient = self._impatient or self._connect_impatient()
            self._impatient.execute(statement, parameters)
        except sqlite3.OperationalError as error:
            if not is_busy(error):
                raise
            return False
        finally:
            self._turn.release()
        self.is_quick = time.monotonic() - start < _QUICK_SECONDS
        self._watch_wal()
        return True

    def _connect_impatient(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, 0, isolation_level=None, check_same_thread=False)
        _configure(connection, _PRAGMAS)
        return connection

    def _watch_wal(self) -> None:
        if time.monotonic() > self._look_at:
            self._look_at = time.monotonic() + _WAL_LOOK_SECONDS
            size = self._wal_bytes()
            if size <= WAL_BYTES:  # Another process may have begun it again.
                self._due_bytes, self._patience = WAL_BYTES, _FIRST_PATIENCE_SECONDS
            elif size > self._due_bytes and not self._closing.is_set():
                self._look_at = float("inf")
                self._checkpointer.submit(self._bound_wal)

    @contextmanager
    def no_checkpoint(self) -> Iterator[None]:
        self._checkpoints.acquire(self._time_limit())
        try:
            yield
        finally:
            self._checkpoints.release()

    @contextmanager
    def alone(self) -> Iterator[sa.Connection]:
        """The only connection to the file, in any process, until the block ends."""
        self._disconnect()
        engine = sa.create_engine(
            self.readers.url,
            hide_parameters=True,
            poolclass=sa.NullPool,
            connect_args={"timeout": self._wait_seconds},
        )
        with engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA locking_mode=EXCLUSIVE")
            try:
                connection.exec_driver_sql("SELECT count(*) FROM sqlite_schema").all()
            except sa.exc.OperationalError as error:
                if not is_busy(error.orig):
                    raise
                raise Conflict(f"{self.path} is in use. Stop the server and its workers.") from None
            yield connection

    def scrub(self) -> None:
        """Empty the WAL, where old pages linger. If a read is in the way, do so once it ends."""
        if not self._truncate():
            self._checkpointer.submit(self._keep_scrubbing)

    def close(self) -> None:
        self._closing.set()
        self._checkpointer.shutdown()
        self._disconnect()
        for lock in (self._next, self._turn, self._checkpoints):
            lock.close()

    def _disconnect(self) -> None:
        self.readers.dispose()
        self.writers.dispose()
        if self._impatient:
            self._impatient.close()
            self._impatient = None

    @contextmanager
    def _take_turn(self) -> Iterator[None]:
        is_over = self._time_limit()
        self._next.acquire(is_over)
        try:
            self._turn.acquire(is_over)
        finally:
            self._next.release()
        try:
            yield
        finally:
            self._turn.release()

    def _time_limit(self) -> Callable[[], bool]:
        """A queue that moves is worth waiting in. One that has stopped is not."""
        start = time.monotonic()

        def is_over() -> bool:
            waited = time.monotonic() - start
            if waited < self._wait_seconds:
                return False
            written_at = self._wal.stat().st_mtime if self._wal.exists() else 0
            return waited > LONGEST_WAIT_SECONDS or time.time() - written_at > self._wait_seconds

        return is_over

    def _wal_bytes(self) -> int:
        try:
            return self._wal.stat().st_size
        except FileNotFoundError:
            return 0

    def _checkpoint(self, mode: Literal["RESTART", "TRUNCATE"], patience: float) -> int | None:
        """Writes wait while this waits for reads to end, for `patience` seconds at most.

        Returns None if the WAL can begin again, or else how many of its pages have been copied.
        """
        with self.no_checkpoint(), self._take_turn(), self.writers.connect() as connection:
            deadline = time.monotonic() + patience
            # Left to wait by itself, SQLite can wait for ever on a slot that new reads take over.
            connection.exec_driver_sql("PRAGMA busy_timeout=0")
            try:
                while True:
                    done = connection.exec_driver_sql(f"PRAGMA wal_checkpoint({mode})").one()
                    if not done.busy or time.monotonic() > deadline:
                        return int(done.checkpointed) if done.busy else None
                    time.sleep(0.002)
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout={self._wait_seconds * 1000:.0f}")

    def _bound_wal(self) -> None:
        """Reads that overlap leave no gap for a checkpoint, so each try holds writes for longer.

        One long read, such as a backup, shows as no progress. Holding writes would not help there.
        """
        try:
            copied = self._checkpoint("RESTART", self._patience)
            if copied is None:
                self._due_bytes, self._patience = WAL_BYTES, _FIRST_PATIENCE_SECONDS
            else:
                self._due_bytes = self._wal_bytes() + WAL_BYTES // 2
                longer = min(2 * self._patience, _MOST_PATIENCE_SECONDS)
                self._patience = longer if copied != self._copied else _FIRST_PATIENCE_SECONDS
            self._copied = -1 if copied is None else copied
        finally:
            self._look_at = 0

    def _truncate(self) -> bool:
        with suppress(Unavailable, sa.exc.DatabaseError):
            return self._checkpoint("TRUNCATE", _SCRUB_PATIENCE_SECONDS) is None
        return False

    def _keep_scrubbing(self) -> None:
        while not self._closing.wait(4 * _SCRUB_PATIENCE_SECONDS) and not self._truncate():
            pass


class _FileLock:
    """Keeps out other threads and processes. The system lets go of it if its holder dies."""

    def __init__(self, path: str) -> None:
        self._threads = threading.Lock()
        self._file = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)

    def acquire(self, is_over: Callable[[], bool]) -> None:
        while not self._threads.acquire(timeout=0.1):
            _give_up_if(is_over())
        try:
            # A blocking `flock` has no time limit.
            while not self._try():
                _give_up_if(is_over())
                time.sleep(_POLL_SECONDS)
        except BaseException:
            self._threads.release()
            raise

    def try_acquire(self) -> bool:
        if not self._threads.acquire(blocking=False):
            return False
        if not (is_held := self._try()):
            self._threads.release()
        return is_held

    def _try(self) -> bool:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def release(self) -> None:
        try:
            fcntl.flock(self._file, fcntl.LOCK_UN)
        finally:
            self._threads.release()

    def close(self) -> None:
        if self._file >= 0:
            os.close(self._file)
            self._file = -1


def _give_up_if(is_over: bool) -> None:
    if is_over:
        raise Outage(
            "The database is busy, so nothing was done. Try again shortly.",
            "Another write has held the database for too long.",
        )


def _engine(url: sa.URL, wait_seconds: float, *pragmas: str) -> sa.Engine:
    engine = sa.create_engine(
        url,
        hide_parameters=True,
        max_overflow=-1,
        pool_use_lifo=True,  # The connection that was used last has the warmest page cache.
        # An insert or a query is another statement for each number of rows or keys.
        connect_args={"timeout": wait_seconds, "isolation_level": None, "cached_statements": 512},
    )

    every = (*_PRAGMAS, *pragmas)
    sa.event.listen(engine, "connect", lambda connection, _: _configure(connection, every))
    return engine


def _configure(connection: sqlite3.Connection, pragmas: Sequence[str]) -> None:
    for pragma in pragmas:
        connection.execute(f"PRAGMA {pragma}")


class Damaged(Outage):
    def __init__(self, path: Path) -> None:
        super().__init__(
            "The database is damaged. The server's log has more.",
            f"The database {path} is damaged. Keep the file, and restore the last backup.",
            passing=False,
        )


def _code(error: object) -> int:
    """SQLite's primary result code, or 0 for an error that is Python's own."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def is_busy(error: object) -> bool:
    return _code(error) == sqlite3.SQLITE_BUSY


def is_damage(error: object) -> bool:
    return _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def outage(path: Path, error: sqlite3.Error) -> Outage | None:
    """What `error` says of the file or its disk, or None if it is a fault in the statement."""
    code = _code(error)
    if is_damage(error):
        return Damaged(path)
    if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
        state = "full" if code == sqlite3.SQLITE_FULL else "full or failing"
        free = shutil.disk_usage(path.parent).free // 1_000_000
        return Outage(
            f"The database's disk is {state}, so nothing was done.",
            f"The disk that holds {path} is {state} ({free:,} MB free).",
            passing=False,
        )
    if isinstance(error, sqlite3.OperationalError | sqlite3.InternalError):
        # Python's own message would quote what was stored.
        return Outage.at(path, error if code else "it holds text that is not UTF-8")
    return None


def is_whole(connection: sqlite3.Connection, check: Literal["quick", "integrity"]) -> bool:
    """Reads every page. The `integrity` check also compares each index with its table."""
    try:
        return connection.execute(f"PRAGMA {check}_check(1)").fetchall() == [("ok",)]
    except UnicodeDecodeError:  # SQLite's message quotes the damaged part of the schema.
        return False
