"""Reading a text with the model's own cache, which is copied wherever the text forks."""

import copy
import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from persuadable.engine.model.network import Network, logit_spread
from persuadable.engine.model.own_code import has_own_code
from persuadable.engine.model.profile import switch_length_of
from persuadable.support.errors import Refusal

Ids = tuple[int, ...]

_CACHE_ARGUMENTS = ("cache", "past_key_values", "cache_params", "state")
_TOKENS_AT_ONCE = 1024  # some families hold a square of scores, or a state for every token


@dataclass(frozen=True)
class CacheMode:
    """The way in which a model's own cache can be used.

    Attributes:
        argument: the name that the model gives its cache, or None if no use of it equals a plain pass.
        extends: the cache takes several tokens at once, and not only one.
        switch_length: longrope changes its frequencies past this length, which makes a cache stale.
        sample: the text on which this was found out.
        as_generate: the user's code treats a token by its place in the call, as a hook on the last token does.
            So the model is called just as `generate` calls it: on the whole prompt, and then on each later token.
    """

    network: Network
    argument: str | None
    extends: bool
    switch_length: int | None
    sample: Ids
    as_generate: bool = False

    def for_current_hooks(self) -> "CacheMode":
        """Returns the mode that is right now, since the user may add, remove or switch on a hook at any time."""
        may_be_stale = self.as_generate or has_own_code(self.network.model)
        return choose_cache_mode(self.network, self.sample) if may_be_stale else self


@dataclass
class Cursor:
    """A place in a text. `cache` holds the first `cached` of `ids`; the rest is read when logits are next wanted."""

    mode: CacheMode
    ids: Ids = ()
    cached: int = 0
    cache: Any = None

    def fork(self) -> "Cursor":
        """Returns a cursor at the same place, with its own copy of the cache."""
        return replace(self, cache=copy.deepcopy(self.cache))

    def advance(self, ids: Sequence[int]) -> None:
        """Moves on over `ids`, for which no logits are wanted."""
        if ids and self.mode.extends:
            self.read(ids, 1)
        else:
            self.ids += tuple(ids)

    def read(self, ids: Sequence[int], rows: int) -> Tensor:
        """Moves on over `ids`, and returns the float32 logits [rows, vocabulary] after each of the last `rows`."""
        mode = self.mode
        if mode.as_generate and rows > 1:
            prompt_length = len(ids) - rows + 1
            logits = [self.read(ids[:prompt_length], 1)]
            logits += [self.read([token], 1) for token in ids[prompt_length:]]
            return torch.cat(logits)
        self.ids += tuple(ids)
        switch = mode.switch_length or len(self.ids)
        is_past_switch = switch < len(self.ids)
        cache_is_stale = is_past_switch and self.cached <= switch
        cache_cannot_take_them = len(self.ids) - self.cached > 1 and not mode.extends
        if cache_is_stale or cache_cannot_take_them:
            self.cached = 0
            self.cache = None
        # A first piece that ended before the switch would have the other frequencies.
        earliest_end = switch + 1 if is_past_switch else 0
        while mode.extends:
            end = max(self.cached + _TOKENS_AT_ONCE, earliest_end)
            if end > len(self.ids) - rows:
                break
            self._run(end, 1)
        return self._run(len(self.ids), rows)

    def _run(self, end: int, rows: int) -> Tensor:
        """Feeds the model the uncached tokens up to `end`, and returns the last logits [rows, vocabulary]."""
        network = self.mode.network
        argument = self.mode.argument
        tokens = network.tensor_of(self.ids[self.cached : end])
        caching = {"use_cache": True, argument: self.cache} if argument else {"use_cache": False}
        # Not every family takes `logits_to_keep`, and logits for every token could fill the memory.
        with network.head.register_forward_pre_hook(lambda _, given: given[0][:, -rows:]):
            output = network.model(input_ids=tokens, **caching)
        if argument:
            self.cached = end
            self.cache = output[argument]
        return output.logits[0, -rows:].float()


def choose_cache_mode(network: Network, sample: Ids) -> CacheMode:
    """Returns the quickest use of the model's cache that gives the logits of a plain pass on `sample`."""
    switch_length = switch_length_of(network.config)
    # Past the switch, longrope changes the logits of the earlier tokens too.
    sample = sample[:switch_length]
    no_cache = CacheMode(network, argument=None, extends=False, switch_length=switch_length, sample=sample)
    accepted = inspect.signature(network.model.forward).parameters
    argument = next((name for name in _CACHE_ARGUMENTS if name in accepted), None)
    with network.running():
        network.measure_noise(sample)
        plain = _PlainPass(no_cache)
        is_causal = plain.is_causal()
        if not is_causal and not plain.is_hooked:
            raise Refusal(
                f"In {network.model.config.model_type} a token's logits depend on the tokens after it; "
                "use a causal language model."
            )
        if is_causal and argument:
            for extends in (True, False):
                candidate = replace(no_cache, argument=argument, extends=extends)
                if plain.is_matched_by(candidate):
                    return candidate
    if plain.is_hooked:
        return replace(no_cache, argument=argument, as_generate=True)
    return no_cache


class _PlainPass:
    """The logits of a sample text read whole, with which other ways to read it are compared."""

    def __init__(self, no_cache: CacheMode) -> None:
        self._no_cache = no_cache
        self._network = no_cache.network
        self._sample = no_cache.sample
        self._logits = Cursor(no_cache).read(self._sample, len(self._sample))
        self.is_hooked = has_own_code(self._network.model)

    def is_causal(self) -> bool:
        """Tells whether the start of the text has the same logits without the rest."""
        end = 2 * len(self._sample) // 3
        return self._agrees(Cursor(self._no_cache).read(self._sample[:end], end), end)

    def is_matched_by(self, mode: CacheMode) -> bool:
        """Tells whether the text has the same logits when it is read in pieces, from a copy of the cache."""
        sample = self._sample
        length = len(sample)
        fork = length // 3
        middle = 2 * length // 3
        try:
            trunk = Cursor(mode)
            trunk.read(sample[:fork], 1)
            # This decoy shows any state that lives outside the cache.
            trunk.fork().read(sample[-1:], 1)
            branch = trunk.fork()
            pieces = pairwise((fork, middle, middle + 1, length - 1, length))
            return all(self._agrees(branch.read(sample[start:end], end - start), end) for start, end in pieces)
        except torch.OutOfMemoryError:
            raise
        except Exception:
            # The plain pass has worked, so the fault lies in this use of the cache.
            return False

    def _agrees(self, logits: Tensor, end: int) -> bool:
        """Tells whether `logits` [rows, vocabulary] are, up to rounding, those of the tokens just before `end`."""
        expected = self._logits[end - len(logits) : end]
        # In 16 bits a slight steering would pass for rounding, by the measure of all the logits.
        if self.is_hooked and logit_spread(logits, expected).max() > max(2 * self._network.noise, 1e-3):
            return False
        return bool(((logits - expected).norm(dim=-1) <= self._network.tolerance * expected.norm(dim=-1)).all())
