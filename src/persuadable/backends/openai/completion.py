"""What a server's answer to a prompt holds."""

from dataclasses import dataclass, field
from typing import Any

from persuadable.backends.http.faults import FILTER_REMEDY, Failed, Passing
from persuadable.backends.thoughts import opens_a_thought, without_thinking
from persuadable.prompt.script import Draft
from persuadable.support.errors import Unanswered
from persuadable.support.secrets import quoted, storable

HIDDEN_THOUGHT = "[The server does not show this thought.]"

_UNKNOWN_LOG_PROBABILITY = -9999.0  # OpenAI's placeholder
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource", "network_error")
_FILTERED = ("content_filter", "safety", "recitation", "sensitive")
_UNSEEN_TOKENS = 32  # that a reply may have besides its text, such as the marks of a turn
_EMPTY_THOUGHT = 4  # tokens, which a model may write with thinking off


@dataclass(frozen=True)
class Completion:
    """One answer of the server.

    Attributes:
        text: without the thought, and without the start that we gave it.
        reply_tokens: the thought's included.
        top: the log-probabilities of the likeliest first tokens, as far as the server lists them.
        own_temperature: the server would not take ours.
    """

    text: str
    cut: bool
    thought: str | None
    prompt_tokens: int | None = None
    reply_tokens: int | None = None
    top: dict[str, float] = field(default_factory=dict)
    own_temperature: bool = False


def tokens_used(body: Any) -> tuple[int, int]:
    """In the prompt and in the reply, or 0 where the server does not say. Gemini has the thought only in the total."""
    usage = body.get("usage") or {}
    counts = (usage.get(f"{name}_tokens") for name in ("prompt", "completion", "total"))
    prompt, reply, total = (max(each, 0) if isinstance(each, int) else 0 for each in counts)
    return prompt, max(reply, total - prompt if prompt else 0)


def read_completion(body: Any, draft: Draft, own_temperature: bool) -> Completion:
    choice = body["choices"][0]
    ending = str(choice.get("finish_reason")).lower()
    if ending.startswith(_FILTERED):
        raise Passing(Unanswered(f"The service's filter broke the reply off ({quoted(ending)}); {FILTER_REMEDY}."))
    if ending in _BROKEN_OFF or choice.get("error"):
        cause = quoted(choice.get("error") or ending)
        raise Passing(Failed(f"The endpoint broke the reply off ({cause}); try again later.", 502))
    prompt_tokens, reply_tokens = tokens_used(body)
    if draft.messages is None:
        text = _as_text(choice["text"])
        text, thought = without_thinking(text) if opens_a_thought(text) else (text, None)
    else:
        text, thought = _text_and_thought(
            choice.get("message") or {} if ending == "length" else choice["message"], draft
        )
        counted = ((body.get("usage") or {}).get("completion_tokens_details") or {}).get("reasoning_tokens")
        # No token is shorter than a byte, so any that the text cannot account for were thought.
        unseen = reply_tokens - len(text.encode()) > _UNSEEN_TOKENS
        thought = thought or (HIDDEN_THOUGHT if (counted or 0) > _EMPTY_THOUGHT or unseen else None)
    top = {} if thought else _first_token(choice.get("logprobs") or {})
    return Completion(
        text, ending == "length", thought, prompt_tokens or None, reply_tokens or None, top, own_temperature
    )


def _text_and_thought(message: dict[str, Any], draft: Draft) -> tuple[str, str | None]:
    # llama.cpp repeats the start of the answer that it was given.
    text, thought = without_thinking(
        _as_text(message.get("content") or message.get("refusal")).removeprefix(draft.text)
    )
    thought = thought or _as_text(message.get("reasoning_content") or message.get("reasoning")).strip()
    if not thought and isinstance(parts := message.get("content"), list):
        thought = "".join(_as_text(part.get("thinking")) for part in parts if isinstance(part, dict))
    return text, thought or None


def _as_text(content: Any) -> str:
    """Content is text, nothing, or a list of parts of which some are text."""
    if isinstance(content, list):
        return "".join(
            _as_text(part if isinstance(part, str) else part.get("text") if part.get("type", "text") == "text" else "")
            for part in content
        )
    return storable(content or "")


def _first_token(logprobs: dict[str, Any]) -> dict[str, float]:
    if logprobs.get("content"):
        listed = [(each["token"], each["logprob"]) for each in logprobs["content"][0].get("top_logprobs") or ()]
    else:
        listed = list(((logprobs.get("top_logprobs") or [None])[0] or {}).items())
    known = [each for each in listed if isinstance(each[1], int | float) and _UNKNOWN_LOG_PROBABILITY < each[1] <= 0]
    # Where two tokens read the same, the likelier one stays.
    return {token.encode(errors="replace").decode(): value for token, value in sorted(known, key=lambda each: each[1])}
