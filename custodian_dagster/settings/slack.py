"""Where alerts go."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from custodian_dagster.model.settings_base import Names, SettingsGroup
from custodian_dagster.settings.datahub import ServerUrl, check_token


def _check_webhook(secret: SecretStr) -> SecretStr:
    """Never repeats the address, which is the credential."""
    url = secret.get_secret_value().strip()
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable() or " " in url:
        raise ValueError("this is not a webhook's address. Copy it whole from the Slack app's Incoming Webhooks page")
    return SecretStr(url)


def _check_channel(name: str) -> str:
    if len(name.split()) != 1:
        raise ValueError(f'{name!r} is not a channel. Give one name, such as "#data-alerts", or its id')
    return name.strip()


Webhook = Annotated[SecretStr, AfterValidator(_check_webhook)]
Channel = Annotated[str, AfterValidator(_check_channel)]


class SlackRoute(SettingsGroup):
    """Sends the alerts of some owners or domains to a channel of their own."""

    owner: Names = ()
    """Users or groups, by id or urn."""
    domain: Names = ()
    """Domains, by name, id or urn. A domain takes in those below it."""
    channel: Channel | None = None
    webhook_url: Webhook | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not (self.owner or self.domain):
            raise ValueError("a route needs an `owner` or a `domain`. Add one")
        if bool(self.channel) == bool(self.webhook_url):
            raise ValueError(
                'a route needs either a `channel` or a `webhook_url`. Write a channel in quotes, as "#finance": '
                "YAML reads a bare # as a comment"
            )
        return self


class SlackSettings(SettingsGroup):
    webhook_url: Webhook | None = None
    """An incoming webhook, or SLACK_WEBHOOK_URL. It gets what no route takes, unless a bot has a channel."""
    bot_token: Annotated[SecretStr, AfterValidator(check_token)] | None = None
    """A bot's token with the chat:write scope, or SLACK_BOT_TOKEN."""
    channel: Channel | None = None
    """Where the bot posts what no route takes, or SLACK_CHANNEL."""
    api_url: ServerUrl = "https://slack.com/api"
    """Where the bot's requests go. Change it for a proxy."""
    routes: tuple[SlackRoute, ...] = ()
    """The first that fits wins."""
    min_severity: Literal["info", "warning", "critical"] = "warning"
    """The least severe finding that is worth an alert."""
    digest_over: int = Field(default=5, ge=1)
    """When more alerts than this wait for one channel, they go as one digest."""

    @model_validator(mode="after")
    def _routes_can_be_used(self) -> Self:
        if any(route.channel for route in self.routes) and not self.bot_token:
            raise ValueError(
                "a route names a channel, which needs a bot. Set SLACK_BOT_TOKEN, or give it a webhook_url"
            )
        if self.routes and not self.is_on:
            raise ValueError("routes need a fallback for the other alerts. Set SLACK_WEBHOOK_URL, or SLACK_CHANNEL")
        return self

    @property
    def uses_bot(self) -> bool:
        return bool(self.bot_token and self.channel)

    @property
    def is_on(self) -> bool:
        return self.uses_bot or bool(self.webhook_url)
