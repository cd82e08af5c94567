"""What stands in for a module's `forward`."""

import contextlib
import types
from typing import Any

import torch
from torch import Tensor, nn
from torch._C import _dispatch_tls_is_dispatch_key_included, _dispatch_tls_set_dispatch_key_included
from torch.nn.modules.module import _global_forward_hooks, _global_forward_pre_hooks

from . import compiled, kernels
from .attention import KEY
from .planner import NO_PLAN, Planner
from .record import thread
from .weight import NO_CHECKPOINT, NO_GRADIENTS


class Forward:
    """It runs the module's plan if it can, and else its own code. Attention goes to halfk in both."""

    def __init__(self, module: nn.Module, is_inplace: bool) -> None:
        self.module = module
        self.is_inplace = is_inplace
        self.planner = Planner(module, self.unplanned)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            has_mode = torch._C._len_torch_function_stack() > 0
            with contextlib.nullcontext() if has_mode else compiled.CustomOperators():
                return type(self.module).forward(self.module, *args, **kwargs)
        is_outermost = not _dispatch_tls_is_dispatch_key_included(KEY)
        if self.planner.is_impure and not is_outermost:
            return self.unplanned(*args, **kwargs)
        if thread.is_recording or not kernels.may_bypass_pytorch():
            if self.is_inplace and (torch.compiler.is_exporting() or torch._C._is_tracing()):
                raise RuntimeError(NO_CHECKPOINT)
            return (self.unplanned if thread.is_recording else self.__wrapped__)(*args, **kwargs)
        if torch.is_grad_enabled() and any(
            isinstance(arg, Tensor) and arg.requires_grad for arg in (*args, *kwargs.values())
        ):
            raise RuntimeError(NO_GRADIENTS)
        try:
            if is_outermost:
                _dispatch_tls_set_dispatch_key_included(KEY, True)
            if not (self.planner.is_impure or _global_forward_hooks or _global_forward_pre_hooks):
                result = self.planner.run(args, kwargs)
                if result is not NO_PLAN:
                    return result
            return self.unplanned(*args, **kwargs)
        finally:
            if is_outermost:
                _dispatch_tls_set_dispatch_key_included(KEY, False)

    def unplanned(self, /, *args: Any, **kwargs: Any) -> Any:
        return type(self.module).forward(self.module, *args, **kwargs)

    @property
    def __wrapped__(self) -> Any:
        """For inspect.signature, by which Hugging Face chooses what to pass."""
        return types.MethodType(type(self.module).forward, self.module)

    def __getattr__(self, name: str) -> Any:
        if name not in ("__name__", "__qualname__", "__code__", "__annotations__"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> Any:
        if isinstance(
            self.module, torch.fx.GraphModule
        ):  # it is made from its attributes, and drops this one
            return type(None), ()
        return type(self), (self.module, self.is_inplace)


class EncoderForward(Forward):
    """nn.TransformerEncoder's fast path, which halfk's weights turn off, leaves zeros in the padding."""

    def unplanned(
        self, src: Tensor, mask: Any = None, src_key_padding_mask: Any = None, is_causal: bool | None = None
    ) -> Tensor:
        encoder, output = self.module, super().unplanned(src, mask, src_key_padding_mask, is_causal)
        if src_key_padding_mask is None or mask is not None or src.dim() != 3 or src.is_nested:
            return output
        is_padding = src_key_padding_mask.bool()
        has_gaps = encoder.mask_check and (is_padding[:, :-1] & ~is_padding[:, 1:]).any()
        is_fast = torch.backends.mha.get_fastpath_enabled() and encoder.use_nested_tensor
        if has_gaps or not is_fast or encoder.layers[0].training or torch.is_grad_enabled():
            return output
        zeros = output.new_zeros(1, 1, output.shape[-1])
        return torch.where(
            is_padding[..., None], zeros if encoder.norm is None else encoder.norm(zeros), output
        )
