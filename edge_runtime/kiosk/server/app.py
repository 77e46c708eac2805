"""Put the application together."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

import anyio
from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from edge_runtime import __version__
from edge_runtime.diagnoses import NOTICE
from edge_runtime.kiosk.server import (
    case_pages,
    cases_api,
    entry,
    exports_api,
    failures,
    intake_api,
    list_pages,
)
from edge_runtime.kiosk.server.access import Doorman
from edge_runtime.kiosk.server.connections import Connections
from edge_runtime.kiosk.server.guard import Guard
from edge_runtime.kiosk.server.rendering import templates_for
from edge_runtime.kiosk.station import Station

_KIOSK = Path(__file__).parents[1]
_DECODERS = 3  # A phone's photo takes tens of megabytes while it is decoded.
ROUTERS = (
    *(intake_api.router, cases_api.router, exports_api.router, entry.api),
    *(entry.pages, list_pages.router, case_pages.router),
)


def create_app(station: Station, connections: Connections) -> FastAPI:
    app = FastAPI(
        title="edge-derm kiosk",
        version=__version__,
        description=NOTICE,
        docs_url=None,  # FastAPI's own page needs a CDN.
        redoc_url=None,
        lifespan=_lifespan,
        responses={"4XX": {"model": failures.Problem}, "5XX": {"model": failures.Problem}},
        # It would record what was typed, for any collector that the environment names.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.station = station
    app.state.connections = connections
    app.state.templates = templates_for(station)
    app.state.doorman = Doorman(station)
    app.add_middleware(Guard, settings=station.settings, connections=connections)
    app.add_exception_handler(HTTPException, failures.reword)
    app.add_exception_handler(RequestValidationError, failures.reword)
    for router in ROUTERS:
        app.include_router(router)
    app.mount("/static/shared", StaticFiles(directory=_KIOSK.parent / "web"))
    app.mount("/static/swagger", StaticFiles(packages=[("fastapi_swagger", "resources")]))
    app.mount("/static", StaticFiles(directory=_KIOSK / "static"))
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    station: Station = app.state.station
    app.state.decoders = anyio.CapacityLimiter(_DECODERS)
    station.store.clear_scratch()
    with ExitStack() as stack:
        stack.callback(station.close)
        if station.settings.fhir_url:
            from edge_runtime.kiosk.remote.forwarder import Forwarder

            forwarder = Forwarder(station)
            forwarder.start()
            stack.callback(forwarder.stop)
        yield
