"""The registry: each version's facts, and promoting or rolling back."""

from fastapi import APIRouter, Response

from gravida.console.visits import AsClinician
from gravida.registry import store

router = APIRouter()


@router.get("/models")
def list_models(visit: AsClinician) -> Response:
    with visit.database.read() as connection:
        models, stacks = store.models(connection), store.promoted(connection)
    reversible = {name: stack[1] for name, stack in stacks.items() if len(stack) > 1}
    return visit.page("models", models=models, reversible=reversible)


@router.get("/models/{name}/{version}")
def facts(visit: AsClinician, name: store.ModelName, version: store.VersionNumber) -> Response:
    with visit.database.read() as connection:
        info = store.version_info(connection, name, version)
        document = store.load(connection, name, version)
    return visit.page("facts", info=info, document=document)
