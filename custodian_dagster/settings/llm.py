"""The model that drafts prose."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from custodian_dagster.model.settings_base import Duration, SettingsGroup
from custodian_dagster.settings.datahub import check_token


def _check_name(name: str) -> str:
    if len(name.split()) != 1:
        raise ValueError("give one model as litellm names it, such as gemini/gemini-2.5-flash or ollama_chat/llama3.2")
    return name.strip()


def _check_address(url: str) -> str:
    if not url.strip().startswith(("http://", "https://")):
        raise ValueError("this is not an address. Write it as http://127.0.0.1:8080/v1")
    return url.strip()


ModelName = Annotated[str, AfterValidator(_check_name)]
Address = Annotated[str, AfterValidator(_check_address)]
Key = Annotated[SecretStr, AfterValidator(check_token)]


class Endpoint(SettingsGroup):
    model: ModelName
    api_base: Address | None = None
    api_key: Key | None = None

    @property
    def provider(self) -> str:
        return self.model.rpartition("/")[0].partition("/")[0]


def _endpoints(given: object) -> object:
    items = [given] if isinstance(given, str | dict) else given
    if not isinstance(items, list | tuple):
        return given
    return [{"model": item} if isinstance(item, str) else item for item in items]


class LlmSettings(SettingsGroup):
    model: ModelName | None = None
    """As litellm names it. Without one, nothing is sent anywhere."""
    api_base: Address | None = Field(None, repr=False)
    """The address of a server of your own."""
    api_key: Key | None = None
    """By default the provider's usual variable, such as GEMINI_API_KEY."""
    fallbacks: Annotated[
        tuple[Endpoint, ...], BeforeValidator(_endpoints, json_schema_input_type=str | list[str | Endpoint])
    ] = ()
    """Tried in order when a model fails or its reply is not valid.
    One of the same provider, with no `api_base` or `api_key` of its own, shares the first model's."""
    timeout: Duration = timedelta(seconds=60)
    """How long to wait for one reply."""
    tokens_per_minute: int = Field(30_000, ge=500)
    """Calls wait so as to stay under this. Each run counts for itself."""
    tokens_per_run: int = Field(100_000, ge=0)
    """Once this is spent, templates do the rest."""
    reply_tokens: int = Field(2000, ge=50)
    """The longest reply, a model's reasoning included."""
    tool_rounds: int = Field(6, ge=0, le=50)
    """How often the model may look things up before it must answer. 0 suits a model that cannot call tools."""
    conversation_tokens: int = Field(8000, ge=500)
    """Beyond this, the oldest look-ups are cut short."""

    @model_validator(mode="after")
    def _fallbacks_need_a_model(self) -> Self:
        if self.fallbacks and not self.model:
            raise ValueError("there are fallbacks but no model. Set `model`, or remove `fallbacks`")
        return self

    @property
    def endpoints(self) -> list[Endpoint]:
        """The model, then its fallbacks. Its address and key go to no other provider."""
        if not self.model:
            return []
        first = Endpoint(model=self.model, api_base=self.api_base, api_key=self.api_key)
        shared = {"api_base": first.api_base, "api_key": first.api_key}
        return [
            first,
            *(
                each.model_copy(update=shared)
                if each.provider and each.provider == first.provider and not (each.api_base or each.api_key)
                else each
                for each in self.fallbacks
            ),
        ]
