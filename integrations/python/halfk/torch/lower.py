"""Gives a graph's nodes to halfk, each product with what follows it.

A rule has the signature of PyTorch's function, after the node. One that does not apply changes nothing, and
returns or raises one of kernels.DECLINED.
"""

import contextlib
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .. import _halfk
from . import kernels
from .attention import attend
from .graph import Graph, Node, has_images, map_leaves, nodes_in
from .kernels import FASTER_TYPES
from .patterns import recognise
from .store import Store
from .weight import Weight, is_worth_packing


def _clip(low: Any, high: Any) -> kernels.Activation | None:
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    are_numbers = isinstance(low, int | float) and isinstance(high, int | float)
    return (_halfk.CLIP, low, high) if are_numbers and low <= high else None


ACTIVATIONS: dict[str, Callable[..., kernels.Activation | None]] = {
    "relu": lambda: (_halfk.RELU, 0, 0),
    "relu6": lambda: _clip(0, 6),
    "hardtanh": lambda min_val=-1.0, max_val=1.0: _clip(min_val, max_val),
    "clamp": lambda min=None, max=None: _clip(min, max),
    "leaky_relu": lambda negative_slope=0.01: (_halfk.LEAKY_RELU, negative_slope, 0),
    "tanh": lambda: (_halfk.TANH, 0, 0),
    "sigmoid": lambda: (_halfk.SIGMOID, 0, 0),
    "hardsigmoid": lambda: (_halfk.HARD_SIGMOID, 1 / 6, 0.5),
    "hardswish": lambda: (_halfk.HARD_SWISH, 0, 0),
    "gelu": lambda approximate="none": (_halfk.GELU_TANH if approximate == "tanh" else _halfk.GELU, 0, 0),
    "silu": lambda: (_halfk.SILU, 0, 0),
}


def _activation_of(node: Node) -> kernels.Activation | None:
    rule = ACTIVATIONS.get(node.name)
    return rule(*node.args[1:], **node.kwargs) if rule and node.args else None


def _batch_norm_as_affine(
    input: Node,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    **_: Any,
) -> tuple[Tensor, Tensor] | None:
    if running_mean is None or nodes_in((running_mean, running_var, weight, bias)):
        return None
    scale = (running_var.double() + eps).rsqrt() * (1 if weight is None else weight)
    return scale, (0 if bias is None else bias) - running_mean * scale


class Chain:
    """A node, and those after it that one call can compute too. Each is the only reader of the last."""

    def __init__(self, node: Node) -> None:
        self.nodes = [node]

    def _next(self) -> Node | None:
        last = self.nodes[-1]
        reader = last.readers[0] if len(last.readers) == 1 else None
        return reader if reader and (reader.shape, reader.dtype) == (last.shape, last.dtype) else None

    def _other_operand(self, name: str) -> Any:
        reader = self._next()
        if not reader or reader.name != name or len(reader.args) != 2 or reader.kwargs:
            return None
        return reader.args[reader.args[0] is self.nodes[-1]]

    def _grow(self) -> None:
        self.nodes.append(self.nodes[-1].readers[0])

    def _for_each_channel(self, value: Any) -> Tensor | None:
        shape = self.nodes[-1].shape
        if isinstance(value, int | float):
            value = torch.tensor(value, dtype=torch.float64)
        if not isinstance(value, Tensor):
            return None
        value = value.reshape((1,) * (len(shape) - value.dim()) + tuple(value.shape))
        return value.double().reshape(-1).expand(shape[1]) if value.numel() == value.shape[1] else None

    def take_affine(self, bias: Tensor | None) -> tuple[Tensor, Tensor]:
        """Takes batch norms, and arithmetic with a constant for each channel. Gives the scale and bias."""
        scale = torch.ones(self.nodes[0].shape[1], dtype=torch.float64)
        bias = 0 * scale if bias is None else bias.double()
        while reader := self._next():
            if reader.name == "batch_norm" and (
                affine := _batch_norm_as_affine(*reader.args, **reader.kwargs)
            ):
                scale, bias = scale * affine[0], bias * affine[0] + affine[1]
            elif (factor := self._for_each_channel(self._other_operand("mul"))) is not None:
                scale, bias = scale * factor, bias * factor
            elif (term := self._for_each_channel(self._other_operand("add"))) is not None:
                bias = bias + term
            else:
                break
            self._grow()
        return scale.float(), bias.float()

    def take_operand(self, name: str) -> Node | None:
        """Takes a sum or a product with another tensor of the same shape, and gives that tensor."""
        other, last = self._other_operand(name), self.nodes[-1]
        if not isinstance(other, Node) or (other.shape, other.dtype) != (last.shape, last.dtype):
            return None
        self._grow()
        return other

    def take_activation(self) -> kernels.Activation | None:
        reader = self._next()
        activation = _activation_of(reader) if reader else None
        if activation:
            self._grow()
        return activation

    def become(self, function: Callable[..., Tensor], *args: Any) -> None:
        for node in self.nodes:
            node.name = "fused"
        self.nodes[-1].become("fused", function, *args)


