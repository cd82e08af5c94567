"""Custom operators, which torch.compile puts in its graphs for a weight's products and for attention."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from . import kernels
from .attention import attend
from .weight import PRODUCTS, Weight, multi_head_attention

_library = torch.library.Library("halfk", "DEF")


def _define(schema: str, run: Any, on_meta: Any) -> None:
    name = _library.define(schema)
    _library.impl(name, run, "CPU")
    _library.impl(name, on_meta, "Meta")


def _on_halfk(function: Any, weight: Tensor, *args: Any) -> Tensor:
    """A graph runs with __torch_function__ off, and may give the weight to other operators too."""
    if type(weight) is Weight:
        weight.store.may_free = False
        try:
            return PRODUCTS[function](*args)
        except kernels.DECLINED:
            args = tuple(weight.store.borrow() if arg is weight else arg for arg in args)
    return function(*args)


def _product(x: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool) -> Tensor:
    if transposed:
        return _on_halfk(F.linear, weight, x, weight, bias).contiguous()
    return _on_halfk(torch.addmm, weight, bias, x, weight).contiguous()


def _product_on_meta(x: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool) -> Tensor:
    return (F.linear(x, weight, bias) if transposed else torch.addmm(bias, x, weight)).contiguous()


def _conv(x: Tensor, weight: Tensor, *args: Any) -> Tensor:
    return _on_halfk(F.conv2d, weight, x, weight, *args).contiguous(memory_format=torch.channels_last)


def _conv_on_meta(*args: Any) -> Tensor:
    return F.conv2d(*args).contiguous(memory_format=torch.channels_last)


def _attention(q: Tensor, k: Tensor, v: Tensor, mask: Any, causal: bool, scale: Any, grouped: bool) -> Tensor:
    y, promised = attend(q, k, v, mask, 0.0, causal, scale=scale, enable_gqa=grouped), torch.empty_like(q)
    return y if y.stride() == promised.stride() else promised.copy_(y)


_define(
    "product(Tensor x, Tensor weight, Tensor? bias, bool transposed) -> Tensor", _product, _product_on_meta
)
_define(
    "conv2d(Tensor x, Tensor weight, Tensor? bias, int[2] stride, int[2] padding, int[2] dilation,"
    " int groups) -> Tensor",
    _conv,
    _conv_on_meta,
)
_define(
    "attention(Tensor q, Tensor k, Tensor v, Tensor? mask, bool causal, float? scale,"
    " bool grouped) -> Tensor",
    _attention,
    lambda q, *_: torch.empty_like(q),
)


# ---- Tracing: each has the signature of PyTorch's function, and gives None to leave a call to it ----


def _may_take(x: Tensor, weight: Tensor | None = None) -> bool:
    is_ordinary = (
        type(x) is Tensor and x.is_cpu and not x.requires_grad and not torch.is_autocast_enabled("cpu")
    )
    return is_ordinary and (weight is None or isinstance(weight, Weight))


def _trace_linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    return torch.ops.halfk.product(input, weight, bias, True) if _may_take(input, weight) else None


def _trace_addmm(input: Tensor, mat1: Tensor, mat2: Tensor, **others: Any) -> Tensor | None:
    return torch.ops.halfk.product(mat1, mat2, input, False) if _may_take(mat1, mat2) and not others else None


def _trace_conv(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor | None:
    if not _may_take(input, weight) or input.dim() != 4 or isinstance(padding, str):
        return None
    y = torch.ops.halfk.conv2d(input, weight, bias, stride, padding, dilation, groups)
    return y.contiguous() if input.is_contiguous() else y


def _trace_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor | None:
    if not _may_take(query) or dropout_p != 0 or not query.dim() == key.dim() == value.dim() == 4:
        return None
    if query.shape[0] != key.shape[0] or query.shape[1] < key.shape[1] or query.shape[3] != value.shape[3]:
        return None  # the result's shape would not be the query's
    return torch.ops.halfk.attention(query, key, value, attn_mask, is_causal, scale, enable_gqa)


TRACERS: dict[Any, Any] = {
    F.linear: _trace_linear,
    torch.addmm: _trace_addmm,
    F.conv2d: _trace_conv,
    F.scaled_dot_product_attention: _trace_attention,
}


class CustomOperators(TorchFunctionMode):  # type: ignore[misc]
    """torch.compile traces through a mode, so it costs nothing at run time."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is F.multi_head_attention_forward:
            with CustomOperators():
                return multi_head_attention(*args, **kwargs)
        if func is Tensor.unflatten:  # PyTorch 2.10 cannot trace this method under a mode
            return torch.unflatten(*args, **kwargs)
        if func in TRACERS:
            with torch._C.DisableTorchFunctionSubclass():
                result = TRACERS[func](*args, **kwargs)
            if result is not None:
                return result
        return func(*args, **kwargs)
