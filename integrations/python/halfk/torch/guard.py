"""Notices any change to what a plan was made from. It runs at every call, so its loops are all in C."""

from collections.abc import Iterable
from operator import attrgetter, getitem, is_
from typing import Any

import torch
from torch import Tensor, nn

from .purity import State
from .weight import Weight

MOST_BYTES_TO_COMPARE = 1 << 16

_version, _requires_grad = attrgetter("_version"), attrgetter("requires_grad")


def _is_small(tensor: Tensor) -> bool:
    return bool(tensor.nbytes <= MOST_BYTES_TO_COMPARE and tensor.is_contiguous())


def _values(container: list[Any] | dict[Any, Any]) -> Iterable[Any]:
    return container.values() if isinstance(container, dict) else container


class Guard:
    def __init__(self, modules: list[nn.Module], state: State) -> None:
        self.containers: list[Any] = [*map(vars, modules), *state.containers.values()]
        self.containers += [x for m in modules for x in (m._modules, m._parameters, m._buffers)]
        self.old_containers = [container.copy() for container in self.containers]
        self.hooks = [hooks for m in modules[1:] for hooks in (m._forward_hooks, m._forward_pre_hooks)]
        variables = state.variables.values()
        self.scopes, self.names = [scope for scope, _ in variables], [name for _, name in variables]
        self.old_variables = list(map(getitem, self.scopes, self.names))
        self.watch([])

    def watch(self, tensors: list[Tensor]) -> None:
        """A write through `data` leaves no mark on an ordinary tensor, so small ones are compared whole."""
        self.ordinary = [t for t in tensors if type(t) is not Weight]
        small = filter(_is_small, self.ordinary)
        self.memories = [memoryview(t.detach().view(-1).view(torch.uint8).numpy()) for t in small]
        self.versioned = [t.store.values for t in tensors if type(t) is Weight]
        self.versioned += [t for t in self.ordinary if not _is_small(t)]
        self.old_tensors = self._tensors()

    def _tensors(self) -> tuple[list[int], list[int], bytes]:
        addresses = list(map(Tensor.data_ptr, self.ordinary))
        return addresses, list(map(_version, self.versioned)), b"".join(self.memories)

    def undo_writes(self) -> bool:
        """Takes back what a recording wrote in lists and dicts, and says whether there was any."""
        found = False
        for container, old in zip(self.containers, self.old_containers, strict=True):
            if len(container) != len(old) or not all(map(is_, _values(container), _values(old))):
                found = True
                container.clear()
                (container.update if isinstance(container, dict) else container.extend)(old)
        return found

    def holds(self) -> bool:
        try:
            return (
                self.containers == self.old_containers
                and not any(self.hooks)
                and self._tensors() == self.old_tensors
                and all(map(is_, map(getitem, self.scopes, self.names), self.old_variables))
                and not (torch.is_grad_enabled() and any(map(_requires_grad, self.ordinary)))
            )
        except (RuntimeError, ValueError, KeyError):  # a new array has been compared, or a name has gone
            return False
