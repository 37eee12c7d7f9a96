"""The worklist, and one task with what people can do about it."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Annotated, TypeVar
from urllib.parse import urlencode

import sqlalchemy as sa
from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import StreamingResponse

from gravida.auth.principal import Principal, Role
from gravida.clinical import task_wording
from gravida.clinical.task import OPEN
from gravida.console import pages
from gravida.console.page_request import AsClinician, PageRequest, SignedIn
from gravida.platform.bodies import Body, Name, saved_as
from gravida.platform.errors import Conflict, GravidaError, Invalid
from gravida.platform.formulas import as_text
from gravida.platform.paging import MAX_COUNT
from gravida.platform.problems import validated
from gravida.records import worklist
from gravida.records.task_list import TaskView
from gravida.records.task_tables import tasks
from gravida.records.task_work import Assign, Close, Contact, TaskWork
from gravida.records.worklist import Item, WorklistQuery

B = TypeVar("B", bound=Body)

_KEPT = ("show", "kind", "owner", "limit", "from")
"""What a task's page remembers of the page that it was opened from."""
_COLUMNS = (
    "patient_id name birth_date kind status test due_from due_by what owner contacts "
    "last_contact remind_on task_id record_id"
)

_BOXES: dict[type[Body], tuple[str, ...]] = {
    Assign: ("owner",),
    Contact: ("result", "remind_on", "said"),
    Close: ("reason", "note"),
}
"""Those of each form on a task's page. Whichever is sent brings what was typed in the others."""

router = APIRouter()


def _names_task(connection: sa.Connection, path: Mapping[str, str], record_id: str) -> bool:
    query = sa.select(tasks.c.record_id).where(tasks.c.id == validated(Name, path["id"], "id"))
    return record_id in connection.scalars(query).all()


AboutOneTask = Annotated[PageRequest, Depends(SignedIn(Role.CLINICIAN, is_about=_names_task))]
Asked = Annotated[WorklistQuery, Query()]


def _kept(page: PageRequest) -> dict[str, str]:
    return {name: value for name in _KEPT if (value := page.request.query_params.get(name))}


@router.get("/worklist")
def open_tasks(page: AsClinician, asked: Asked) -> Response:
    today = page.services.clock.today()
    found, total = worklist.page(page.database, page.caller, asked, today)
    return page.render(
        "worklist",
        found=found,
        total=total,
        is_capped=total >= MAX_COUNT,
        today=today,
        kept=urlencode(_kept(page)),
        typed={name: str(value) for name, value in asked},
    )


@router.get("/worklist/export")
def export(page: AsClinician, asked: Asked) -> Response:
    today = page.services.clock.today()
    content = _as_csv(worklist.every_page(page.database, page.caller, asked, today))
    headers = pages.HEADERS | saved_as(f"worklist-{today}.csv")
    return StreamingResponse(content, headers=headers, media_type="text/csv; charset=utf-8")


def _as_csv(found: Iterable[list[Item]]) -> Iterator[bytes]:
    # Excel reads UTF-8 only after a byte order mark.
    yield (",".join(_COLUMNS.split()) + "\r\n").encode("utf-8-sig")
    for items in found:
        text = io.StringIO()
        csv.writer(text).writerows(map(_cells, items))
        yield text.getvalue().encode()


def _cells(item: Item) -> list[object]:
    task, her = item
    contacts = task.contacts
    return [
        as_text("; ".join(her.identifiers)),
        as_text(her.name or ""),
        her.birth_date,
        task.kind,
        task.status,
        task.test,
        task.due_from,
        task.due_by,
        task_wording.what(task),
        as_text(task.owner or ""),
        len(contacts),
        contacts[-1].at.isoformat(timespec="seconds") if contacts else None,
        task.remind_on,
        task.id,
        task.record_id,
    ]


def _way_back(page: PageRequest, task: TaskView, **more: str) -> str:
    kept = _kept(page)
    if page.caller.only_record or kept.pop("from", None):
        return f"{pages.record_url(task.record_id)}?{urlencode(more)}".rstrip("?")
    return f"/console/worklist?{urlencode(kept | more)}".rstrip("?")


def _task_page(
    page: PageRequest, id: str, error: GravidaError | None = None, **more: str
) -> Response:
    today = page.services.clock.today()
    task, her = worklist.item(page.database, page.caller, id, today)
    return page.render(
        "task",
        error,
        task=task,
        her=her,
        today=today,
        kept=urlencode(_kept(page)),
        back=_way_back(page, task),
        typed={"owner": task.owner or ""} | page.form.text,
        **more,
    )


@router.get("/tasks/{id}")
def one_task(page: AboutOneTask, id: Name) -> Response:
    return _task_page(page, id)


def _act(
    page: PageRequest,
    id: str,
    act: Callable[[Principal, str, B], TaskView],
    body: type[B],
    done: str,
    **boxes: object,
) -> Response:
    try:
        task = act(page.caller, id, validated(body, boxes))
    except (Conflict, Invalid) as error:
        return _task_page(page, id, error)
    has_ended = body is Contact and task.status not in OPEN
    done = "task-ended" if has_ended else done
    others = {name for form, names in _BOXES.items() if form is not body for name in names}
    if unsent := {name: text for name, text in page.form.text.items() if name in others}:
        page.form.text = unsent
        return _task_page(page, id, done=done)
    if has_ended:
        query = urlencode(_kept(page) | {"done": done})
        return pages.redirect(f"/console/tasks/{id}?{query}")
    return pages.redirect(_way_back(page, task, done=done))


@router.post("/tasks/{id}/contact")
def record_contact(page: AboutOneTask, id: Name) -> Response:
    typed, work = page.form.text.get, page.services.get(TaskWork)
    boxes = {"result": typed("result"), "remind_on": typed("remind_on"), "note": typed("said")}
    return _act(page, id, work.contact, Contact, "task-contacted", **boxes)


@router.post("/tasks/{id}/owner")
def assign(page: AboutOneTask, id: Name) -> Response:
    owner = page.caller.name if "me" in page.form.text else page.form.text.get("owner")
    return _act(page, id, page.services.get(TaskWork).assign, Assign, "task-assigned", owner=owner)


@router.post("/tasks/{id}/close")
def close(page: AboutOneTask, id: Name) -> Response:
    typed, work = page.form.text.get, page.services.get(TaskWork)
    if not typed("reason"):
        return _task_page(page, id, Invalid("Choose why it is closed.", field="reason"))
    if typed("reason") == "other" and not typed("note"):
        return _task_page(page, id, Invalid("Say in the note why it is closed.", field="note"))
    if any(map(typed, _BOXES[Contact])):  # A closed task has no form to put it back in.
        return _task_page(page, id, Invalid("Record the contact first, or clear its boxes."))
    boxes = {"reason": typed("reason"), "note": typed("note")}
    return _act(page, id, work.close, Close, "task-closed", **boxes)


@router.post("/tasks/{id}/reopen")
def reopen(page: AboutOneTask, id: Name) -> Response:
    try:
        task = page.services.get(TaskWork).reopen(page.caller, id)
    except Conflict as error:
        return _task_page(page, id, error)
    return pages.redirect(_way_back(page, task, done="task-reopened"))
