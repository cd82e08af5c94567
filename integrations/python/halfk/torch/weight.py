"""A parameter that sends the products and convolutions that it takes part in to halfk, whoever calls them."""

import copy
import types
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch._C import DisableTorchFunctionSubclass
from torch.utils._pytree import tree_map_only

from . import kernels
from .kernels import FASTER_TYPES
from .store import Store

LEAST_WORTH_PACKING = 1024  # elements

NO_GRADIENTS = (
    "halfk.torch.optimize made this model for inference, and it computes no gradients. Call it under "
    "torch.no_grad(), or use the original model."
)
NO_CHECKPOINT = (
    "halfk.torch.optimize(inplace=True) freed this model's weights, so a checkpoint would not be whole. "
    "Save the model before optimizing it, or leave out inplace=True."
)


def is_worth_packing(tensor: Tensor) -> bool:
    return (
        tensor.is_cpu
        and tensor.layout == torch.strided
        and tensor.dtype in FASTER_TYPES
        and tensor.dim() in (2, 3, 4)
        and tensor.numel() >= LEAST_WORTH_PACKING
    )


class Weight(nn.Parameter):  # type: ignore[misc]
    """To any other function it is an ordinary parameter, which does not require gradients."""

    store: Store

    def __new__(cls, data: Tensor, requires_grad: bool = False, may_free: bool = False) -> "Weight":
        with torch.inference_mode(False):
            weight: Weight = Tensor._make_subclass(cls, data, False)
            weight._watch(may_free)
        return weight

    def _watch(self, may_free: bool) -> None:
        with DisableTorchFunctionSubclass():
            self.store = Store(self.detach(), may_free)
        self.store.on_replace = partial(_set_data_of, weakref.ref(self))

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_dynamo_compiling():  # compiled.py has taken the products
            if func not in METADATA:
                _keep_weights_in((args, tuple(kwargs.values())))
            with torch._C.DisableTorchFunction():
                return func(*args, **kwargs)
        product = PRODUCTS.get(func)
        if product and kernels.may_bypass_pytorch():
            try:
                return product(*args, **kwargs)
            except kernels.DECLINED:
                pass
        if handler := HANDLERS.get(func):
            return handler(func, *args, **kwargs)
        if len(types) > 1:  # another subclass has its turn
            args, kwargs = tree_map_only(Weight, lambda weight: weight.store.keep(), (args, kwargs))
            return func(*args, **kwargs)
        if func not in METADATA:
            return _natively(func, *args, **kwargs)
        with DisableTorchFunctionSubclass():
            return func(*args, **kwargs)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Weight":
        if not self.store.recall:
            twin = Weight(self.store.values.clone(), may_free=self.store.may_free)
        else:
            twin = Weight(self.store.borrow(), may_free=True)
        twin.store.is_rounded = self.store.is_rounded
        twin.__dict__.update(copy.deepcopy({k: v for k, v in self.__dict__.items() if k != "store"}, memo))
        return twin

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self.store.is_rounded:
            raise RuntimeError(NO_CHECKPOINT)
        return Weight, (self.store.values,)

    def __repr__(self) -> str:
        return f"halfk's weight, holding:\n{self.store.borrow()!r}"


def _set_data_of(reference: "weakref.ref[Weight]", values: Tensor) -> None:
    if (weight := reference()) is not None:
        with DisableTorchFunctionSubclass():
            weight.data = values


def _keep_weights_in(items: Any) -> None:
    for item in items:
        if type(item) is Weight:
            item.store.keep()
        elif type(item) in (list, tuple):
            _keep_weights_in(item)


def _store_for(x: Tensor, weight: Any, bias: Any, rank: int) -> Store:
    """Declines, unless halfk can compute the product."""
    if type(weight) is not Weight or type(x) not in PLAIN or (bias is not None and type(bias) not in PLAIN):
        raise ValueError
    values = weight.store.values
    if values.dtype != x.dtype or values.dim() != rank or x.dtype not in FASTER_TYPES:
        raise ValueError
    if torch.is_grad_enabled() and (x.requires_grad or (bias is not None and bias.requires_grad)):
        raise ValueError
    return weight.store


# ---- Products, with the signatures of PyTorch's ----


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return kernels.linear(_store_for(input, weight, bias, 2).matrix(True), input, bias)


def _matmul(input: Tensor, other: Tensor) -> Tensor:
    return kernels.linear(_store_for(input, other, None, 2).matrix(False), input)


def _addmm(input: Tensor, mat1: Tensor, mat2: Tensor) -> Tensor:
    if mat1.dim() != 2:
        raise ValueError
    return kernels.linear(_store_for(mat1, mat2, input, 2).matrix(False), mat1, input)


