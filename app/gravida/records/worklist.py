"""The open tasks, the most urgent first, with who each is about."""

from collections.abc import Iterator
from datetime import date
from typing import Literal, NamedTuple

import sqlalchemy as sa

from gravida.auth import audit
from gravida.clinical.gathering import merged_person
from gravida.clinical.task import TaskKind, ranks_of
from gravida.platform.bodies import Name
from gravida.platform.database import Database
from gravida.platform.paging import Page, PageQuery, count, read_page
from gravida.records import store, task_list
from gravida.records.record import Record
from gravida.records.task_list import TaskView
from gravida.records.task_tables import tasks

NO_ONE = "-"
_ORDER = list(tasks.c["rank", "due_by", "id"])


class WorklistQuery(PageQuery):
    show: Literal["due", "overdue", "waiting", "upcoming"] = "due"
    """`due` and `overdue` leave out what is `waiting` for its reminder."""
    kind: TaskKind | Literal[""] = ""
    owner: Name | Literal[""] = ""


class Woman(NamedTuple):
    identifiers: list[str]
    name: str | None
    birth_date: date | None


class Item(NamedTuple):
    task: TaskView
    her: Woman


def woman(record: Record) -> Woman:
    person = merged_person([one.submission for one in record.accepted])
    ids = sorted(record.identifiers, key=lambda id: (id.is_private, id.system, id.value))
    shown = [id.value if id.is_private else str(id) for id in ids]
    return Woman(list(dict.fromkeys(shown)), person.name, person.birth_date)


def _conditions(asked: WorklistQuery, today: date) -> list[sa.ColumnElement[bool]]:
    c = tasks.c
    is_waiting = c.remind_on > today.toordinal()
    is_shown = c.remind_on.is_(None) | ~is_waiting
    where = {
        "due": [task_list.has_fallen_due(today), is_shown],
        "overdue": [task_list.has_status("overdue", today), is_shown],
        "waiting": [task_list.is_open(today), is_waiting],
        "upcoming": [task_list.has_status("upcoming", today)],
    }[asked.show]
    if asked.kind:
        where.append(c.rank.between(*ranks_of(asked.kind)) & (c.kind == asked.kind))
    if asked.owner:
        where.append(c.owner.is_(None) if asked.owner == NO_ONE else c.owner == asked.owner)
    return where


def _page(connection: sa.Connection, asked: WorklistQuery, today: date) -> Page[Item]:
    query = sa.select(tasks).where(*_conditions(asked, today))
    rows = read_page(connection, query, _ORDER, asked, lambda row: row)
    found = task_list.views(connection, rows.items, today)
    hers = store.load(connection, {task.record_id for task in found})
    items = [Item(task, woman(hers[task.record_id])) for task in found]
    return Page(items=items, next_cursor=rows.next_cursor)


def page(
    database: Database, actor: audit.Actor, asked: WorklistQuery, today: date
) -> tuple[Page[Item], int]:
    """One page, and how many tasks there are in all, up to `paging.MAX_COUNT`."""
    with database.read() as connection:
        found = _page(connection, asked, today)
        total = len(found.items)
        if found.next_cursor or asked.cursor:
            total = count(connection, tasks, *_conditions(asked, today))
    with database.write() as connection:
        ids = list(dict.fromkeys(item.task.record_id for item in found.items))
        audit.record(connection, actor, "tasks.listed", f"{len(found.items)} tasks", ids=ids)
    return found, total


def every_page(
    database: Database, actor: audit.Actor, asked: WorklistQuery, today: date
) -> Iterator[list[Item]]:
    """It is audited at once. Each page is a read of its own, so none is held open."""
    with database.write() as connection:
        shown = {"show": asked.show, "kind": asked.kind}
        audit.record(connection, actor, "tasks.exported", "the worklist", **shown)

    def pages(cursor: str | None = None) -> Iterator[list[Item]]:
        while True:
            with database.read() as connection:
                wanted = asked.model_copy(update={"cursor": cursor, "limit": 500})
                found = _page(connection, wanted, today)
            yield found.items
            if not (cursor := found.next_cursor):
                return

    return pages()


def item(database: Database, actor: audit.Actor, id: str, today: date) -> Item:
    with database.read() as connection:
        task = task_list.get(connection, id, today)
        her = woman(store.get(connection, task.record_id))
    with database.write() as connection:
        audit.record(connection, actor, "tasks.listed", "1 task", ids=[task.record_id])
    return Item(task, her)
