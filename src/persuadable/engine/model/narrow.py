"""Weights that stay in the 16 bits of their file, while the model computes in float32.

Widening is exact, so the model's numbers and its identity are those of float32, in half the memory.
Mixed and int16 weights give that up for speed: they multiply in 16 bits, and leave all else in float32.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils._pytree import tree_map_only

from persuadable.engine.model.int16 import RoundedMatrix
from persuadable.engine.model.kernels import can_pack, onednn_linear, uses_onednn
from persuadable.engine.model.memory import mapped_files, release

# Few rows want a piece that stays in the processor's cache. Many rows repay a larger one.
_LEAST_AT_ONCE, _MOST_AT_ONCE, _AT_ONCE_PER_ROW = 2**18, 2**22, 2**12  # weights
# A token this far below the likeliest has too little probability for its rounding to matter.
_NEAR_THE_TOP = 4.0


class NarrowWeight(Tensor):
    """To the model it is a float32 matrix, so no family's code can round an activation to match it."""

    held: Tensor

    def __new__(cls, stored: Tensor) -> "NarrowWeight":
        weight = Tensor._make_wrapper_subclass(cls, stored.shape, dtype=torch.float32, device=stored.device)
        weight.held = cls._laid_out(stored)
        return weight

    @staticmethod
    def _laid_out(stored: Tensor) -> Tensor:
        return stored

    @property
    def stored(self) -> Tensor:
        return self.held.to_dense()

    def widened_pieces(self) -> Iterator[Tensor]:
        """All its numbers in order. A whole copy would spend most of its time on getting memory."""
        yield from (piece.float() for piece in self.stored.reshape(-1).split(_LEAST_AT_ONCE))

    def project(self, rows: Tensor) -> Tensor:
        """[rows, width] → [rows, outputs], widening one piece of the weight at a time."""
        outputs, width = self.held.shape
        result = rows.new_empty(len(rows), outputs)
        step = max(min(max(len(rows) * _AT_ONCE_PER_ROW, _LEAST_AT_ONCE), _MOST_AT_ONCE) // width, 1)
        room = rows.new_empty(min(step, outputs), width)
        product = onednn_linear if uses_onednn(rows) else functional.linear
        for start in range(0, outputs, step):
            piece = self.held[start : start + step]
            result[:, start : start + step] = product(rows, room[: len(piece)].copy_(piece))
        return result

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is functional.linear and isinstance(args[1], NarrowWeight):
            return _linear(*args, **kwargs or {})
        if function is functional.embedding:
            return function(args[0], args[1].stored, *args[2:], **kwargs or {}).float()
        if function is Tensor.__getitem__:
            return args[0].stored[args[1]].float()
        if function is Tensor.detach:
            return args[0]
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        """Any other use gets a widened copy."""
        with torch.inference_mode(False):
            args, kwargs = tree_map_only(NarrowWeight, lambda each: each.stored.float(), (args, kwargs or {}))
        return function(*args, **kwargs)


class CoarseWeight(NarrowWeight):
    """It rounds as it multiplies.

    Attributes:
        dtype_name: what `--dtype` calls it.
        rounds_like: the float dtype whose rounding is nearest to its own.
        understated: how many times too small its noise comes out, when two of its own runs are compared.
    """

    dtype_name: str
    rounds_like: torch.dtype
    understated = 1.0


class MixedWeight(CoarseWeight):
    """It multiplies in bfloat16. Where oneDNN can do that, it is held in oneDNN's own layout."""

    dtype_name, rounds_like = "mixed", torch.bfloat16

    @staticmethod
    def _laid_out(stored: Tensor) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(stored, None) if can_pack() else stored

    def project(self, rows: Tensor) -> Tensor:
        product = onednn_linear if self.held.is_mkldnn else functional.linear
        return product(rows.bfloat16(), self.held).float()


class Int16Weight(CoarseWeight):
    """It multiplies in 16-bit integers. For any other use the weight is read again from its file, one of `files`."""

    dtype_name, rounds_like = "int16", torch.float16
    understated = 6.0  # Both runs have the same rounded weights. Calibrated against float32, as docs/method.md says.
    rounded: RoundedMatrix
    files: Sequence[range] = ()

    def __new__(cls, stored: Tensor) -> "Int16Weight":
        weight: Any = super().__new__(cls, stored)
        weight.rounded = RoundedMatrix(stored)
        return weight

    def project(self, rows: Tensor) -> Tensor:
        return self.rounded.project(rows)

    def widened_pieces(self) -> Iterator[Tensor]:
        yield from super().widened_pieces()
        release(self.held, self.files)


COARSE: dict[str, type[CoarseWeight]] = {each.dtype_name: each for each in (MixedWeight, Int16Weight)}


class CoarseHead(NarrowWeight):
    """The output head. A logit of 20 in bfloat16 is a multiple of 1/8, so those that matter are computed again.

    Attributes:
        wanted: tokens that matter, besides the likeliest.
    """

    rough: CoarseWeight
    wanted: Sequence[int] = ()

    def __new__(cls, stored: Tensor, kind: type[CoarseWeight]) -> "CoarseHead":
        weight: Any = super().__new__(cls, stored)
        weight.rough = kind(stored)
        return weight

    def project(self, rows: Tensor) -> Tensor:
        logits = self.rough.project(rows)
        matters = (logits > logits.amax(-1, keepdim=True) - _NEAR_THE_TOP).any(0)
        matters[list(self.wanted)] = True
        tokens = matters.nonzero()[:, 0]
        return logits.index_copy_(1, tokens, functional.linear(rows, self.held[tokens].float()))


def _linear(inputs: Tensor, weight: NarrowWeight, bias: Tensor | None = None) -> Tensor:
    """[..., width] → [..., outputs]"""
    outputs, width = weight.held.shape
    rows = inputs.reshape(-1, width).contiguous()
    result = weight.project(rows) if len(rows) else rows.new_empty(0, outputs)
    return (result if bias is None else result.add_(bias)).view(*inputs.shape[:-1], outputs)


def narrowable(model: nn.Module) -> dict[str, Tensor]:
    """The weights that may stay narrow, by name. Tied ones come under each of their names."""
    layers = ((name, each) for name, each in model.named_modules() if isinstance(each, nn.Linear | nn.Embedding))
    return {f"{name}.weight": layer.weight for name, layer in layers}


def fill(skeleton: Any, loaded: Any, coarse: type[CoarseWeight] | None = None) -> Any:
    """`skeleton`, a float32 model without weights, with those of the same model `loaded` in 16 bits.

    Its buffers are its own, since those that are computed at loading would have been rounded.
    """
    narrow, made = narrowable(skeleton), dict[int, Tensor]()
    files = mapped_files()
    head_weight = getattr(loaded.get_output_embeddings(), "weight", None)
    for name, tensor in loaded.state_dict(keep_vars=True).items():
        path, _, own_name = name.rpartition(".")
        module, data = skeleton.get_submodule(path), tensor.detach()
        wide = data if name in narrow or not data.is_floating_point() else data.float()
        if own_name in module._buffers:
            module._buffers[own_name] = wide
            continue
        if id(tensor) in made:
            pass
        elif name not in narrow:
            made[id(tensor)] = nn.Parameter(wide, requires_grad=False)
        elif coarse and tensor is head_weight:
            made[id(tensor)] = CoarseHead(data, coarse)
        elif coarse and isinstance(module, nn.Linear):
            made[id(tensor)] = weight = coarse(data)
            if isinstance(weight, Int16Weight):
                weight.files = files
            # Otherwise the model would be in memory twice until it is loaded.
            tensor.data = data.new_empty(0)
            release(data, files)
        else:
            made[id(tensor)] = NarrowWeight(data)
        module._parameters[own_name] = made[id(tensor)]
    skeleton.generation_config = loaded.generation_config
    return skeleton.eval()
