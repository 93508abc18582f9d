"""The catalogue protocol on a DataHub server, through eight endpoints and no GraphQL."""

import copy
import math
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Self, TypeVar

import msgspec

from custodian_dagster.catalog.protocol import (
    CatalogError,
    CatalogInfo,
    CatalogUnreachable,
    ChangeEvent,
    ChangeLogUnavailable,
    ChangePage,
    Forbidden,
    Json,
    Stamp,
    StoredEntity,
    UnknownEntityType,
    VersionConflict,
    Write,
    WriteRefused,
)
from custodian_dagster.catalog.registry import TIMESERIES_ASPECTS, urn_fault
from custodian_dagster.catalog.transport import WHERE_GMS_IS, Rejection, TimedOut, Transport
from custodian_dagster.catalog.wire import parse_json, parse_scroll_page
from custodian_dagster.model.text import some_of
from custodian_dagster.model.urns import entity_type as type_of
from custodian_dagster.model.urns import key_aspect
from custodian_dagster.settings.datahub import DataHubSettings

_ENTITIES = "/openapi/v3/entity"
_OLDEST_SERVER = (1, 3)
_FIRST_WITH_DOCUMENTS = (1, 4)
_BATCH_SIZE = 200
_BATCH_BYTES = 4 * 2**20
_SMALLEST_PAGE = 50
_URNS_PER_PAGE = 4096
_ROWS_PER_PAGE = 5000
_MOST_HIDDEN = 20
_VIEW_ALL = "the View Entity Page privilege on all of them"
_NO_SUCH_TYPE = re.compile("Failed to find entity with name|(?:Invalid|Unknown) entity (?:type|name)", re.IGNORECASE)

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class DataHubCatalog:
    """Connects on first use. Safe to share between threads."""

    def __init__(self, settings: DataHubSettings) -> None:
        self._settings = settings
        self._transport = Transport(settings)
        self._url = self._transport.url
        self._lock = threading.Lock()
        self._server: tuple[str | None, tuple[int, int] | None] | None = None
        self._info: CatalogInfo | None = None
        self._parse_page: Callable[[bytes], Any] = parse_json

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def info(self) -> CatalogInfo:
        """Also proves the token, which `/config` does not ask for."""
        if self._info is None:
            version, release = self._identify()
            # A refusal shows that the token is good, and whatever needs the privilege will say so.
            with suppress(Forbidden):
                self.count("dataPlatform")
            has_documents = release >= _FIRST_WITH_DOCUMENTS if release else self._has_type("document")
            self._info = CatalogInfo("datahub", self._url, version, has_documents)
        return self._info

    def decoding(self, decoders: Mapping[str, Callable[[bytes], Any]]) -> Self:
        reader = copy.copy(self)
        reader._parse_page = partial(parse_scroll_page, decoders)
        return reader

    def count(self, entity_type: str) -> int:
        count = self.count_under(f"urn:li:{entity_type}:")
        return self._urn_page(entity_type, 0, 1)[1] if count is None else count

    def count_under(self, prefix: str) -> int | None:
        # Without `urnLike` no index helps, and the server reads every aspect of every entity.
        arguments = {"aspect": key_aspect(type_of(prefix)), "urnLike": f"{prefix}%"}
        with self._doing(f"count {type_of(prefix)} entities", "the Get Aspect/Entity Count APIs privilege"):
            count = int(self._action("/aspects", "getCount", arguments))
        return count if count >= 0 else None

    def scroll(self, entity_type: str, aspects: Sequence[str]) -> Iterator[list[StoredEntity]]:
        # The server builds the next page while the caller works on this one.
        with ThreadPoolExecutor(1, "datahub-scroll") as pool:
            page, cursor, size = self._scroll_page(entity_type, aspects, None, self._settings.page_size)
            cursors = set()
            while cursor:
                if cursor in cursors:
                    raise CatalogError(f"DataHub's scroll of {entity_type} entities goes round in a circle.")
                cursors.add(cursor)
                following = pool.submit(self._scroll_page, entity_type, aspects, cursor, size)
                if page:
                    yield page
                page, cursor, size = following.result()
        if page:
            yield page

    def list_urns(self, entity_type: str) -> Iterator[str]:
        """The server also refuses a page of urns for one that is unreadable: the rest come first, then `Forbidden`."""
        start, size, last = 0, _URNS_PER_PAGE, None
        hidden: list[str] = []
        while len(hidden) < _MOST_HIDDEN:
            # Cassandra lists by page number, so a page must start at a multiple of its size.
            size = math.gcd(start, size)
            try:
                urns, total = self._urn_page(entity_type, start, size)
            except Forbidden:
                if size == 1:
                    hidden.append(f"after {last}" if last else "at the start")
                    start += 1
                size = max(size // 2, 1)
                continue
            yield from urns
            start += len(urns)
            if not urns or start >= total:
                break
            size, last = min(size * 2, _URNS_PER_PAGE), urns[-1]
        if hidden:
            raise Forbidden(
                f"DataHub refuses (403) even to list {len(hidden)}{' or more' * (len(hidden) == _MOST_HIDDEN)} of its "
                f"{entity_type} entities, which in order of urn come {some_of(list(dict.fromkeys(hidden)), 3)}. "
                f"Grant Custodian's account {_VIEW_ALL}, then run again."
            )

    def get(self, urns: Sequence[str], aspects: Sequence[str], *, stamps: bool = False) -> dict[str, StoredEntity]:
        by_type: dict[str, list[str]] = defaultdict(list)
        batches = []
        for urn in dict.fromkeys(urns):
            if not urn_fault(urn):
                by_type[type_of(urn)].append(urn)
            elif type_of(urn).isalnum():
                batches.append([urn])  # Alone, since a server that objects to it fails the whole request.
        for group in by_type.values():
            batches += [group[start : start + _BATCH_SIZE] for start in range(0, len(group), _BATCH_SIZE)]
        pages = self._side_by_side(lambda batch: self._get_batch(batch, aspects, stamps), batches)
        return {entity.urn: entity for page in pages for entity in page}

    def timeseries(
        self,
        urns: Sequence[str],
        aspect: str,
        *,
        start_ms: int | None = None,
        end_ms: int | None = None,
        sort_by: str = "timestampMillis",
        limit: int | None = None,
    ) -> dict[str, list[Json]]:
        def rows_of(urn: str) -> list[Json]:
            if limit is not None and limit <= _ROWS_PER_PAGE:
                return self._rows(urn, aspect, start_ms, end_ms, sort_by, limit) if limit else []
            rows = self._all_rows(urn, aspect, start_ms, end_ms)
            return sorted(rows, key=lambda row: (sort_by in row, row.get(sort_by, 0)), reverse=True)[:limit]

        distinct = list(dict.fromkeys(urns))
        return dict(zip(distinct, self._side_by_side(rows_of, distinct), strict=True))

    def changes(self, offset: str | None, *, limit: int = 1000) -> ChangePage:
        query: dict[str, str | int] = {
            "topic": "MetadataChangeLog_Versioned_v1",
            "limit": limit,
            "pollTimeoutSeconds": 2,
        }
        if offset is not None:
            query["offsetId"] = offset
        with self._doing("read the change log", ""):
            try:
                answer = self._transport.request("GET", "/openapi/v1/events/poll", None, **query)
            except Rejection as error:
                fixes = {
                    403: "Grant Custodian's account the Get Metadata Change Log Events privilege.",
                    404: "Set EVENTS_API_ENABLED=true on the server.",
                }
                fix = fixes.get(error.status, "The stored offset may have expired: take a new one and a full census.")
                raise ChangeLogUnavailable(f"DataHub answered {error} for its change log. {fix}") from None
            records = [] if offset is None else [parse_json(event["value"]) for event in answer.get("events") or ()]
            return ChangePage(
                [_change_event(record) for record in records if record.get("entityUrn")], answer["offsetId"]
            )

    def write(self, writes: Sequence[Write]) -> None:
        groups: dict[tuple[bool, bool, str], list[Write]] = defaultdict(list)
        for write in writes:
            if not type_of(write.urn).isalnum():
                raise WriteRefused(f"Cannot write to {write.urn!r}: {urn_fault(write.urn)}.")
            groups[type_of(write.urn) != "structuredProperty", write.patch, type_of(write.urn)].append(write)
        # Definitions go before their uses, and whole aspects before patches.
        for _, group in sorted(groups.items()):
            self._side_by_side(self._write_batch, _write_batches(group))

    def check_writing(self, entity_type: str) -> None:
        # The server checks the privilege by type before it reads the body, and takes an empty batch.
        self._send(entity_type, [], f"write {entity_type} entities", patch=entity_type != "structuredProperty")

    def _identify(self) -> tuple[str | None, tuple[int, int] | None]:
        """The server's version as it states it, and as a release of open-source DataHub if it is one."""
        with self._lock:
            if self._server is None:
                try:
                    config = self._transport.request("GET", "/config")
                except Rejection as error:
                    raise CatalogUnreachable(
                        f"{self._url} does not answer as DataHub does: /config gave {error}. {WHERE_GMS_IS}"
                    ) from None
                self._server = _server_version(self._url, config)
            return self._server

    @contextmanager
    def _doing(self, task: str, privilege: str, *, writing: bool = False) -> Iterator[None]:
        self._identify()
        try:
            yield
        except Rejection as error:
            answered = f"Could not {task}: DataHub answered {error}."
            if error.status == 403:
                raise Forbidden(f"{answered} Grant Custodian's account {privilege}, then run again.") from None
            if _NO_SUCH_TYPE.search(error.detail):
                raise UnknownEntityType(f"{answered} Upgrade DataHub to use this entity type.") from None
            if error.status == 412:
                raise VersionConflict(f"{answered} Someone else changed it: read it again, then repeat.") from None
            if writing and error.status in (400, 409, 413, 422):
                raise WriteRefused(f"{answered} Nothing of that request was stored.") from None
            raise CatalogError(f"{answered} The log of the metadata service should say why.") from error
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise CatalogError(
                f"Could not {task}: the answer from {self._url} is not in DataHub's form. "
                "Check for a proxy that rewrites it."
            ) from error

    def _action(self, resource: str, action: str, arguments: Json) -> Any:
        return self._transport.request("POST", resource, arguments, action=action)["value"]

    def _side_by_side(self, work: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
        if len(items) <= 1:
            return [work(item) for item in items]
        self._identify()
        with ThreadPoolExecutor(self._settings.concurrency, "datahub") as pool:
            return list(pool.map(work, items))

    def _has_type(self, entity_type: str) -> bool:
        try:
            self._scroll_page(entity_type, (), None, 1)
        except UnknownEntityType:
            return False
        except Forbidden:
            pass
        return True

    def _scroll_page(
        self, entity_type: str, aspects: Sequence[str], cursor: str | None, size: int
    ) -> tuple[list[StoredEntity], str | None, int]:
        # An entity with none of the asked aspects is left out, so the key is always asked for.
        body = {"entities": [entity_type], "aspects": list(dict.fromkeys([key_aspect(entity_type), *aspects]))}
        query = {"includeSoftDelete": "true", "skipCache": "true", **({"scrollId": cursor} if cursor else {})}
        with self._doing(f"read {entity_type} entities", _VIEW_ALL):
            while True:
                try:
                    answer = self._transport.parsed_request(
                        self._parse_page, "POST", f"{_ENTITIES}/scroll", body, {"count": size, **query}
                    )
                except TimedOut:
                    if size // 2 < _SMALLEST_PAGE:
                        raise
                    size //= 2
                else:
                    page = [_stored(entity, aspects, False) for entity in answer.get("entities") or ()]
                    return page, answer.get("scrollId"), size

    def _urn_page(self, entity_type: str, start: int, size: int) -> tuple[list[str], int]:
        with self._doing(f"list {entity_type} entities", _VIEW_ALL):
            page = self._action("/entities", "listUrns", {"entity": entity_type, "start": start, "count": size})
            return list(page["entities"]), int(page["total"])

    def _get_batch(self, urns: list[str], aspects: Sequence[str], stamps: bool) -> list[StoredEntity]:
        entity_type = type_of(urns[0])
        asked: Json = {aspect: {} for aspect in (key_aspect(entity_type), *aspects)}
        path, body = f"{_ENTITIES}/{entity_type}/batchGet", [{"urn": urn, **asked} for urn in urns]
        with self._doing(f"read {some_of(urns, 1)}", "the View Entity Page privilege"):
            try:
                answer = self._transport.request("POST", path, body, systemMetadata=str(stamps).lower())
            except Rejection as error:
                if _NO_SUCH_TYPE.search(error.detail) or (error.status == 400 and urn_fault(urns[0])):
                    return []  # It cannot exist on this server.
                raise
            return [_stored(entity, aspects, stamps) for entity in answer]

    def _rows(
        self, urn: str, aspect: str, start_ms: int | None, end_ms: int | None, sort_by: str, limit: int
    ) -> list[Json]:
        arguments: Json = {"urn": urn, "entity": type_of(urn), "aspect": aspect, "limit": limit}
        arguments["sort"] = {"field": sort_by, "order": "DESCENDING"}
        bounds = {"startTimeMillis": start_ms, "endTimeMillis": end_ms}
        arguments.update({name: bound for name, bound in bounds.items() if bound is not None})
        with self._doing(f"read {aspect} of {urn}", "the Get Timeseries Aspect API privilege"):
            answer = self._action("/aspects", "getTimeseriesAspectValues", arguments)
            return [parse_json(_restli_text(row["aspect"]["value"])) for row in answer.get("values") or ()]

    def _all_rows(self, urn: str, aspect: str, start_ms: int | None, end_ms: int | None) -> list[Json]:
        """The call has no cursor, so a full page is followed by one that ends at its oldest moment."""
        rows: list[Json] = []
        while (
            len(page := self._rows(urn, aspect, start_ms, end_ms, "timestampMillis", _ROWS_PER_PAGE)) >= _ROWS_PER_PAGE
        ):
            oldest = page[-1]["timestampMillis"]
            if oldest == end_ms:
                raise CatalogError(f"{urn} has over {_ROWS_PER_PAGE:,} {aspect} rows at one moment: too many to read.")
            rows += [row for row in page if row["timestampMillis"] > oldest]
            end_ms = oldest
        return rows + page

    def _write_batch(self, writes: list[Write]) -> None:
        task = f"write {some_of([f'{write.aspect} of {write.urn}' for write in writes], 1)}"
        self._send(type_of(writes[0].urn), writes, task, patch=writes[0].patch)

    def _send(self, entity_type: str, writes: list[Write], task: str, *, patch: bool) -> None:
        privilege = (
            "the Manage Structured Properties privilege"
            if entity_type == "structuredProperty"
            else f"the Edit Entity privilege on all {entity_type} entities"
        )
        with self._doing(task, privilege, writing=True):
            method, body = "PATCH" if patch else "POST", [_proposal(write) for write in writes]
            self._transport.request(method, f"{_ENTITIES}/{entity_type}", body, **{"async": "false"})


def _server_version(url: str, config: Any) -> tuple[str | None, tuple[int, int] | None]:
    if not isinstance(config, dict) or config.get("noCode") != "true":
        if isinstance(config, dict) and isinstance(config.get("config"), dict):
            raise CatalogUnreachable(
                f"{url} is DataHub's web frontend, not its metadata service. Set DATAHUB_GMS_URL to {url}/api/gms."
            )
        raise CatalogUnreachable(f"{url} answers, but is not DataHub's metadata service. {WHERE_GMS_IS}")
    versions = config.get("versions") or {}
    stated = (versions.get("acryldata/datahub") or versions.get("linkedin/datahub") or {}).get("version")
    version = None if stated in (None, "", "null") else str(stated)
    numbers = re.match(r"v?(\d+)\.(\d+)", version or "")
    # DataHub Cloud numbers its releases differently.
    if not numbers or (config.get("datahub") or {}).get("serverEnv", "core") not in ("core", "oss"):
        return version, None
    release = (int(numbers[1]), int(numbers[2]))
    if release < _OLDEST_SERVER:
        raise CatalogUnreachable(
            f"DataHub at {url} is {version}, and Custodian needs v1.3.0 or later. "
            "Upgrade it, or audit a file export with `custodian catalog load`."
        )
    return version, release


def _stored(entity: Json, aspects: Sequence[str], stamps: bool) -> StoredEntity:
    found = {aspect: part for aspect in aspects if (part := entity.get(aspect))}
    stored = StoredEntity(entity["urn"], {aspect: part["value"] for aspect, part in found.items()})
    if stamps:
        stored.stamps = {aspect: _stamp(part) for aspect, part in found.items() if aspect not in TIMESERIES_ASPECTS}
    return stored


def _stamp(part: Json) -> Stamp:
    system = part.get("systemMetadata") or {}
    changed = system.get("aspectModified") or part.get("auditStamp") or {}
    # A row from before versions were recorded counts as version 1.
    return Stamp(str(system.get("version") or 1), changed.get("time"), changed.get("actor"))


def _restli_text(text: str) -> str:
    """Rest.li sends UTF-8 as one character for each byte."""
    try:
        return text.encode("latin-1").decode()
    except UnicodeError:
        return text


def _change_event(record: Json) -> ChangeEvent:
    """The record is in Avro's JSON, which wraps each optional field in the name of its type."""
    urn, aspect, created = (
        next(iter(wrapped.values())) if isinstance(wrapped, dict) and len(wrapped) == 1 else wrapped
        for wrapped in (record["entityUrn"], record.get("aspectName"), record.get("created"))
    )
    created = created or {}
    return ChangeEvent(str(urn), aspect, record["changeType"], created.get("actor"), created.get("time", 0))


def _proposal(write: Write) -> Json:
    value = {"patch": write.value} if write.patch and not isinstance(write.value, dict) else write.value
    headers = {} if write.if_version is None else {"If-Version-Match": write.if_version}
    return {"urn": write.urn, write.aspect: {"value": value, "headers": headers}}


def _write_batches(writes: list[Write]) -> list[list[Write]]:
    """An entity's writes stay together, so that requests in flight never compete for one row."""
    by_urn: dict[str, list[Write]] = defaultdict(list)
    for write in writes:
        by_urn[write.urn].append(write)
    batches: list[list[Write]] = []
    batch_bytes = 0
    for group in by_urn.values():
        size = len(msgspec.json.encode(group))
        if not batches or len(batches[-1]) + len(group) > _BATCH_SIZE or batch_bytes + size > _BATCH_BYTES:
            batches.append([])
            batch_bytes = 0
        batches[-1] += group
        batch_bytes += size
    return batches
