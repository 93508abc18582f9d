"""A loopback stand-in for DataHub's metadata service, over an embedded catalogue, with faults to switch on.

    with serve_gms(catalog, token="secret") as gms:
        gms.faults.drop_tag_writes = True
        DataHubCatalog(gms.settings()).write(...)
        assert gms.requests["patch"] == 1

It speaks the server's wire format as DataHub's source describes it. It is no proof of a real server's behaviour.
"""

import base64
import json
import re
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import msgspec

from custodian_dagster.catalog import registry
from custodian_dagster.catalog.patching import is_generic
from custodian_dagster.catalog.protocol import (
    ChangeLogUnavailable,
    UnknownEntityType,
    VersionConflict,
    Write,
    WriteRefused,
)
from custodian_dagster.model.urns import entity_type, key_aspect
from custodian_dagster.settings.datahub import DataHubSettings

ROUTES = {
    "config": r"GET /config",
    "scroll": r"POST /openapi/v3/entity/scroll",
    "batch_get": r"POST /openapi/v3/entity/(\w+)/batchGet",
    "upsert": r"POST /openapi/v3/entity/(\w+)",
    "patch": r"PATCH /openapi/v3/entity/(\w+)",
    "count": r"POST /aspects\?getCount",
    "list_urns": r"POST /entities\?listUrns",
    "timeseries": r"POST /aspects\?getTimeseriesAspectValues",
    "poll": r"GET /openapi/v1/events/poll",
}
FIRST_RELEASE_WITH = {"document": (1, 4), "metric": (1, 7), "semanticModel": (1, 7)}
INCIDENT_TARGETS = {"dataset", "chart", "dashboard", "dataFlow", "dataJob", "schemaField"}
# What DataHub's own policies let the Editor role write.
EDITOR_TYPES = {
    *("dataset", "chart", "dashboard", "dataFlow", "dataJob", "tag", "container", "domain", "glossaryTerm"),
    *("glossaryNode", "notebook", "dataProduct", "dataProcessInstance", "document", "structuredProperty"),
}
UNRELEASED = (99, 0)
LONGEST_KEYWORD_BYTES = 32_766


@dataclass
class Faults:
    drop_writes: bool = False
    """Every write gets a 200 and is not stored."""
    drop_tag_writes: bool = False
    short_scroll: bool = False
    """The index holds only every second entity."""
    unindexed: set[str] = field(default_factory=set)
    """Urns that the scroll misses."""
    failing_list_urns: bool = False
    flaky: int = 0
    """Every nth request gets a 503 or a 429, in turn. True stands for every fifth."""
    failing_page: int | None = None
    """This page of every scroll, counted from 1, answers 500 however often it is asked for."""
    forbidden_urns: set[str] = field(default_factory=set)
    """A page or batch that reads one of these gets a 403."""
    forbidden_in_lists: bool = True
    """So does a page of `listUrns` that would hold one, unless the privilege goes only after the listing."""
    forbidden_writes: bool = False
    writable_types: set[str] | None = None
    """If given, a write to any other type gets a 403."""
    forbidden_events: bool = False
    events_per_poll: int = 5000
    """A poll also ends when its time is up."""
    cassandra: bool = False
    """That store answers -1 to every count."""
    index_lag: float = 0.0
    """Seconds until an entity or timeseries row written through this server shows in the index."""
    down: bool = False
    """Connections are closed with no answer."""
    statuses: dict[str, list[int]] = field(default_factory=dict)
    """By route, the error statuses of its next requests."""
    before_write: Callable[[list[Write]], None] | None = None
    before_request: Callable[[str], None] | None = None
    """Called with the route's name."""


class HttpError(Exception):
    def __init__(self, status, message="", headers=None):
        super().__init__(message)
        self.status = status
        self.headers = headers or {}


