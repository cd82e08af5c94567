"""Notices any change to what a plan was made from. It runs at every call, so its loops are all in C."""

from operator import attrgetter, getitem, is_

import torch
from torch import Tensor, nn

from .purity import Global
from .weight import Weight

WATCHED_DICTS = ("_modules", "_parameters", "_buffers", "_forward_hooks", "_forward_pre_hooks")
MOST_BYTES_TO_COMPARE = 1 << 16

_version, _requires_grad = attrgetter("_version"), attrgetter("requires_grad")


class Guard:
    def __init__(self, modules: list[nn.Module], variables: list[Global]) -> None:
        self.attributes = [vars(module) for module in modules]
        self.old_attributes = [
            {k: v.copy() if k in WATCHED_DICTS or type(v) is list else v for k, v in attributes.items()}
            for attributes in self.attributes
        ]
        self.scopes, self.names = [scope for scope, _ in variables], [name for _, name in variables]
        self.old_globals = list(map(getitem, self.scopes, self.names))
        self.watch([])

    def watch(self, tensors: list[Tensor]) -> None:
        """A write through `data` leaves no mark on an ordinary tensor, so the small ones are compared whole."""
        self.ordinary = [t for t in tensors if type(t) is not Weight]
        small = [t for t in self.ordinary if t.nbytes <= MOST_BYTES_TO_COMPARE and t.is_contiguous()]
        self.memories = [memoryview(t.detach().view(-1).view(torch.uint8).numpy()) for t in small]
        self.versioned = [t.store.values for t in tensors if type(t) is Weight]
        self.versioned += [t for t in self.ordinary if id(t) not in set(map(id, small))]
        self.old_tensors = self._tensors()

    def _tensors(self) -> tuple[list[int], list[int], bytes]:
        addresses = list(map(Tensor.data_ptr, self.ordinary))
        return addresses, list(map(_version, self.versioned)), b"".join(self.memories)

    def holds(self) -> bool:
        try:
            return (
                self.attributes == self.old_attributes
                and self._tensors() == self.old_tensors
                and all(map(is_, map(getitem, self.scopes, self.names), self.old_globals))
                and not (torch.is_grad_enabled() and any(map(_requires_grad, self.ordinary)))
            )
        except (RuntimeError, ValueError, KeyError):  # a new array has been compared, or a name has gone
            return False
