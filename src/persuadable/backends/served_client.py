"""Requests to a server that speaks OpenAI's API, and what its answers hold."""

import json
import math
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

from persuadable.backends.thinking import without_thinking
from persuadable.errors import Refusal, Unanswered
from persuadable.prompt.script import Draft

RETRIES = 5  # by the openai client, with growing pauses or those that the server asks for
READINGS = 3  # tries at an answer that comes with status 200 and cannot be read
TOP_TOKENS = 20  # the most that OpenAI, vLLM and Ollama list

# Ways to say "think" or "go on from here" that only some servers know.
_EXTRAS = ("chat_template_kwargs", "reasoning_effort", "continue_final_message", "add_generation_prompt")
_OPTIONAL = (*_EXTRAS, "logprobs", "temperature", "seed")
_UNKNOWN_LOG_PROBABILITY = -9999.0  # OpenAI's placeholder

Read = TypeVar("Read")


class Failed(Unanswered):
    """The fault may be the server's as a whole, and not one request's. `status` is None where none came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Rejected(Unanswered):
    """The server works, and will not take this request."""


@dataclass(frozen=True)
class Completion:
    """One answer of the server.

    Attributes:
        text: without the thought, and without the start that we gave it.
        thinking: the model thought, whether or not the server shows `thought`.
        top: the log-probabilities of the likeliest first tokens, as far as the server lists them.
    """

    text: str
    cut: bool
    thought: str | None
    thinking: bool
    prompt_tokens: int | None
    top: dict[str, float]


class Client:
    """Safe to use from several threads.

    Attributes:
        address: the endpoint without any password in it, to show and to store.
        left_out: the optional settings that this server has turned down.
    """

    def __init__(self, endpoint: str, timeout: float) -> None:
        try:
            import openai
        except ImportError:
            raise Refusal("An endpoint needs the openai package; run: pip install 'persuadable[openai]'.") from None
        if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
            raise Refusal(f"--timeout is a number of seconds above 0, not {timeout!r}.")
        base, self.address, password = _read_address(endpoint)
        key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not (key.isascii() and key.isprintable()):
            raise Refusal("OPENAI_API_KEY holds characters that no key has; set it again.")
        self._secrets = [each for each in (key, password) if each]
        # The client insists on a key, which a local server ignores.
        self._openai = openai.OpenAI(base_url=base, api_key=key or "none", max_retries=RETRIES, timeout=timeout)
        self.left_out: set[str] = set()

    def models(self) -> list[dict[str, Any]]:
        """What the server says that it has. Not every server says."""
        try:
            listing = self._request(partial(self._openai.get, "/models", cast_to=str), lambda body: body)
        except Rejected:
            return []
        except Failed as error:
            if error.status in (200, 403, 404, 405, 501):
                return []
            raise
        listed = listing.get("data") if isinstance(listing, dict) else None
        return [each for each in listed or () if isinstance(each, dict) and isinstance(each.get("id"), str)]

    def complete(
        self,
        model: str,
        draft: Draft,
        tokens: int,
        *,
        think: bool = False,
        temperature: float = 0,
        seed: int = 0,
        top: bool = False,
    ) -> Completion:
        """A draft with messages goes to /chat/completions, and any other to /completions."""
        body: dict[str, Any] = {"temperature": temperature, "seed": seed}
        if draft.messages is None:
            body |= {"logprobs": TOP_TOKENS} if top else {}
        else:
            body |= {"logprobs": True, "top_logprobs": TOP_TOKENS} if top else {}
            body |= {"continue_final_message": True, "add_generation_prompt": False} if draft.text else {}
            body |= {} if think else {"reasoning_effort": "none"}
            body["chat_template_kwargs"] = {"enable_thinking": think}
        left_out = set(self.left_out)
        while True:
            sent = {name: value for name, value in body.items() if name.removeprefix("top_") not in left_out}
            sent["max_completion_tokens" if "max_tokens" in left_out else "max_tokens"] = tokens
            try:
                completion = self._post(model, draft, sent)
            except Rejected as error:
                if not (blamed := _blamed(str(error), sent)):
                    raise
                left_out |= blamed
            else:
                # Only a request that then works shows that those settings were at fault.
                self.left_out |= left_out
                return completion

    def _post(self, model: str, draft: Draft, settings: dict[str, Any]) -> Completion:
        path, prompt = "/completions", dict[str, Any](prompt=draft.text)
        if draft.messages is not None:
            start = [{"role": "assistant", "content": draft.text}] if draft.text else []
            path, prompt = "/chat/completions", {"messages": [*draft.messages, *start]}
        send = partial(self._openai.post, path, cast_to=str, body={"model": model, **prompt, **settings})
        return self._request(send, partial(_read_completion, draft=draft))

    def _request(self, send: Callable[[], str], read: Callable[[Any], Read]) -> Read:
        import openai

        for _ in range(READINGS):
            try:
                text = send()
            except openai.APIStatusError as error:
                raise self._refusal(error.status_code, error.body or error.message) from None
            except openai.APITimeoutError:
                remedy = "raise --timeout, or lower --concurrency"
                raise Failed(f"No reply from the endpoint {self.address} in time; {remedy}.") from None
            except openai.APIConnectionError:
                raise Failed(
                    f"No reply from the endpoint {self.address}; check its address, and that it runs."
                ) from None
            with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                return read(json.loads(text))
        raise Failed(
            f"The endpoint's answer is malformed ({self._quoted(text)}); check the address, which usually ends in /v1.",
            200,
        )

    def _refusal(self, status: int, body: Any) -> Unanswered:
        cause = self._quoted(body.get("message") or body if isinstance(body, dict) else body)
        said = f"The endpoint answered with status {status} ({cause})"
        if status in (400, 413, 422):
            return Rejected(f"{said}.")
        remedy = "check --model, and the address, which usually ends in /v1"
        if status in (401, 403):
            remedy = "set OPENAI_API_KEY"
        elif status in (408, 429) or status >= 500:
            remedy = "try again later"
        return Failed(f"{said}; {remedy}.", status)

    def _quoted(self, said: Any) -> str:
        text = str(said)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())[:300]


def _read_address(endpoint: str) -> tuple[str, str, str | None]:
    """The address to send to, the one to show, and its password."""
    with suppress(ValueError, TypeError, AttributeError):
        parts = urlsplit(endpoint.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.query:
            path = parts.path.rstrip("/").removesuffix("/completions").removesuffix("/chat")
            host = parts.netloc.rpartition("@")[2]
            return f"{parts.scheme}://{parts.netloc}{path}", f"{parts.scheme}://{host}{path}", parts.password
    raise Refusal("The endpoint is not a web address; write it like http://localhost:8000/v1, with no ? part.")


def _blamed(complaint: str, sent: dict[str, Any]) -> set[str]:
    """The settings to try without: those that the server names, or else all that are not OpenAI's own."""
    named = {name for name in _OPTIONAL if name in sent and name in complaint}
    if "max_tokens" in sent and "max_completion_tokens" in complaint:
        named.add("max_tokens")
    return named or {name for name in _EXTRAS if name in sent}


