"""Assessing a spreadsheet. Reading one loads polars, so those imports wait for the first."""

from functools import partial
from pathlib import PurePath
from urllib.parse import quote

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from gravida.console import mapping_form, pages
from gravida.console.visits import AsClinician, ClinicianUploading, Form, Visit
from gravida.errors import GravidaError
from gravida.predictions.batch import Batch, from_table
from gravida.predictions.entries import Entry, Origin

SOURCE = "batch"

router = APIRouter()


@router.get("/batch")
def blank_form(visit: AsClinician) -> Response:
    return visit.page("batch", report=None)


def _mapping_page(visit: Visit, error: GravidaError | None = None) -> Response:
    from gravida.tables.scoring import preview

    state = visit.state
    models, most = state.shelf.usual.models, state.settings.max_batch_rows
    report, fault = mapping_form.preview(visit.form, partial(preview, models=models, max_rows=most))
    usual = {"guideline": state.predictor.guideline().name, "format": "xlsx"}
    return visit.page("batch", error or fault, report=report, typed=usual | visit.form.text)


@router.post("/batch")
def check_mapping(visit: ClinicianUploading) -> Response:
    return _mapping_page(visit)


@router.post("/batch/results")
async def results(visit: ClinicianUploading) -> Response:
    form, predictor = visit.form, visit.state.predictor
    models, most = visit.state.shelf.usual.models, visit.state.settings.max_batch_rows
    async with predictor.batch_turns:
        try:
            guideline = predictor.guideline(form.text.get("guideline"))
            mapping = mapping_form.read(form)
            batch = await run_in_threadpool(from_table, form.file, mapping, models, most)
            origin = Origin(visit.caller, SOURCE)
            entries = await predictor.answer(batch.patients, origin, guideline, models)
        except GravidaError as error:
            return await run_in_threadpool(_mapping_page, visit, error)
        return await run_in_threadpool(_download, form, batch, entries)


def _download(form: Form, batch: Batch, entries: list[Entry]) -> Response:
    from gravida.tables.output import to_csv, to_xlsx

    assert batch.table is not None
    suffix, write = ("csv", to_csv) if form.text.get("format") == "csv" else ("xlsx", to_xlsx)
    name = quote(f"{PurePath(form.file_name).stem}-results.{suffix}", safe="")
    urgent = sum(entry.answer["action"] == "same_day_review" for entry in entries)
    headers = {
        "Content-Disposition": f"attachment; filename*=utf-8''{name}",
        "Gravida-Summary": f"Assessed {len(entries):,} of {len(batch.rows):,} rows. "
        f"For review today: {urgent:,}. The results are in your downloads.",
    }
    content = write(batch.table, batch.results(entries))
    return Response(content, 200, pages.HEADERS | headers, "application/octet-stream")