class Gms:
    def __init__(self, catalog, token, version):
        self.catalog = catalog
        self.token = token
        self.version = version
        """`v1.3.0` has no documents. Releases refuse incidents on ML entities; `null` (a source build) does not."""
        self.url = ""
        self.latency = 0.0
        self.faults = Faults()
        self.requests = Counter()
        """By the names in ROUTES, and `unknown`."""
        self.writes = []
        """Every write that got a 200, stored or dropped."""
        self.table_scans = 0
        """Counts that no index of the primary store can answer."""
        self.row_searches = Counter()
        """By aspect, the searches for an entity's newest timeseries row: one for each urn that it is asked of."""
        self.most_in_flight = 0
        self._in_flight = 0
        self._indexed_at = {}
        self._mapped_properties = set()
        self._lock = threading.Lock()

    def settings(self, **overrides):
        return DataHubSettings(**{"url": self.url, "token": self.token, **overrides})

    def environment(self):
        return {"DATAHUB_GMS_URL": self.url, **({"DATAHUB_GMS_TOKEN": self.token} if self.token else {})}

    def answer(self, method, target, authorization, body):
        address = urlsplit(target)
        query = dict(parse_qsl(address.query))
        line = f"{method} {address.path}" + (f"?{query['action']}" if "action" in query else "")
        matches = ((name, re.fullmatch(pattern, line)) for name, pattern in ROUTES.items())
        route, match = next(((name, match) for name, match in matches if match), ("unknown", None))
        with self._lock:
            self.requests[route] += 1
            number = self.requests.total()
            self._in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self._in_flight)
        try:
            time.sleep(self.latency)
            self._inject(route, number)
            if not match:
                raise HttpError(404, f"No route for {line}")
            if self.token and route != "config" and authorization != f"Bearer {self.token}":
                raise HttpError(401, "Unauthorized to perform this action.")
            return getattr(self, f"_{route}")(query, json.loads(body) if body else None, *match.groups())
        finally:
            with self._lock:
                self._in_flight -= 1

    def _inject(self, route, number):
        if self.faults.before_request:
            self.faults.before_request(route)
        if self.faults.down:
            raise ConnectionAbortedError
        with self._lock:
            if planned := self.faults.statuses.get(route):
                raise HttpError(planned.pop(0), "Injected failure")
        every = 5 if self.faults.flaky is True else self.faults.flaky
        if every and number % every == 0:
            raise HttpError(503 if number // every % 2 else 429, "Try again", {"Retry-After": "0"})

    def _release(self):
        numbers = re.match(r"v(\d+)\.(\d+)", self.version)
        return (int(numbers[1]), int(numbers[2])) if numbers else UNRELEASED

    def _require_type(self, name):
        if not registry.is_entity_type(name) or self._release() < FIRST_RELEASE_WITH.get(name, (0, 0)):
            raise HttpError(400, f"Failed to find entity with name {name} in EntityRegistry")

    def _is_indexed(self, *key):
        return self._indexed_at.get(key, 0) <= time.monotonic()

    def _indexed_rows(self, urn, aspect, **window):
        rows = self.catalog.timeseries([urn], aspect, **window)[urn]
        return [row for row in rows if self._is_indexed(urn, aspect, row["timestampMillis"])]

    def _entities(self, urns, aspects, query):
        if self.faults.forbidden_urns.intersection(urns):
            raise HttpError(403, "urn:li:corpuser:custodian is unauthorized to READ entities.")
        with self._lock:
            self.row_searches.update(dict.fromkeys(registry.TIMESERIES_ASPECTS.intersection(aspects), len(urns)))
        stored = self.catalog.get(urns, aspects, stamps=query.get("systemMetadata") == "true")
        entities = []
        for entity in (stored[urn] for urn in urns if urn in stored):
            parts = {}
            for aspect, value in entity.aspects.items():
                if self._indexed_at and aspect in registry.TIMESERIES_ASPECTS:
                    value = next(iter(self._indexed_rows(entity.urn, aspect)), None)
                if value is not None:
                    parts[aspect] = {"value": value}
            for aspect, stamp in entity.stamps.items():
                audit = {"time": stamp.modified_ms, "actor": stamp.actor}
                parts[aspect] |= {
                    "systemMetadata": {"version": stamp.version, "aspectModified": audit},
                    "auditStamp": audit,
                }
            if parts:
                entities.append({"urn": entity.urn, **parts})
        return entities

    def _config(self, query, body):
        versions = {"acryldata/datahub": {"version": self.version}}
        return {"noCode": "true", "versions": versions, "datahub": {"serverEnv": "core"}}

    def _count(self, query, body):
        if self.faults.cassandra:
            return {"value": -1}
        prefix = body.get("urnLike", "").removesuffix("%")
        self.table_scans += not prefix
        for name, count in self.catalog.counts().items():
            if key_aspect(name) == body["aspect"] and self._has(name):
                is_all = prefix in ("", f"urn:li:{name}:")
                return {"value": count if is_all else sum(u.startswith(prefix) for u in self.catalog.list_urns(name))}
        return {"value": 0}

    def _has(self, name):
        return self._release() >= FIRST_RELEASE_WITH.get(name, (0, 0))

    def _scroll(self, query, body):
        (name,) = body["entities"]
        self._require_type(name)
        page, after = json.loads(base64.b64decode(query["scrollId"])) if "scrollId" in query else (1, "")
        if page == self.faults.failing_page:
            raise HttpError(500, "Search query failed")
        size, urns = int(query.get("count", 10)), []
        listed = self.catalog.list_urns(name, after=after)
        for position, urn in enumerate(listed):
            # A later page starts just after an indexed entity, so the alternation holds across pages.
            is_missed = self.faults.short_scroll and position % 2 == 0
            if not is_missed and urn not in self.faults.unindexed and self._is_indexed(urn):
                urns.append(urn)
            if len(urns) == size:
                break
        answer = {"entities": self._entities(urns, body["aspects"], query), "facets": []}
        if query.get("includeSoftDelete") != "true":
            statuses = self.catalog.get(urns, ["status"])
            removed = {urn for urn, entity in statuses.items() if entity.aspects.get("status", {}).get("removed")}
            answer["entities"] = [entity for entity in answer["entities"] if entity["urn"] not in removed]
        if len(urns) == size:
            answer["scrollId"] = base64.b64encode(json.dumps([page + 1, urns[-1]]).encode()).decode()
        return answer | {"totalCount": min(self.catalog.count(name), 10_000)}

    def _list_urns(self, query, body):
        self._require_type(body["entity"])
        if self.faults.failing_list_urns:
            raise HttpError(500, "Listing failed")
        urns, start = list(self.catalog.list_urns(body["entity"])), body["start"]
        if self.faults.cassandra:
            start -= start % body["count"]
        page = urns[start : start + body["count"]]
        if self.faults.forbidden_in_lists and self.faults.forbidden_urns.intersection(page):
            raise HttpError(403, "User is unauthorized to get entity counts.")
        return {"value": {"entities": page, "start": start, "count": len(page), "total": len(urns)}}

    def _batch_get(self, query, body, name):
        self._require_type(name)
        aspects = [aspect for aspect in body[0] if aspect != "urn"]
        return self._entities([entity["urn"] for entity in body], aspects, query)

    def _timeseries(self, query, body):
        if body["urn"] in self.faults.forbidden_urns:
            raise HttpError(403, "User is unauthorized to get timeseries aspect")
        window = {"start_ms": body.get("startTimeMillis"), "end_ms": body.get("endTimeMillis")}
        sort_by = body.get("sort", {}).get("field", "timestampMillis")
        rows = self._indexed_rows(body["urn"], body["aspect"], sort_by=sort_by, **window)[: body.get("limit", 5000)]
        # The value is a Rest.li byte string: one character for each byte of its UTF-8.
        texts = (msgspec.json.encode(row).decode("latin-1") for row in rows)
        values = [{"aspect": {"value": text, "contentType": "application/json"}} for text in texts]
        return {"value": {"values": values}}

    def _poll(self, query, body):
        if self.faults.forbidden_events:
            raise HttpError(403)
        try:
            limit = min(int(query["limit"]), self.faults.events_per_poll)
            page = self.catalog.changes(query.get("offsetId"), limit=limit)
        except ChangeLogUnavailable:
            raise HttpError(500, "Invalid offset") from None
        records = [
            {
                "entityType": entity_type(event.urn),
                "entityUrn": {"string": event.urn},
                "aspectName": event.aspect and {"string": event.aspect},
                "changeType": event.change_type,
                "created": {
                    "com.linkedin.pegasus2avro.common.AuditStamp": {"time": event.time_ms, "actor": event.actor}
                },
            }
            for event in page.events
        ]
        events = [{"contentType": "application/json", "value": json.dumps(record)} for record in records]
        return {"offsetId": page.offset, "count": len(events), "events": events}

    def _upsert(self, query, body, name, patch=False):
        self._require_type(name)
        if query.get("async") != "false":
            raise HttpError(501, "Queued writes are not modelled")
        if self.faults.forbidden_writes or name not in (self.faults.writable_types or [name]):
            raise HttpError(403, "urn:li:corpuser:custodian is unauthorized to UPDATE entities.")
        writes = [
            Write(entity["urn"], aspect, part["value"], patch, (part.get("headers") or {}).get("If-Version-Match"))
            for entity in body
            for aspect, part in entity.items()
            if aspect != "urn"
        ]
        if self.faults.before_write:
            self.faults.before_write(writes)
        self._store([write for write in writes if not self._is_dropped(write)])
        self.writes.extend(writes)
        return body

    def _patch(self, query, body, name):
        return self._upsert(query, body, name, patch=True)

    def _is_dropped(self, write):
        if write.aspect == "documentation" and entity_type(write.urn) == "dataset" and self._release() < (1, 6):
            return True  # The server skips an aspect that the type lacks.
        return self.faults.drop_writes or (self.faults.drop_tag_writes and write.aspect == "globalTags")

    def _validate(self, write):
        """What a release refuses and the embedded catalogue takes."""
        if write.aspect == "incidentInfo" and self._release() != UNRELEASED:
            _require_targets(write.value.get("entities", ()), INCIDENT_TARGETS)
        elif write.aspect == "assertionInfo" and "customAssertion" in write.value:
            _require_targets([write.value["customAssertion"].get("entity", "")], {"dataset"})
        elif write.aspect == "propertyDefinition" and not self.catalog.get([write.urn], []):
            # The index keeps a property's field when the property is hard-deleted. Each version has its own.
            if (mapped := (write.urn, write.value.get("version"))) in self._mapped_properties:
                raise HttpError(400, f"Structured property field {mapped} collides with existing property mapping")
        elif write.aspect == "glossaryTerms" and is_generic(write.value) and self._release() < (1, 6):
            stored = self.catalog.get([write.urn], [write.aspect]).get(write.urn)
            if not (stored and stored.aspects) and all(each["path"] != "/auditStamp" for each in write.value["patch"]):
                raise HttpError(500, "Internal server error occurred")

    def _store(self, writes):
        for write in writes:
            self._validate(write)
        if self.faults.index_lag:
            due = time.monotonic() + self.faults.index_lag
            existing = self.catalog.get([write.urn for write in writes], [])
            for write in writes:
                if write.urn not in existing:
                    self._indexed_at[write.urn,] = due
                if write.aspect in registry.TIMESERIES_ASPECTS:
                    self._indexed_at[write.urn, write.aspect, write.value.get("timestampMillis")] = due
        try:
            self.catalog.write(writes)
        except VersionConflict as error:
            raise HttpError(412, str(error)) from None
        except (WriteRefused, UnknownEntityType) as error:
            raise HttpError(400, str(error)) from None
        if self._release() == UNRELEASED:
            defined = (write for write in writes if write.aspect == "propertyDefinition")
            self._mapped_properties.update((write.urn, write.value.get("version")) for write in defined)

    def health(self, dataset):
        """The assertions' part of its badge, which follows edges that outlive a soft delete. None with no result."""
        stored = self.catalog.get(list(self.catalog.list_urns("assertion")), ["assertionInfo", "assertionRunEvent"])
        results = {
            each.aspects["assertionRunEvent"]["result"]["type"]
            for each in stored.values()
            if "assertionRunEvent" in each.aspects
            if each.aspects["assertionInfo"].get("customAssertion", {}).get("entity") == dataset
        }
        return ("PASS" if results == {"SUCCESS"} else "FAIL") if results else None

    def sidebar(self):
        """The titles of the documents that the index took, and that people find in the list of documents."""
        aspects = ["documentInfo", "documentSettings", "status"]
        return sorted(
            info["title"]
            for each in self.catalog.get(list(self.catalog.list_urns("document")), aspects).values()
            if len((info := each.aspects["documentInfo"])["contents"]["text"].encode()) <= LONGEST_KEYWORD_BYTES
            if each.aspects.get("documentSettings", {}).get("showInGlobalContext", self._release() >= (1, 6))
            if not each.aspects.get("status", {}).get("removed")
        )

    def catch_up(self):
        """Ends the index's lag for everything written so far."""
        self._indexed_at.clear()


def _require_targets(urns, types):
    for urn in urns:
        if entity_type(urn) not in types:
            raise HttpError(400, f"Entity type for urn {urn} is not a valid destination")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.connections.add(self.connection)

    def finish(self):
        self.server.connections.discard(self.connection)
        super().finish()

    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers = 200, {}
        try:
            answer = self.server.answer(self.command, self.path, self.headers.get("Authorization"), body)
        except HttpError as error:
            status, headers, answer = error.status, error.headers, {"message": str(error)} if str(error) else b""
        except ConnectionAbortedError:
            self.close_connection = True
            return
        content = answer if isinstance(answer, bytes) else msgspec.json.encode(answer)
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", "Content-Length": len(content), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PATCH = respond

    def log_message(self, *arguments):
        """Quiet: tests read `Gms.requests`."""


@contextmanager
def serve_http(answer):
    """Yields the URL of a loopback server that calls `answer(method, target, authorization, body)`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answer, server.connections = answer, set()
        thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()
            for connection in list(server.connections):
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)


@contextmanager
def serve_frontend(gms, base=""):
    """Yields the address of DataHub's web frontend, which passes some methods on some paths to the service."""

    def answer(method, target, authorization, body):
        path = target.removeprefix(base) if target.startswith(base) else ""
        if path.startswith("/openapi/"):
            return gms.answer(method, path, authorization, body)
        if path.startswith("/api/") and method != "PATCH":
            return gms.answer(method, path.removeprefix("/api/gms"), authorization, body)
        if path and method == "GET":
            return {"status": "ok", "config": {"application": "datahub-frontend"}} if path == "/config" else b"<html>"
        raise HttpError(404)

    with serve_http(answer) as url:
        yield url + base


@contextmanager
def serve_gms(catalog, token=None, *, version="v1.6.0"):
    gms = Gms(catalog, token, version)
    with serve_http(gms.answer) as gms.url:
        yield gms
