"""The body of a request. Servers differ in which optional fields they take, and in how those are spelled."""

from dataclasses import dataclass
from typing import Any

from persuadable.prompt.question import Prompt, Subject
from persuadable.prompt.script import Draft

TOP_TOKENS = 20  # the most that OpenAI, vLLM and Ollama list
LOWEST_LIMIT = 16  # tokens, the lowest limit on a reply that every service takes
NEWER_LIMIT_FIELD = "limit"  # In a dialect, 1 under this name has the limit sent as `max_completion_tokens`.

_FEWER_TOP_TOKENS = 5
_LEAST_THINKING_BUDGET = 1024  # tokens, at Anthropic

Fields = dict[str, Any]
# For each optional feature, the index of the variant that a server takes. One past the last leaves the feature out.
Dialect = dict[str, int]


@dataclass(frozen=True)
class Sampling:
    """How a reply is to be generated.

    Attributes:
        think_tokens: the budget of the thought, or 0 for none.
        wants_top: the log-probabilities of the likeliest tokens are asked for.
    """

    think_tokens: int = 0
    temperature: float = 0
    seed: int = 0
    wants_top: bool = False


def request_body(model: str, draft: Draft, tokens: int, sampling: Sampling, dialect: Dialect) -> Fields:
    """Returns the body of a request for a reply of up to `tokens` tokens. An empty dialect takes the best variants."""
    body: Fields = {"model": model, "max_tokens": tokens}
    if draft.messages is None:
        body["prompt"] = draft.text
    elif draft.text:
        body["messages"] = [*draft.messages, {"role": "assistant", "content": draft.text}]
    else:
        body["messages"] = draft.messages
    for feature, variants in optional_features(draft, tokens, sampling).items():
        index = dialect.get(feature, 0)
        if index < len(variants):
            body |= variants[index]
    if dialect.get(NEWER_LIMIT_FIELD):
        body["max_completion_tokens"] = body.pop("max_tokens")
    return body


def optional_features(draft: Draft, tokens: int, sampling: Sampling) -> dict[str, list[Fields]]:
    """Returns the variants of each optional feature, best first. Of two that exclude each other, the earlier stays."""
    features: dict[str, list[Fields]] = {}
    if draft.messages is not None:
        if draft.text:
            features["continue"] = [{"continue_final_message": True, "add_generation_prompt": False}]
        features |= _thinking_features(tokens, sampling.think_tokens)
    features["temperature"] = [{"temperature": sampling.temperature}]
    features["seed"] = [{"seed": sampling.seed}]
    if sampling.wants_top:
        counts = (TOP_TOKENS, _FEWER_TOP_TOKENS)
        if draft.messages is None:
            features["top"] = [{"logprobs": count} for count in counts]
        else:
            features["top"] = [{"logprobs": True, "top_logprobs": count} for count in counts]
    return features


def _thinking_features(tokens: int, think_tokens: int) -> dict[str, list[Fields]]:
    """Returns the fields that turn thinking on, or off if it has no tokens, in each way that some server knows."""
    if not think_tokens:
        return {
            "template": [{"chat_template_kwargs": {"enable_thinking": False, "thinking": False}}],
            "effort": [{"reasoning_effort": "none"}, {"reasoning_effort": "minimal"}],
            "thinking": [{"thinking": {"type": "disabled"}}],
        }
    budget = max(think_tokens, _LEAST_THINKING_BUDGET)
    enabled: Fields = {"thinking": {"type": "enabled", "budget_tokens": budget}}
    limit_above_budget = {"max_tokens": max(tokens, budget + LOWEST_LIMIT)}
    return {
        "template": [{"chat_template_kwargs": {"enable_thinking": True, "thinking": True}}],
        "effort": [{"reasoning_effort": "medium"}, {"reasoning_effort": "high"}],
        "thinking": [enabled, enabled | limit_above_budget, {"thinking": {"type": "adaptive"}}],
    }


def may_have_gap(subject: Subject) -> bool:
    """Tells whether the two answers may be one token each, as a gap from a server needs."""
    return isinstance(subject, Prompt) or bool(subject.options)


def size_in_bytes(draft: Draft) -> int:
    """Returns the size of a prompt's text. No tokenizer makes more tokens of it than it has bytes."""
    contents = [message["content"] for message in draft.messages or ()]
    return sum(len(text.encode()) for text in (draft.text, *contents))
