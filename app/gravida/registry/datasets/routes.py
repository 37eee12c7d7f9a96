"""Datasets over HTTP, for admins."""

from typing import Annotated

from fastapi import Query, Request
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from gravida.assessments import uploads
from gravida.auth import audit
from gravida.auth.roles import Admin, api_router
from gravida.platform.bodies import Name
from gravida.platform.errors import Invalid
from gravida.platform.paging import PageQuery
from gravida.platform.services import Config, Db
from gravida.registry.datasets import store
from gravida.tabular.mapping import OPTIONS, Mapping
from gravida.tabular.report import ImportReport

router = api_router("Datasets")

_TAKES_A_TABLE = {
    "parameters": uploads.PARAMETERS,
    "requestBody": {"required": True, "content": uploads.CONTENT},
}


class Datasets(BaseModel):
    datasets: list[store.Summary]
    next_cursor: str | None = Field(description="Pass it as `cursor`. Null on the last page.")


class DatasetQuery(PageQuery):
    limit: int = Field(default=1000, ge=1, le=1000)


async def _read(request: Request, limit: int) -> tuple[bytes, str, Mapping]:
    for name in request.query_params.keys() - {*OPTIONS, "name"}:
        raise Invalid(f"{name[:60]!r} is no option. Use {', '.join(OPTIONS)} or name.")
    return await uploads.read_table(request, limit)


@router.post("/datasets", status_code=201, openapi_extra=_TAKES_A_TABLE)
async def add_dataset(
    caller: Admin, database: Db, settings: Config, request: Request, name: Name | None = None
) -> store.Dataset:
    """Store a table of known outcomes: CSV, TSV, xlsx or JSON Lines. Read the report."""
    data, filename, mapping = await _read(request, settings.max_upload_bytes)

    def add() -> store.Dataset:
        from gravida.tabular.training import read_cohort

        cohort = read_cohort(data, name or filename, mapping)
        with database.write() as connection:
            return store.add(connection, caller, cohort)

    return await run_in_threadpool(add)


@router.post("/datasets/preview", openapi_extra=_TAKES_A_TABLE)
async def preview_dataset(_: Admin, settings: Config, request: Request) -> ImportReport:
    """How a table would be read, and the questions to settle first. Nothing is stored."""
    data, _name, mapping = await _read(request, settings.max_upload_bytes)

    def look() -> ImportReport:
        from gravida.tabular.training import preview

        return preview(data, mapping)

    return await run_in_threadpool(look)


@router.get("/datasets")
def list_datasets(_: Admin, database: Db, query: Annotated[DatasetQuery, Query()]) -> Datasets:
    """The newest first."""
    with database.read() as connection:
        page = store.page(connection, query)
    return Datasets(datasets=page.items, next_cursor=page.next_cursor)


@router.get("/datasets/{id}")
def get_dataset(caller: Admin, database: Db, id: str) -> store.Dataset:
    """The report quotes patients' cells, so reading it is audited."""
    with database.write() as connection:
        dataset = store.get(connection, id)
        audit.record(connection, caller, "dataset.read", id)
        return dataset


@router.delete("/datasets/{id}", status_code=204)
def delete_dataset(caller: Admin, database: Db, id: str) -> None:
    """Models that were trained on it stay: they hold no patient's row."""
    with database.write() as connection:
        store.delete(connection, caller, id)
