"""Assessing a spreadsheet. Reading one loads polars, so those imports wait for the first."""

import secrets
from collections import Counter
from functools import partial
from hashlib import sha256
from pathlib import PurePath
from urllib.parse import quote

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from gravida.assessments.batch import Batch, answer_batch
from gravida.assessments.batch_rows import TableRows
from gravida.assessments.entries import Entry, Origin
from gravida.assessments.idempotency import IdempotencyKey
from gravida.assessments.service import AssessmentService
from gravida.clinical.answer import Severity
from gravida.clinical.severity import SAME_DAY, gravest
from gravida.console import mapping_form, pages
from gravida.console.error_words import as_control
from gravida.console.page_request import AsClinician, ClinicianUploading, Form, PageRequest
from gravida.console.tones import TONES
from gravida.platform.errors import GravidaError
from gravida.registry.loaded import LoadedModels
from gravida.tabular.mapping import Mapping

SOURCE = "batch"

router = APIRouter()


@router.get("/batch")
def blank_form(page: AsClinician) -> Response:
    return page.render("batch", report=None, typed=_typed(page))


def _typed(page: PageRequest) -> dict[str, str]:
    guideline = page.services.get(AssessmentService).guideline().name
    return {"guideline": guideline, "format": "xlsx", "visit": secrets.token_hex()} | page.form.text


def _mapping_page(page: PageRequest, error: GravidaError | None = None) -> Response:
    from gravida.clinical.dates import Today
    from gravida.tabular.scoring import preview

    services = page.services
    models, most = services.get(LoadedModels).usual.models, services.settings.max_batch_rows
    today = Today(services.clock.today(), services.clock.zone)
    describe = partial(preview, models=models, max_rows=most, today=today)
    report, fault = mapping_form.preview(page.form, describe)
    return page.render("batch", error or fault, report=report, typed=_typed(page))


@router.post("/batch")
def check_mapping(page: ClinicianUploading) -> Response:
    return _mapping_page(page)


@router.post("/batch/results")
async def results(page: ClinicianUploading) -> Response:
    form, assessments = page.form, page.services.get(AssessmentService)
    models, most = (
        page.services.get(LoadedModels).usual.models,
        page.services.settings.max_batch_rows,
    )
    async with assessments.batch_turns:
        try:
            guideline = assessments.guideline(form.text.get("guideline"))
            mapping = mapping_form.read(form)
            rows = await run_in_threadpool(
                TableRows, form.file, mapping, models, most, page.services.clock
            )
            origin = Origin(page.caller, SOURCE, record="record" in form.text)
            retry = _same_batch(page, mapping, guideline.name)
            batch = await answer_batch(assessments, rows, origin, guideline, models, retry)
        except GravidaError as error:
            return await run_in_threadpool(_mapping_page, page, error)
        return await run_in_threadpool(_download, form, batch)


def _same_batch(page: PageRequest, mapping: Mapping, guideline: str) -> IdempotencyKey:
    """Within one visit to the page, a file that is read and judged alike is logged once."""
    visit, file = page.form.text.get("visit", page.token), sha256(page.form.file).hexdigest()
    key = f"{visit} {file} {guideline} {'record' in page.form.text} {mapping.model_dump_json()}"
    return IdempotencyKey.of(page.caller.id, key, b"")


def _download(form: Form, batch: Batch) -> Response:
    from gravida.tabular.output import BOM, to_csv, to_xlsx

    assert batch.table is not None
    suffix, write = ("csv", to_csv) if form.text.get("format") == "csv" else ("xlsx", to_xlsx)
    name = quote(f"{PurePath(form.file_name).stem}-results.{suffix}", safe="")
    headers = {"Content-Disposition": f"attachment; filename*=utf-8''{name}"}
    headers |= _summary(batch)
    content = BOM * (suffix == "csv") + write(batch.table, batch.results(), as_control)
    return Response(content, 200, pages.HEADERS | headers, "application/octet-stream")


def _summary(batch: Batch) -> dict[str, str]:
    """What the page says once the file has arrived, and in which colour."""
    entries = [row for row in batch.rows if isinstance(row, Entry)]
    counts: Counter[Severity] = Counter(entry.answer["severity"] for entry in entries)
    refused = (row for row in batch.rows if isinstance(row, GravidaError))
    counts.update("critical" for row in refused if row.details.get("critical"))
    assert batch.table is not None
    rows, unusable = len(batch.rows), batch.table.report.unusable_count
    today, has_errors = sum(counts[one] for one in SAME_DAY), unusable > 0 or len(entries) < rows
    sentences = [
        f"For review today: {today:,}.",
        f"With a warning: {counts['warning']:,}.",
        f"Assessed {len(entries):,} of {rows:,} rows.",
        *["The error column says what could not be read."] * has_errors,
        "The results are in your downloads.",
    ]
    tone = TONES[gravest([*counts, "info" if has_errors else "none"])]
    return {"Gravida-Summary": " ".join(sentences), "Gravida-Tone": tone}
