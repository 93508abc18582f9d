"""Dagster's web server, which also serves the reports and opens on the asset that says what needs a person."""

import re
from typing import Any

import dagster_webserver.app
from dagster_webserver.cli import main
from dagster_webserver.webserver import DagsterWebserver
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from custodian_dagster.defs.wiring import REPORT
from custodian_dagster.render.links import REPORTS_ROUTE
from custodian_dagster.settings import Settings, load_settings
from custodian_dagster.storage.files import StorageError, location, read_file

_REPORT_FILE = re.compile(r"\d{4}-\d\d-\d\dT\d{6}Z-[0-9a-f]{8}/(report\.html|\w+\.csv)")
_GONE = "There is no such report. Each is kept for as long as deployment.retention.reports says."


def routes(settings: Settings) -> list[Route]:
    def report_file(request: Request) -> Response:
        name = request.path_params["name"]
        try:
            content = (
                read_file(location(settings.storage_root) / "reports" / name) if _REPORT_FILE.fullmatch(name) else None
            )
        except StorageError as error:
            return PlainTextResponse(str(error), 500)
        if content is None:
            return PlainTextResponse(_GONE, 404)
        kind = "text/csv" if name.endswith(".csv") else "text/html"
        return Response(content, media_type=kind, headers={"X-Content-Type-Options": "nosniff"})

    return [
        Route(REPORTS_ROUTE + "/{name:path}", report_file),
        Route("/", lambda _: RedirectResponse(f"/assets/{REPORT}")),
    ]


class _Webserver(DagsterWebserver[Any, Any]):
    def build_routes(self) -> list[Any]:
        return [*routes(load_settings()), *super().build_routes()]  # type: ignore[no-untyped-call]


if __name__ == "__main__":
    # Dagster has no hook for further routes.
    vars(dagster_webserver.app)["DagsterWebserver"] = _Webserver
    main()  # type: ignore[no-untyped-call]