def _store_of(weight: Any, x: Any, bias: Any) -> Store:
    if not isinstance(weight, Tensor) or not isinstance(x, Node) or isinstance(bias, Node):
        raise ValueError("its weights are not constant")
    return weight.store if type(weight) is Weight else Store(weight.detach())


def _product(node: Node, x: Any, weight: Any, bias: Any, transposed: bool) -> None:
    store = _store_of(weight, x, bias)
    if weight.dim() == 2 and is_worth_packing(weight) and (bias is None or bias.shape == node.shape[-1:]):
        chain = Chain(node)
        epilogue = chain.take_operand("add"), chain.take_activation(), chain.take_operand("mul")
        chain.become(kernels.linear, store.matrix(transposed), x, bias, *epilogue)


def _with_padding(
    window: kernels.Window, input: Node, pad: Any, mode: str = "constant", value: float | None = None
) -> tuple[Node, kernels.Window] | None:
    """A convolution can add the zeros that F.pad would."""
    if mode != "constant" or value or len(pad) > 2 * (len(input.shape) - 2) or min(pad, default=0) < 0:
        return None
    left, right, top, bottom = (*pad, 0, 0, 0, 0)[:4]
    pads = (old + new for old, new in zip(window[6:10], (top, left, bottom, right), strict=True))
    return input, (*window[:6], *pads, *window[10:])


