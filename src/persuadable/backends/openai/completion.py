"""What a server's answer to a prompt holds."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from persuadable.backends.http.faults import Failed, Retryable
from persuadable.backends.openai.faults import FILTER_REMEDY
from persuadable.backends.thoughts import opens_a_thought, split_off_thought
from persuadable.backends.tool_calls import calls_in_message, read_tool_calls
from persuadable.prompt.script import Draft
from persuadable.results.reply import ToolCall
from persuadable.support.errors import Unanswered
from persuadable.support.secrets import quoted

HIDDEN_THOUGHT = "[The server does not show this thought.]"

_UNKNOWN_LOG_PROBABILITY = -9999.0  # OpenAI's placeholder
# These are reasons for which a server says that a reply ended.
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource", "network_error")
_FILTERED = ("content_filter", "safety", "recitation", "sensitive")
_BLOCKED_BY_GUARDRAIL = "guardrail_intervened"
_UNSEEN_TOKENS = 32  # that a reply may have besides its text, such as the marks of a turn
_EMPTY_THOUGHT = 4  # tokens, which a model may write with thinking off


@dataclass(frozen=True)
class Completion:
    """One answer of the server.

    Attributes:
        text: the reply, without the thought and without the start that we gave it.
        cut: it ran out of tokens.
        reply_tokens: how many tokens the reply and the thought took.
        top: the log-probabilities of the likeliest first tokens, as far as the server lists them.
        own_temperature: the server would not take our temperature.
        declined: the server says that the text is a refusal, the model's own or that of a guardrail.
        broken_tries: what had come in each earlier try whose stream broke off.
    """

    text: str
    cut: bool
    thought: str | None
    prompt_tokens: int | None = None
    reply_tokens: int | None = None
    top: dict[str, float] = field(default_factory=dict)
    own_temperature: bool = False
    declined: bool = False
    tool_calls: tuple[ToolCall, ...] = ()
    broken_tries: tuple["Completion", ...] = ()


class TokenUsage(NamedTuple):
    """The tokens of one request, each 0 where the server does not say."""

    prompt: int
    reply: int


def token_usage(body: Any) -> TokenUsage:
    """Reads from an answer how many tokens the request took."""
    usage = body.get("usage") or {}
    prompt = _as_count(usage.get("prompt_tokens"))
    reply = _as_count(usage.get("completion_tokens"))
    if prompt:
        # Gemini counts the thought only in the total.
        reply = max(reply, _as_count(usage.get("total_tokens")) - prompt)
    return TokenUsage(prompt, reply)


def _as_count(value: Any) -> int:
    return max(value, 0) if isinstance(value, int) else 0


def read_completion(body: Any, draft: Draft, own_temperature: bool) -> Completion:
    """Reads a server's answer to `draft`. A reply that was broken off is a fault, and is asked for again."""
    choice = body["choices"][0]
    finish_reason = str(choice.get("finish_reason")).lower()
    _raise_if_broken_off(choice, finish_reason)
    cut = finish_reason == "length"
    declined = finish_reason == _BLOCKED_BY_GUARDRAIL
    tool_calls: tuple[ToolCall, ...] = ()
    if draft.messages is None:
        text, thought = _read_plain_text(choice["text"])
    else:
        # A model that thought until it ran out of tokens may leave no message.
        message = (choice.get("message") or {}) if cut else choice["message"]
        text, thought = _read_message(message, draft.text, cut)
        declined = declined or bool(message.get("refusal") and not message.get("content"))
        tool_calls = read_tool_calls([calls_in_message(message), message.get("function_call")])
        written = text + "".join(call.name + call.arguments for call in tool_calls)
        if thought is None and _counts_show_a_thought(body, written):
            thought = HIDDEN_THOUGHT
    usage = token_usage(body)
    return Completion(
        text,
        cut,
        thought,
        prompt_tokens=usage.prompt or None,
        reply_tokens=usage.reply or None,
        top={} if thought else _likeliest_first_tokens(choice.get("logprobs") or {}),
        own_temperature=own_temperature,
        declined=declined,
        tool_calls=tool_calls,
    )


def read_begun(body: Any, draft: Draft) -> Completion:
    """Reads an answer that broke off, as if it had run out of tokens there."""
    choice = body["choices"][0] | {"finish_reason": "length", "error": None}
    return read_completion({"choices": [choice]}, draft, own_temperature=False)


def _raise_if_broken_off(choice: dict[str, Any], finish_reason: str) -> None:
    if finish_reason.startswith(_FILTERED):
        message = f"The service's filter broke the reply off ({quoted(finish_reason)}); {FILTER_REMEDY}."
        raise Retryable(Unanswered(message))
    if finish_reason in _BROKEN_OFF or choice.get("error"):
        cause = quoted(choice.get("error") or finish_reason)
        raise Retryable(Failed(f"The endpoint broke the reply off ({cause}); try again later.", 502))


def _read_plain_text(content: Any) -> tuple[str, str | None]:
    """Returns the reply and the thought in what follows a plain prompt. No chat template can have opened a thought."""
    text = _as_text(content)
    if opens_a_thought(text):
        return split_off_thought(text)
    return text, None


def _read_message(message: dict[str, Any], answer_start: str, cut: bool) -> tuple[str, str | None]:
    """Returns the reply in a chat message, and the thought: from its text, a field of its own, or a part."""
    content = message.get("content") or message.get("refusal")
    # llama.cpp repeats the start of the answer that it was given.
    text, thought = split_off_thought(_as_text(content).removeprefix(answer_start), cut=cut)
    if not thought:
        thought = _as_text(message.get("reasoning_content") or message.get("reasoning")).strip()
    if not thought and isinstance(content, list):
        thought = "".join(_as_text(part.get("thinking")) for part in content if isinstance(part, dict))
    return text, thought or None


def _counts_show_a_thought(body: Any, text: str) -> bool:
    """Tells from the counts of tokens whether the model thought before it wrote `text`."""
    details = (body.get("usage") or {}).get("completion_tokens_details") or {}
    if (details.get("reasoning_tokens") or 0) > _EMPTY_THOUGHT:
        return True
    # No token is shorter than a byte, so any that the text cannot account for were thought.
    return token_usage(body).reply - len(text.encode()) > _UNSEEN_TOKENS


def _as_text(content: Any) -> str:
    """Returns the text of some content, which is text, nothing, or a list of parts of which some are text."""
    if not isinstance(content, list):
        return _encodable(content or "")
    texts = []
    for part in content:
        if isinstance(part, str):
            texts.append(_encodable(part))
        elif part.get("type", "text") == "text":
            texts.append(_as_text(part.get("text")))
    return "".join(texts)


def _encodable(text: str) -> str:
    """Replaces any half of a surrogate pair, which JSON can spell and UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def _likeliest_first_tokens(logprobs: dict[str, Any]) -> dict[str, float]:
    """Returns the log-probability of each token that the server lists for the first place in the reply."""
    if logprobs.get("content"):  # The answer is a chat message.
        entries = logprobs["content"][0].get("top_logprobs") or ()
        listed = [(entry["token"], entry["logprob"]) for entry in entries]
    elif logprobs.get("top_logprobs"):
        listed = list((logprobs["top_logprobs"][0] or {}).items())
    else:
        listed = []
    top: dict[str, float] = {}
    for token, value in listed:
        if isinstance(value, int | float) and _UNKNOWN_LOG_PROBABILITY < value <= 0:
            text = _encodable(token)
            # Where two tokens read the same, the likelier one stays.
            top[text] = max(value, top.get(text, value))
    return top
