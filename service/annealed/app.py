"""The HTTP application, put together from the packages below it."""

import asyncio
import socket
from functools import cache, partial
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp

from annealed import errors
from annealed.cluster.reconciler import Reconciler
from annealed.console import routes as console
from annealed.datasets import embeddings
from annealed.datasets import routes as datasets
from annealed.encoders import routes as encoders
from annealed.job_kinds import JOB_KINDS
from annealed.jobs import routes as jobs
from annealed.jobs.queue import JobQueue
from annealed.jobs.schemas import merge_results
from annealed.keys import routes as keys
from annealed.keys.access import Access, describe_access
from annealed.keys.cross_origin import CrossOrigin
from annealed.models import capabilities, decision_routes
from annealed.models import routes as models
from annealed.models.catalogue import Catalogue
from annealed.models.names import unknown_model
from annealed.monitoring.drift import routes as drift
from annealed.monitoring.drift.counting import DriftCounting
from annealed.monitoring.drift.gauges import DriftGauges
from annealed.monitoring.log import compaction
from annealed.monitoring.log import routes as log
from annealed.monitoring.log.consumer import LogConsumer
from annealed.monitoring.log.dataset import open_table
from annealed.monitoring.log.feedback import FeedbackWriter
from annealed.monitoring.recorder import Recorder
from annealed.predictions import routes as predictions
from annealed.predictions.fast_path import PredictFastPath
from annealed.predictions.protocol import routes as protocol
from annealed.reports import routes as reports
from annealed.settings import Settings
from annealed.training import routes as training
from annealed.web import health, metrics, openapi, problems
from annealed.web.dependencies import refuse_unknown_query
from annealed.web.limits import BodyLimit
from annealed.web.locations import PublicLocations
from annealed.web.request_log import RequestLog
from annealed.web.runtime import Channels, Runtime
from annealed.web.server import Server
from annealed_engine.export.formats import EXPORTS

COMMON_ERRORS = problems.responses(
    errors.BadRequest,
    errors.Unauthorized,
    errors.Forbidden,
    errors.NotFound,
    errors.TooLarge,
    errors.Invalid,
    errors.Unavailable,
    errors.DiskFull,
)


def run_server(settings: Settings, listener: socket.socket, channels: Channels) -> None:
    runtime = Runtime(settings, channels)
    Server(create_app(runtime), runtime).run([listener])


def create_app(runtime: Runtime) -> ASGIApp:
    """The routes inside their layers, innermost first. The layers are bare ASGI, for speed."""
    api = create_api(runtime)
    app: ASGIApp = PublicLocations(api, runtime.settings.root_path)
    app = PredictFastPath(app, runtime, api.state.catalogue, api.state.recorder)
    app = BodyLimit(app, runtime.settings)
    app = access = Access(app, runtime, api.state.catalogue.name_of, unknown_model)
    app = RequestLog(app)
    if origins := runtime.settings.cors_origins:
        app = CrossOrigin(app, origins, access.is_locked)
    return metrics.RequestMetrics(app)


def create_api(runtime: Runtime) -> FastAPI:
    root_path = runtime.settings.root_path
    app = FastAPI(
        title="annealed",
        version=version("annealed"),
        summary="Turn a labelled table into a prediction endpoint.",
        lifespan=lambda _: runtime.running(),
        generate_unique_id_function=lambda route: route.name,
        servers=[{"url": root_path}] if root_path else None,
        openapi_url=None,
    )
    app.state.runtime = runtime
    app.state.catalogue = Catalogue(runtime)
    app.state.recorder = Recorder(runtime, [DriftCounting(runtime), LogConsumer(runtime)])
    gauges = DriftGauges(runtime)
    runtime.collectors.append(gauges.alarms)
    runtime.private_collectors.append(gauges.figures)
    app.state.feedback_writer = FeedbackWriter(runtime)
    app.state.open_log = open_table
    runtime.every(compaction.INTERVAL_S, partial(compaction.compact_all, runtime))
    app.state.queue = queue = JobQueue(runtime, JOB_KINDS)
    runtime.in_background(Reconciler(runtime, queue.watcher, queue.submitted).run)
    runtime.every(embeddings.TRIM_INTERVAL_S, partial(asyncio.to_thread, embeddings.trim, runtime))
    problems.install(app)
    app.include_router(health.router)
    strict = [Depends(refuse_unknown_query)]
    resources = (
        datasets,
        encoders,
        training,
        jobs,
        models,
        decision_routes,
        capabilities,
        reports,
        predictions,
        drift,
        log,
        keys,
    )
    for router in (*(resource.router for resource in resources), console.samples):
        app.include_router(router, responses=COMMON_ERRORS, dependencies=strict)
    app.include_router(protocol.router)
    app.include_router(metrics.router, responses=COMMON_ERRORS)
    app.include_router(console.pages)
    app.openapi = cache(partial(_describe, app))  # type: ignore[method-assign]
    # FastAPI's own route would build the document on the event loop, for a few tenths of a second.
    app.add_route("/openapi.json", lambda _: JSONResponse(app.openapi()), include_in_schema=False)
    return app


def _describe(app: FastAPI) -> dict[str, Any]:
    """The OpenAPI document."""
    result = merge_results({name: kind.result for name, kind in JOB_KINDS.items()})
    document = openapi.describe_routes(
        app, [problems.Problem, result, *datasets.BODIES, *log.BODIES]
    )
    # These two fields are declared below the tables that give their values.
    schemas = document["components"]["schemas"]
    schemas["Job"]["properties"]["result"]["anyOf"][0] = openapi.reference(result)
    schemas["AutoOptions"]["properties"]["export"]["anyOf"][0]["enum"] = list(EXPORTS)
    describe_access(document)
    openapi.suit_generators(document)
    return document
