"""Recognises the activations that halfk can fuse, as one node or spelled out in several."""

import math
from typing import Any

from onnx import NodeProto

from graph import Graph, Pattern, attributes, operator

FP32_MAX = 3.4028234663852886e38  # a bound that Clip is not given is the end of the finite range
ONE_PLUS_ERF: Pattern = ("Add", 1, ("Erf", ("Div", "x", math.sqrt(2))))
SPELLED_OUT: list[tuple[str, Pattern]] = [
    ("Gelu", ("Mul", 0.5, ("Mul", "x", ONE_PLUS_ERF))),
    ("Gelu", ("Mul", "x", ("Mul", 0.5, ONE_PLUS_ERF))),
    ("Gelu", ("Mul", ("Mul", 0.5, "x"), ONE_PLUS_ERF)),
    ("Silu", ("Mul", "x", ("Sigmoid", "x"))),
]


def parameters(graph: Graph, node: NodeProto) -> tuple[float, float] | None:
    """halfk's alpha and beta, or None if it cannot stand in for the node."""
    given = attributes(node)
    match operator(node):
        case "Relu" | "Tanh" | "Sigmoid" | "HardSwish":
            return 0.0, 0.0
        case "Gelu" if given.get("approximate", b"none") == b"none":
            return 0.0, 0.0
        case "LeakyRelu":
            return given.get("alpha", 0.01), 0.0
        case "HardSigmoid":
            return given.get("alpha", 0.2), given.get("beta", 0.5)
        case "Clip":  # its bounds are attributes before opset 11, and optional inputs from then on
            low_input, high_input = [*node.input[1:], "", ""][:2]
            low = graph.scalar(low_input) if low_input else given.get("min", -FP32_MAX)
            high = graph.scalar(high_input) if high_input else given.get("max", FP32_MAX)
            if low is not None and high is not None and low <= high:
                return low, high
    return None


def find_activation(graph: Graph, x: str) -> tuple[list[NodeProto], dict[str, Any]]:
    """The nodes of x's activation, if any, and the attributes of halfk.Gemm that replace them."""
    for name, pattern in SPELLED_OUT:
        if nodes := graph.find(pattern, x):
            return nodes, {"activation": name}
    node = graph.sole_reader(x)
    if node and (found := parameters(graph, node)):
        return [node], {"activation": node.op_type, "activation_alpha": found[0], "activation_beta": found[1]}
    return [], {"activation": "Identity"}
