"""The registry: each version's facts, and promoting or rolling back."""

from typing import Any

from fastapi import APIRouter, Response

from gravida.console import pages
from gravida.console.visits import AsAdmin, AsClinician, Visit
from gravida.datasets import store as datasets
from gravida.errors import Conflict, GravidaError, Invalid
from gravida.governance import gate, promotion, replay
from gravida.registry import store
from gravida.registry.store import ModelName, VersionNumber
from gravida.web.bodies import Name, Reason
from gravida.web.problems import validated

REPLAYED = replay.Window(limit=1000)
"""Enough to see a pattern at once. The API replays more."""

router = APIRouter()


def _list(visit: Visit, error: GravidaError | None = None) -> Response:
    with visit.database.read() as connection:
        models, stacks = store.models(connection), store.promoted(connection)
    reversible = {name: stack[1] for name, stack in stacks.items() if len(stack) > 1}
    return visit.page("models", error, models=models, reversible=reversible)


@router.get("/models")
def list_models(visit: AsClinician) -> Response:
    return _list(visit)


@router.post("/models/{name}/rollback")
def roll_back(visit: AsAdmin, name: ModelName) -> Response:
    try:
        with visit.database.write() as connection:
            store.roll_back(connection, visit.caller, name, visit.form.checked("reason", Reason))
    except (Conflict, Invalid) as error:
        return _list(visit, Conflict(f"Nothing was rolled back. {error}"))
    visit.state.shelf.refresh()
    return pages.redirect("/console/models?done=rolled-back")


@router.get("/models/{name}/{version}")
def facts(visit: AsClinician, name: ModelName, version: VersionNumber) -> Response:
    with visit.database.read() as connection:
        info = store.version_info(connection, name, version)
        document = store.load(connection, name, version)
    return visit.page("facts", info=info, document=document)


def _comparison(
    visit: Visit,
    name: str,
    version: int,
    dataset_id: str | None,
    error: GravidaError | None = None,
    **context: Any,
) -> Response:
    review = gate.review(visit.database, name, version, dataset_id)
    with visit.database.read() as connection:
        info = store.version_info(connection, name, version)
        tables = datasets.every(connection)
    typed = visit.form.text | {"dataset_id": dataset_id or ""}
    context |= {"review": review, "info": info, "datasets": tables, "replayed": REPLAYED.limit}
    return visit.page("promote", error, typed=typed, **context)


@router.get("/models/{name}/{version}/promote")
def compare(
    visit: AsAdmin, name: ModelName, version: VersionNumber, dataset_id: Name | None = None
) -> Response:
    return _comparison(visit, name, version, dataset_id)


@router.post("/models/{name}/{version}/replay")
def replay_log(visit: AsAdmin, name: ModelName, version: VersionNumber) -> Response:
    screen = visit.state.settings.screen_threshold
    changes = replay.replay(visit.database, visit.caller, name, version, screen, REPLAYED)
    return _comparison(visit, name, version, visit.form.text.get("dataset_id"), replay=changes)


@router.post("/models/{name}/{version}/promote")
def promote(visit: AsAdmin, name: ModelName, version: VersionNumber) -> Response:
    typed = visit.form.text
    try:
        wanted = {
            "reason": visit.form.checked("reason", Reason),
            "dataset_id": typed.get("dataset_id"),
        }
        wanted |= {tick: tick in typed for tick in ("confirm", "override")}
        asked = validated(promotion.Promotion, wanted)
        promotion.promote(visit.database, visit.caller, name, version, asked)
    except (Conflict, Invalid) as error:
        return _comparison(visit, name, version, typed.get("dataset_id"), error)
    visit.state.shelf.refresh()
    return pages.redirect("/console/models?done=promoted")
