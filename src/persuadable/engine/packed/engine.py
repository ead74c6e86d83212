"""One pass of the user's model over packings."""

from collections.abc import Callable, Container, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from persuadable.engine.model.call import Call, Observer
from persuadable.engine.model.cursor import CacheMode, choose_cache_mode
from persuadable.engine.model.head import fit_head
from persuadable.engine.model.network import Attend, Network
from persuadable.engine.model.own_code import has_own_code
from persuadable.engine.model.profile import Unpackable, profile_of, refuse_unsupported, window_of
from persuadable.engine.packed.attention import KeptLayer, KVCache, LayerKV, PackedAttention
from persuadable.engine.packed.jumps import Jump
from persuadable.engine.packed.kv_store import KVStore
from persuadable.engine.packed.packing import Packing
from persuadable.engine.packed.scores import Score, score_packing
from persuadable.engine.packed.stack import Member
from persuadable.engine.packed.tree import Branch, Ids, Tree
from persuadable.engine.text.codec import Codec
from persuadable.support.errors import Refusal

HOOK_CAUSE = "A hook in the model treats a token by its place in the call, as one on the last token does"

# Given one layer's call, it returns that layer's attention [rows, heads, value_dim].
Attention = Callable[[Call], Tensor]


@dataclass(frozen=True)
class PassOutput:
    """What a pass gave for one packing.

    Attributes:
        hidden: [packing.scored_rows, hidden], the input of the output head.
        kept: for each layer, the keys and values that its replies attend to.
        exact_start: the keys and values of the trunk's exact start, from which a finer pass can begin.
        jumps: the tokens of its anchors that stood out.
    """

    packing: Packing
    hidden: Tensor
    kept: list[KeptLayer]
    exact_start: KVCache
    jumps: list[Jump]


class JumpedError(Exception):
    """A pass was given up early, since tokens of these packings jump and they have not been scouted."""

    def __init__(self, jumps: dict[Packing, Jump]) -> None:
        self.jumps = jumps


