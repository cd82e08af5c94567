"""PyTorch at its best, in fp32 and in bf16."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

Run = Callable[[], Tensor]
ACTIVATIONS = {nn.ReLU: "relu", nn.Hardswish: "hardswish", nn.SiLU: "swish"}


class PrepackedLinear(nn.Module):  # type: ignore[misc]
    """The call that torch.compile's freezing makes, on a weight in oneDNN's own layout."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight, self.packed, self.bias = weight, None, bias

    def forward(self, x: Tensor) -> Tensor:
        if self.packed is None:
            rows = x.numel() // x.shape[-1]
            self.packed = torch.ops.mkldnn._reorder_linear_weight(self.weight.contiguous(), rows)
        return torch.ops.mkldnn._linear_pointwise.default(x, self.packed, self.bias, "none", [], "")


class PrepackedConv(nn.Module):  # type: ignore[misc]
    """Likewise, with a batch norm folded in, and with an activation if oneDNN has it."""

    def __init__(self, conv: nn.Conv2d, activation: str) -> None:
        super().__init__()
        self.weight, self.packed, self.bias, self.activation = conv.weight.data, None, conv.bias, activation
        self.window = conv.padding, conv.stride, conv.dilation, conv.groups

    def forward(self, x: Tensor) -> Tensor:
        if self.packed is None:
            self.packed = torch.ops.mkldnn._reorder_convolution_weight(self.weight, *self.window, x.shape)
        operands = x, self.packed, self.bias, *self.window
        return torch.ops.mkldnn._convolution_pointwise.default(*operands, self.activation, [], "")


def norms_after_convs(model: nn.Module, args: list[Tensor]) -> dict[nn.Module, nn.Module]:
    outputs, norms = {}, {}

    def note(module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        if isinstance(module, nn.Conv2d):
            outputs[output] = module
        elif inputs[0] in outputs:
            norms[outputs[inputs[0]]] = module

    hooks = [
        m.register_forward_hook(note) for m in model.modules() if isinstance(m, nn.Conv2d | nn.BatchNorm2d)
    ]
    model(*args)
    for hook in hooks:
        hook.remove()
    return norms


def prepacked(model: nn.Module, args: list[Tensor]) -> nn.Module:
    has_norms = any(isinstance(module, nn.BatchNorm2d) for module in model.modules())
    norms = norms_after_convs(model, args) if has_norms else {}
    swaps: dict[nn.Module, nn.Module] = {}
    for module in model.modules():
        if isinstance(module, nn.Linear):
            swaps[module] = PrepackedLinear(module.weight.data, module.bias)
        elif type(module).__name__ == "Conv1D":
            swaps[module] = PrepackedLinear(module.weight.data.t(), module.bias)
        elif module in norms:
            activation = getattr(norms[module], "act", nn.Identity())  # timm's norms hold theirs
            fused = ACTIVATIONS.get(type(activation), "none")
            swaps[module] = PrepackedConv(nn.utils.fuse_conv_bn_eval(module, norms[module]), fused)
            swaps[norms[module]] = activation if fused == "none" else nn.Identity()
        elif type(module) is nn.Conv2d:
            swaps[module] = PrepackedConv(module, "none")
    for parent in list(model.modules()):
        parent._modules.update({name: swaps.get(child, child) for name, child in parent._modules.items()})
    return model


def converted(
    model: nn.Module, args: tuple[Tensor, ...], dtype: torch.dtype
) -> tuple[nn.Module, list[Tensor]]:
    """A copy, with its channels last, which oneDNN prefers."""

    def convert(x: Tensor) -> Tensor:
        x = x.to(dtype) if x.is_floating_point() else x
        return x.contiguous(memory_format=torch.channels_last) if x.dim() == 4 else x

    return copy.deepcopy(model).to(dtype, memory_format=torch.channels_last), list(map(convert, args))


def rivals_in(dtype: torch.dtype, model: nn.Module, args: tuple[Tensor, ...]) -> dict[str, Run]:
    def bound(model: Any, args: Any) -> Run:
        return lambda: model(*args)

    twin, inputs = converted(model, args, dtype)
    return {"eager": bound(*converted(model, args, dtype)), "oneDNN": bound(prepacked(twin, inputs), inputs)}
