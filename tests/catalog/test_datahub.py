"""What only the adapter does: retries, pacing, batching, and one clear message for each way of failing."""

import logging
import socket
import threading
import traceback

import pytest
from pydantic import ValidationError

from custodian_dagster.catalog import datahub, transport
from custodian_dagster.catalog.datahub import DataHubCatalog
from custodian_dagster.catalog.privileges import probe_privileges
from custodian_dagster.catalog.protocol import (
    CatalogError,
    CatalogUnreachable,
    ChangeLogUnavailable,
    Forbidden,
    UnknownEntityType,
    Write,
    WriteRefused,
)
from custodian_dagster.model.errors import SettingsError
from custodian_dagster.settings.datahub import DataHubSettings
from tests.support.catalogs import TOKEN, add_tables, table, value_of
from tests.support.gms import EDITOR_TYPES, HttpError, serve_http

ORDERS = table("orders")
TAG = Write(ORDERS, "globalTags", [{"op": "add", "path": "/tags/urn:li:tag:x", "value": {"tag": "urn:li:tag:x"}}], True)
STATUS = Write(ORDERS, "status", {"removed": False})


class Clock:
    """Time that passes only by sleeping."""

    def __init__(self):
        self.now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(transport, "time", clock := Clock())
    return clock


def failing(gms, route, *errors):
    remaining = list(errors)

    def fail(name):
        if name == route and remaining:
            raise remaining.pop(0)

    gms.faults.before_request = fail


def message_of(settings, kind=CatalogUnreachable):
    with DataHubCatalog(settings) as catalog, pytest.raises(kind) as raised:
        catalog.info()
    assert "\n" not in str(raised.value)
    return str(raised.value)


def test_nothing_is_sent_until_first_use(gms, remote):
    assert not gms.requests


@pytest.mark.parametrize("status", [429, 500, 502, 503, 504])
@pytest.mark.parametrize(("route", "write"), [("patch", TAG), ("upsert", STATUS)])
def test_a_write_is_repeated_while_the_server_is_busy(embedded, gms, remote, status, route, write):
    gms.faults.statuses = {route: [status, status]}
    remote.write([write])
    assert gms.requests[route] == 3
    assert value_of(embedded, ORDERS, write.aspect)


def test_a_dropped_connection_is_retried(gms, remote):
    failing(gms, "count", ConnectionAbortedError(), ConnectionAbortedError(), ConnectionAbortedError())
    assert remote.count("dataset") == 0


@pytest.mark.parametrize(("status", "fix"), [(429, "requests_per_second"), (503, "is running")])
def test_retries_end(gms, status, fix):
    gms.faults.statuses = {"count": [status] * 9}
    assert fix in message_of(gms.settings(retries=2))
    assert gms.requests["count"] == 3


def test_retry_after_is_honoured(gms, remote, clock):
    failing(gms, "count", HttpError(429, "slow down", {"Retry-After": "60"}))
    remote.count("dataset")
    assert clock.now == pytest.approx(60)


def test_an_endless_retry_after_is_not_waited_for(gms, clock):
    failing(gms, "count", HttpError(429, "slow down", {"Retry-After": "86400"}))
    assert "limiting requests" in message_of(gms.settings())
    assert clock.now == 0


def test_the_rate_limit_spaces_requests_and_their_retries(gms, clock):
    gms.faults.statuses = {"count": [503]}
    with DataHubCatalog(gms.settings(requests_per_second=2)) as catalog:
        for _ in range(3):
            catalog.count("dataset")
    assert (gms.requests.total(), clock.now) == (5, pytest.approx(2))


def test_a_refusal_is_not_repeated(gms, remote):
    with pytest.raises(WriteRefused, match="note is required"):
        remote.write([Write(ORDERS, "deprecation", {"deprecated": True})])
    assert gms.requests["upsert"] == 1


@pytest.mark.parametrize(("token", "said"), [("wrong", "does not accept the token"), (None, "none is set")])
def test_a_bad_token_is_found_although_config_needs_none(gms, token, said):
    message = message_of(gms.settings(token=token))
    assert said in message
    assert "DATAHUB_GMS_TOKEN" in message


