"""The worker's child: runs open jobs on DBOS, one at a time, and ends when there are none.

DBOS queues the jobs, says whose each one is, cancels, gives a job out again after a crash or a
clean stop, and counts the attempts. Without its hosted service it cannot tell that a runner is
gone for good, so runners watch each other's heartbeats.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, SetWorkflowID, WorkflowStatus

from gravida.auth.audit import SYSTEM
from gravida.platform.database import Database
from gravida.platform.errors import Unavailable
from gravida.platform.settings import Settings
from gravida.registry.site import Site
from gravida.registry.training import jobs
from gravida.registry.training.attempt import Attempt
from gravida.registry.training.tables import training_jobs

ATTEMPTS = 3
TICK_SECONDS = 0.5
IDLE_TICK_SECONDS = 0.1
"""With no job in hand, so that the next one starts soon."""
LINGER_SECONDS = 5
"""One job often follows another, and scikit-learn takes seconds to load."""
QUEUE = "training"
_LIVE = ["ENQUEUED", "PENDING"]

PARKED = (
    f"The job was parked: its worker died in each of {ATTEMPTS} attempts. It has probably run out "
    "of memory. Try fewer rows, inputs or hidden nodes, or a worker with more memory."
)
LOST = "The queue lost track of the job, as it may when a backup is restored. Submit it again."


class Runner:
    def __init__(self, database: Database, worker_id: str, settings: Settings) -> None:
        self._database, self._id, self._timeout = database, worker_id, settings.worker_timeout
        self._queue_url = _queue_url(database)
        self._attempt: Attempt | None = None
        self._last_heard: dict[str, tuple[object, float]] = {}
        self._stopping = False
        # DBOS starts the next job as soon as one is cancelled, which may still be winding down.
        one_at_a_time = threading.Lock()

        @DBOS.workflow(name="train", max_recovery_attempts=ATTEMPTS - 1)
        def train(job_id: str) -> None:
            with one_at_a_time:
                self._attempt = Attempt(database, Site.of(settings), job_id)
                try:
                    self._attempt.run(settings.worker_niceness)
                finally:
                    self._attempt = None

        self._train = train

    def run(self) -> None:
        signal.signal(signal.SIGTERM, self._stop)
        self._launch()
        busy_at = time.monotonic()
        while not self._stopping:
            try:
                if self._tend():
                    busy_at = time.monotonic()
                elif time.monotonic() - busy_at > LINGER_SECONDS:
                    return
            except (Unavailable, sa.exc.OperationalError):
                self._last_heard.clear()  # No one could be heard while the database was away.
            time.sleep(TICK_SECONDS if self._attempt else IDLE_TICK_SECONDS)
        with suppress(Unavailable, sa.exc.OperationalError):
            self._hand_back()

    def _stop(self, *_: object) -> None:
        self._stopping = True

    def _launch(self) -> None:
        DBOS(
            config={
                "name": "gravida",
                "system_database_url": self._queue_url,
                "sys_db_pool_size": 4,
                "executor_id": self._id,
                # Fixed, or an upgrade of Gravida would strand the open jobs.
                "application_version": "1",
                "serializer": DBOSPortableJSONSerializer(),
                "use_listen_notify": False,
                "log_level": "CRITICAL",
            }
        )
        DBOS.launch()
        DBOS.register_queue(QUEUE, worker_concurrency=1, polling_interval_sec=0.2)

    def _tend(self) -> bool:
        """Tell DBOS what admins ask, and admins how it goes. Returns whether work is left."""
        query = training_jobs.select().where(jobs.is_open).order_by(training_jobs.c.created_at)
        with self._database.read() as connection:
            open_jobs = connection.execute(query).all()
        attempt = self._attempt
        live = {one.workflow_id: one for one in DBOS.list_workflows(status=_LIVE, load_input=False)}
        for job_id in self._cancelled(live):
            DBOS.cancel_workflow(job_id)
            del live[job_id]
        if attempt is None:
            for job in open_jobs:
                self._see_on_its_way(job, live.get(job.id) or DBOS.get_workflow_status(job.id))
        elif self._holds(live.get(attempt.job_id)):
            attempt.beat()
        else:
            attempt.abandon()
        return bool(attempt or open_jobs)

    def _cancelled(self, job_ids: Collection[str]) -> Sequence[str]:
        query = sa.select(training_jobs.c.id).filter_by(status="cancelled")
        with self._database.read() as connection:
            return connection.scalars(query.where(training_jobs.c.id.in_(job_ids))).all()

    def _holds(self, workflow: WorkflowStatus | None) -> bool:
        return bool(workflow and workflow.status == "PENDING" and workflow.executor_id == self._id)

    def _see_on_its_way(self, job: sa.Row[Any], workflow: WorkflowStatus | None) -> None:
        if workflow is None:
            with SetWorkflowID(job.id):
                DBOS.enqueue_workflow(QUEUE, self._train, job.id)
        elif workflow.status == "PENDING":
            self._take_over_if_silent(job, str(workflow.executor_id))
        elif workflow.status != "ENQUEUED":
            parked = workflow.status == "MAX_RECOVERY_ATTEMPTS_EXCEEDED"
            with self._database.write() as connection:
                jobs.close(connection, SYSTEM, job.id, "failed", PARKED if parked else LOST)

    def _hand_back(self) -> None:
        """Resuming starts the count of attempts afresh: a clean stop is no fault of the job's."""
        DBOS.destroy()  # Or this runner could be given the job straight back.
        queue = DBOSClient(
            system_database_url=self._queue_url,
            serializer=DBOSPortableJSONSerializer(),
            retry_connection_errors=False,
        )
        for held in queue.list_workflows(status="PENDING", executor_id=self._id, load_input=False):
            with suppress(Unavailable):
                jobs.show_as_waiting(self._database, held.workflow_id)
            queue.resume_workflow(held.workflow_id, queue_name=QUEUE)

    def _take_over_if_silent(self, job: sa.Row[Any], holder: str) -> None:
        sign = (holder, job.beats)
        last_sign, since = self._last_heard.get(job.id, (None, 0.0))
        if sign != last_sign:
            self._last_heard[job.id] = (sign, time.monotonic())
        elif time.monotonic() - since > self._timeout and not self._attempt:
            del self._last_heard[job.id]
            DBOS.recover_workflows([holder])


def _queue_url(database: Database) -> str:
    url = database.url
    if database.is_sqlite:
        # A file of its own keeps DBOS's polling away from the one writer that /predict needs.
        path = Path(f"{url.database}-queue")
        path.touch(mode=0o600)
        url = url.set(database=str(path))
    return url.render_as_string(hide_password=False)


def _end_with_worker() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    """Leaves by `os._exit`, because a thread that is training cannot be waited for."""
    threading.Thread(target=_end_with_worker, daemon=True).start()
    try:
        settings = Settings()
        Runner(Database(settings), sys.argv[1], settings).run()
    except Exception as error:
        cause = str(error).partition("\n")[0]
        print(f"The training queue failed: {type(error).__name__}: {cause}", file=sys.stderr)
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    main()
