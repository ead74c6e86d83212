"""The matrix that a linear layer really applies, which with an adapter or quantisation is not its `weight`."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from persuadable.engine.model.narrow import NarrowWeight
from persuadable.engine.model.network import Network

_ROWS_AT_ONCE = 512
# Large enough that a bias does not drown the weights in bfloat16, and below the 6 from which int8 takes outliers apart.
_LENGTH = 4.0


def read_affine(
    network: Network, module: nn.Module, width: int, outputs: Sequence[int] | None = None
) -> tuple[Tensor, Tensor]:
    """Returns the float32 matrix [outputs, width] and bias [outputs] with `module(x) = x · matrixᵀ + bias`.

    Any layer but a plain one is given each unit vector in turn, so no library needs code of its own.
    """
    chosen = slice(None) if outputs is None else list(outputs)
    if isinstance(module, nn.Linear) and _is_plain(module):
        matrix = module.weight[chosen].float()
        return matrix, matrix.new_zeros(len(matrix)) if module.bias is None else module.bias[chosen].float()
    bias = network.apply(module, torch.zeros(1, width))[0, chosen].float()
    units = (_LENGTH * torch.eye(width)).split(_ROWS_AT_ONCE)
    images = torch.cat([network.apply(module, unit_vectors)[:, chosen].float() for unit_vectors in units])
    return ((images - bias) / _LENGTH).T, bias


def _is_plain(module: nn.Linear) -> bool:
    """Tells whether a linear layer applies its `weight` and nothing else."""
    if type(module) is not nn.Linear or module._forward_hooks or module._forward_pre_hooks:
        return False
    weight = module.weight
    return (type(weight) is nn.Parameter or isinstance(weight, NarrowWeight)) and not weight.is_meta