class Engine:
    """A model that has been profiled, and shown to give the same logits packed as plain.

    Attributes:
        on_layer: called with the share of a pass that is done, and the pass's number of rows.
        kv_store: what earlier calls left: the turns of conversations, or a judge's preamble.
    """

    def __init__(self, model: Any, codec: Codec) -> None:
        refuse_unsupported(model.config)
        self.network = Network(model)
        self.codec = codec
        if self.network.head is None:
            raise Refusal(f"{type(model).__name__} has no output head; load it with AutoModelForCausalLM.")
        self.on_layer: Callable[[float, int], None] | None = None
        self.kv_store: KVStore | None = None
        self.sample = codec.sample[:10]
        if self.cache_mode_for_hooks():
            raise Unpackable(HOOK_CAUSE)
        self.profile = profile_of(self.network, self.sample[-1])
        projected, plain_logits = self._plain_pass(self.sample)
        cap = getattr(self.network.config, "final_logit_softcapping", None)
        self.head = fit_head(self.network.head, cap, projected, plain_logits)
        self._require_same_logits_packed(self.sample, plain_logits[0, -1])
        self.network.measure_noise(codec.sample[: self.profile.window])

    def cache_mode_for_hooks(self) -> CacheMode | None:
        """Returns how to run the model instead if the user's own code makes a packed pass wrong now, or else None."""
        if not has_own_code(self.network.model):
            return None
        mode = choose_cache_mode(self.network, self.codec.sample[: window_of(self.network.config)])
        return mode if mode.as_generate else None

    def require_packable(self) -> None:
        """Refuses a model whose present hooks make a packed pass wrong."""
        if self.cache_mode_for_hooks():
            raise Refusal(f"{HOOK_CAUSE}, so it cannot be looked into; let the hook treat all tokens alike.")

    @property
    def noise(self) -> float:
        return self.network.noise

    def run(self, packing: Packing, attention: Attention, rows: Sequence[int]) -> Tensor:
        """Runs a packing with any attention, and returns the hidden states [rows, hidden] at `rows`."""
        return self.network.run(packing.ids, packing.positions, rows, self._in_each_layer(attention))

    def run_rows(
        self, ids: Sequence[int], positions: Sequence[int], rows: Sequence[int], attention: Attention
    ) -> Tensor:
        """Runs any tokens at any positions, and returns the hidden states [rows, hidden] at `rows`."""
        return self.network.run(ids, positions, rows, self._in_each_layer(attention))

    def run_packed(
        self,
        packings: Sequence[Packing],
        observers: Sequence[Observer] = (),
        known: Sequence[KVCache] = (),
        watched_layers: Container[int] = (),
    ) -> list[PassOutput]:
        """Runs all the packings in one pass. `known` has the keys and values from which each one starts.

        After each of `watched_layers`, it raises `JumpedError` if a token of a packing that was not scouted jumps.
        """
        attention = PackedAttention(packings, len(self.profile.layers), self.network.device, observers, known)
        unscouted = [packing for packing in packings if packing.anchors and not packing.anchors.scouted]

        def attend_and_watch(call: Call) -> Tensor:
            output = attention(call)
            if unscouted and call.index in watched_layers:
                _raise_if_jumped(attention.jumps(), unscouted)
            return output

        ids = [token for packing in packings for token in packing.ids]
        positions = [position for packing in packings for position in packing.positions]
        rows = [member.first_row + row for member in attention.members for row in member.packing.scored_rows]
        with _steering_hooks(attention.members):
            hidden = self.network.run(ids, positions, rows, self._in_each_layer(attend_and_watch))

        hidden_by_packing = hidden.split([len(packing.scored_rows) for packing in packings])
        jumps = attention.jumps()
        return [
            PassOutput(
                packing,
                packing_hidden,
                kept=attention.kept[packing],
                exact_start=attention.exact_starts.get(packing, []),
                jumps=jumps.get(packing, []),
            )
            for packing, packing_hidden in zip(packings, hidden_by_packing, strict=True)
        ]

    def kv_cache_of(self, ids: Ids) -> KVCache:
        """Computes the keys and values of a text that trunks start with."""
        packing = Packing(Tree(ids, prefix=len(ids), period=None, branches=()))
        attention = PackedAttention([packing], len(self.profile.layers), self.network.device)
        cache = []

        def attend_and_keep(call: Call) -> Tensor:
            cache.append(LayerKV(call.key.clone(), call.value.clone()))
            return attention(call)

        self.network.run(packing.ids, packing.positions, [0], self._in_each_layer(attend_and_keep))
        return cache

    def score(self, packing: Packing, hidden: Tensor) -> list[Score]:
        """Returns a score for each of a packing's branches and then for each shadow, given its pass's hidden states."""
        with self.network.running():
            return score_packing(self.head, packing, hidden, self.codec)

    def _in_each_layer(self, attention: Attention) -> Attend:
        """Returns a function for one pass, which hands each layer's call from transformers on to `attention`."""
        layers = iter(enumerate(self.profile.layers))

        def attend(_: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Any, settings: dict) -> Tensor:
            index, kind = next(layers)
            if self.on_layer:
                self.on_layer((index + 1) / len(self.profile.layers), query.shape[2])
            scale = settings.get("scaling") or query.shape[-1] ** -0.5
            softcap = settings.get("softcap")
            sinks = settings.get("s_aux")
            return attention(Call(index, kind, query[0], key[0], value[0], scale, softcap, sinks))

        return attend

    def _plain_pass(self, ids: Ids) -> tuple[Tensor, Tensor]:
        """Runs the model with attention of transformers' own, and returns its head's output and its logits.

        Both are [1, tokens, vocabulary].
        """
        network = self.network
        projected = []
        with (
            network.running(),
            network.using(_reference_attention(network)),
            network.head.register_forward_hook(lambda _, __, output: projected.append(output.clone())),
        ):
            logits = network.model(input_ids=network.tensor_of(ids), use_cache=False).logits
        return projected[0], logits

    def _require_same_logits_packed(self, ids: Ids, plain_logits: Tensor) -> None:
        """Raises `Unpackable` unless a packed pass gives `plain_logits` [vocabulary] after `ids`."""
        network = self.network
        fork = len(ids) - 2
        answers = ((ids[0],), (ids[1],))
        # The decoy lies between the trunk and the real branch, so anything that mixes rows by their order shows.
        decoy = Branch(n=0, fork=1, tail=ids[::-1], answers=answers, loop_end=1)
        real = Branch(n=1, fork=fork, tail=ids[fork:], answers=answers, loop_end=fork)
        with network.running():
            (output,) = self.run_packed([Packing(Tree(ids[:fork], prefix=1, period=None, branches=(decoy, real)))])
            packed = self.head.logits(output.hidden)[-1]
            expected = plain_logits.float().to(packed.device)
            misfit = float((packed - expected).norm() / expected.norm())
        # Written this way round, a misfit that is not a number fails too.
        if not misfit <= network.tolerance:
            name = network.model.config.model_type
            raise Unpackable(f"{name} gives other logits in a shared pass than in a plain one")


def _reference_attention(network: Network) -> str:
    """Returns the attention of transformers against which ours is checked.

    Eager attention is each family's own definition, but in 16 bits it rounds the products of queries and keys.
    SDPA does not round them, but knows no soft cap.
    """
    in_16_bits = network.dtype in (torch.bfloat16, torch.float16)
    has_soft_cap = getattr(network.config, "attn_logit_softcapping", None)
    if in_16_bits and network.model._supports_sdpa and not has_soft_cap:
        return "sdpa"
    return "eager"


def _steering_hooks(members: Sequence[Member]) -> ExitStack:
    """Puts on the hooks that steer the members' rows, until the returned stack is closed."""
    hooks = ExitStack()
    for member in members:
        for steering, rows in member.packing.steered_rows().items():
            hooks.enter_context(steering.acting_on([member.first_row + row for row in rows]))
    return hooks


def _raise_if_jumped(jumps: dict[Packing, list[Jump]], unscouted: Sequence[Packing]) -> None:
    """Stops the pass with the first jump of each of the `unscouted` packings, if any has one."""
    first_jumps = {packing: jumps[packing][0] for packing in unscouted if jumps[packing]}
    if first_jumps:
        raise JumpedError(first_jumps)
