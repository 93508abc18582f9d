import re
from urllib.parse import unquote

import pytest

from custodian_dagster.model.urns import dataset_urn
from custodian_dagster.render.links import dagster_run_url, datahub_url
from custodian_dagster.settings import Settings

SETTINGS = Settings.model_validate({"datahub": {"ui_url": "https://hub.example/"}})
ORDERS = dataset_urn("postgres", "shop.orders")


@pytest.mark.parametrize(
    ("urn", "path"),
    [
        (ORDERS, "dataset/urn:li:dataset:%28urn:li:dataPlatform:postgres,shop.orders,PROD%29"),
        (
            f"urn:li:schemaField:({ORDERS},id)",
            "dataset/urn:li:dataset:%28urn:li:dataPlatform:postgres,shop.orders,PROD%29",
        ),
        ("urn:li:corpGroup:finance", "group/urn:li:corpGroup:finance"),
        ("urn:li:mlFeature:(risk,age)", "features/urn:li:mlFeature:%28risk,age%29"),
    ],
)
def test_an_entity_has_its_route(urn, path):
    assert datahub_url(SETTINGS, urn) == f"https://hub.example/{path}"


@pytest.mark.parametrize("name", ["bucket/a b?.csv#1", "sales (old), 100%", '"><b>|[x](y)', "注文"])
def test_any_name_survives_the_way_datahub_decodes_it(name):
    urn = dataset_urn("s3", name)
    path = datahub_url(SETTINGS, urn).removeprefix("https://hub.example/dataset/")
    assert re.fullmatch(r"[A-Za-z0-9%:,._~-]+", path)
    assert unquote(unquote(path)).replace("{{encoded_percent}}", "%") == urn


def test_there_is_no_link_without_an_address_or_a_page():
    assert datahub_url(Settings(), ORDERS) is None
    assert datahub_url(SETTINGS, "urn:li:incident:custodian.1") is None
    assert datahub_url(SETTINGS, None) is None


def test_a_tab_and_a_run():
    assert datahub_url(SETTINGS, ORDERS, "Incidents").endswith("PROD%29/Incidents")
    assert dagster_run_url(SETTINGS, "abc") == "http://127.0.0.1:3000/runs/abc"
