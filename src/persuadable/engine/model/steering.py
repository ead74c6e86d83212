"""Changing the residual stream of chosen rows, with a user's vectors or functions."""

import hashlib
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from persuadable.support.errors import Refusal
from persuadable.support.user_functions import describe

_TRIED_SIZES = (0.1, 1.0, 10.0, 100.0)


class Steering:
    """Changes to the residual stream.

    `changes` has, by the number of layers behind the stream, a vector to add or a function of the stream.
    The input of `readers[i]` is the stream after i layers, and has `width` numbers.

    Attributes:
        key: a hash of what the changes make of some seeded streams. It tells vectors apart, but not all functions.
    """

    def __init__(self, changes: Any, readers: Sequence[nn.Module], width: int) -> None:
        try:
            by_index = {operator.index(index): change for index, change in changes.items()}
        except (AttributeError, TypeError):
            by_index = {}
        if not by_index or not all(0 <= index < len(readers) for index in by_index):
            raise Refusal(f"steer takes a dict from layers, 0 to {len(readers) - 1}, to vectors or functions.")
        self._readers = readers
        self._width = width
        self._changes: Mapping[int, Callable[[Tensor], Any]] = {
            index: change if callable(change) else self._checked(index, change).add
            for index, change in sorted(by_index.items())
        }
        self.layers = list(self._changes)
        self.has_function = any(map(callable, by_index.values()))
        # Random numbers and sums of two are the same on every machine.
        noise = torch.rand(width, generator=torch.Generator().manual_seed(0)) - 0.5
        streams = [noise * size for size in _TRIED_SIZES]
        if not self.has_function:
            streams.append(torch.zeros(width))
        tried = torch.stack(streams)
        self.key = hashlib.sha256(b"".join(self._changed(i, tried).numpy().tobytes() for i in self.layers)).hexdigest()

    @contextmanager
    def acting_on(self, rows: Sequence[int]) -> Iterator[None]:
        """Changes the stream at these rows in every pass meanwhile."""

        def change(index: int, _: nn.Module, given: tuple[Tensor, ...]) -> None:
            stream = given[0][0]
            stream[rows] = self._changed(index, stream[rows]).to(stream)

        with ExitStack() as hooks:
            for index in self.layers:
                hooks.enter_context(self._readers[index].register_forward_pre_hook(partial(change, index)))
            yield

    def _changed(self, index: int, streams: Tensor) -> Tensor:
        """Returns the changed streams [rows, width]. A function gets one row at a time, so it cannot mix prompts."""
        try:
            changed = [self._changes[index](stream.clone()) for stream in streams.cpu().float()]
        except Exception as error:
            raise Refusal(f"The function that steers layer {index} raised {describe(error)}") from error
        return torch.stack([self._checked(index, stream) for stream in changed])

    def _checked(self, index: int, given: Any) -> Tensor:
        """Returns what the user gave as a float32 vector, and refuses all but finite numbers of the right width."""
        try:
            vector = torch.as_tensor(given).detach().to("cpu", torch.float32, copy=True)
        except (TypeError, ValueError, RuntimeError):
            vector = torch.zeros(0)
        if vector.shape != (self._width,) or not vector.isfinite().all():
            raise Refusal(
                f"To steer layer {index}, give {self._width} finite numbers, or a function that returns them."
            )
        return vector
