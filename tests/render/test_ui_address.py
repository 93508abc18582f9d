"""Links into DataHub when only the server's address is set."""

import pytest

from custodian_dagster.render.links import datahub_url
from custodian_dagster.settings import Settings


@pytest.mark.parametrize(
    ("datahub", "link"),
    [
        ({"url": "https://hub.example/api/gms"}, "https://hub.example/tag/urn:li:tag:a"),
        ({"url": "https://hub.example/gms/"}, "https://hub.example/tag/urn:li:tag:a"),
        ({"url": "http://localhost:8080"}, "http://localhost:9002/tag/urn:li:tag:a"),
        ({"url": "http://localhost:8080", "ui_url": "https://ui.example"}, "https://ui.example/tag/urn:li:tag:a"),
        ({"url": "http://gms"}, None),
        ({}, None),
    ],
)
def test_the_ui_is_found_only_where_the_address_tells(datahub, link):
    assert datahub_url(Settings(datahub=datahub), "urn:li:tag:a") == link
