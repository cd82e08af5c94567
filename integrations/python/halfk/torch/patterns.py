"""Finds the activations and norms that models write out as arithmetic, and makes each one node."""

import math
from typing import Any

import torch
import torch.nn.functional as F

from .graph import Graph, Node

# A pattern is a call, as (name, operand...), or a number, or the name of a variable.
_CUBIC = ("add", "x", ("mul", 0.044715, ("pow", "x", 3)))
_TANH = ("add", 1, ("tanh", ("mul", math.sqrt(2 / math.pi), _CUBIC)))
_ERF = ("add", 1, ("erf", ("div", "x", math.sqrt(2))))
_RELU6 = ("relu6", ("add", "x", 3))
_INVERSE_RMS = ("rsqrt", ("add", ("mean", ("pow", "x", 2), -1, True), "epsilon"))

ACTIVATIONS: list[tuple[Any, Any, dict[str, Any]]] = [
    (("mul", ("mul", 0.5, "x"), _TANH), F.gelu, {"approximate": "tanh"}),
    (("mul", ("mul", 0.5, "x"), _ERF), F.gelu, {}),
    (("mul", "x", ("sigmoid", "x")), F.silu, {}),
    (("mul", "x", ("div", _RELU6, 6)), F.hardswish, {}),
    (("div", ("mul", "x", _RELU6), 6), F.hardswish, {}),
]


def match(pattern: Any, value: Any, found: dict[str, Any]) -> dict[str, Any] | None:
    """`found`, with the values of the pattern's other variables."""
    if isinstance(pattern, str):
        return found | {pattern: value} if found.get(pattern, value) is value else None
    if not isinstance(pattern, tuple):
        return (
            found if isinstance(value, int | float) and math.isclose(value, pattern, rel_tol=1e-7) else None
        )
    name, *parts = pattern
    if not isinstance(value, Node) or value.name != name or len(value.operands) != len(parts):
        return None
    for operands in (value.operands, value.operands[::-1])[: 2 if name in ("add", "mul") else 1]:
        so_far: dict[str, Any] | None = found
        for part, operand in zip(parts, operands, strict=True):
            so_far = None if so_far is None else match(part, operand, so_far)
        if so_far is not None:
            return so_far
    return None


def rms_norm(x: torch.Tensor, gain: torch.Tensor | None, epsilon: float) -> torch.Tensor:
    return F.rms_norm(x, x.shape[-1:], gain, epsilon)


def _flattened_product(node: Node) -> None:
    """GPT-2's Conv1D multiplies a view of its input's rows, which would hide the product from its reader."""
    product = node.args[0]
    if product.name != "addmm" or len(product.args) != 3 or product.kwargs:
        return
    bias, rows, weight = product.args
    if (
        not isinstance(rows, Node)
        or rows.name != "view"
        or not isinstance(bias, torch.Tensor)
        or bias.dim() != 1
    ):
        return
    x = rows.args[0]
    if x.shape[-1:] == rows.shape[-1:] and node.shape == (*x.shape[:-1], product.shape[-1]):
        node.become("addmm", _addmm_of_rows, bias, x, weight)


def _addmm_of_rows(bias: torch.Tensor, x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return x @ weight + bias


def recognise(graph: Graph) -> None:
    for node in graph.nodes:
        if node.name == "view" and graph.has_fixed_shapes and isinstance(node.args[0], Node):
            _flattened_product(node)
        if node.name not in ("mul", "div"):
            continue
        for pattern, function, kwargs in ACTIVATIONS:
            if (found := match(pattern, node, {})) and getattr(found["x"], "dtype", None) == node.dtype:
                node.become(function.__name__, function, found["x"], **kwargs)
        if (found := match(("mul", "x", _INVERSE_RMS), node, {})) and isinstance(found["epsilon"], float):
            node.become("rms", rms_norm, found["x"], None, found["epsilon"])
        elif found := match(("mul", ("rms", "x", "none", "epsilon"), "gain"), node, {}):
            x, gain = found["x"], found["gain"]
            fits = isinstance(gain, torch.Tensor) and gain.shape == x.shape[-1:] and gain.dtype == x.dtype
            if fits and found["none"] is None:
                node.become("rms", rms_norm, x, gain, found["epsilon"])
    graph.prune()
