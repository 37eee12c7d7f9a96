"""The registry: each version's facts, and promoting or rolling back."""

from typing import Any

from fastapi import APIRouter, Response

from gravida.clinical.adjustments import WITHOUT_A_NUMBER, adjustments_for
from gravida.clinical.guidelines import GUIDELINES
from gravida.clinical.outcome_rules import for_guideline, site_guideline, with_another_outcome
from gravida.console import pages
from gravida.console.error_words import in_words
from gravida.console.page_request import AsAdmin, AsClinician, PageRequest
from gravida.platform.bodies import Name, Reason
from gravida.platform.errors import Conflict, GravidaError, Invalid
from gravida.platform.problems import validated
from gravida.registry import gate, promotion, replay, store
from gravida.registry.datasets import store as datasets
from gravida.registry.loaded import LoadedModels
from gravida.registry.site import Site
from gravida.scoring.names import ModelName, VersionNumber

REPLAYED = replay.Window(limit=1000)
"""Enough to see a pattern at once. The API replays more."""

router = APIRouter()


def _version_in(page: PageRequest, box: str) -> int | None:
    """A version that the page showed when it was drawn."""
    return page.form.checked(box, int) if box in page.form.text else None


def _list(page: PageRequest, error: GravidaError | None = None) -> Response:
    with page.database.read() as connection:
        models, stacks = store.models(connection), store.promoted(connection)
        tables = datasets.names(connection)
    reversible = {name: stack[1] for name, stack in stacks.items() if len(stack) > 1}
    guideline = site_guideline(page.services.settings)
    active = page.services.get(LoadedModels).active
    loaded = {name: version.scorer(guideline) for name, version in active.items()}
    return page.render(
        "models", error, models=models, reversible=reversible, loaded=loaded, tables=tables
    )


@router.get("/models")
def list_models(page: AsClinician) -> Response:
    return _list(page)


@router.post("/models/{name}/rollback")
def roll_back(page: AsAdmin, name: ModelName) -> Response:
    try:
        reason, named = page.form.checked("reason", Reason), _version_in(page, "returns_to")
        with page.database.write() as connection:
            store.require_active(connection, name, _version_in(page, "expected_version"))
            version = store.roll_back(connection, page.caller, name, reason)
            if named not in (None, version):  # Raising here undoes the transaction.
                raise Conflict(f"This page was out of date: it would return to version {version}.")
    except (Conflict, Invalid) as error:
        return _list(page, Conflict(f"Nothing was rolled back. {in_words(error)}"))
    page.services.get(LoadedModels).refresh()
    return pages.redirect(f"/console/models?done=rolled-back&active={name}/{version}")


@router.get("/models/{name}/{version}")
def facts(
    page: AsClinician, name: ModelName, version: VersionNumber, guideline: Name | None = None
) -> Response:
    with page.database.read() as connection:
        info = store.version_info(connection, name, version)
        document = store.load(connection, name, version)
    chosen = site_guideline(page.services.settings, guideline)
    return page.render(
        "facts",
        info=info,
        document=for_guideline(document, chosen),
        chosen=chosen,
        alternatives=[GUIDELINES[name] for name in with_another_outcome(document, chosen)],
        adjustments=adjustments_for(document),
        without_a_number=WITHOUT_A_NUMBER,
    )


def _comparison(
    page: PageRequest,
    name: str,
    version: int,
    dataset_id: str | None,
    error: GravidaError | None = None,
    **context: Any,
) -> Response:
    review = gate.review(page.database, Site.of(page.services.settings), name, version, dataset_id)
    with page.database.read() as connection:
        info = store.version_info(connection, name, version)
        tables = datasets.every(connection)
    typed = page.form.text | {"dataset_id": dataset_id or ""}
    context |= {"review": review, "info": info, "datasets": tables, "replayed": REPLAYED.limit}
    return page.render("promote", error, typed=typed, **context)


@router.get("/models/{name}/{version}/promote")
def compare(
    page: AsAdmin, name: ModelName, version: VersionNumber, dataset_id: Name | None = None
) -> Response:
    return _comparison(page, name, version, dataset_id)


@router.post("/models/{name}/{version}/replay")
def replay_log(page: AsAdmin, name: ModelName, version: VersionNumber) -> Response:
    site = Site.of(page.services.settings, page.services.clock)
    changes = replay.replay(page.database, site, page.caller, name, version, REPLAYED)
    return _comparison(page, name, version, page.form.text.get("dataset_id"), replay=changes)


@router.post("/models/{name}/{version}/promote")
def promote(page: AsAdmin, name: ModelName, version: VersionNumber) -> Response:
    typed = page.form.text
    try:
        wanted = {
            "reason": page.form.checked("reason", Reason),
            "dataset_id": typed.get("dataset_id"),
            "expected_version": _version_in(page, "expected_version"),
        }
        wanted |= {tick: tick in typed for tick in ("confirm", "override")}
        asked = validated(promotion.Promotion, wanted)
        site = Site.of(page.services.settings)
        promotion.promote(page.database, site, page.caller, name, version, asked)
    except (Conflict, Invalid) as error:
        return _comparison(page, name, version, typed.get("dataset_id"), error)
    page.services.get(LoadedModels).refresh()
    return pages.redirect(f"/console/models?done=promoted&active={name}/{version}")
