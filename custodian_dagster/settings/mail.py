"""How owners' digests are sent."""

import re
from email.utils import parseaddr
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from custodian_dagster.model.settings_base import FilePath, Names, SettingsGroup, check_cron

_ADDRESS = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]+@[A-Za-z0-9](?:[A-Za-z0-9.-]*[A-Za-z0-9])?", re.ASCII)


def is_address(text: str) -> bool:
    """One bare address, with nothing that could add a header or a recipient."""
    return len(text) <= 254 and "=?" not in text and bool(_ADDRESS.fullmatch(text))


def _check_addresses(addresses: tuple[str, ...]) -> tuple[str, ...]:
    for address in addresses:
        if not is_address(address.strip()):
            raise ValueError(f"{address!r} is not a mail address. Write it as team@example.com, and several as a list")
    return tuple(address.strip() for address in addresses)


def _check_sender(sender: str) -> str:
    if not (sender.isprintable() and is_address(parseaddr(sender)[1])):
        raise ValueError(f"{sender!r} is not a sender. Write it as Custodian <custodian@example.com>")
    return sender


def _check_host(host: str) -> str:
    if not re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]*", host):
        raise ValueError("this is not a host's name. Write it as smtp.example.com, and give the port as `port`")
    return host


Addresses = Annotated[Names, AfterValidator(_check_addresses)]


class MailSettings(SettingsGroup):
    host: Annotated[str, AfterValidator(_check_host)] | None = None
    """The SMTP server. Without one, no mail is sent."""
    port: int = Field(default=587, ge=1, le=65535)
    sender: Annotated[str, AfterValidator(_check_sender)] | None = None
    """The From address."""
    username: str | None = None
    password: SecretStr | None = None
    tls: Literal["auto", "starttls", "implicit", "none"] = "auto"
    """`auto` is `implicit` on port 465, and elsewhere STARTTLS where the server offers it."""
    ca_file: FilePath | None = None
    """Certificates to trust, in place of the system's."""
    addresses: dict[str, Addresses] = Field(default_factory=dict)
    """By an owner's id or urn, addresses to use in place of the catalogue's."""
    unowned_to: Addresses = ()
    """Who gets the digest of what has no owner, or no owner with an address."""
    schedule: Annotated[str, AfterValidator(check_cron)] | None = None
    """A cron schedule on which the daemon sends the digests."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.host and not self.sender:
            raise ValueError("`host` needs a `sender`. Add one, such as custodian@example.com")
        if bool(self.username) != bool(self.password):
            raise ValueError("`username` and `password` go together. Give both or neither")
        if self.schedule and not self.host:
            raise ValueError("`schedule` needs a `host` to send through. Add one")
        return self
