"""Links into DataHub's web UI and Dagster's. Each is safe as it stands in HTML, Markdown and Slack."""

import re
from dataclasses import dataclass
from urllib.parse import quote

from custodian_dagster.model.urns import entity_type, split_field_urn
from custodian_dagster.settings import Settings

# The routes of DataHub's UI, which are not always the names of the entity types.
_ROUTES = {
    "dataset": "dataset",
    "chart": "chart",
    "dashboard": "dashboard",
    "dataFlow": "pipelines",
    "dataJob": "tasks",
    "dataProduct": "dataProduct",
    "container": "container",
    "domain": "domain",
    "document": "document",
    "glossaryTerm": "glossaryTerm",
    "tag": "tag",
    "mlModel": "mlModels",
    "mlModelGroup": "mlModelGroup",
    "mlFeature": "features",
    "mlFeatureTable": "featureTables",
    "corpuser": "user",
    "corpGroup": "group",
}
REPORTS_ROUTE = "/reports"
"""Where `custodian ui` serves the reports."""


@dataclass(frozen=True, slots=True)
class Link:
    """Text that leads somewhere, if there is anywhere to go."""

    text: str
    url: str | None = None

    def __str__(self) -> str:
        return self.text


def datahub_url(settings: Settings, urn: str | None, tab: str = "") -> str | None:
    """The entity's page, on a tab such as `Incidents`. None if the UI's address is unknown, or it has no page."""
    if not (urn and (ui_url := settings.datahub.ui_url or _ui_beside(settings.datahub.url or ""))):
        return None
    urn, _ = split_field_urn(urn)
    if not (route := _ROUTES.get(entity_type(urn))):
        return None
    # The UI decodes a path twice, so it has its own stand-in for a percent sign inside an urn.
    path = quote(urn.replace("%", "{{encoded_percent}}"), safe=":,", errors="replace")
    return f"{_base(ui_url)}/{route}/{path}" + (f"/{quote(tab)}" if tab else "")


def entity_link(settings: Settings, text: str, urn: str | None) -> Link:
    return Link(text, datahub_url(settings, urn))


def dagster_run_url(settings: Settings, run_id: str) -> str:
    return f"{_base(settings.dagster_url)}/runs/{quote(run_id, safe='')}"


def report_url(settings: Settings, folder: str, page: str) -> str:
    """Unless a setting says otherwise, on the server that shows the link, whatever its port."""
    own_server = _base(settings.dagster_url) if "dagster_url" in settings.model_fields_set else ""
    return f"{_base(settings.report_url) if settings.report_url else own_server + REPORTS_ROUTE}/{folder}/{page}"


def _ui_beside(server_url: str) -> str | None:
    """The UI's address, where the server's has one of the usual shapes: behind the UI's proxy, or on its stock port."""
    if match := re.fullmatch(r"(.+//.+?)(?:/api)?/gms", server_url):
        return match[1]
    return server_url.removesuffix(":8080") + ":9002" if server_url.endswith(":8080") else None


def _base(url: str) -> str:
    return quote(url, safe=":/%[]")
