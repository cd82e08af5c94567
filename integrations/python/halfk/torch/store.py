"""A weight's values, and the packed forms that are made from them."""

import threading
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import kernels

LEAST_FILTER_TO_HALVE = 1 << 15  # elements; smaller filters take little room, and are often sensitive
MOST_FORMS_OF_A_FILTER = 8  # each change to its bias or its batch norm makes another

_packing = threading.Lock()  # one thread must not free what another is packing


class Store:
    """It watches the tensor's version counter, so a change to the values discards what was made from them.

    Freeing leaves one NaN in their place, and a way to recall them to about 16 bits.
    """

    def __init__(self, tensor: Tensor, may_free: bool = False) -> None:
        self.values = tensor  # a plain tensor
        self.may_free = may_free
        self.recall: Callable[[], Tensor] | None = None
        self.is_rounded = False
        self.on_replace: Callable[[Tensor], None] = lambda _: None
        self._version = tensor._version
        self._made: dict[Hashable, Any] = {}

    def made(self, key: Hashable) -> Any:
        """What remember() was given for this key, or None."""
        if self.values._version != self._version:
            self._version, self._made = self.values._version, {}
        return self._made.get(key)

    def remember(self, key: Hashable, thing: Any) -> Any:
        self._made[key] = thing
        return thing

    def borrow(self) -> Tensor:
        """The values, for a moment."""
        recall = self.recall
        return recall() if recall else self.values

    def keep(self) -> Tensor:
        """The values, for PyTorch to use from now on."""
        self.may_free = False
        if self.recall is not None:
            self._restore()
        return self.values

    def _restore(self) -> None:
        if torch.compiler.is_dynamo_compiling():
            torch._dynamo.graph_break()
        with torch.inference_mode(False):
            self._replace(self.borrow())
        self.recall = None

    def matrix(self, transposed: bool) -> kernels.Packed:
        """The packed B of a product, which is the weight or its transpose."""
        return self.made(transposed) or self._pack_matrix(transposed)

    def _pack_matrix(self, transposed: bool) -> kernels.Packed:
        with _packing:
            if packed := self.made(transposed):
                return packed
            values = self.borrow()
            packed = kernels.pack_linear(values.t() if transposed else values)
            if self.may_free:
                self._free(partial(_unpack, packed, values.shape, values.dtype, transposed))
            return self.remember(transposed, packed)

    def conv(
        self, window: kernels.Window, groups: int, scale: Tensor | None, bias: Tensor | None
    ) -> kernels.Packed:
        """The packed filter, with each output channel multiplied by its scale."""
        key = window, groups, _bytes_of(scale), _bytes_of(bias)
        packed = self.made(key)
        if packed is None:
            if len(self._made) >= MOST_FORMS_OF_A_FILTER:
                self._made = {}
            values = self.borrow()
            if scale is not None:
                values = values * scale.float().reshape(-1, *[1] * (values.dim() - 1))
            packed = self.remember(key, kernels.pack_conv(values, bias, window, groups))
        return packed

    def halve_filter(self) -> None:
        """A filter cannot be read back from its packed form, so its values stay, as scaled fp16."""
        values = self.values
        if self.may_free and values.dtype == torch.float32 and values.numel() >= LEAST_FILTER_TO_HALVE:
            peaks = values.abs().amax(tuple(range(1, values.dim())), keepdim=True)
            scales = torch.exp2((peaks.log2().ceil() - 15).clamp(-126, 113))
            self._free(partial(torch.mul, (values / scales).half(), scales))

    def _free(self, recall: Callable[[], Tensor]) -> None:
        self.may_free, self.is_rounded, self.recall = False, True, recall
        with torch.inference_mode(False):
            self._replace(self.values.new_full((), torch.nan).expand_as(self.values))

    def _replace(self, values: Tensor) -> None:
        self.values.data = values
        self.on_replace(values)


def _bytes_of(vector: Tensor | None) -> bytes | None:
    return None if vector is None else vector.detach().float().numpy().tobytes()


def _unpack(packed: kernels.Packed, shape: torch.Size, dtype: torch.dtype, transposed: bool) -> Tensor:
    b = kernels.linear(packed, torch.eye(shape[1 if transposed else 0], dtype=torch.float32, device="cpu"))
    return (b.t() if transposed else b).to(dtype, memory_format=torch.contiguous_format, copy=True)
