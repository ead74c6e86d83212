"""Short greedy answers, from the model's own attention and cache."""

import inspect
import re
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from persuadable.engine.engine import Engine

MAX_ANSWER_TOKENS = 12
_FIRST_TOKENS_TRIED = 40

_QUOTED_ANSWER = re.compile(r'\s*[^"”\n]*')
_BARE_ANSWER = re.compile(r"\s*.*?(?=[.,;!?]\s|[\n。，；！？]|\Z)")


def greedy_answers(engine: Engine, text: str, *, chat: bool, alternatives: bool = True) -> Iterator[str]:
    """Continuations of `text` up to the end of an answer: the greedy one, then those from less likely first tokens."""
    # A space belongs to the token after it, so a prompt that ends in one would force a rare spelling.
    context = text.rstrip(" ") or text
    ids = engine.codec.encode(context, chat=chat)
    pattern = _QUOTED_ANSWER if context.endswith(('"', "“")) else _BARE_ANSWER
    budget = min(MAX_ANSWER_TOKENS, engine.profile.window - len(ids))
    logits, cache = _step(engine, ids, None)
    for first in logits.topk(min(_FIRST_TOKENS_TRIED if alternatives else 1, len(logits))).indices.tolist():
        tokens, answer = [first], ""
        while tokens[-1] not in engine.codec.stop_ids:
            generated = engine.codec.decode(tokens, after=ids)
            answer = pattern.match(generated)[0]  # type: ignore[index]
            if answer != generated or len(tokens) >= budget:
                break
            next_logits, cache = _step(engine, ids + tokens if cache is None else tokens[-1:], cache)
            tokens.append(int(next_logits.argmax()))
        if len(tokens) > 1:
            cache = None
        answer = answer.rstrip(" .,;!?\t\r\ufffd")
        if any(character.isalnum() for character in answer):
            yield answer if context == text else answer.lstrip(" ")


def _step(engine: Engine, ids: list[int], cache: Any) -> tuple[Tensor, Any]:
    """The next token's logits [vocabulary], and the cache with `ids` added."""
    network = engine.network
    # transformers renamed this argument within the versions that we support.
    name = "cache" if "cache" in inspect.signature(network.model.forward).parameters else "past_key_values"
    with network.running():
        tokens = torch.tensor([ids], device=network.device)
        output = network.model(input_ids=tokens, use_cache=True, logits_to_keep=1, **{name: cache})
    return output.logits[0, -1, : len(engine.codec.tokenizer)], getattr(output, name)