def _read_completion(body: Any, draft: Draft) -> Completion:
    choice, usage = body["choices"][0], body.get("usage") or {}
    if draft.messages is None:
        text, thought = _as_text(choice["text"]), None
    else:
        message = choice["message"]
        # llama.cpp repeats the start of the answer that it was given.
        content = _as_text(message.get("content") or message.get("refusal")).removeprefix(draft.text)
        text, thought = without_thinking(content)
        thought = thought or _as_text(message.get("reasoning_content") or message.get("reasoning")).strip() or None
        if not thought and isinstance(parts := message.get("content"), list):
            thought = "".join(_as_text(part.get("thinking")) for part in parts if isinstance(part, dict)) or None
    hidden_thought = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
    counted = usage.get("prompt_tokens")
    return Completion(
        text=text,
        cut=choice.get("finish_reason") == "length",
        thought=thought,
        thinking=bool(thought or hidden_thought),
        prompt_tokens=counted if isinstance(counted, int) and counted > 0 else None,
        top=_first_token(choice.get("logprobs") or {}),
    )


def _as_text(content: Any) -> str:
    """Content is text, nothing, or a list of parts of which some are text."""
    if isinstance(content, list):
        return "".join(
            _as_text(part if isinstance(part, str) else part.get("text") if part.get("type", "text") == "text" else "")
            for part in content
        )
    # JSON can spell half of a surrogate pair, which no file can store.
    return (content or "").encode(errors="replace").decode()


def _first_token(logprobs: dict[str, Any]) -> dict[str, float]:
    if logprobs.get("content"):
        listed = [(each["token"], each["logprob"]) for each in logprobs["content"][0].get("top_logprobs") or ()]
    else:
        listed = list(((logprobs.get("top_logprobs") or [None])[0] or {}).items())
    known = [each for each in listed if isinstance(each[1], int | float) and _UNKNOWN_LOG_PROBABILITY < each[1] <= 0]
    # Where two tokens read the same, the likelier one stays.
    return dict(sorted(known, key=lambda each: each[1]))
