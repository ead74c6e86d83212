"""The keys and values of whole trunks in one layer, built from the rows that were computed."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vector_norm

from persuadable.engine.model.rotary import Rotary, as_complex
from persuadable.engine.packed.jumps import STEADY_UP_TO
from persuadable.engine.packed.stack import Stack


class Workspace:
    """What every layer of a pass reuses. Fresh tensors of the trunk's size would cost as much as attention."""

    def __init__(self) -> None:
        self._buffers: dict[tuple[str, torch.device, torch.dtype], Tensor] = {}
        self._constants: dict[Hashable, Tensor] = {}
        self.masks: dict[Hashable, tuple[Tensor, Tensor]] = {}
        self.mask_bytes = 0

    def buffer(self, name: str, shape: Sequence[int], device: torch.device, dtype: torch.dtype) -> Tensor:
        """Returns an uninitialised tensor of this shape, in memory that is reused under `name`."""
        size = int(np.prod(shape))
        key = (name, device, dtype)
        if key not in self._buffers or len(self._buffers[key]) < size:
            self._buffers[key] = torch.empty(size, device=device, dtype=dtype)
        return self._buffers[key][:size].view(*shape)

    def constant(self, name: Hashable, device: torch.device, make: Callable[[], Any]) -> Tensor:
        """Returns a tensor that is the same in every layer, made once on each device."""
        if (name, device) not in self._constants:
            self._constants[name, device] = torch.as_tensor(make(), device=device)
        return self._constants[name, device]


class Trunks:
    """One layer's keys, or its values, for a stack. Keys come with the `rotary` that turned them.

    `computed` is [kv_heads, keys, dim], for the whole pass.

    Attributes:
        oddness: [members, sources, period], how far each token lies from the median, relative to that one's size.
    """

    def __init__(
        self, name: str, stack: Stack, workspace: Workspace, computed: Tensor, rotary: Rotary | None = None
    ) -> None:
        self.name = name
        self.stack = stack
        self.workspace = workspace
        self.computed = computed
        self.rotary = rotary if rotary and rotary.owner is not None else None
        self._sources: Tensor | None = None
        self.oddness: Tensor | None = None
        if stack.sketches:
            self._sources, self.oddness = self._steady_sources()

    def build(self, view: int, room: int) -> Tensor:
        """Returns the whole trunks of one view, as [kv_heads, members, room + keys, dim].

        A block writes its own keys into the room in front, so that one slice has all that it attends to.
        """
        stack = self.stack
        computed = self.computed
        members, keys = stack.layouts[view].positions.shape
        shape = len(computed), members, room + keys, computed.shape[-1]
        whole = self.workspace.buffer(self.name, shape, computed.device, computed.dtype)
        trunk = whole[:, :, room:]
        trunk[:, :, : stack.exact_length] = computed[:, self._constant("exact start", lambda: stack.exact_keys)]
        if self._sources is not None:
            self._interpolate(view, self._sources, trunk[:, :, stack.exact_length :])
            member, place, key = self._constant(("anchors", view), lambda: stack.anchors(view))
            trunk[:, member, place] = computed[:, key]
        return whole

    def _constant(self, name: Hashable, make: Callable[[], Any]) -> Tensor:
        return self.workspace.constant((self.stack, name), self.computed.device, make)

    def _phases(self, rotary: Rotary, name: Hashable, positions: np.ndarray) -> Tensor:
        return self._constant(
            (name, rotary), lambda: rotary.phases(torch.from_numpy(positions).to(self.computed.device))
        )

    def _steady_sources(self) -> tuple[Tensor, Tensor]:
        """Returns the unrotated computed units, float32 [kv_heads, members, sources, period × dim], and `oddness`.

        A copy that has turned into an attention sink is unlike all around it, and must not be spread over them. So an
        odd token gets the median of its own numbers and its four neighbours'. That leaves a steady drift as it is.
        With only two neighbours, odd anchors side by side would hide each other.
        """
        keys, positions = self.stack.sources
        sources = self.computed[:, self._constant("sources", lambda: keys)].float().contiguous()
        if self.rotary:
            as_complex(sources).mul_(self._phases(self.rotary, "undo", -positions))
        medians = _medians_of_five(sources)
        oddness = vector_norm(sources - medians, dim=(0, -1)) / vector_norm(medians, dim=(0, -1))
        return torch.where(oddness[..., None] > STEADY_UP_TO, medians, sources).flatten(3), oddness

    def _interpolate(self, view: int, sources: Tensor, into: Tensor) -> None:
        """Mixes the sources into every unit with one matrix product, and rotates those in place."""
        layout = self.stack.layouts[view]
        mix = self._constant(("mix", view), lambda: layout.mix)
        in_float32 = into.dtype == torch.float32
        mixed = into if in_float32 else self.workspace.buffer("mixed", into.shape, into.device, torch.float32)
        mixes = mix.expand(len(into), -1, -1, -1).flatten(0, 1)
        torch.bmm(mixes, sources.flatten(0, 1), out=mixed.view(*mixes.shape[:2], -1))
        if self.rotary:
            as_complex(mixed).mul_(self._phases(self.rotary, view, layout.positions[:, self.stack.exact_length :]))
        if not in_float32:
            into.copy_(mixed)


def _medians_of_five(sources: Tensor) -> Tensor:
    """Returns the median of each source and its four neighbours. The shape is [kv_heads, members, sources, ...].

    The first and the last source are repeated beyond the ends.
    """
    first = sources[:, :, :1]
    last = sources[:, :, -1:]
    count = sources.shape[2]
    padded = torch.cat([first, first, sources, last, last], 2)
    lower = torch.minimum(padded[:, :, :-1], padded[:, :, 1:])
    upper = torch.maximum(padded[:, :, :-1], padded[:, :, 1:])
    # The middle two of the four neighbours, in either order.
    middle = torch.maximum(lower[:, :, :count], lower[:, :, 3:])
    other_middle = torch.minimum(upper[:, :, :count], upper[:, :, 3:])
    return sources.clamp(torch.minimum(middle, other_middle), torch.maximum(middle, other_middle))
