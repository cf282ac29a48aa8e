"""The HTTP application: which routes there are, and what stands before them."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from mcp_memory.app import App
from mcp_memory.errors import StewardError
from mcp_memory.web import openapi, refusals
from mcp_memory.web.backstop import Backstop
from mcp_memory.web.console.addresses import is_under_console
from mcp_memory.web.console.sessions import TokenSessions
from mcp_memory.web.console.site import Console
from mcp_memory.web.credentials import Credentials
from mcp_memory.web.gate import Gate
from mcp_memory.web.issuer import METADATA_PATH, RESOURCE_PATHS
from mcp_memory.web.metrics import Measuring, Metrics
from mcp_memory.web.observing import Observing
from mcp_memory.web.probes import Probes
from mcp_memory.web.rates import Rates
from mcp_memory.web.sites import Sites


def _beside(rest: ASGIApp, console: Console) -> ASGIApp:
    """The console has a gate of its own, and nothing else ever looks at its cookie."""

    async def either(scope: Scope, receive: Receive, send: Send) -> None:
        await (console if is_under_console(scope["path"]) else rest)(scope, receive, send)

    return either


def build_site(app: App, guarded: list[Route], host: str, *, is_open: bool) -> Starlette:
    sites = Sites(app.settings, host, is_open=is_open)
    credentials = Credentials(app, is_open=is_open)
    rates = Rates(app.settings.mcp_rate_limit, app.commons())
    # Open even with no issuer: a client that looks for OAuth should get 404, not another 401.
    open_paths = {METADATA_PATH + path: path for path in RESOURCE_PATHS}
    metrics, document = Metrics(app.services), Route(openapi.PATH, JSONResponse(openapi.document()), methods=["GET"])
    routes = [*guarded, *metrics.routes, *Probes(app).routes, document]
    if issuer := credentials.issuer:
        routes += [Route(at, JSONResponse(issuer.metadata(path)), methods=["GET"]) for at, path in open_paths.items()]
    cors = Middleware(
        CORSMiddleware,
        allow_origins=sites.foreign_origins,
        allow_methods=["GET", "POST"],
        allow_headers=["*"],
        expose_headers=["WWW-Authenticate", "Retry-After", "X-Memory-Request-ID"],
    )
    return Starlette(
        routes=routes,
        middleware=[
            Middleware(Measuring, metrics, routes),
            # Before CORS, so that no other site is given leave to read it.
            Middleware(_beside, Console(app, sites, TokenSessions(app, credentials), rates)),
            cors,
            Middleware(Observing, app.services.telemetry),
            Middleware(Backstop),
            Middleware(Gate, sites, credentials, rates, open_paths),
        ],
        exception_handlers={HTTPException: refusals.answer, StewardError: refusals.answer},
    )
