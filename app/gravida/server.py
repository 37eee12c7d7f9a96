"""The web application: every interface, on one database, one registry and one log."""

import asyncio
import gc
import multiprocessing
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI
from fastapi.routing import APIRoute
from fastapi_offline import FastAPIOffline

from gravida.assessments import follow_up, log_routes, tables
from gravida.assessments import routes as predictions
from gravida.assessments.outcomes import Outcomes
from gravida.assessments.schema import patient_schema
from gravida.assessments.service import AssessmentService
from gravida.assessments.stores import STORES as LOG_STORES
from gravida.assessments.withdrawal import Withdrawals
from gravida.auth import routes as auth
from gravida.auth.audit import SYSTEM
from gravida.auth.keys import Keyring
from gravida.clinical.outcome_rules import site_guideline
from gravida.console import routes as console
from gravida.interop.cds_hooks import routes as cds_hooks
from gravida.interop.fhir import routes as fhir
from gravida.interop.hl7 import routes as hl7
from gravida.platform.bodies import check_declared_body
from gravida.platform.clock import Clock
from gravida.platform.database import Database
from gravida.platform.errors import Unavailable
from gravida.platform.outbound import Outbound
from gravida.platform.problems import Problem, handle_errors, log_fault
from gravida.platform.request_limits import RequestLimits
from gravida.platform.services import Services
from gravida.platform.settings import Settings
from gravida.records import erasure_routes, task_routes
from gravida.records import routes as records
from gravida.records.keeper import RecordKeeper
from gravida.records.merging import link_system
from gravida.records.removal import record_store
from gravida.records.restore import OutboxHold
from gravida.records.retention import PAUSE_SECONDS, retention
from gravida.records.stores import PatientDataStores
from gravida.records.task_keeper import TaskKeeper
from gravida.records.task_work import TaskWork
from gravida.registry import promotion_routes
from gravida.registry import routes as registry
from gravida.registry.datasets import routes as datasets
from gravida.registry.loaded import LoadedModels
from gravida.registry.stores import STORES as TRAINING_STORES
from gravida.registry.targets import ModelTargets
from gravida.registry.training import routes as training
from gravida.reports import health
from gravida.reports import routes as reports
from gravida.reports.monitoring import routes as monitoring
from gravida.reports.service import routes as service_report
from gravida.reports.service.summaries import Summaries

ROUTES = (
    predictions,
    log_routes,
    follow_up,
    registry,
    datasets,
    training,
    monitoring,
    promotion_routes,
    reports,
    service_report,
    records,
    task_routes,
    erasure_routes,
    health,
)

REFRESH_SECONDS = 0.5
"""How often a process looks for promotions and revocations that another has made."""

DESCRIPTION = """What glucose results mean under a named guideline, how likely a full test is to
find diabetes, and what to do next. This is decision support: it has not been clinically validated
or approved. Press **Authorize** and paste a key to try a route."""


def create_app(settings: Settings | None = None, clock: Clock | None = None) -> RequestLimits:
    """The application of one server process. `gravida serve` has prepared the database."""
    settings = settings or Settings()
    services = _core_services(settings, Database(settings), clock)
    app = FastAPIOffline(
        title="Gravida",
        version=version("gravida"),
        description=DESCRIPTION,
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
        lifespan=lambda _: _lifespan(services),
        dependencies=[Depends(check_declared_body)],
        # FastAPI's own telemetry can see request bodies.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    handle_errors(app)
    for part in ROUTES:
        app.include_router(part.router)
    # These bring services of their own, and each builds on those before it.
    for interface in (auth, fhir, cds_hooks, hl7, console):
        interface.install(app, services)
    _add_schemas(app)
    direct = (*predictions.router.routes, *hl7.direct_router.routes)
    return RequestLimits(app, services, [one for one in direct if isinstance(one, APIRoute)])


def _core_services(settings: Settings, database: Database, clock: Clock | None) -> Services:
    services = Services(settings, database, clock)
    services.background.append(services.add(Outbound()).closing)
    guideline = site_guideline(settings)
    keeper = services.add(RecordKeeper(guideline, services.clock))
    models = services.add(LoadedModels(database))
    services.add(AssessmentService(database, keeper, models))
    tasks = services.add(TaskKeeper(keeper, lambda: models.usual.models.pregnant))
    outcomes = services.add(Outcomes(database, keeper, ModelTargets(guideline.practice)))
    tasks.watchers.append(Summaries(outcomes).rebuild)
    services.add(TaskWork(database, keeper))
    services.add(Withdrawals(database, keeper))
    services.add(health.Probe(database))
    stores = [*LOG_STORES, *TRAINING_STORES, record_store(keeper, tables.predictions)]
    services.add(PatientDataStores(stores))
    services.add(OutboxHold(database))
    services.background.append(lambda: retention(services))
    services.background.append(lambda: health.telling_outages(database))
    return services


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
async def _lifespan(services: Services) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        stack.callback(services.database.close)
        _refresh(services)
        for name in services.settings.patient_system:
            link_system(services.get(RecordKeeper), services.database, SYSTEM, name)
        services.get(TaskKeeper).rebuild_if_stale(services.database)
        refresh = partial(asyncio.to_thread, _refresh, services)
        for step in (refresh, partial(_follow_model, services)):
            stack.callback(asyncio.create_task(_repeat(step)).cancel)
        _stop_with_supervisor()
        for start in services.background:
            await stack.enter_async_context(start())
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


def _refresh(services: Services) -> None:
    services.get(Keyring).refresh()
    services.get(LoadedModels).refresh()
    services.get(OutboxHold).refresh()


async def _follow_model(services: Services) -> None:
    turns = services.get(TaskKeeper).following_model(services.database)
    while await asyncio.to_thread(next, turns, False) is None:
        await asyncio.sleep(PAUSE_SECONDS)


async def _repeat(step: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(REFRESH_SECONDS)
        try:
            await step()
        except Unavailable:
            pass  # `health.telling_outages` has told of it.
        except Exception as error:
            log_fault(error)
