"""What people do about a task. Their notes are erased with her, and so are never audited."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from typing import Any, Literal, get_args

from pydantic import Field

from gravida.auth import audit
from gravida.clinical.task import OPEN, CloseReason, TaskStatus
from gravida.platform.bodies import Body, Name, Reason
from gravida.platform.database import Database
from gravida.platform.errors import Conflict, Invalid
from gravida.platform.ids import new_ids
from gravida.records import task_list
from gravida.records.filing import RecordBatch
from gravida.records.keeper import RecordKeeper
from gravida.records.task_list import TaskView
from gravida.records.task_tables import task_events, tasks

ContactResult = Literal["reached", "booked", "message_left", "no_answer"]

CLOSE_REASONS: tuple[CloseReason, ...] = get_args(CloseReason)
LONGEST_WAIT = timedelta(days=366)


class Close(Body):
    reason: Reason = Field(
        description=f"One of {', '.join(CLOSE_REASONS)}. Any other text is `other`, and its note."
    )
    note: Reason | None = None


class Contact(Body):
    result: ContactResult | None = None
    note: Reason | None = None
    remind_on: date | None = Field(None, description="The worklist hides the task until this day.")


class Assign(Body):
    owner: Name | None = Field(description="A person or a team. Null is no one.")


class TaskWork:
    def __init__(self, database: Database, keeper: RecordKeeper) -> None:
        self._database, self._keeper = database, keeper

    def close(self, actor: audit.Actor, id: str, body: Close) -> TaskView:
        reason, notes = body.reason, [body.note]
        if reason not in CLOSE_REASONS:
            reason, notes = "other", [body.reason, body.note]
        note = "\n".join(filter(None, notes)) or None
        with self._working(actor, id, "task.closed", reason=reason) as (batch, task):
            today = self._keeper.clock.today().toordinal()
            _change(batch, id, closed_on=today, closed_reason=reason, remind_on=None)
            _add_event(batch, actor, id, "closed", reason, note)
            batch.reload(task.record_id)  # Her next regular test may now begin.
        return self._get(id)

    def reopen(self, actor: audit.Actor, id: str) -> TaskView:
        with self._working(actor, id, "task.reopened", ("closed",)) as (batch, task):
            _change(batch, id, closed_on=None, closed_reason=None)
            _add_event(batch, actor, id, "reopened", None, None)
            batch.reload(task.record_id)
        return self._get(id)

    def contact(self, actor: audit.Actor, id: str, body: Contact) -> TaskView:
        """It took place even if the task ended meanwhile, so only the reminder needs it open."""
        today, remind_on = self._keeper.clock.today(), body.remind_on
        if remind_on and not today <= remind_on <= today + LONGEST_WAIT:
            cause = "must be from today to a year ahead."
            raise Invalid(f"remind_on {cause}", field="remind_on", plain=f"A reminder {cause}")
        with self._working(actor, id, "task.contacted", get_args(TaskStatus)) as (batch, task):
            day = remind_on.toordinal() if remind_on and task.status in OPEN else None
            _change(batch, id, remind_on=day)
            _add_event(batch, actor, id, "contact", body.result, body.note)
        return self._get(id)

    def assign(self, actor: audit.Actor, id: str, body: Assign) -> TaskView:
        with self._working(actor, id, "task.assigned") as (batch, _):
            _change(batch, id, owner=(body.owner or "").strip() or None)
        return self._get(id)

    @contextmanager
    def _working(
        self, actor: audit.Actor, id: str, action: str, when: tuple[str, ...] = OPEN, **details: Any
    ) -> Iterator[tuple[RecordBatch, TaskView]]:
        with self._database.write() as connection, self._keeper.changing(connection) as batch:
            task = task_list.get(connection, id, self._keeper.clock.today())
            if task.status not in when:
                raise Conflict(f"Nothing was changed, because this task is {task.status}.")
            yield batch, task
            audit.record(connection, actor, action, id, **details)

    def _get(self, id: str) -> TaskView:
        with self._database.read() as connection:
            return task_list.get(connection, id, self._keeper.clock.today())


def _change(batch: RecordBatch, id: str, **values: object) -> None:
    update = tasks.update().where(tasks.c.id == id)
    batch.connection.execute(update.values(worked_at=batch.now, **values))


def _add_event(
    batch: RecordBatch, actor: audit.Actor, id: str, what: str, result: str | None, note: str | None
) -> None:
    event = {"id": new_ids(batch.now, 1)[0], "task_id": id, "at": batch.now, "by": actor.name}
    batch.connection.execute(
        task_events.insert(), event | {"what": what, "result": result, "note": note}
    )