def _conv(
    axes: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    store = _store_for(input, weight, bias, axes + 2)
    if bias is not None and (type(bias) is not nn.Parameter or bias.dtype != input.dtype):
        raise ValueError  # the bias is packed too, so it must be one that stays
    window = kernels.window(axes, store.values.shape[2:], stride, padding, dilation)
    y = kernels.convolve(store.conv(window, groups, None, bias), input)
    return y if _is_channels_last(input) or _is_channels_last(store.values) else kernels.contiguous(y)


def _is_channels_last(x: Tensor) -> bool:
    return x.dim() == 4 and not x.is_contiguous() and x.is_contiguous(memory_format=torch.channels_last)


PLAIN = (Tensor, nn.Parameter)
PRODUCTS: dict[Any, Callable[..., Tensor]] = {
    F.linear: _linear,
    torch.matmul: _matmul,
    Tensor.matmul: _matmul,
    Tensor.__matmul__: _matmul,
    torch.addmm: _addmm,
    F.conv1d: partial(_conv, 1),
    F.conv2d: partial(_conv, 2),
}

# ---- The other functions that need care ----


def _natively(func: Any, *args: Any, **kwargs: Any) -> Any:
    _keep_weights_in((args, tuple(kwargs.values())))
    with DisableTorchFunctionSubclass():
        return func(*args, **kwargs)


def _view(func: Any, weight: Any, *args: Any, **kwargs: Any) -> Any:
    """A matrix's transpose and its pieces are weights too, which are packed once."""
    numbers = [n for arg in args for n in (arg if isinstance(arg, list | tuple) else [arg])]
    if type(weight) is not Weight or kwargs or any(type(n) is not int for n in numbers):
        return _natively(func, weight, *args, **kwargs)
    key = func, repr(args)
    views = weight.store.made(key)
    if views is None:
        with torch.inference_mode(False):
            views = _natively(func, weight, *args)
        pieces = views if isinstance(views, tuple) else (views,)
        if not kernels.may_bypass_pytorch() or not all(v.dim() == 2 and is_worth_packing(v) for v in pieces):
            return views
        views = tuple(map(Weight, views)) if isinstance(views, tuple) else Weight(views)
        weight.store.remember(key, views)
    return views


def _convert(func: Any, weight: Any, *args: Any, **kwargs: Any) -> Any:
    """One that changes nothing must not bring freed values back."""
    with DisableTorchFunctionSubclass():
        if type(weight) is not Weight or not weight.store.recall:
            return func(weight, *args, **kwargs)
        sample = weight.store.values[(slice(2),) * weight.dim()]
        if func(sample, *args, **kwargs) is sample:
            return weight
    return _natively(func, weight, *args, **kwargs)


def _get_data(_: Any, weight: Weight) -> Tensor:
    """Unlike PyTorch's `data`, it shares the version counter, so that writes to it are seen."""
    return weight.store.keep().detach()


def _set_data(func: Any, weight: Any, values: Tensor) -> None:
    if values is weight:
        return
    if type(weight) is not Weight:
        _natively(func, weight, values)
        return
    _keep_weights_in([values])
    old = weight.store
    with DisableTorchFunctionSubclass(), torch.inference_mode(False):
        func(weight, values.clone() if values.is_inference() else values)
        torch.autograd.graph.increment_version(old.values)
        weight._watch(may_free=False)
    weight.store.is_rounded = old.is_rounded


def _copy(func: Any, target: Any, source: Any, *args: Any, **kwargs: Any) -> Any:
    result = _natively(func, target, source, *args, **kwargs)
    if type(target) is Weight:
        target.store.is_rounded = type(source) is Weight and source.store.is_rounded
    return result


def _require_gradients(_: Any, weight: Weight, requires_grad: bool = True) -> Weight:
    if requires_grad:
        raise RuntimeError(NO_GRADIENTS)
    return weight


# PyTorch's own function, except that it does not come straight back here. The products inside it do.
multi_head_attention = types.FunctionType(
    F.multi_head_attention_forward.__code__,
    vars(F) | {"has_torch_function": lambda _: False},
    argdefs=F.multi_head_attention_forward.__defaults__,
)

HANDLERS: dict[Any, Callable[..., Any]] = {
    F.multi_head_attention_forward: lambda _, *args, **kwargs: multi_head_attention(*args, **kwargs),
    Tensor.data.__get__: _get_data,
    Tensor.data.__set__: _set_data,
    Tensor.copy_: _copy,
    Tensor.requires_grad_: _require_gradients,
    Tensor.requires_grad.__set__: _require_gradients,
    **dict.fromkeys([Tensor.T.__get__, Tensor.mT.__get__, Tensor.t, torch.t, Tensor.transpose], _view),
    **dict.fromkeys([Tensor.split, Tensor.chunk, Tensor.__getitem__], _view),
    **dict.fromkeys([Tensor.to, Tensor.cpu, Tensor.float, Tensor.half, Tensor.bfloat16], _convert),
}

_PROPERTIES = """shape dtype device ndim layout requires_grad grad grad_fn is_leaf is_cpu is_cuda is_meta
    is_nested is_sparse is_quantized is_mkldnn itemsize nbytes _version _base"""
_METHODS = """size dim numel nelement element_size is_floating_point is_complex is_inference get_device
    __len__ __hash__"""
METADATA = {
    *(getattr(Tensor, name).__get__ for name in _PROPERTIES.split()),
    *(getattr(Tensor, name) for name in _METHODS.split()),
    torch.is_floating_point,
    torch._has_compatible_shallow_copy_type,
}
