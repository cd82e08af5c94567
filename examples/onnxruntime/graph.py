"""Look-ups on an ONNX graph: who makes a value, who reads it, and whether it fits a pattern."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, helper, numpy_helper

# "x" is the pattern's input, a number is a scalar constant, and a tuple is an operator and its operands.
Pattern: TypeAlias = "str | float | tuple[Pattern, ...]"


def attributes(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def operator(node: NodeProto) -> str:
    """Qualified by any domain but the standard one, so that a namesake is not mistaken for it."""
    return str(node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}")


def values_read(node: NodeProto) -> Iterator[str]:
    """The node's inputs, and whatever its subgraphs read."""
    yield from node.input
    for attribute in node.attribute:
        for subgraph in (attribute.g, *attribute.graphs):
            yield from (output.name for output in subgraph.output)
            for inner in subgraph.node:
                yield from values_read(inner)


class Graph:
    def __init__(self, proto: GraphProto) -> None:
        self.pinned = {output.name for output in proto.output}  # values that no fusion may do away with
        self.ranks = {
            value.name: len(value.type.tensor_type.shape.dim) for value in (*proto.value_info, *proto.output)
        }
        # An initializer that is also an input is only a default, which the caller may replace.
        inputs = {value.name for value in proto.input}
        self.constants = {tensor.name: tensor for tensor in proto.initializer if tensor.name not in inputs}
        self.makers = {output: node for node in proto.node for output in node.output}
        self.readers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in proto.node:
            for value in set(values_read(node)):
                self.readers[value].append(node)
            if operator(node) == "Constant" and "value" in attributes(node):
                self.constants[node.output[0]] = attributes(node)["value"]

    def constant(self, value: str) -> NDArray[Any] | None:
        return numpy_helper.to_array(self.constants[value]) if value in self.constants else None

    def scalar(self, value: str) -> float | None:
        array = self.constant(value)
        return float(array.item()) if array is not None and array.shape in ((), (1,)) else None

    def is_private(self, value: str, nodes: list[NodeProto]) -> bool:
        """Whether only `nodes` need the value, so that fusing them may do away with it."""
        return value not in self.pinned and all(reader in nodes for reader in self.readers[value])

    def sole_reader(self, value: str) -> NodeProto | None:
        first = self.readers[value][:1]
        return first[0] if first and self.is_private(value, first) else None

    def find(self, pattern: Pattern, x: str, max_depth: int = 5) -> list[NodeProto]:
        """The nodes that compute `pattern` of x, the final one last, if nothing else needs x or a step."""
        values = {x}
        for _ in range(max_depth):
            values = {reader.output[0] for value in values for reader in self.readers[value]}
            for value in values:
                nodes = self._match(pattern, value, x)
                if nodes and all(self.is_private(v, nodes) for v in (x, *(n.output[0] for n in nodes[:-1]))):
                    return nodes
        return []

    def _match(self, pattern: Pattern, value: str, x: str) -> list[NodeProto] | None:
        if isinstance(pattern, str):
            return [] if value == x else None
        if not isinstance(pattern, tuple):
            scalar = self.scalar(value)
            return [] if scalar is not None and np.isclose(scalar, pattern, rtol=1e-6) else None
        node = self.makers.get(value)
        if node is None or operator(node) != pattern[0]:
            return None
        inputs = list(node.input)
        for order in (inputs, inputs[::-1]) if node.op_type in ("Add", "Mul") else (inputs,):
            operands = [self._match(p, v, x) for p, v in zip(pattern[1:], order, strict=True)]
            if None not in operands:
                return [*(inner for operand in operands for inner in operand or ()), node]
        return None
