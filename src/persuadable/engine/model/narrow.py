"""Weights that stay in the 16 bits of their file, while the model computes in float32.

Widening is exact, so the model's numbers and its identity are those of float32, in half the memory.
Mixed and integer weights give that up for speed: they multiply in 16 bits or 8, and leave all else in float32.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils._pytree import tree_map_only

from persuadable.engine.compiled.integers import RoundedMatrix
from persuadable.engine.model.kernels import can_pack, onednn_linear, uses_onednn
from persuadable.engine.model.memory import mapped_files, release
from persuadable.support.errors import Refusal

# Few rows want a piece that stays in the processor's cache. Many rows repay a larger one.
_LEAST_AT_ONCE = 2**18  # weights
_MOST_AT_ONCE = 2**22
_AT_ONCE_PER_ROW = 2**12
# A token this far below the likeliest has too little probability for its rounding to matter.
_NEAR_THE_TOP = 4.0
_GET_DATA = Tensor.data.__get__  # type: ignore[attr-defined]
_SET_DATA = Tensor.data.__set__  # type: ignore[attr-defined]


class NarrowWeight(Tensor):
    """A matrix held in 16 bits. To the model it is float32, so no family's code rounds an activation to match it.

    Some adapters change their base model's weights as they load. A weight that is changed is held in float32 from
    then on, and multiplies like any other.
    """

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
        """Its numbers as they are held, in PyTorch's ordinary layout."""
        return self.held.to_dense()

    @property
    def is_overwritten(self) -> bool:
        return self.held.dtype == torch.float32

    def overwrite(self, values: Tensor) -> None:
        """Takes `values` as its numbers. If they are those that it has, it stays narrow."""
        if values.shape != self.shape:
            raise Refusal("This adapter changes the size of a weight; load the model yourself, and pass it in.")
        widened = values.stored.float() if isinstance(values, NarrowWeight) else values.detach().float()
        if not torch.equal(widened, self.stored.float()):
            self.held = widened.contiguous()
            self._drop_rounded_copy()

    def _drop_rounded_copy(self) -> None:
        """Frees whatever a subclass made from the old numbers."""

    def __deepcopy__(self, memo: dict[int, Any]) -> nn.Parameter:
        """Returns an ordinary float32 parameter, since a layer is copied in order to be changed."""
        return nn.Parameter(self.stored.to(torch.float32, copy=True), requires_grad=self.requires_grad)

    def widened_pieces(self) -> Iterator[Tensor]:
        """Yields all its numbers in order, in float32. A whole copy would spend most of its time on getting memory."""
        yield from (piece.float() for piece in self.stored.reshape(-1).split(_LEAST_AT_ONCE))

    def project(self, rows: Tensor) -> Tensor:
        """Multiplies [rows, width] by the weight, widened a piece at a time, and returns [rows, outputs]."""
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
        # `data` and `detach` give the weight itself, so that a write to them reaches it.
        if function is Tensor.detach or function == _GET_DATA:
            return args[0]
        if function == _SET_DATA and isinstance(args[0], NarrowWeight):
            return args[0].overwrite(args[1])
        if function is Tensor.__setitem__ and isinstance(args[0], NarrowWeight):
            changed = args[0].stored.float()
            changed[args[1]] = args[2]
            return args[0].overwrite(changed)
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        """Runs any other operation on a widened copy. If it changes that copy in place, the weight takes the result."""
        with torch.inference_mode(False):
            widened_args, widened_kwargs = tree_map_only(
                NarrowWeight, lambda weight: weight.stored.float(), (args, kwargs or {})
            )
        result = function(*widened_args, **widened_kwargs)
        if function._schema.is_mutable and result is widened_args[0] and isinstance(args[0], NarrowWeight):
            args[0].overwrite(result)
            return args[0]
        return result


class CoarseWeight(NarrowWeight):
    """A narrow weight that gives up exactness for speed: it rounds as it multiplies.

    Attributes:
        dtype_name: what `--dtype` calls it.
        rounds_like: the float dtype whose rounding is nearest to its own.
        understated: how many times too small its noise comes out, when two of its own runs are compared.
    """

    dtype_name: str
    rounds_like: torch.dtype
    understated = 1.0


