"""From a spreadsheet to a training job. Reading one loads polars, so that import waits."""

from typing import Any

from fastapi import APIRouter, Response

from gravida.console import mapping_form, pages, patient_form
from gravida.console.visits import AdminUploading, AsAdmin, Visit
from gravida.datasets import store as datasets
from gravida.errors import GravidaError, Invalid
from gravida.fitting.recipe import Recipe
from gravida.registry import store
from gravida.registry.shelf import OTHER_MODEL, PREGNANT_MODEL
from gravida.scoring.algorithms import SERVABLE, Params
from gravida.tables.report import Report
from gravida.training import jobs
from gravida.web.problems import validated

LOGGED = "outcomes"
"""Stands in for a dataset's id, to train from the log."""
RECALIBRATE = "recalibrate"

router = APIRouter()


def _start(visit: Visit, report: Report | None, error: GravidaError | None = None) -> Response:
    with visit.database.read() as connection:
        return visit.page("retrain", error, report=report, datasets=datasets.every(connection))


@router.get("/retrain")
def start(visit: AsAdmin) -> Response:
    return _start(visit, None)


@router.post("/retrain")
def check_mapping(visit: AdminUploading) -> Response:
    from gravida.tables.training import preview

    return _start(visit, *mapping_form.preview(visit.form, preview))


@router.post("/datasets")
def keep_dataset(visit: AdminUploading) -> Response:
    from gravida.tables.training import preview, read_cohort

    try:
        cohort = read_cohort(visit.form.file, visit.form.file_name, mapping_form.read(visit.form))
    except GravidaError as error:
        return _start(visit, mapping_form.preview(visit.form, preview)[0], error)
    with visit.database.write() as connection:
        dataset = datasets.add(connection, visit.caller, cohort)
    return pages.redirect(f"/console/retrain/{dataset.id}")


@router.post("/datasets/{id}/delete")
def delete_dataset(visit: AsAdmin, id: str) -> Response:
    with visit.database.write() as connection:
        datasets.delete(connection, visit.caller, id)
    return pages.redirect("/console/retrain?done=deleted")


def _choices(visit: Visit, source: str, error: GravidaError | None = None) -> Response:
    with visit.database.read() as connection:
        dataset = None if source == LOGGED else datasets.get(connection, source)
        names = [model.name for model in store.models(connection)]
    usual = {"algorithm": Recipe().algorithm}
    return visit.page(
        "train",
        error,
        dataset=dataset,
        names=names,
        purposes={PREGNANT_MODEL: "pregnant women", OTHER_MODEL: "other women"},
        algorithms=SERVABLE,
        params=Params.model_fields,
        typed=usual | visit.form.text,
    )


@router.get("/retrain/{source}")
def choose(visit: AsAdmin, source: str) -> Response:
    return _choices(visit, source)


@router.post("/retrain/{source}")
def train(visit: AsAdmin, source: str) -> Response:
    typed = visit.form.text
    asked: dict[str, Any] = {"from_outcomes": True} if source == LOGGED else {"dataset_id": source}
    asked |= {name: typed[name] for name in ("model", "outcome", "population") if name in typed}
    asked |= {tick: True for tick in ("future", "every_test") if tick in typed}
    try:
        if "prevalence" in typed:
            percent = patient_form.number(typed["prevalence"].rstrip("% "), "prevalence")
            asked["prevalence"] = percent / 100
        boxes = (name for name in Params.model_fields if f"params.{name}" in typed)
        if params := {name: visit.form.checked(f"params.{name}", int) for name in boxes}:
            asked["params"] = params
        algorithm = typed.get("algorithm")
        asked |= {RECALIBRATE: True} if algorithm == RECALIBRATE else {"algorithm": algorithm}
        job = jobs.submit(visit.database, visit.caller, validated(jobs.TrainRequest, asked))
    except GravidaError as error:
        if error.field == "prevalence":
            error = Invalid("The true prevalence must be from 0.1% to 95%.", field="prevalence")
        return _choices(visit, source, error)
    return pages.redirect(f"/console/jobs/{job.id}")
