"""How to reach a DataHub server."""

from datetime import timedelta
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr

from custodian_dagster.model.settings_base import Duration, SettingsGroup


def check_server_url(url: str) -> str:
    """Never repeats the URL, which may hold a password."""
    url = url.strip().rstrip("/")
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or parts.query or parts.fragment or any(char.isspace() for char in url):
        raise ValueError("this is not a server's address. Write it as http://host:8080 or https://host/api/gms")
    if "@" in parts.netloc:
        raise ValueError("the address holds a user name or password. Remove it, and set DATAHUB_GMS_TOKEN instead")
    return url


def check_token(token: SecretStr) -> SecretStr:
    """Without the line end of a secrets file, or the scheme of a pasted header."""
    text = token.get_secret_value().strip().removeprefix("Bearer ").strip()
    if not (text.isascii() and text.isprintable()) or " " in text:
        raise ValueError("the token holds a space, a line break or a character outside ASCII. Copy it again")
    return SecretStr(text)


ServerUrl = Annotated[str, AfterValidator(check_server_url)]


class DataHubSettings(SettingsGroup):
    url: ServerUrl | None = None
    """The metadata service (GMS), or DATAHUB_GMS_URL. Without one, the embedded catalogue is used."""
    token: Annotated[SecretStr, AfterValidator(check_token)] | None = None
    """An access token, or DATAHUB_GMS_TOKEN."""
    ui_url: ServerUrl | None = None
    """DataHub's web address, for links in reports and alerts."""
    timeout: Duration = timedelta(seconds=30)
    """How long to wait for one answer."""
    retries: int = Field(5, ge=0, le=20)
    """How often a request is repeated when the server is busy or briefly away."""
    page_size: int = Field(500, ge=1, le=5000)
    """Entities in one page of the census."""
    concurrency: int = Field(4, ge=1, le=64)
    """Requests in flight at once."""
    requests_per_second: float | None = Field(None, gt=0, allow_inf_nan=False)
    """A limit on the rate of requests from one process, retries included."""
