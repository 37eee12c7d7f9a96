"""Several processes on one SQLite file."""

import asyncio
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import sqlalchemy as sa

from gravida.platform.database import Database
from gravida.platform.errors import Unavailable
from gravida.platform.sqlite import WAL_BYTES
from tests.faults.conftest import PATIENT
from tests.harness import wait_until

FILL = "INSERT INTO filler VALUES (randomblob(1000000))"


@pytest.fixture
def database(site):
    with site.database.write() as connection:
        connection.exec_driver_sql("CREATE TABLE filler (data)")
    return site.database


def wal_bytes(site):
    return Path(f"{site.settings.sqlite_path}-wal").stat().st_size


@contextmanager
def repeating(*tasks):
    stop = threading.Event()

    def repeat(task):
        while not stop.is_set():
            task()

    with ThreadPoolExecutor(len(tasks)) as pool:
        running = [pool.submit(repeat, task) for task in tasks]
        try:
            yield
        finally:
            stop.set()
    for task in running:
        task.result()


def test_only_a_write_can_write_and_it_never_checkpoints(database):
    with pytest.raises(Unavailable), database.read() as connection:
        connection.exec_driver_sql(FILL)
    with database.write() as connection:
        assert connection.exec_driver_sql("PRAGMA wal_autocheckpoint").scalar() == 0
        assert connection.exec_driver_sql("PRAGMA foreign_keys").scalar() == 1


def test_no_checkpoint_meets_a_write(site, database):
    """A `Database` of its own shares only the files, as another process would."""
    events = []
    filler = sa.table("filler", sa.column("data"))

    def note(connection, cursor, statement, *_):
        if "wal_checkpoint" in statement:
            events.append("checkpoint")
            time.sleep(0.005)
            events.append("checkpoint ends")
        elif statement.startswith(("INSERT", "UPDATE")):
            events.append("write")

    def write():
        with database.write() as connection:
            connection.exec_driver_sql("INSERT INTO filler VALUES (1)")

    def write_alone():
        database.write_alone(filler.update().values(data=2))
        time.sleep(0.002)

    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    try:
        with closing(Database(site.settings)) as other, repeating(write, write_alone):
            for _ in range(20):
                other.scrub()
                time.sleep(0.005)
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", note)
    after = [events[place + 1] for place, event in enumerate(events) if event == "checkpoint"]
    assert len(after) >= 20 and events.count("write") >= 20
    assert set(after) == {"checkpoint ends"}


def test_a_lone_statement_that_finds_no_gap_takes_a_turn(site, database, monkeypatch):
    monkeypatch.setattr("gravida.platform.database.WAIT_SECONDS", 0.05)
    filler = sa.table("filler", sa.column("data"))
    with closing(Database(site.settings)) as other, ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(other.file, "_time_limit", lambda: lambda: False)
        with database.write() as connection:
            connection.exec_driver_sql("INSERT INTO filler VALUES (1)")
            changed = pool.submit(other.write_alone, filler.update().values(data=2))
            time.sleep(0.5)
        assert changed.result() == 1


def test_the_wal_stays_bounded_while_reads_overlap(site, database):
    def read():
        with database.read() as connection:
            connection.exec_driver_sql("BEGIN")
            connection.exec_driver_sql("SELECT count(*) FROM filler").all()
            time.sleep(0.1)

    def read_out_of_step():
        time.sleep(0.013)
        read()

    largest = 0
    with repeating(read, read_out_of_step, read_out_of_step):
        for _ in range(10 * WAL_BYTES // 1_000_000):
            with database.write() as connection:
                connection.exec_driver_sql("DELETE FROM filler")
                connection.exec_driver_sql(FILL)
            largest = max(largest, wal_bytes(site))
            time.sleep(0.01)
    assert WAL_BYTES < largest < 5 * WAL_BYTES


def test_deleted_rows_leave_the_files_once_a_long_read_ends(site, database):
    def held():
        files = site.home.glob("gravida.db*")
        # Another process reads them: closing a file here would drop this one's locks on it.
        return subprocess.run(["grep", "-q", "her-own-number", *files]).returncode == 0

    with database.write() as connection:
        connection.exec_driver_sql("INSERT INTO filler VALUES ('her-own-number')")
    with closing(sqlite3.connect(site.settings.sqlite_path, isolation_level=None)) as backup:
        backup.execute("BEGIN")
        backup.execute("SELECT * FROM filler").fetchall()
        with database.write() as connection:
            connection.exec_driver_sql("DELETE FROM filler")
        database.scrub()
        assert held()
    wait_until(lambda: not held())


GREEDY = """
import time
from gravida.platform.database import Database
from gravida.platform.settings import Settings

database = Database(Settings())
for _ in range(100):
    with database.write() as connection:
        connection.exec_driver_sql("INSERT INTO filler VALUES ('greedy')")
        time.sleep(0.02)
"""


def test_a_process_that_never_pauses_cannot_keep_another_from_writing(site, database):
    def written():
        with database.read() as connection:
            return connection.exec_driver_sql("SELECT data FROM filler").scalars().all()

    with subprocess.Popen([sys.executable, "-c", GREEDY], env=site.env) as greedy:
        wait_until(written)
        for _ in range(10):
            with database.write() as connection:
                connection.exec_driver_sql("INSERT INTO filler VALUES ('other')")
        greedy.kill()
    turns = written()
    assert turns.count("other") == 10 and turns.count("greedy") < 60
    with database.write() as connection:  # Killed in its turn, it has left no lock behind.
        connection.exec_driver_sql("DELETE FROM filler")


@pytest.mark.slow
def test_two_workers_under_mixed_load_refuse_no_one(site, under_load):
    server, statuses = site.serve("--workers", 2), []
    key = server.admin.key

    def asking(method, path, body=None):
        client = server.with_key(key)
        return lambda: statuses.append(client.request(method, path, json=body).status_code)

    batches = [asking("POST", "/predict/batch", [PATIENT] * 3000) for _ in range(3)]
    reads = [asking("GET", "/predictions?limit=500"), asking("GET", "/ready")]
    sizes = []
    with under_load(server.client) as load, repeating(*batches, *reads):
        until = time.monotonic() + 8
        wait_until(lambda: sizes.append(wal_bytes(site)) or time.monotonic() > until)
    assert {*statuses, *load.statuses} == {200}
    assert max(sizes) < 8 * WAL_BYTES
    assert not load.missing_from(site)


def test_a_lone_row_never_makes_the_event_loop_wait_for_a_lock(site, database):
    """Each holder lets go only when the loop tells it to."""
    filler = sa.Table("filler", sa.MetaData(), sa.Column("data"))

    @contextmanager
    def outside_write():
        with closing(sqlite3.connect(site.settings.sqlite_path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            yield

    async def append_behind(holder):
        database.file.is_quick = True
        with holder():
            appending = asyncio.create_task(database.append(filler, [("lone",)], ["data"]))
            await asyncio.sleep(0.05)
            assert not appending.done()
        await appending

    for holder in (database.write, outside_write):
        asyncio.run(append_behind(holder))
    with database.read() as connection:
        assert len(connection.execute(filler.select().where(filler.c.data == "lone")).all()) == 2
