"""One pass of the user's model over packings."""

from collections.abc import Callable, Container, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from persuadable.engine.model.call import Call, Observer
from persuadable.engine.model.cursor import Reader, choose_reader
from persuadable.engine.model.head import fit_head
from persuadable.engine.model.network import Network
from persuadable.engine.model.own_code import has_own_code
from persuadable.engine.model.profile import Unpackable, profile_of, refuse_unsupported, window_of
from persuadable.engine.packed.attention import Kept, Lead, PackedAttention
from persuadable.engine.packed.jumps import Jump
from persuadable.engine.packed.packing import Packing
from persuadable.engine.packed.remembered import Remembered
from persuadable.engine.packed.scoring import Score, score
from persuadable.engine.packed.stack import Member
from persuadable.engine.packed.tree import Branch, Ids, Tree
from persuadable.engine.text.codec import Codec
from persuadable.support.errors import Refusal

HOOK_CAUSE = "A hook in the model treats a token by its place in the call, as one on the last token does"


@dataclass(frozen=True)
class Passed:
    """A packing after its pass. `hidden` is [packing.scored_rows, hidden]."""

    packing: Packing
    hidden: Tensor
    kept: Kept
    lead: Lead
    jumps: list[Jump]


class JumpedError(Exception):
    """A pass was given up early, since tokens of these packings jump and they have not been scouted."""

    def __init__(self, jumps: dict[Packing, Jump]) -> None:
        self.jumps = jumps


def _steered(members: Sequence[Member]) -> ExitStack:
    hooks = ExitStack()
    for each in members:
        for steering, rows in each.packing.steered_rows().items():
            hooks.enter_context(steering.acting_on([each.first_row + row for row in rows]))
    return hooks


class Engine:
    """A model that has been profiled, and shown to give the same logits packed as plain.

    Attributes:
        on_layer: called with the share of a pass that is done, and the pass's number of rows.
        remembered: what earlier calls left: the turns of conversations, or a judge's preamble.
    """

    def __init__(self, model: Any, codec: Codec) -> None:
        refuse_unsupported(model.config)
        self.network, self.codec = Network(model), codec
        if self.network.head is None:
            raise Refusal(f"{type(model).__name__} has no output head; load it with AutoModelForCausalLM.")
        self.on_layer: Callable[[float, int], None] | None = None
        self.remembered: Remembered | None = None
        self.sample = codec.sample[:10]
        if self.hook_reader():
            raise Unpackable(HOOK_CAUSE)
        self.profile = profile_of(self.network, self.sample[-1])
        self._check_against_plain_pass(self.sample)
        self.network.measure_noise(codec.sample[: self.profile.window])

    def hook_reader(self) -> Reader | None:
        """How to run the model instead, if code of the user's own makes a packed pass wrong at present."""
        if not has_own_code(self.network.model):
            return None
        reader = choose_reader(self.network, self.codec.sample[: window_of(self.network.config)])
        return reader if reader.as_generate else None

    def require_packable(self) -> None:
        if self.hook_reader():
            raise Refusal(f"{HOOK_CAUSE}, so it cannot be looked into; let the hook treat all tokens alike.")

    @property
    def noise(self) -> float:
        return self.network.noise

    def run(self, packing: Packing, attention: Callable[[Call], Tensor], rows: Sequence[int]) -> Tensor:
        """Run the rows of `packing` with any attention. Returns [rows, hidden]."""
        return self.run_rows(packing.ids, packing.positions, rows, attention)

    def run_packed(
        self,
        packings: Sequence[Packing],
        observers: Sequence[Observer] = (),
        known: Sequence[Lead] = (),
        watched_layers: Container[int] = (),
    ) -> list[Passed]:
        """All the packings in one pass. `known` has the lead of each that starts from one.

        After each of `watched_layers`, it may raise `JumpedError`.
        """
        attention = PackedAttention(packings, len(self.profile.layers), self.network.device, observers, known)
        unscouted = [each for each in packings if each.anchors and not each.anchors.scouted]

        def attend(call: Call) -> Tensor:
            output = attention(call)
            if unscouted and call.index in watched_layers:
                found = attention.jumps()
                if first := {each: found[each][0] for each in unscouted if found[each]}:
                    raise JumpedError(first)
            return output

        with _steered(attention.members):
            hidden = self.run_rows(
                [token for packing in packings for token in packing.ids],
                [position for packing in packings for position in packing.positions],
                [each.first_row + row for each in attention.members for row in each.packing.scored_rows],
                attend,
            )
        states = hidden.split([len(packing.scored_rows) for packing in packings])
        jumps = attention.jumps()
        return [
            Passed(each, state, attention.kept[each], attention.leads.get(each, []), jumps.get(each, []))
            for each, state in zip(packings, states, strict=True)
        ]

    def lead_of(self, ids: Ids) -> Lead:
        """The keys and values of a text that trunks start with."""
        packing, lead = Packing(Tree(ids, len(ids), None, ())), []
        attention = PackedAttention([packing], len(self.profile.layers), self.network.device)

        def keep(call: Call) -> Tensor:
            lead.append((call.key.clone(), call.value.clone()))
            return attention(call)

        self.run(packing, keep, [0])
        return lead

    def score(self, packing: Packing, hidden: Tensor) -> list[Score]:
        with self.network.running():
            return score(self.head, packing, hidden, lambda: self.codec.terminator_ids)

    def run_rows(
        self, ids: Sequence[int], positions: Sequence[int], rows: Sequence[int], attention: Callable[[Call], Tensor]
    ) -> Tensor:
        """As `run`, for any tokens at any positions."""
        layers = iter(enumerate(self.profile.layers))

        def attend(_: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Any, settings: dict) -> Tensor:
            index, kind = next(layers)
            if self.on_layer:
                self.on_layer((index + 1) / len(self.profile.layers), len(ids))
            scale = settings.get("scaling") or query.shape[-1] ** -0.5
            softcap, sinks = settings.get("softcap"), settings.get("s_aux")
            return attention(Call(index, kind, query[0], key[0], value[0], scale, softcap, sinks))

        return self.network.run(ids, positions, rows, attend)

    def _check_against_plain_pass(self, sample: tuple[int, ...]) -> None:
        """A decoy branch lies between the trunk and the real one, so anything that mixes rows by order shows."""
        network, name = self.network, self.network.model.config.model_type
        projected = []
        with network.running(), network.using("eager"):
            with network.head.register_forward_hook(lambda _, __, output: projected.append(output.clone())):
                plain = network.model(input_ids=network.tensor_of(sample), use_cache=False).logits
            self.head = fit_head(
                network.head, getattr(network.config, "final_logit_softcapping", None), projected[0], plain
            )

        fork, answers = len(sample) - 2, ((sample[0],), (sample[1],))
        branches = (Branch(0, 1, sample[::-1], answers, 1), Branch(1, fork, sample[fork:], answers, fork))
        with network.running():
            (passed,) = self.run_packed([Packing(Tree(sample[:fork], 1, None, branches))])
            packed = self.head.logits(passed.hidden)[-1]
            expected = plain[0, -1].float().to(packed.device)
            misfit = float((packed - expected).norm() / expected.norm())
        if not misfit <= max(24 * torch.finfo(network.coarsest_dtype).eps, 1e-3):
            raise Unpackable(f"{name} gives other logits in a shared pass than in a plain one")
