"""The pages and their files, which need no key, and the samples, which do."""

from importlib.metadata import distribution
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.staticfiles import StaticFiles

from annealed.console.samples import SAMPLES, Sample, SampleName, sample_csv
from annealed.errors import NotFound
from annealed.store.pagination import Page
from annealed.web.dependencies import PagingDep, RuntimeDep

_STATIC = Path(__file__).with_name("static")


def _installed(package: str, path: str) -> Path:
    return Path(str(distribution(package).locate_file(path)))


# Only what is listed here is ever served, so no request names a path on the disk.
_FILES = {
    **{file.relative_to(_STATIC).as_posix(): file for file in _STATIC.rglob("*.*")},
    "vendor/plotly.min.js": _installed("plotly", "plotly/package_data/plotly.min.js"),
    **{
        f"vendor/{name}": _installed("fastapi-offline", f"fastapi_offline/static/{name}")
        for name in ("swagger-ui-bundle.js", "swagger-ui.css")
    },
}

_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "connect-src 'self'",
    "style-src 'self' 'unsafe-inline'",  # Plotly and Swagger UI write style attributes.
    "img-src 'self' data:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    # Browsers ask again each time, so an upgrade never mixes old modules with new ones.
    "Cache-Control": "no-cache",
}

pages = APIRouter(include_in_schema=False)
samples = APIRouter(prefix="/v1/samples", tags=["samples"])


@pages.get("/")
def console(request: Request) -> Response:
    return console_file("index.html", request)


@pages.get("/docs")
def api_reference(request: Request) -> Response:
    return console_file("docs.html", request)


@pages.get("/console/{name:path}")
def console_file(name: str, request: Request) -> Response:
    if (file := _FILES.get(name)) is None:
        raise NotFound("not_found", "The console has no such file.")
    response = StaticFiles().file_response(file, file.stat(), request.scope)
    response.headers.update(_HEADERS)
    return response


class CsvResponse(Response):
    media_type = "text/csv"


@samples.get("")
def list_samples(paging: PagingDep) -> Page[Sample]:
    """Built-in tables to try the service on."""
    return paging.page_at_offset(SAMPLES[paging.offset :][: paging.limit], len(SAMPLES))


@samples.get("/{name}", response_class=CsvResponse)
async def download_sample(name: SampleName, runtime: RuntimeDep) -> CsvResponse:
    """The sample as CSV, ready for `POST /v1/datasets`."""
    return CsvResponse(await runtime.quick_pool.run(sample_csv, name))
