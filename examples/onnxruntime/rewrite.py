"""Rewrites an ONNX model's MatMul and Gemm nodes that have constant fp32 weights into halfk.Gemm."""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper

from activations import find_activation
from graph import Graph, attributes, operator, values_read

DOMAIN = "halfk"
FP16_MAX, FP16_SMALLEST_NORMAL = 65504, 2**-14


def has_suitable_weights(graph: Graph, node: NodeProto) -> bool:
    weights = graph.constant(node.input[1]) if operator(node) in ("MatMul", "Gemm") else None
    if weights is None or weights.dtype != np.float32 or weights.ndim != 2:
        return False
    # Small weights lose their digits in fp16, which matters unless the same output has larger ones.
    largest = np.abs(weights).max(axis=1 if attributes(node).get("transB") else 0, initial=0)
    return bool(np.all((largest == 0) | ((largest >= FP16_SMALLEST_NORMAL) & (largest <= FP16_MAX))))


def add_constant(proto: GraphProto, name: str, array: NDArray[Any]) -> str:
    """Adds each name once, so that shared weights stay shared."""
    if all(tensor.name != name for tensor in proto.initializer):
        proto.initializer.append(numpy_helper.from_array(array, name))
    return name


def set_nodes(proto: GraphProto, nodes: list[NodeProto]) -> None:
    proto.ClearField("node")
    proto.node.extend(nodes)


def split_gemms(proto: GraphProto) -> None:
    """Moves each Gemm's `+ beta * C` into nodes of its own, so that it can be treated like a MatMul."""
    graph, nodes = Graph(proto), []
    for node in proto.node:
        nodes.append(node)
        if len(node.input) < 3 or not node.input[2] or not has_suitable_weights(graph, node):
            continue
        c, beta, output = node.input.pop(), np.float32(attributes(node).get("beta", 1)), node.output[0]
        if beta == 0:
            continue
        scaled = f"{output}/halfk_beta_c"
        if (constant := graph.constant(c)) is not None:
            c = add_constant(proto, scaled, np.asarray(beta * constant))
        elif beta != 1:
            factor = add_constant(proto, f"{output}/halfk_beta", np.asarray(beta))
            nodes.append(helper.make_node("Mul", [c, factor], [scaled]))
            c = scaled
        node.output[0] = f"{output}/halfk_product"
        nodes.append(helper.make_node("Add", [node.output[0], c], [output]))
    set_nodes(proto, nodes)


def fuse(
    proto: GraphProto, graph: Graph, product: NodeProto, fuse_residuals: bool
) -> tuple[list[NodeProto], NodeProto]:
    """The product with the bias, residual and activation that follow it, and the node that replaces them."""
    weights = numpy_helper.to_array(graph.constants[product.input[1]])
    kept = {name: value for name, value in attributes(product).items() if name != "beta"}
    columns = weights.shape[0 if kept.get("transB") else 1]
    nodes, value, bias, residual = [product], product.output[0], "", ""

    while (add := graph.sole_reader(value)) and operator(add) == "Add":
        addend = add.input[1 if add.input[0] == value else 0]
        constant = graph.constant(addend)
        if constant is None and fuse_residuals and not residual and addend != value:
            residual = addend
        elif constant is not None and not bias and is_bias(constant, columns, graph.ranks.get(value, 0)):
            bias = add_constant(proto, f"{value}/halfk_bias", np.broadcast_to(constant.ravel(), columns))
        else:
            break
        nodes.append(add)
        value = add.output[0]

    activation_nodes, activation = find_activation(graph, value)
    nodes += activation_nodes
    half_weights = add_constant(proto, f"{product.input[1]}/halfk_fp16", weights.astype(np.float16))
    inputs = [product.input[0], half_weights, bias, residual]
    return nodes, helper.make_node(
        "Gemm", inputs, nodes[-1].output, product.name, domain=DOMAIN, **kept, **activation
    )


def is_bias(constant: NDArray[Any], columns: int, product_rank: int) -> bool:
    """Whether it adds the same to every row, and leaves the product's shape as it is."""
    one_row = all(size == 1 for size in constant.shape[:-1]) and constant.size in (1, columns)
    return one_row and constant.ndim <= max(product_rank, 1)


def drop_unused(proto: GraphProto) -> None:
    used = {value for node in proto.node for value in values_read(node)}
    used |= {value.name for value in (*proto.input, *proto.output)}
    set_nodes(proto, [node for node in proto.node if operator(node) != "Constant" or node.output[0] in used])
    for entries in (proto.initializer, proto.value_info):
        for index in reversed(range(len(entries))):
            if entries[index].name not in used:
                del entries[index]


def leave_ir_3(model: ModelProto) -> None:
    """Before IR version 4, every constant had to be listed as an input too, and could not be replaced."""
    if model.ir_version < 4:
        model.ir_version = 4
        constants = {tensor.name for tensor in model.graph.initializer}
        inputs = [value for value in model.graph.input if value.name not in constants]
        model.graph.ClearField("input")
        model.graph.input.extend(inputs)


def rewrite(original: ModelProto, fuse_residuals: bool = False) -> ModelProto:
    """A rewritten copy. Raises ValueError if there is nothing to rewrite."""
    model = ModelProto()
    model.CopyFrom(original)
    leave_ir_3(model)
    split_gemms(model.graph)
    # ONNX Runtime cannot infer shapes through the new nodes, and its own fusions need them.
    model = onnx.shape_inference.infer_shapes(model)

    graph = Graph(model.graph)
    replacements: dict[str, list[NodeProto]] = {}  # by the old node's output
    for product in model.graph.node:
        if has_suitable_weights(graph, product):
            old_nodes, new_node = fuse(model.graph, graph, product, fuse_residuals)
            # It takes the last node's place, where the residual is sure to be ready.
            replacements |= {node.output[0]: [] for node in old_nodes} | {new_node.output[0]: [new_node]}
            # If the residual is another product, that one must not fuse the same Add.
            graph.pinned.add(new_node.input[3])
    if not replacements:
        raise ValueError("the model has no MatMul or Gemm with constant fp32 weights that fit fp16")
    set_nodes(
        model.graph, [new for old in model.graph.node for new in replacements.get(old.output[0], [old])]
    )
    drop_unused(model.graph)
    model.opset_import.append(helper.make_opsetid(DOMAIN, 1))
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="an fp32 model")
    parser.add_argument("destination", type=Path, help="where to write the result; it must not exist")
    parser.add_argument(
        "--fuse-residuals",
        action="store_true",
        help="also fuse the Add of a computed value; if one needs broadcasting, the model fails when run",
    )
    args = parser.parse_args()
    try:
        model = rewrite(onnx.load(args.source), args.fuse_residuals)
        with args.destination.open("xb") as file:
            file.write(model.SerializeToString())
    except (OSError, ValueError, DecodeError, onnx.checker.ValidationError) as error:
        sys.exit(f"Cannot rewrite {args.source}: {error}")
    print(f"Rewrote {sum(node.domain == DOMAIN for node in model.graph.node)} nodes into {args.destination}")


if __name__ == "__main__":
    main()
