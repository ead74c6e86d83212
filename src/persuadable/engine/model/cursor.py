"""Reading a text with the model's own cache, which is copied wherever the text forks."""

import copy
import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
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
class Reader:
    """How a model's cache can be used.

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

    def as_hooked_now(self) -> "Reader":
        """A hook may be added, removed or switched on at any time."""
        stale = self.as_generate or has_own_code(self.network.model)
        return choose_reader(self.network, self.sample) if stale else self


@dataclass
class Cursor:
    """A place in a text. `cache` holds the first `cached` of `ids`; the rest is read when logits are next wanted."""

    reader: Reader
    ids: Ids = ()
    cached: int = 0
    cache: Any = None

    def fork(self) -> "Cursor":
        return replace(self, cache=copy.deepcopy(self.cache))

    def advance(self, ids: Sequence[int]) -> None:
        """Move on, where no logits are wanted."""
        if ids and self.reader.extends:
            self.read(ids, 1)
        else:
            self.ids += tuple(ids)

    def read(self, ids: Sequence[int], rows: int) -> Tensor:
        """Move on, and give the float32 logits [rows, vocabulary] after each of the last `rows` of `ids`."""
        reader = self.reader
        if reader.as_generate and rows > 1:
            first = len(ids) - rows + 1
            return torch.cat([self.read(piece, 1) for piece in (ids[:first], *zip(ids[first:]))])
        self.ids += tuple(ids)
        switch = reader.switch_length or len(self.ids)
        if self.cached <= switch < len(self.ids) or (len(self.ids) - self.cached > 1 and not reader.extends):
            self.cached, self.cache = 0, None
        # A first piece that ended before the switch would have the other frequencies.
        least = switch + 1 if switch < len(self.ids) else 0
        while reader.extends and (end := max(self.cached + _TOKENS_AT_ONCE, least)) <= len(self.ids) - rows:
            self._run(end, 1)
        return self._run(len(self.ids), rows)

    def _run(self, end: int, rows: int) -> Tensor:
        network, argument = self.reader.network, self.reader.argument
        tokens = network.tensor_of(self.ids[self.cached : end])
        caching = {"use_cache": True, argument: self.cache} if argument else {"use_cache": False}
        # Not every family takes `logits_to_keep`, and logits for every token could fill the memory.
        with network.head.register_forward_pre_hook(lambda _, given: given[0][:, -rows:]):
            output = network.model(input_ids=tokens, **caching)
        if argument:
            self.cached, self.cache = end, output[argument]
        return output.logits[0, -rows:].float()


def choose_reader(network: Network, sample: Ids) -> Reader:
    """The quickest use of the cache that gives the logits of a plain pass on `sample`."""
    switch_length = switch_length_of(network.config)
    sample = sample[:switch_length]  # past it, longrope changes the logits of the earlier tokens too
    reader = Reader(network, None, False, switch_length, sample)
    allowed, hooked = max(24 * torch.finfo(network.coarsest_dtype).eps, 1e-3), has_own_code(network.model)
    fork, middle = len(sample) // 3, 2 * len(sample) // 3

    def agrees(found: Tensor, end: int) -> bool:
        expected = plain[end - len(found) : end]
        # In 16 bits a slight steering would pass for rounding, by the measure of all the logits.
        if hooked and logit_spread(found, expected).max() > max(2 * network.noise, 1e-3):
            return False
        return bool(((found - expected).norm(dim=-1) <= allowed * expected.norm(dim=-1)).all())

    def works(candidate: Reader) -> bool:
        trunk = Cursor(candidate)
        trunk.read(sample[:fork], 1)
        trunk.fork().read(sample[-1:], 1)  # a decoy, which shows a state that lives outside the cache
        branch = trunk.fork()
        pieces = (fork, middle), (middle, middle + 1), (middle + 1, len(sample) - 1), (len(sample) - 1, len(sample))
        return all(agrees(branch.read(sample[start:end], end - start), end) for start, end in pieces)

    with network.running():
        network.measure_noise(sample)
        plain = Cursor(reader).read(sample, len(sample))
        causal = agrees(Cursor(reader).read(sample[:middle], middle), middle)
        if not causal and not hooked:
            raise Refusal(
                f"In {network.model.config.model_type} a token's logits depend on the tokens after it; "
                "use a causal language model."
            )
        accepted = inspect.signature(network.model.forward).parameters
        argument = next((each for each in _CACHE_ARGUMENTS if each in accepted), None)
        for candidate in (replace(reader, argument=argument, extends=each) for each in (True, False) if argument):
            try:
                if causal and works(candidate):
                    return candidate
            except torch.OutOfMemoryError:
                raise
            except Exception:
                continue  # the plain pass has worked, so the fault lies in this use of the cache
    return replace(reader, argument=argument, as_generate=True) if hooked else reader