def _conv(
    node: Node,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> None:
    store = _store_of(weight, input, bias)
    if len(node.shape) == weight.dim():
        window = kernels.window(weight.dim() - 2, weight.shape[2:], stride, padding, dilation)
        if input.name == "pad":
            input, window = _with_padding(window, *input.args, **input.kwargs) or (input, window)
        chain = Chain(node)
        packed = store.conv(window, groups, *chain.take_affine(bias))
        chain.become(kernels.convolve, packed, input, chain.take_operand("add"), chain.take_activation())


def _batch_norm(node: Node, input: Node, *args: Any, **kwargs: Any) -> None:
    """One that follows no convolution is a depthwise one, which takes the activation in the same pass."""
    if len(node.shape) in (3, 4) and (affine := _batch_norm_as_affine(input, *args, **kwargs)):
        scale, bias = affine
        _conv(node, input, scale.float().reshape(-1, *[1] * (len(node.shape) - 1)), bias, groups=len(scale))


def _max_pool(
    node: Node,
    input: Node,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> None:
    if len(node.shape) == 4:
        window = kernels.window(2, kernel_size, stride or kernel_size, padding, dilation, ceil_mode)
        node.become("pool", kernels.pool, input, window, True)


def _average_pool(
    node: Node,
    input: Node,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> None:
    if len(node.shape) == 4 and divisor_override is None:
        window = kernels.window(2, kernel_size, stride or kernel_size, padding, 1, ceil_mode)
        node.become("pool", kernels.pool, input, window, False, count_include_pad)


def _adaptive_pool(node: Node, input: Node, output_size: Any) -> None:
    if len(node.shape) == 4 and output_size in (1, (1, 1), [1, 1]):
        node.become("pool", kernels.pool, input, None, False)


def _mean(node: Node, input: Node, dim: Any, keepdim: bool = False) -> None:
    if len(input.shape) == 4 and keepdim and sorted(axis % 4 for axis in dim) == [2, 3]:
        node.become("pool", kernels.pool, input, None, False)


def _arithmetic(operation: int, node: Node, a: Any, b: Any, /) -> None:
    """PyTorch may lay the result out as a small operand is, and so move the channels outward."""
    are_images = all(isinstance(x, Node) and len(x.shape) == 4 and x.dtype == node.dtype for x in (a, b))
    if are_images and node.shape in (a.shape, b.shape):
        chain = Chain(node)
        chain.become(kernels.elementwise, operation, a, b, chain.take_activation())


def _activation(node: Node, input: Node, **_: Any) -> None:
    if activation := _activation_of(node):
        node.become("activation", kernels.elementwise, _halfk.COPY, input, None, activation)


def _norm(is_rms: bool, node: Node, x: Any, gain: Any, bias: Any, epsilon: float | None) -> None:
    if epsilon and all(w is None or (w.dtype == node.dtype and len(w.shape) == 1) for w in (gain, bias)):
        node.become("norm", kernels.norm, x, gain, bias, epsilon, is_rms)


def _named_norm(
    is_rms: bool, node: Node, input: Any, shape: Any, /, weight: Any = None, bias: Any = None, eps: Any = None
) -> None:
    if len(shape) == 1 and not (is_rms and bias is not None):
        _norm(is_rms, node, input, weight, bias, eps)


RULES: dict[str, Callable[..., None]] = {
    "linear": lambda node, input, weight, bias=None: _product(node, input, weight, bias, True),
    "matmul": lambda node, input, other: _product(node, input, other, None, False),
    "addmm": lambda node, input, mat1, mat2: _product(node, mat1, mat2, input, False),
    "conv1d": _conv,
    "conv2d": _conv,
    "gelu": _activation,
    "silu": _activation,
    "layer_norm": partial(_named_norm, False),
    "rms_norm": partial(_named_norm, True),
    "rms": lambda node, x, gain, epsilon: _norm(True, node, x, gain, None, epsilon),
    "scaled_dot_product_attention": lambda node, *args, **kwargs: node.become(
        "attend", attend, *args, **kwargs
    ),
}

# These pay only between convolutions, where the channels are innermost already.
IMAGE_RULES: dict[str, Callable[..., None]] = {
    "batch_norm": _batch_norm,
    "max_pool2d": _max_pool,
    "avg_pool2d": _average_pool,
    "adaptive_avg_pool2d": _adaptive_pool,
    "mean": _mean,
    "add": partial(_arithmetic, _halfk.ADD),
    "mul": partial(_arithmetic, _halfk.MULTIPLY),
}


def _apply(rules: dict[str, Callable[..., None]], graph: Graph) -> None:
    for node in graph.nodes:
        if node.name in rules and node.dtype in FASTER_TYPES:
            with contextlib.suppress(*kernels.DECLINED):
                rules[node.name](node, *node.args, **node.kwargs)
    graph.prune()


def lower(graph: Graph) -> None:
    """With images, layouts are halfk's own until the end, so view() must become reshape()."""
    is_channels_last = has_images(graph.nodes)
    if is_channels_last:
        graph.bypass("contiguous")
    graph.prune()
    recognise(graph)
    _apply(RULES, graph)
    if is_channels_last:
        _apply(IMAGE_RULES, graph)
    for node in graph.nodes:
        if is_channels_last and node.name in ("view", "view_as") and node.dtype == node.args[0].dtype:
            node.function = Tensor.reshape if node.name == "view" else Tensor.reshape_as
        node.args, node.kwargs = map_leaves(
            lambda x: x.store.keep() if type(x) is Weight else x, (node.args, node.kwargs)
        )
