"""Requests to DataHub's metadata service: paced, retried, and explained when they get no usable answer."""

import logging
import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import msgspec
import requests
from requests.adapters import HTTPAdapter

from custodian_dagster.catalog.protocol import CatalogError, CatalogUnreachable
from custodian_dagster.catalog.registry import silence_client
from custodian_dagster.catalog.wire import parse_json
from custodian_dagster.model.errors import SettingsError
from custodian_dagster.model.text import counted, one_line, shorten
from custodian_dagster.settings.datahub import DataHubSettings, check_server_url, check_token

FIRST_PAUSE_SECONDS = 0.25
WHERE_GMS_IS = (
    "Set DATAHUB_GMS_URL to the metadata service: usually port 8080, or the web address followed by /api/gms."
)

_LONGEST_PAUSE_SECONDS = 30
_LONGEST_RETRY_AFTER_SECONDS = 300
_CONNECT_SECONDS = 3
_FIRST_ANSWER_SECONDS = 8
_AWAY = (502, 503, 504)
_QUICK_RETRIES = 2

_log = logging.getLogger(__name__)


class TimedOut(CatalogUnreachable):
    """The server took the request and did not answer in time."""


class Rejection(CatalogError):
    """An error status whose meaning depends on the request."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(f"{status} ({detail})" if detail else str(status))
        self.status = status
        self.detail = detail


class Transport:
    """Safe to share between threads."""

    def __init__(self, settings: DataHubSettings) -> None:
        if not settings.url:
            raise SettingsError("No DataHub server is configured. Set DATAHUB_GMS_URL.")
        try:
            url = check_server_url(settings.url)
            self._token = check_token(settings.token).get_secret_value() if settings.token else ""
        except ValueError as error:
            raise SettingsError(f"DATAHUB_GMS_URL or DATAHUB_GMS_TOKEN cannot be used: {error}.") from None
        self._settings = settings
        self.url, self._session = _client_session(url, self._token, settings.concurrency)
        self._slots = threading.BoundedSemaphore(settings.concurrency)
        self._pacer = _Pacer(settings.requests_per_second)
        # Until the server has answered, and again once it has gone, a failure is reported quickly.
        self._is_up = False

    def close(self) -> None:
        self._session.close()

    def request(self, method: str, path: str, body: Any = None, **query: str | int) -> Any:
        """The JSON of the answer. Raises `CatalogUnreachable`, or `Rejection` for the caller to explain."""
        return self.parsed_request(parse_json, method, path, body, query)

    def parsed_request(
        self, parse: Callable[[bytes], Any], method: str, path: str, body: Any, query: dict[str, str | int]
    ) -> Any:
        data = None if body is None else msgspec.json.encode(body)
        attempt = 0
        while True:
            asked_pause = None
            try:
                response = self._send(method, path, data, query)
            except requests.RequestException as error:
                failure: CatalogError = self._no_answer(error)
                retries = self._retries_after_error(error)
            else:
                if response.status_code < 300:
                    self._is_up = True
                    return self._content(response, path, parse)
                asked_pause = _retry_after(response)
                failure = self._refusal(response, attempt + 1)
                retries = self._retries_after_status(response.status_code)
            if attempt >= min(retries, self._settings.retries) or (asked_pause or 0) > _LONGEST_RETRY_AFTER_SECONDS:
                if isinstance(failure, CatalogUnreachable) and not isinstance(failure, TimedOut):
                    self._is_up = False
                raise failure
            pause = min(FIRST_PAUSE_SECONDS * 2**attempt, _LONGEST_PAUSE_SECONDS) * random.uniform(0.8, 1.2)
            _log.debug("Repeating %s %s after: %s", method, path, failure)
            if asked_pause:
                self._pacer.hold(asked_pause)
            time.sleep(pause)
            attempt += 1

    def _send(self, method: str, path: str, data: bytes | None, query: dict[str, str | int]) -> requests.Response:
        patience = self._patience_seconds()
        # DataHub's frontend passes PATCH on only under its own /openapi.
        root = self.url.removesuffix("/api/gms") if method == "PATCH" else self.url
        with self._slots:
            self._pacer.wait()
            return self._session.request(
                method,
                root + path,
                params=query,
                data=data,
                timeout=(patience if self._is_up else min(patience, _CONNECT_SECONDS), patience),
                # A redirect turns a write into a GET, and leads to a sign-in page more often than to DataHub.
                allow_redirects=False,
            )

    def _patience_seconds(self) -> float:
        seconds = self._settings.timeout.total_seconds()
        is_chosen = "timeout" in self._settings.model_fields_set
        return seconds if self._is_up or is_chosen else min(seconds, _FIRST_ANSWER_SECONDS)

    def _retries_after_error(self, error: requests.RequestException) -> int:
        if isinstance(error, requests.exceptions.SSLError):
            return 0
        if isinstance(error, requests.Timeout):
            return 1 if self._is_up else 0
        return self._settings.retries if self._is_up else _QUICK_RETRIES

    def _retries_after_status(self, status: int) -> int:
        if status == 429:
            return self._settings.retries
        if status in _AWAY:
            return self._settings.retries if self._is_up else _QUICK_RETRIES + 1
        # A 500 is a lost database transaction at times, but mostly a request that will always fail.
        return _QUICK_RETRIES if status == 500 else 0

    def _no_answer(self, error: requests.RequestException) -> CatalogUnreachable:
        if isinstance(error, requests.ReadTimeout):
            return TimedOut(
                f"DataHub at {self.url} did not answer within {self._patience_seconds():g} s. "
                "Check its load, or raise datahub.timeout."
            )
        cause = self._safe(_root_cause(error))
        if isinstance(error, requests.exceptions.SSLError):
            return CatalogUnreachable(
                f"No secure connection to DataHub at {self.url}: {cause}. Check http against https in "
                "DATAHUB_GMS_URL; for a private certificate authority, set REQUESTS_CA_BUNDLE."
            )
        via = " through the proxy in HTTP_PROXY or HTTPS_PROXY" * isinstance(error, requests.exceptions.ProxyError)
        return CatalogUnreachable(
            f"Cannot reach DataHub at {self.url}{via}: {cause}. "
            "Check that the server is running and that DATAHUB_GMS_URL is right."
        )

    def _refusal(self, response: requests.Response, attempts: int) -> CatalogError:
        status, tries = response.status_code, counted(attempts, "attempt")
        if status == 401 and self._token:
            return CatalogUnreachable(
                f"DataHub at {self.url} does not accept the token (401): it is wrong, expired or revoked. "
                "Create one under Settings > Access Tokens and set DATAHUB_GMS_TOKEN."
            )
        if status == 401:
            return CatalogUnreachable(
                f"DataHub at {self.url} needs a token (401) and none is set. "
                "Create one under Settings > Access Tokens and set DATAHUB_GMS_TOKEN."
            )
        if status == 429:
            return CatalogUnreachable(
                f"DataHub at {self.url} is still limiting requests (429) after {tries}. "
                "Try again later, or lower datahub.requests_per_second."
            )
        if status in _AWAY:
            return CatalogUnreachable(
                f"DataHub at {self.url} is unavailable ({status}) after {tries}. "
                "Check that the metadata service is running, then try again."
            )
        if status < 400:
            target = self._safe(response.headers.get("Location", "another address").partition("?")[0])
            return CatalogUnreachable(f"{self.url} redirects to {target} instead of answering. {WHERE_GMS_IS}")
        return Rejection(status, self._detail(response))

    def _content(self, response: requests.Response, path: str, parse: Callable[[bytes], Any]) -> Any:
        try:
            return parse(response.content) if response.content else None
        except ValueError:
            raise CatalogUnreachable(
                f"{self.url} is not DataHub's metadata service: its answer to {path} is not JSON. {WHERE_GMS_IS}"
            ) from None

    def _detail(self, response: requests.Response) -> str:
        with suppress(ValueError):
            if isinstance(answer := parse_json(response.content), dict):
                return self._safe(str(answer.get("message") or answer.get("error") or answer.get("errorMessage") or ""))
        return ""

    def _safe(self, text: str) -> str:
        """Someone else's words, fit for a message: a gateway may repeat the request's headers."""
        return shorten(one_line(text.replace(self._token, "***") if self._token else text), 500).rstrip(".")


def _client_session(url: str, token: str, connections: int) -> tuple[str, requests.Session]:
    """The client's own session, with its headers, client certificates and system credentials."""
    silence_client()
    from datahub.cli.cli_utils import fixup_gms_url
    from datahub.emitter.rest_emitter import DataHubRestEmitter

    session = DataHubRestEmitter(url, token=token or None, datahub_component="custodian").session
    if "Authorization" in session.headers:
        # Without an `auth`, requests lets an entry in ~/.netrc replace the header.
        session.auth = lambda request: request
    # The client's retries leave out PATCH, know no rate limit, and take half a minute to give up on a closed port.
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(pool_maxsize=connections))
    return fixup_gms_url(url), session


def _root_cause(error: BaseException) -> str:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def _retry_after(response: requests.Response) -> float | None:
    value = response.headers.get("Retry-After", "").strip()
    if value.isdecimal():
        return float(value)
    try:
        return max((parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds(), 0)
    except (TypeError, ValueError):
        return None


class _Pacer:
    """Spaces the requests of all threads, and holds them all back when the server asks one to wait."""

    def __init__(self, per_second: float | None) -> None:
        self._gap = 1 / per_second if per_second else 0.0
        self._next = 0.0
        self._lock = threading.Lock()

    def wait(self) -> None:
        with self._lock:
            now = time.monotonic()
            turn = max(now, self._next)
            self._next = turn + self._gap
        if turn > now:
            time.sleep(turn - now)

    def hold(self, seconds: float) -> None:
        with self._lock:
            self._next = max(self._next, time.monotonic() + seconds)
