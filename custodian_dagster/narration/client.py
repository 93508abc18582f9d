"""Calling a language model through litellm: paced, within a budget, with fallbacks, and with every reply validated."""

import logging
import os
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel

from custodian_dagster.model.text import counted
from custodian_dagster.narration.pacing import Pacer
from custodian_dagster.narration.replies import BadReply, as_json
from custodian_dagster.settings.llm import Endpoint, LlmSettings

Message = dict[str, Any]
Answer = TypeVar("Answer")

_CHARACTERS_PER_TOKEN = 3
_LONGEST_PAUSE_SECONDS = 20.0
_BAD_REPLIES_IN_A_ROW = 5
_ABOUT_THE_KEY = re.compile(r"missing (?:\w+ )?(?:credentials|api.key)|api.key (?:client option|not valid)")
_BY_STATUS = {
    400: "refused the request (400): check its name, and set llm.tool_rounds to 0 if it cannot call tools",
    401: "did not accept the key (401): set the provider's variable or llm.api_key",
    403: "refused the account (403)",
    404: "was not found (404): check its name and llm.api_base",
    408: "timed out: raise llm.timeout",
    429: "is rate-limited (429): lower llm.tokens_per_minute",
}


class NoReply(Exception):
    """No language model gave a valid reply. `Usage.problems` says why, and the caller uses its template."""


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str


class Turn(NamedTuple):
    model: str
    content: str
    calls: tuple[ToolCall, ...]
    message: Message
    """As it has to be sent back: some providers sign their tool calls."""


@dataclass
class Usage:
    calls: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    cached: int = 0
    templates: int = 0
    """How many texts fell back to their template."""
    problems: list[str] = field(default_factory=list)

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.reply_tokens

    def complain(self, problem: str) -> None:
        if problem not in self.problems:
            self.problems.append(problem)

    def __str__(self) -> str:
        parts = [f"Language model: {counted(self.tokens, 'token')} in {counted(self.calls, 'call')}."]
        if self.cached:
            parts.append(f"{counted(self.cached, 'answer')} came from the cache.")
        parts += [f"{problem}." for problem in self.problems]
        if self.templates:
            parts.append(f"Fell back to the template for {counted(self.templates, 'text')}.")
        return " ".join(parts)


def estimate_tokens(sent: object) -> int:
    """On the high side, and with no tokenizer to download."""
    return len(as_json(sent).encode()) // _CHARACTERS_PER_TOKEN


@cache
def _litellm() -> Any:
    # Else it downloads these two tables, the first of them on import.
    os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True")
    import litellm

    module: Any = litellm
    module.telemetry = False
    module.suppress_debug_info = True
    module.disable_hf_tokenizer_download = True
    # Its own log repeats requests and providers' errors, which can hold a key.
    logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)
    return module


class LlmClient:
    """One for each run. A language model that fails is not called again in that run."""

    def __init__(self, settings: LlmSettings, pacer: Pacer | None = None) -> None:
        self.settings = settings
        self.usage = Usage()
        self._pacer = pacer or Pacer(settings.tokens_per_minute)
        self._endpoints = dict(enumerate(settings.endpoints))
        self._bad_replies = dict.fromkeys(self._endpoints, 0)

    def ask(
        self,
        messages: Sequence[Message],
        accept: Callable[[Turn], Answer],
        *,
        shape: type[BaseModel] | None = None,
        tools: Sequence[Message] = (),
    ) -> Answer:
        """The first reply that `accept` takes. It raises `BadReply` to have the next model asked."""
        # Several providers refuse tools and a schema in one request.
        request: Message = {"tools": list(tools)} if tools else {"response_format": shape}
        request["messages"] = list(messages)
        for index, endpoint in list(self._endpoints.items()):
            turn = self._call(endpoint, request)
            if turn is None:
                del self._endpoints[index]
                continue
            try:
                answer = accept(turn)
            except BadReply as error:
                self.usage.complain(f"A reply of {endpoint.model} {error}")
                self._bad_replies[index] += 1
                if self._bad_replies[index] >= _BAD_REPLIES_IN_A_ROW:
                    del self._endpoints[index]
            else:
                self._bad_replies[index] = 0
                return answer
        raise NoReply

    def _call(self, endpoint: Endpoint, request: Message, *, may_retry: bool = True) -> Turn | None:
        prompt_tokens = estimate_tokens(request)
        reply_tokens = self._reserve(prompt_tokens)
        litellm = _litellm()
        try:
            response = litellm.completion(
                model=endpoint.model,
                api_base=endpoint.api_base,
                api_key=endpoint.api_key and endpoint.api_key.get_secret_value(),
                timeout=self.settings.timeout.total_seconds(),
                max_tokens=reply_tokens,
                max_retries=0,
                drop_params=True,
                **request,
            )
            turn = _turn(endpoint.model, response.choices[0].message)
        except Exception as error:  # Providers' libraries raise many kinds, and none of them may fail a run.
            self.usage.calls += 1
            if may_retry and (pause := _pause_asked(error)) is not None:
                time.sleep(pause)
                return self._call(endpoint, request, may_retry=False)
            self.usage.complain(f"{endpoint.model} {_explained(error)}")
            return None
        counts = getattr(response, "usage", None)
        sent = getattr(counts, "prompt_tokens", 0) or prompt_tokens
        received = getattr(counts, "completion_tokens", 0) or estimate_tokens(turn.message)
        self.usage.calls += 1
        self.usage.prompt_tokens += sent
        self.usage.reply_tokens += received
        self._pacer.record(sent + received)
        return turn

    def _reserve(self, prompt_tokens: int) -> int:
        """Waits for room, and gives the longest reply that both limits allow."""
        settings = self.settings
        least = min(settings.reply_tokens, 200)
        left = settings.tokens_per_run - self.usage.tokens - prompt_tokens
        if left < least:
            self.usage.complain(f"llm.tokens_per_run ({settings.tokens_per_run:,}) has no room for another call")
            raise NoReply
        if settings.tokens_per_minute - prompt_tokens < least:
            self.usage.complain(f"A request is larger than llm.tokens_per_minute ({settings.tokens_per_minute:,})")
            raise NoReply
        reply_tokens = min(settings.reply_tokens, left, settings.tokens_per_minute - prompt_tokens)
        self._pacer.wait_for(prompt_tokens + reply_tokens)
        return reply_tokens


def _turn(model: str, message: Any) -> Turn:
    calls = tuple(
        ToolCall(call.id, call.function.name or "", call.function.arguments or "{}")
        for call in message.tool_calls or ()
    )
    return Turn(model, message.content or "", calls, message.model_dump(exclude_none=True))


def _pause_asked(error: Exception) -> float | None:
    """The wait that a 429 names, if it is short enough to be worth it."""
    if getattr(error, "status_code", None) != 429:
        return None
    headers = getattr(error, "litellm_response_headers", None) or getattr(getattr(error, "response", 0), "headers", {})
    try:
        pause = float(headers.get("retry-after", ""))
    except ValueError:
        return None
    return pause if 0 <= pause <= _LONGEST_PAUSE_SECONDS else None


def _explained(error: Exception) -> str:
    """In our own words: a provider's message can repeat the key."""
    text = str(error).lower()
    if "provider not provided" in text:
        return "names no provider that litellm knows: write it as provider/model"
    status = 401 if _ABOUT_THE_KEY.search(text) else getattr(error, "status_code", 0)
    if status in _BY_STATUS:
        return _BY_STATUS[status]
    if "connection" in text:
        return "could not be reached: check the network and llm.api_base"
    return f"failed ({type(error).__name__})"
