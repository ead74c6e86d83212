"""What a user would write with transformers alone, at its best: SDPA, its fastest dtype, and the last logits only."""

import inspect
import timeit
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

from persuadable.engine.packed.tree import shared_length

BATCH = 64


def fastest_dtype() -> torch.dtype:
    """Returns bfloat16 or float32, whichever this processor multiplies faster."""

    def seconds(dtype: torch.dtype) -> float:
        rows = torch.randn(512, 1024, dtype=dtype)
        weight = torch.randn(2048, 1024, dtype=dtype)
        return min(timeit.repeat(partial(torch.nn.functional.linear, rows, weight), number=1, repeat=5))

    return min((torch.bfloat16, torch.float32), key=seconds)


@torch.inference_mode()
def plain_pass(network: Any, ids: Sequence[int]) -> float:
    """Runs the model once on the whole prompt, and returns its largest last logit."""
    tokens = torch.tensor([ids], device=network.device)
    return float(network(tokens, logits_to_keep=1, use_cache=False).logits.max())


class Plain:
    """A model on the CPU, warmed up. Its replies are greedy, and have up to `reply_tokens` tokens."""

    def __init__(self, name: str, reply_tokens: int = 0) -> None:
        self.network = AutoModelForCausalLM.from_pretrained(name, dtype=fastest_dtype())
        self.tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
        self._settings: dict[str, Any] = {"max_new_tokens": reply_tokens, "do_sample": False}
        self.one_pass("Is this warm?")

    def one_pass(self, text: str) -> None:
        plain_pass(self.network, self.tokenizer(text, verbose=False).input_ids)

    def replies_from_one_cache(self, chats: Sequence[str]) -> None:
        """Replies to each chat in turn, from a cache that is cropped to what the chat shares with the last."""
        name = "cache" if "cache" in inspect.signature(self.network.forward).parameters else "past_key_values"
        cache = DynamicCache()
        last = []
        for text in chats:
            ids = self.tokenizer(text, add_special_tokens=False).input_ids
            if last:
                cache.crop(shared_length(last, ids[:-1]) - cache.get_seq_length())
            tokens = torch.tensor([ids])
            last = ids
            self.network.generate(tokens, attention_mask=torch.ones_like(tokens), **{name: cache}, **self._settings)

    def replies_in_batches(self, chats: Sequence[str]) -> None:
        """Replies to the chats in batches of like length, so that little is padded."""
        chats = sorted(chats, key=lambda text: len(self.tokenizer(text).input_ids))
        for start in range(0, len(chats), BATCH):
            batch = self.tokenizer(chats[start : start + BATCH], add_special_tokens=False, padding=True)
            self.network.generate(**batch.convert_to_tensors("pt"), **self._settings)