class MixedWeight(CoarseWeight):
    """A weight that multiplies in bfloat16. Where oneDNN can do that, it is held in oneDNN's own layout."""

    dtype_name = "mixed"
    rounds_like = torch.bfloat16

    @staticmethod
    def _laid_out(stored: Tensor) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(stored, None) if can_pack() else stored

    def project(self, rows: Tensor) -> Tensor:
        product = onednn_linear if self.held.is_mkldnn else functional.linear
        return product(rows.bfloat16(), self.held).float()


class IntegerWeight(CoarseWeight):
    """A weight that multiplies in integers. For any other use it is read again from its file, one of `files`."""

    bits: int
    rounded: RoundedMatrix
    files: Sequence[range] = ()

    def __new__(cls, stored: Tensor) -> "IntegerWeight":
        weight: Any = super().__new__(cls, stored)
        weight.rounded = RoundedMatrix(stored, cls.bits)
        return weight

    def project(self, rows: Tensor) -> Tensor:
        return self.rounded.project(rows)

    def _drop_rounded_copy(self) -> None:
        vars(self).pop("rounded", None)
        # Its new numbers lie in no file, so their pages must never be released.
        self.files = ()

    def widened_pieces(self) -> Iterator[Tensor]:
        yield from super().widened_pieces()
        release(self.held, self.files)


class Int16Weight(IntegerWeight):
    dtype_name = "int16"
    bits = 16
    rounds_like = torch.float16
    understated = 6.0  # Both runs have the same rounded weights. Calibrated against float32, as docs/method.md says.


class Int8Weight(IntegerWeight):
    """A weight whose products are off by about 2%. That is enough for a judge's choice, and too rough for a gap."""

    dtype_name = "int8"
    bits = 8
    rounds_like = torch.bfloat16


COARSE: dict[str, type[CoarseWeight]] = {kind.dtype_name: kind for kind in (MixedWeight, Int16Weight, Int8Weight)}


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
    """Applies a linear layer whose weight is narrow: [..., width] → [..., outputs]."""
    if weight.is_overwritten:
        return functional.linear(inputs, weight.held, bias)
    outputs, width = weight.held.shape
    rows = inputs.reshape(-1, width).contiguous()
    result = weight.project(rows) if len(rows) else rows.new_empty(0, outputs)
    return (result if bias is None else result.add_(bias)).view(*inputs.shape[:-1], outputs)


def narrowable(model: nn.Module) -> dict[str, Tensor]:
    """Returns the weights that may stay narrow, by name. Tied ones come under each of their names."""
    layers = ((name, module) for name, module in model.named_modules() if isinstance(module, nn.Linear | nn.Embedding))
    return {f"{name}.weight": layer.weight for name, layer in layers}


def fill(skeleton: Any, loaded: Any, coarse: type[CoarseWeight] | None = None) -> Any:
    """Gives `skeleton`, a float32 model without weights, those of the same model `loaded` in 16 bits.

    The skeleton keeps the buffers that are computed at loading, since those of `loaded` have been rounded.
    """
    narrow_names = narrowable(skeleton)
    files = mapped_files()
    head_weight = getattr(loaded.get_output_embeddings(), "weight", None)

    def converted(name: str, module: nn.Module, parameter: Tensor) -> Tensor:
        data = parameter.detach()
        if name not in narrow_names:
            return nn.Parameter(_widened(data), requires_grad=False)
        if coarse and parameter is head_weight:
            return CoarseHead(data, coarse)
        if coarse and isinstance(module, nn.Linear):
            return _moved_to_coarse(parameter, coarse, files)
        return NarrowWeight(data)

    # Tied weights are converted once, and so stay tied.
    by_id: dict[int, Tensor] = {}
    for name, tensor in loaded.state_dict(keep_vars=True).items():
        path, _, own_name = name.rpartition(".")
        module = skeleton.get_submodule(path)
        if own_name in module._buffers:
            module._buffers[own_name] = _widened(tensor.detach())
            continue
        if id(tensor) not in by_id:
            by_id[id(tensor)] = converted(name, module, tensor)
        module._parameters[own_name] = by_id[id(tensor)]
    skeleton.generation_config = loaded.generation_config
    return skeleton.eval()


def _widened(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.is_floating_point() else tensor


def _moved_to_coarse(parameter: Tensor, coarse: type[CoarseWeight], files: Sequence[range]) -> CoarseWeight:
    """Returns a parameter as a coarse weight, and empties it, so that the model is never in memory twice."""
    data = parameter.detach()
    weight = coarse(data)
    if isinstance(weight, IntegerWeight):
        weight.files = files
    parameter.data = data.new_empty(0)
    release(data, files)
    return weight