def test_a_netrc_entry_does_not_replace_the_token(gms, remote, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login anonymous password x\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert remote.count("dataset") == 0


def test_a_server_that_is_down_is_reported_within_seconds(clock):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        message = message_of(DataHubSettings(url=url))
    assert message.startswith(f"Cannot reach DataHub at {url}: Connection refused. Check that")
    assert clock.now < 1


def test_a_server_that_never_answers_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings = DataHubSettings(url=f"http://127.0.0.1:{silent.getsockname()[1]}", timeout="0.1s")
        assert "did not answer within 0.1 s" in message_of(settings)


def test_https_to_a_plain_port_says_so():
    with socket.create_server(("127.0.0.1", 0)) as plain:

        def answer():
            with plain.accept()[0] as connection:
                connection.recv(65536)
                connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

        threading.Thread(target=answer, daemon=True).start()
        assert "http against https" in message_of(DataHubSettings(url=f"https://127.0.0.1:{plain.getsockname()[1]}"))


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ({"status": "ok", "config": {"application": "datahub-frontend"}}, "web frontend"),
        (b"<!doctype html><title>Welcome</title>", "is not JSON"),
        ({"hello": "world"}, "is not DataHub's metadata service"),
        ([], "is not DataHub's metadata service"),
        (HttpError(404), "/config gave 404"),
        (HttpError(302, "", {"Location": "/sign-in?state=abc"}), "redirects to /sign-in instead"),
    ],
)
def test_something_else_at_the_address_is_recognised(answer, said):
    def respond(*_):
        if isinstance(answer, Exception):
            raise answer
        return answer

    with serve_http(respond) as url:
        message = message_of(DataHubSettings(url=url))
    assert said in message
    assert "/api/gms" in message


def test_an_answer_of_another_shape_is_an_error_and_not_a_zero():
    with serve_http(lambda *_: {"noCode": "true"}) as url:
        assert "not in DataHub's form" in message_of(DataHubSettings(url=url), CatalogError)


def test_a_server_that_is_too_old_is_refused(gms):
    gms.version = "v1.2.0"
    assert "is v1.2.0, and Custodian needs v1.3.0" in message_of(gms.settings())


@pytest.mark.parametrize(
    ("stated", "version", "documents"),
    [("v1.3.0.1", "v1.3.0.1", False), ("v1.4.0", "v1.4.0", True), ("v1.10.0", "v1.10.0", True), ("null", None, True)],
)
def test_documents_follow_the_version(gms, remote, stated, version, documents):
    gms.version = stated
    assert (remote.info().version, remote.info().supports_documents) == (version, documents)


def test_a_type_that_the_server_lacks(gms, remote):
    gms.version, document = "v1.3.0", "urn:li:document:x"
    assert remote.get([document], ["status"]) == {}
    with pytest.raises(UnknownEntityType):
        list(remote.scroll("document", []))
    with pytest.raises(UnknownEntityType):
        remote.write([Write(document, "status", {"removed": False})])


def test_a_missing_privilege_is_named(gms, remote):
    gms.faults.forbidden_writes = gms.faults.forbidden_events = True
    gms.faults.forbidden_urns = {ORDERS}
    with pytest.raises(Forbidden, match=r"globalTags of .*shop\.orders.* Edit Entity privilege"):
        remote.write([TAG])
    with pytest.raises(Forbidden, match="Manage Structured Properties"):
        remote.write([Write("urn:li:structuredProperty:x", "propertyDefinition", {})])
    with pytest.raises(Forbidden, match="Get Timeseries Aspect API"):
        remote.timeseries([ORDERS], "operation")
    with pytest.raises(ChangeLogUnavailable, match="Get Metadata Change Log Events"):
        remote.changes(None)


def test_the_token_reaches_no_message_or_log_even_when_echoed(gms, remote, caplog):
    caplog.set_level(logging.DEBUG)
    failing(gms, "patch", *[HttpError(500, f"Failed: Authorization: Bearer {TOKEN}\n\x1b[2J")] * 3)
    with pytest.raises(CatalogError) as raised:
        remote.write([TAG])
    shown = "".join(traceback.format_exception(raised.value)) + caplog.text + repr(gms.settings()) + repr(remote)
    assert "Bearer ***" in shown
    assert TOKEN not in shown
    assert "\x1b" not in str(raised.value)


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "gms:8080"},
        {"url": "http://admin:s3cr3t@gms:8080"},
        {"url": "http://gms:8080?token=s3cr3t"},
        {"url": "http://gms:s3cr3t"},
        {"token": "s3cr3t\nmore"},
        {"token": "s3cr3t…"},
        {"concurrency": 0},
        {"requests_per_second": 0},
    ],
)
def test_bad_settings_are_refused_without_being_repeated(settings):
    with pytest.raises(ValidationError) as raised:
        DataHubSettings(**settings)
    assert "s3cr3t" not in str(raised.value)


