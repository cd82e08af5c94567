"""The extension's functions, on tensors."""

import ctypes
import functools
import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, get_num_threads
from torch._C import _from_dlpack, _to_dlpack

from .. import _halfk

Packed = Any
Activation = tuple[int, float, float]
Window = tuple[int, ...]

# What these functions raise for operands that they do not take. PyTorch then computes, or says what is wrong.
DECLINED = (ValueError, TypeError, RuntimeError, BufferError)


def share_threads() -> None:
    """Runs halfk on the OpenMP runtime that PyTorch is linked to, since a second pool would fight it."""
    linked = ctypes.CDLL(torch._C.__file__)
    if hasattr(linked, "GOMP_parallel"):
        functions = linked.GOMP_parallel, linked.omp_get_thread_num
        _halfk.share_openmp(*(ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions))


def _faster_types() -> frozenset[torch.dtype]:
    if _halfk.isa() == "scalar":
        return frozenset()
    if sys.platform == "darwin" or not _halfk.normwise_gains():  # Apple's BLAS has a matrix unit
        return FLOATS - {torch.float32}
    return FLOATS - {torch.bfloat16} if _halfk.isa() == "amx" else FLOATS  # AMX multiplies bf16 itself


FLOATS = frozenset({torch.float32, torch.float16, torch.bfloat16})
FASTER_TYPES = _faster_types()  # those for which halfk beats PyTorch on this CPU


def may_bypass_pytorch() -> bool:
    """False while something needs to see or change each operator, as autocast, a tracer or vmap does."""
    return not (
        torch.is_autocast_enabled("cpu")
        or torch._C._is_tracing()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
    )


def _lend(x: Tensor | None) -> Any:
    if x is None:
        return None
    return _to_dlpack(x.resolve_neg() if x.is_neg() else x)


def pack_linear(b: Tensor) -> Packed:
    return _halfk.pack_linear(_lend(b))


def linear(
    packed: Packed,
    x: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    activation: Activation | None = None,
    gate: Tensor | None = None,
) -> Tensor:
    return _from_dlpack(
        _halfk.linear(
            packed, _lend(x), _lend(bias), _lend(residual), activation, _lend(gate), get_num_threads()
        )
    )


def bmm(a: Tensor, b: Tensor) -> Tensor:
    return _from_dlpack(_halfk.bmm(_lend(a), _lend(b), get_num_threads()))


@functools.lru_cache(maxsize=1024)
def _window(
    axes: int,
    size: int | Sequence[int],
    stride: int | Sequence[int],
    padding: int | Sequence[int] | str,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
) -> Window:
    """From PyTorch's arguments for one or two axes."""

    def height_and_width(given: int | Sequence[int], if_absent: int) -> list[int]:
        each = [given] if isinstance(given, int) else list(given)
        if len(each) not in (1, axes):
            raise ValueError("a window's argument does not have one number for each axis")
        return [if_absent] * (2 - axes) + each * (axes // len(each))

    sizes, strides, dilations = (height_and_width(given, 1) for given in (size, stride, dilation))
    if padding == "same" and strides == [1, 1]:
        totals = [(taps - 1) * step for taps, step in zip(sizes, dilations, strict=True)]
        pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    elif isinstance(padding, str) and padding != "valid":
        raise ValueError("that padding does not suit the window")
    else:
        pads = height_and_width(0 if isinstance(padding, str) else padding, 0) * 2
    return (*sizes, *strides, *dilations, *pads, ceil_mode)


def window(*args: Any) -> Window:
    """As _window(), which is too slow to run at each call, and cannot remember a list."""
    return _window(*[tuple(arg) if type(arg) is list else arg for arg in args])


def pack_conv(weight: Tensor, bias: Tensor | None, window: Window, groups: int) -> Packed:
    return _halfk.pack_conv(_lend(weight), _lend(bias), window, groups)


def convolve(
    packed: Packed, x: Tensor, residual: Tensor | None = None, activation: Activation | None = None
) -> Tensor:
    """The result has its channels innermost."""
    return _from_dlpack(_halfk.convolve(packed, _lend(x), _lend(residual), activation, get_num_threads()))


def pool(x: Tensor, window: Window | None, is_max: bool, counts_padding: bool = False) -> Tensor:
    return _from_dlpack(_halfk.pool(_lend(x), window, is_max, counts_padding, get_num_threads()))


def attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool, scale: float | None, grouped: bool
) -> Tensor:
    operands = _lend(q), _lend(k), _lend(v), _lend(mask)
    return _from_dlpack(_halfk.attention(*operands, causal, scale, grouped, get_num_threads()))


def norm(x: Tensor, gain: Tensor | None, bias: Tensor | None, epsilon: float, is_rms: bool) -> Tensor:
    return _from_dlpack(_halfk.norm(_lend(x), _lend(gain), _lend(bias), epsilon, is_rms, get_num_threads()))


def elementwise(operation: int, a: Tensor, b: Tensor | None, activation: Activation | None) -> Tensor:
    return _from_dlpack(_halfk.elementwise(operation, _lend(a), _lend(b), activation, get_num_threads()))


def contiguous(x: Tensor) -> Tensor:
    """As x.contiguous(), but quicker to transpose."""
    if x.is_contiguous() or x.dtype not in FLOATS:
        return x.contiguous()
    return _from_dlpack(_halfk.contiguous(_lend(x), get_num_threads()))
