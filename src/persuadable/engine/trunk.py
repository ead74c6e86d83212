"""The keys and values of a whole trunk in one layer, built from the rows that were computed."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from persuadable.engine.anchors import Sketch
from persuadable.engine.packing import View
from persuadable.engine.rotary import Rotary, as_complex, as_real


class Workspace:
    """Memory that every layer of a pass reuses. Fresh tensors of the trunk's size would cost as much as attention."""

    def __init__(self) -> None:
        self._buffers: dict[tuple[str, torch.device, torch.dtype], Tensor] = {}
        self.mask_bytes = 0

    def buffer(self, name: str, shape: Sequence[int], device: torch.device, dtype: torch.dtype) -> Tensor:
        size, key = int(np.prod(shape)), (name, device, dtype)
        if key not in self._buffers or len(self._buffers[key]) < size:
            self._buffers[key] = torch.empty(size, device=device, dtype=dtype)
        return self._buffers[key][:size].view(*shape)


class Trunk:
    """One view's trunk. `room` keys are left free ahead of it, for a block to put its own: one slice then has all."""

    def __init__(self, view: View, lead: int, computed_rows: int, workspace: Workspace) -> None:
        self.view, self.lead, self.computed_rows, self.workspace = view, lead, computed_rows, workspace
        self.room = max(block.own.stop - block.own.start for block in view.branch_blocks)
        self.masks: dict[Hashable, tuple[Tensor, Tensor]] = {}
        self._constants: dict[Hashable, Tensor] = {}

    def constant(self, name: Hashable, device: torch.device, make: Callable[[], Any]) -> Tensor:
        """A tensor that is the same in every layer, made once on each device."""
        if (name, device) not in self._constants:
            self._constants[name, device] = torch.as_tensor(make(), device=device)
        return self._constants[name, device]

    def build(self, name: str, computed: Tensor, rotary: Rotary | None = None) -> Tensor:
        """[kv_heads, rows, dim] → [kv_heads, room + keys, dim]. Keys come with the `rotary` that turned them."""
        shape = (len(computed), self.room + len(self.view.positions), computed.shape[-1])
        whole = self.workspace.buffer(name, shape, computed.device, computed.dtype)
        whole[:, self.room : self.room + self.lead] = computed[:, : self.lead]
        if self.view.sketch:
            self._interpolate(self.view.sketch, computed, whole[:, self.room + self.lead :], rotary)
        return whole

    def _interpolate(self, sketch: Sketch, computed: Tensor, into: Tensor, rotary: Rotary | None) -> None:
        """Undo the anchors' rotation, mix them into every unit with one matrix product, and rotate those in place."""
        device = into.device

        def phases(turning: Rotary, name: str, positions: np.ndarray) -> Tensor:
            return self.constant(
                (name, turning), device, lambda: turning.phases(torch.from_numpy(positions).to(device))
            )

        sources = computed[:, sketch.lead - sketch.period : self.computed_rows].float().contiguous()
        if rotary:
            sources = as_real(as_complex(sources) * phases(rotary, "sources", sketch.source_positions).conj())
        mix = self.constant("mix", device, lambda: sketch.mix).expand(len(into), -1, -1)
        in_float32 = into.dtype == torch.float32
        mixed = into if in_float32 else self.workspace.buffer("mixed", into.shape, device, torch.float32)
        torch.bmm(mix, sources.view(len(into), mix.shape[2], -1), out=mixed.view(*mix.shape[:2], -1))
        if rotary:
            as_complex(mixed).mul_(phases(rotary, "units", sketch.positions))
        if not in_float32:
            into.copy_(mixed)