def test_a_pasted_token_and_address_are_tidied(gms):
    with DataHubCatalog(gms.settings(url=f" {gms.url}/", token=f"Bearer {TOKEN}\r\n")) as catalog:
        assert catalog.info().location == gms.url


def test_no_address_is_a_settings_error():
    with pytest.raises(SettingsError, match="DATAHUB_GMS_URL"):
        DataHubCatalog(DataHubSettings())


@pytest.mark.parametrize("route", ["batch_get", "upsert"])
def test_batches_run_side_by_side_up_to_the_limit(embedded, gms, route):
    urns, together = add_tables(embedded, 1200), threading.Barrier(3, timeout=20)
    gms.faults.before_request = lambda name: together.wait() if name == route else None
    with DataHubCatalog(gms.settings(concurrency=3)) as catalog:
        catalog.write([Write(urn, "status", {"removed": True}) for urn in urns])
        assert [entity.aspects["status"]["removed"] for entity in catalog.get(urns, ["status"]).values()] == [
            True
        ] * 1200
    assert (gms.requests[route], gms.most_in_flight) == (6, 3)


def test_large_aspects_are_split_by_size(gms, remote):
    remote.write([Write(table(n), "datasetProperties", {"description": "x" * 1_500_000}) for n in range(3)])
    assert gms.requests["upsert"] == 2


def test_a_page_that_times_out_is_asked_for_again_at_half_the_size(embedded, gms, remote, monkeypatch):
    urns, request = add_tables(embedded, 300), transport.Transport.parsed_request

    def slow_on_large_pages(self, parse, method, path, body, query):
        if query.get("count", 0) > 200:
            raise transport.TimedOut("too slow")
        return request(self, parse, method, path, body, query)

    monkeypatch.setattr(transport.Transport, "parsed_request", slow_on_large_pages)
    pages = list(remote.scroll("dataset", []))
    assert [len(page) for page in pages] == [125, 125, 50]
    assert [entity.urn for page in pages for entity in page] == urns


def test_timeseries_and_lists_longer_than_a_page_are_read_whole(embedded, remote, monkeypatch):
    monkeypatch.setattr(datahub, "_ROWS_PER_PAGE", 4)
    monkeypatch.setattr(datahub, "_URNS_PER_PAGE", 4)
    urns = add_tables(embedded, 9)
    assert list(remote.list_urns("dataset")) == urns
    embedded.load(Write(ORDERS, "operation", {"timestampMillis": n // 3, "messageId": str(n)}) for n in range(14))
    rows = remote.timeseries([ORDERS], "operation")[ORDERS]
    assert sorted(int(row["messageId"]) for row in rows) == list(range(14))


def test_under_index_lag_only_the_primary_store_shows_a_write(gms, remote):
    gms.faults.index_lag = 3600
    row = {"timestampMillis": 1, "lastUpdatedTimestamp": 1, "operationType": "INSERT"}
    remote.write([STATUS, Write(ORDERS, "operation", row)])
    assert remote.get([ORDERS], ["status", "operation"])[ORDERS].aspects == {"status": STATUS.value}
    assert (list(remote.scroll("dataset", [])), remote.timeseries([ORDERS], "operation")) == ([], {ORDERS: []})
    gms.catch_up()
    assert remote.timeseries([ORDERS], "operation") == {ORDERS: [row]}


def test_the_editor_role_is_told_which_types_it_cannot_write(embedded, gms, remote):
    gms.faults.writable_types = EDITOR_TYPES
    problems = {probe.ability: probe.problem for probe in probe_privileges(remote, None) if probe.problem}
    assert list(problems) == ["Edit entities"]
    refused = "mlModel, mlModelGroup, mlFeature, mlFeatureTable, mlPrimaryKey, incident, assertion."
    assert f"these types: {refused}" in problems["Edit entities"]
    assert gms.writes == [] and embedded.counts() == {}
    with pytest.raises(Forbidden, match="Edit Entity privilege on all assertion entities"):
        remote.write([Write("urn:li:assertion:x", "status", {"removed": False})])
