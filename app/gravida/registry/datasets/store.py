"""Keeping, loading and erasing datasets."""

import io
import uuid
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
import orjson
import sqlalchemy as sa
from pydantic import BaseModel, Field

from gravida.auth import audit
from gravida.platform.database import Database, lock, now
from gravida.platform.errors import NotFound
from gravida.platform.paging import Page, PageQuery, read_page
from gravida.records.stores import Erasing
from gravida.registry.datasets.tables import datasets
from gravida.scoring.document import Meaning
from gravida.tabular.cohort import Cohort
from gravida.tabular.report import ImportReport

FORMAT = 2
"""Of a stored dataset. Format 1 did not say its number, and has no `named`."""


class Summary(BaseModel):
    id: str
    name: str
    sha256: str
    rows: int = Field(description="The rows that training can use.")
    cases: int
    created_at: datetime
    created_by: str


class Dataset(Summary):
    report: ImportReport


_SUMMARY = [datasets.c[name] for name in Summary.model_fields]


def add(connection: sa.Connection, actor: audit.Actor, cohort: Cohort) -> Dataset:
    id, content = str(uuid.uuid4()), _content(cohort)
    label = {"id": id, "name": cohort.name, "sha256": cohort.sha256}
    row = content | label | {"created_at": now(), "created_by": actor.name}
    lock(connection, "datasets")
    connection.execute(datasets.insert(), row)
    audit.record(connection, actor, "dataset.added", id, rows=len(cohort), sha256=cohort.sha256)
    return Dataset.model_validate(row | {"report": cohort.report})


def every(connection: sa.Connection) -> list[Summary]:
    """The newest first."""
    query = sa.select(*_SUMMARY).order_by(datasets.c.created_at.desc())
    return [Summary(**row) for row in connection.execute(query).mappings()]


def page(connection: sa.Connection, paging: PageQuery) -> Page[Summary]:
    """The newest first."""
    query, keys = sa.select(*_SUMMARY), datasets.c["created_at", "id"]
    return read_page(
        connection, query, [*keys], paging, lambda row: Summary(**row._mapping), descending=True
    )


def names(connection: sa.Connection) -> dict[str, str]:
    """Each dataset's name, by its id."""
    return {one.id: one.name for one in every(connection)}


def get(connection: sa.Connection, id: str) -> Dataset:
    row = _row(connection, id, *_SUMMARY, datasets.c.report)
    return Dataset.model_validate(row._asdict() | {"report": orjson.loads(row.report)})


def rows(connection: sa.Connection, id: str) -> int:
    return int(_row(connection, id, datasets.c.rows).rows)


def load(connection: sa.Connection, id: str) -> Cohort:
    return _cohort(_row(connection, id, *datasets.c))


def _cohort(row: Any) -> Cohort:
    with np.load(io.BytesIO(row.arrays)) as arrays:
        texts = orjson.loads(arrays["texts"].tobytes())
        return Cohort(
            columns=dict(zip(texts["columns"], arrays["columns"], strict=True)),
            outcome=arrays["outcome"],
            patient_ids=np.array(texts["patient_ids"], object),
            name=row.name,
            sha256=row.sha256,
            report=ImportReport.model_validate_json(row.report),
            subgroups={name: np.array(one, object) for name, one in texts["subgroups"].items()},
            implied=texts["implied"] and Meaning.model_validate(texts["implied"]),
            named=tuple(texts.get("named", ())),
        )


def delete(connection: sa.Connection, actor: audit.Actor, id: str) -> None:
    lock(connection, "datasets")
    held = rows(connection, id)
    connection.execute(datasets.delete().where(datasets.c.id == id))
    audit.record(connection, actor, "dataset.deleted", id, rows=held)


def delete_before(connection: sa.Connection, moment: datetime) -> int:
    lock(connection, "datasets")
    return connection.execute(datasets.delete().where(datasets.c.created_at < moment)).rowcount


def ids(connection: sa.Connection) -> Sequence[str]:
    lock(connection, "datasets")
    return connection.scalars(sa.select(datasets.c.id)).all()


def erase(database: Database, id: str, erasing: Erasing) -> int:
    """Take her rows, and her cells in the import report, out of one dataset."""
    her_ids = set(erasing.patient_ids) - {""}
    while True:
        try:
            with database.read() as connection:
                row = _row(connection, id, *datasets.c)
        except NotFound:
            return 0
        cohort = _cohort(row)
        hers = np.fromiter((one in her_ids for one in cohort.patient_ids), bool, len(cohort))
        others = [cell for cell in cohort.report.unusable if cell.patient_id not in her_ids]
        if not hers.any() and len(others) == len(cohort.report.unusable):
            return 0
        cohort.report.unusable = others
        content = _content(cohort.take(~hers))
        # If someone else was erased from it meanwhile, this copy would bring her back.
        unchanged = datasets.update().filter_by(id=id, rows=row.rows, report=row.report)
        with database.write() as connection:
            if connection.execute(unchanged.values(content)).rowcount:
                return int(hers.sum())


def _row(connection: sa.Connection, id: str, *columns: sa.ColumnElement[Any]) -> Any:
    row = connection.execute(sa.select(*columns).where(datasets.c.id == id)).first()
    if row is None:
        cause = f"There is no dataset {id[:64]!r}. GET /datasets lists them."
        raise NotFound(cause, plain="There is no such table. It may have been deleted.")
    return row


def _content(cohort: Cohort) -> dict[str, Any]:
    """Text goes in as JSON, since numpy would pickle it."""
    texts = {
        "format": FORMAT,
        "named": cohort.named,
        "columns": list(cohort.columns),
        "patient_ids": cohort.patient_ids.tolist(),
        "subgroups": {name: labels.tolist() for name, labels in cohort.subgroups.items()},
        "implied": cohort.implied and cohort.implied.model_dump(),
    }
    file = io.BytesIO()
    np.savez(
        file,
        texts=np.frombuffer(orjson.dumps(texts), np.uint8),
        columns=np.array(list(cohort.columns.values())),
        outcome=cohort.outcome,
    )
    return {
        "rows": len(cohort),
        "cases": int(cohort.outcome.sum()),
        "report": cohort.report.model_dump_json(),
        "arrays": file.getvalue(),
    }
