"""Tasks over HTTP. Every read and every change is audited."""

from typing import Annotated

from fastapi import Query

from gravida.auth import audit
from gravida.auth.roles import Clinician, Integration, api_router
from gravida.platform.bodies import Name
from gravida.platform.paging import Page
from gravida.platform.services import Db, provided
from gravida.records import task_list
from gravida.records.routes import Keeper
from gravida.records.task_list import TaskQuery, TaskView
from gravida.records.task_work import Assign, Close, Contact, TaskWork

router = api_router("Tasks")

Work = Annotated[TaskWork, provided(TaskWork)]


@router.get("/tasks")
def list_tasks(
    caller: Integration, database: Db, keeper: Keeper, query: Annotated[TaskQuery, Query()]
) -> Page[TaskView]:
    """By due date, the earliest first. With no `status`, finished tasks are listed too."""
    with database.read() as connection:
        page = task_list.page(connection, query, keeper.clock.today())
    with database.write() as connection:
        ids = list(dict.fromkeys(task.record_id for task in page.items))
        audit.record(connection, caller, "tasks.listed", f"{len(page.items)} tasks", ids=ids)
    return page


@router.post("/tasks/{id}/close")
def close_task(caller: Clinician, work: Work, id: Name, body: Close) -> TaskView:
    return work.close(caller, id, body)


@router.post("/tasks/{id}/reopen")
def reopen_task(caller: Clinician, work: Work, id: Name) -> TaskView:
    """Undo a closing."""
    return work.reopen(caller, id)


@router.post("/tasks/{id}/contact")
def record_contact(
    caller: Clinician, work: Work, id: Name, body: Contact | None = None
) -> TaskView:
    """Someone tried to reach her. The status stays, and only an open task takes a reminder."""
    return work.contact(caller, id, body or Contact())


@router.post("/tasks/{id}/owner")
def assign_task(caller: Clinician, work: Work, id: Name, body: Assign) -> TaskView:
    return work.assign(caller, id, body)
