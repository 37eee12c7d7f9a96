"""The web application: every interface, on one database, one registry and one log."""

import asyncio
import gc
import logging
import multiprocessing
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI
from fastapi.routing import APIRoute
from fastapi_offline import FastAPIOffline

from gravida import health
from gravida.access import routes as access
from gravida.access.keys import Keyring
from gravida.console import routes as console
from gravida.database import Database
from gravida.datasets import routes as datasets
from gravida.errors import Unavailable
from gravida.governance import routes as governance
from gravida.interop.cds_hooks import routes as cds_hooks
from gravida.interop.fhir import routes as fhir
from gravida.interop.hl7 import routes as hl7
from gravida.monitoring import routes as monitoring
from gravida.predictions import follow_up, log_routes
from gravida.predictions import routes as predictions
from gravida.predictions.predictor import Predictor
from gravida.predictions.schema import patient_schema
from gravida.registry import routes as registry
from gravida.registry.shelf import Shelf
from gravida.settings import Settings
from gravida.training import routes as training
from gravida.web.bodies import check_declared_body
from gravida.web.guard import Guard
from gravida.web.problems import Problem, handle_errors, log_fault

REFRESH_SECONDS = 0.5
"""How often a process looks for promotions and revocations that another has made."""

DESCRIPTION = """What glucose results mean under a named guideline, how likely a full test is to
find diabetes, and what to do next. This is decision support: it has not been clinically validated
or approved. Press **Authorize** and paste a key to try a route."""

logger = logging.getLogger("gravida")


def create_app() -> Guard:
    """The application of one server process. `gravida serve` has prepared the database."""
    app = FastAPIOffline(
        title="Gravida",
        version=version("gravida"),
        description=DESCRIPTION,
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
        lifespan=_lifespan,
        dependencies=[Depends(check_declared_body)],
        # FastAPI's own telemetry can see request bodies.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    state = app.state
    state.settings = Settings()
    state.database = Database(state.settings)
    state.keyring = Keyring(state.database)
    state.shelf = Shelf(state.database)
    state.predictor = Predictor(state.settings, state.database, state.shelf)
    state.probe = health.Probe(state.database)
    state.services = []
    handle_errors(app)
    for domain in (predictions, log_routes, follow_up, registry, datasets, training, monitoring):
        app.include_router(domain.router)
    # These bring state of their own, and each builds on those before it.
    for part in (governance, fhir, cds_hooks, hl7, console):
        part.install(app)
    app.include_router(access.router)
    app.include_router(health.router)
    _add_schemas(app)
    direct = [route for route in predictions.router.routes if isinstance(route, APIRoute)]
    return Guard(app, state.settings, direct)


def _add_schemas(app: FastAPI) -> None:
    describe = app.openapi

    def openapi() -> dict[str, Any]:
        document = describe()
        document["components"]["schemas"] |= {
            "Patient": patient_schema(),
            "Problem": Problem.model_json_schema(),
        }
        return document

    app.openapi = openapi  # type: ignore[method-assign]


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    """Runs each of `app.state.services`: functions from the app to an async context manager."""
    async with AsyncExitStack() as stack:
        stack.callback(app.state.database.close)
        _refresh(app)
        stack.callback(asyncio.create_task(_keep_fresh(app)).cancel)
        _stop_with_supervisor()
        for service in app.state.services:
            await stack.enter_async_context(service(app))
        # What is loaded by now lives for good, and requests make few cycles to collect.
        gc.freeze()
        gc.set_threshold(50_000, 20, 100)
        # The writer thread needs the GIL for moments between its waits on the database.
        sys.setswitchinterval(0.0002)
        yield


def _stop_with_supervisor() -> None:
    """Under `--workers`, a server process must not outlive a supervisor that is killed."""
    if supervisor := multiprocessing.parent_process():
        loop = asyncio.get_running_loop()

        def stop() -> None:
            loop.remove_reader(supervisor.sentinel)
            signal.raise_signal(signal.SIGTERM)

        loop.add_reader(supervisor.sentinel, stop)


def _refresh(app: FastAPI) -> None:
    app.state.keyring.refresh()
    app.state.shelf.refresh()


async def _keep_fresh(app: FastAPI) -> None:
    reachable = True
    while True:
        await asyncio.sleep(REFRESH_SECONDS)
        try:
            await asyncio.to_thread(_refresh, app)
        except Unavailable:
            if reachable:
                logger.warning("The database cannot be reached. Requests get 503 until it can.")
            reachable = False
        except Exception as error:
            log_fault(error)
        else:
            reachable = True
