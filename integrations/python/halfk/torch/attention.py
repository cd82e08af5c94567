"""Takes attention while an optimized module runs. No weight is among its operands to announce it.

As autocast does, this registers kernels under a dispatch key, and a module turns the key on for its thread.
Every other operator falls through it at no cost, where a TorchFunctionMode would slow each one.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from . import kernels
from .kernels import FASTER_TYPES

KEY_NAME = "TESTING_ONLY_GenericMode"  # the one key for a mode that PyTorch itself leaves unused
KEY = torch._C._dispatch_key_parse(KEY_NAME)

LEAST_BF16_QUERIES = 32  # with fewer, converting the keys and values takes longer than PyTorch does
LEAST_BMM_SIZE = 32  # a shorter sum is often of coordinates or angles, which need every digit

_KEYS = torch._C.DispatchKeySet(KEY)


def _are_ordinary(*tensors: Tensor | None) -> bool:
    for x in tensors:
        if x is not None and (type(x) is not Tensor or x.requires_grad):
            return False
    return kernels.may_bypass_pytorch()


def _in_pytorch(operator: Any, *args: Any, **kwargs: Any) -> Tensor:
    with torch._C._ExcludeDispatchKeyGuard(_KEYS), torch._C.DisableTorchFunction():
        return operator(*args, **kwargs)


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    dtype = query.dtype
    pays = dtype in FASTER_TYPES and (dtype != torch.bfloat16 or query.shape[-2] >= LEAST_BF16_QUERIES)
    if pays and dropout_p == 0 and _are_ordinary(query, key, value, attn_mask):
        try:
            return kernels.attention(query, key, value, attn_mask, is_causal, scale, enable_gqa)
        except kernels.DECLINED:
            pass
    args = query, key, value, attn_mask, dropout_p, is_causal
    return _in_pytorch(F.scaled_dot_product_attention, *args, scale=scale, enable_gqa=enable_gqa)


def _bmm(a: Tensor, b: Tensor) -> Tensor:
    """Attention that is written out has its two products here."""
    if not a.is_nested and a.shape[-1] >= LEAST_BMM_SIZE and a.dtype in FASTER_TYPES and _are_ordinary(a, b):
        try:
            return kernels.bmm(a, b)
        except kernels.DECLINED:
            pass
    return _in_pytorch(torch.bmm, a, b)


_libraries = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
_libraries[0].fallback(torch.library.fallthrough_kernel, KEY_NAME)
_libraries[1].impl("scaled_dot_product_attention", attend, KEY_NAME)
_libraries[1].impl("bmm", _bmm, KEY_NAME)
