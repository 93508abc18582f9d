"""One item of `warehouses:`."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import unquote

from pydantic import (
    BeforeValidator,
    Field,
    PrivateAttr,
    SecretStr,
    StrictBool,
    StrictFloat,
    StrictInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from custodian_dagster.model.settings_base import Duration, Names, SettingsGroup, settings_folder

FILE_ENGINES = ("duckdb", "sqlite")
# A URL's scheme or a platform's name, to the name of sqlglot's dialect.
_DIALECTS = {
    **{name: name for name in ("bigquery", "databricks", "mysql", "postgres", "redshift", "snowflake", "trino")},
    **{name: name for name in FILE_ENGINES},
    "mariadb": "mysql",
    "postgresql": "postgres",
}
_URL = re.compile(r"(?P<scheme>[A-Za-z][\w]*)(?:\+\w+)?://(?:(?P<user>[^:/]*)(?::.*)?@)?(?P<place>[^?]*)", re.DOTALL)
_PLACE_ARGUMENTS = ("host", "port", "unix_socket", "catalog", "database", "dbname")
_BYTE_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4, "p": 5}


def _parse_bytes(value: object) -> object:
    if not isinstance(value, str):
        return value
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?)\s*([kmgtp]?)(i?)b?", value.strip().lower())):
        raise ValueError(f"{value!r} is not a size. Write it as 500MB, 1GB or 2TiB")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** _BYTE_UNITS[match[2]])


ByteSize = Annotated[int, Field(gt=0), BeforeValidator(_parse_bytes, json_schema_input_type=int | str)]
_Value = StrictBool | StrictInt | StrictFloat | SecretStr
_Argument = _Value | tuple[_Value, ...]


def _revealed(argument: object) -> Any:
    if isinstance(argument, dict):
        return {name: _revealed(each) for name, each in argument.items()}
    if isinstance(argument, tuple):
        return [_revealed(each) for each in argument]
    return argument.get_secret_value() if isinstance(argument, SecretStr) else argument


def _secrets(argument: object) -> list[str]:
    if isinstance(argument, dict | tuple):
        return [
            text for each in (argument.values() if isinstance(argument, dict) else argument) for text in _secrets(each)
        ]
    return [argument.get_secret_value()] if isinstance(argument, SecretStr) else []


class WarehouseSettings(SettingsGroup):
    """A database that Custodian may read."""

    platform: str = Field(min_length=1)
    """The platform in the urns of its datasets, such as `postgres`."""
    url: SecretStr
    """A SQLAlchemy-style URL. A relative file starts at the folder of the settings file."""
    connect_args: dict[str, _Argument | dict[str, _Argument]] = Field({}, repr=False)
    """Keyword arguments for the driver, such as a key file or an OAuth client. Their values are kept secret."""
    name: str | None = None
    """What reports call it. By default its platform and its database or file."""
    platform_instance: str | None = None
    """Only datasets of this platform instance are here."""
    env: str | None = None
    """Only datasets of this environment, such as `PROD`, are here."""
    match: Names = ()
    """Only datasets whose name fits one of these globs are here."""
    dialect: str | None = None
    """The SQL dialect, where neither the URL nor the platform tells it."""
    timeout: Duration = timedelta(minutes=5)
    """How long one query may run."""
    max_bytes: ByteSize | None = None
    """The most that one query may scan, on engines that can estimate it: BigQuery, Snowflake and PostgreSQL."""
    batch_size: int = Field(default=50, ge=1, le=200)
    """How many tables one freshness or volume query measures."""
    connections: int = Field(default=4, ge=1, le=32)
    """How many such queries may run on it at once. A DuckDB file takes one."""
    sees_all_rows: bool = False
    """Vouches that row policies, and views that filter by who is asking, hide no row from Custodian's account."""
    usage: bool = True
    """Whether the sweep reads the warehouse's own record of reads and writes."""
    replicas: tuple[SecretStr, ...] | None = None
    """URLs of the other servers that answer queries on this database, each of which counts only its own reads.
    An empty list says that nobody reads from the others."""
    _notes_url: str | None = PrivateAttr(None)

    @field_validator("platform")
    @classmethod
    def _platform_name(cls, given: str) -> str:
        name = given.strip().removeprefix("urn:li:dataPlatform:").lower()
        return "postgres" if name == "postgresql" else name

    @field_validator("dialect")
    @classmethod
    def _known_dialect(cls, given: str | None) -> str | None:
        if given is not None and given.lower() not in _DIALECTS:
            raise ValueError(f"unknown dialect {given!r}. The known ones are: {', '.join(sorted(_DIALECTS))}")
        return given and _DIALECTS[given.lower()]

    @field_validator("url")
    @classmethod
    def _anchored_url(cls, given: SecretStr, info: ValidationInfo) -> SecretStr:
        url = given.get_secret_value().strip()
        if not (match := _URL.match(url)):
            raise ValueError("this is not a URL. Write it as postgresql://user@host/database or duckdb:///file.duckdb")
        scheme = match["scheme"].lower()
        if scheme not in FILE_ENGINES:
            return SecretStr(url)
        location = url.partition("://")[2]
        path = location[1:].partition("?")[0].removeprefix("file:")
        if not location.startswith("/") or path in ("", ":memory:"):
            raise ValueError(f"name a file, as {scheme}:///relative/path or {scheme}:////absolute/path")
        return SecretStr(f"{scheme}:///{(settings_folder(info) / Path(path).expanduser()).absolute()}")

    @field_validator("replicas")
    @classmethod
    def _replica_urls(cls, given: tuple[SecretStr, ...] | None) -> tuple[SecretStr, ...] | None:
        if not all(_URL.match(url.get_secret_value()) for url in given or ()):
            raise ValueError("each replica is a URL, such as postgresql://user@replica/database")
        return given

    @model_validator(mode="after")
    def _has_dialect(self) -> Self:
        if not self.sql_dialect:
            known = ", ".join(sorted(set(_DIALECTS.values())))
            raise ValueError(
                f"{self.scheme}:// databases are not supported. If it speaks the SQL of one of these, "
                f"set `dialect`: {known}"
            )
        return self

    @model_validator(mode="after")
    def _can_connect(self) -> Self:
        if self.file and self.connect_args:
            raise ValueError("a database file takes no connect_args. Remove them")
        if self.scheme == "trino" and not (self._parts["place"].partition("/")[2] or "catalog" in self.connect_args):
            raise ValueError("a Trino URL needs its catalog. Write it as trino://user@host:8080/catalog")
        return self

    def __hash__(self) -> int:
        """Settings are keys of their warehouse's work, and `connect_args` has no hash."""
        return hash((self.platform, self.url))

    def driver_arguments(self) -> dict[str, Any]:
        """`connect_args` in the clear."""
        return {name: _revealed(argument) for name, argument in self.connect_args.items()}

    def secret_arguments(self) -> list[str]:
        """Every text in `connect_args`, to be kept out of messages."""
        return _secrets(self.connect_args)

    @property
    def _parts(self) -> re.Match[str]:
        match = _URL.match(self.url.get_secret_value())
        assert match is not None
        return match

    @property
    def address(self) -> str:
        """Tells one database from another, whoever logs in to it. It may hold a secret, so it is never shown."""
        options = re.findall(r"[?&]((?:host|port|unix_socket|catalog)=[^&]*)", self.url.get_secret_value())
        options += [f"{name}={value}" for name, value in self.driver_arguments().items() if name in _PLACE_ARGUMENTS]
        return " ".join([self.sql_dialect, self._parts["place"], *options])

    @property
    def notes_url(self) -> str | None:
        """Where sessions note their own reads, so that the sweep can take them off the warehouse's counters."""
        return self._notes_url if self.usage else None

    def keep_notes_in(self, url: str) -> None:
        self._notes_url = url

    @property
    def scheme(self) -> str:
        return self._parts["scheme"].lower()

    @property
    def sql_dialect(self) -> str:
        """sqlglot's name for the dialect."""
        if self.dialect:
            return self.dialect
        by_url = _DIALECTS.get(self.scheme)
        # Redshift is reached with PostgreSQL's driver, but speaks SQL of its own.
        if by_url == "postgres" and self.platform == "redshift":
            return "redshift"
        return by_url or _DIALECTS.get(self.platform, "")

    @property
    def file(self) -> Path | None:
        """The database file of DuckDB or SQLite."""
        return Path(self.url.get_secret_value().partition(":///")[2]) if self.scheme in FILE_ENGINES else None

    @property
    def account(self) -> str | None:
        """The user that Custodian's queries run as, so that they need not count as use of a table."""
        if self.file:
            return None
        in_query = re.search(r"[?&]user=([^&]+)", self.url.get_secret_value())
        in_url = unquote(self._parts["user"] or (in_query[1] if in_query else ""))
        return str(self.driver_arguments().get("user", in_url)) or None

    @property
    def label(self) -> str:
        """A name that is safe to print: no user, password or URL options."""
        if self.name:
            return self.name
        if self.file:
            return f"{self.platform} {self.file.name}"
        # An @ among the options could end a password or stand inside one, so nothing near it is shown.
        unclear = "@" in self.url.get_secret_value().partition("?")[2]
        return self.platform if unclear else f"{self.platform} {self._parts['place']}".strip()
