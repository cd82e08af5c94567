"""Turns a model with halfk.Gemm nodes into a standard one, which any runtime opens. It overwrites nothing."""

import argparse
import itertools
import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, external_data_helper, helper, numpy_helper

DOMAIN = "halfk"
OLDEST_OPSET = 7  # the first that broadcasts as NumPy does, and the oldest that ONNX Runtime supports


def graphs_in(graph: GraphProto) -> Iterator[GraphProto]:
    """Inner graphs come first, so that a graph's nodes may be replaced once it is given."""
    for node in graph.node:
        for attribute in node.attribute:
            for inner in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                yield from graphs_in(inner)
    yield graph


def tensors_in(model: ModelProto) -> Iterator[TensorProto]:
    nodes = [node for function in model.functions for node in function.node]
    for root in model.graph, *(attribute.g for node in nodes for attribute in node.attribute):
        for graph in graphs_in(root):
            nodes += graph.node
            yield from graph.initializer
            yield from (part for whole in graph.sparse_initializer for part in (whole.values, whole.indices))
    yield from (tensor for node in nodes for item in node.attribute for tensor in (item.t, *item.tensors))


def names_in(model: ModelProto) -> Iterator[str]:
    for graph in graphs_in(model.graph):
        yield from (value.name for value in (*graph.input, *graph.initializer, *graph.value_info))
        yield from (name for node in graph.node for name in node.output)


class Expansion:
    """Writes one graph's nodes again, with standard operators for each halfk.Gemm."""

    def __init__(self, opset: int, fresh_names: Iterator[str]) -> None:
        self.opset, self.fresh_names = opset, fresh_names
        self.nodes: list[NodeProto] = []
        self.matrices: dict[tuple[str, bool], str] = {}

    def emit(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = next(self.fresh_names)
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def number(self, value: float) -> str:
        return self.emit("Constant", value=numpy_helper.from_array(np.array(value, np.float32)))

    def matrix(self, weights: str, transposed: bool) -> str:
        """The weights stay fp16 in the file, and a runtime widens them as it loads."""
        if (weights, transposed) not in self.matrices:
            wide = self.emit("Cast", weights, to=TensorProto.FLOAT)
            self.matrices[weights, transposed] = self.emit("Transpose", wide) if transposed else wide
        return self.matrices[weights, transposed]

    def activate(self, x: str, name: str, alpha: float, beta: float) -> None:
        match name:
            case "Identity":
                pass
            case "Relu" | "Tanh" | "Sigmoid" | "HardSwish":
                self.emit(name, x)
            case "LeakyRelu":
                self.emit(name, x, alpha=alpha)
            case "HardSigmoid":
                self.emit(name, x, alpha=alpha, beta=beta)
            case "Clip" if self.opset < 11:
                self.emit(name, x, min=alpha, max=beta)
            case "Clip":
                self.emit(name, x, self.number(alpha), self.number(beta))
            case "Silu":
                self.emit("Mul", x, self.emit("Sigmoid", x))
            case "Gelu":
                erf = self.emit("Erf", self.emit("Div", x, self.number(math.sqrt(2))))
                self.emit("Mul", self.emit("Mul", x, self.emit("Add", erf, self.number(1))), self.number(0.5))
            case _:
                raise ValueError(f'halfk.Gemm has no activation "{name}"')

    def add(self, node: NodeProto) -> None:
        """halfk.Gemm is activation(alpha * A * B + bias + residual), where only A and B must be given."""
        if node.domain != DOMAIN:
            self.nodes.append(node)
            return
        if node.op_type != "Gemm" or len(node.input) < 2 or len(node.output) != 1:
            raise ValueError(f'the node "{node.name}", a halfk.{node.op_type}, is not one that halfk wrote')
        given = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        a, b, *addends = node.input
        a = self.emit("Transpose", a) if given.get("transA") else a
        x = self.emit("MatMul", a, self.matrix(b, bool(given.get("transB"))), name=node.name)
        if given.get("alpha", 1) != 1:
            x = self.emit("Mul", x, self.number(given["alpha"]))
        for addend in filter(None, addends):
            x = self.emit("Add", x, addend)
        activation = given.get("activation", b"").decode()
        self.activate(x, activation, given.get("activation_alpha", 0.0), given.get("activation_beta", 0.0))
        self.nodes[-1].output[0] = node.output[0]


def keep_only(entries: Any, wanted: list[Any]) -> None:
    del entries[:]
    entries.extend(wanted)


def upgrade(model: ModelProto) -> int:
    """Changes the model, and gives the count of nodes that it replaced."""
    count = sum(1 for graph in graphs_in(model.graph) for node in graph.node if node.domain == DOMAIN)
    if count == 0:
        raise ValueError("it has no halfk.Gemm node, so it needs no upgrade")
    opset = max((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), default=0)
    if opset < OLDEST_OPSET:
        raise ValueError(f"its opset is {opset}, and the oldest that can be upgraded is {OLDEST_OPSET}")

    used = set(names_in(model))
    fresh_names = (name for n in itertools.count() if (name := f"upgraded_{n}") not in used)
    for graph in graphs_in(model.graph):
        expansion = Expansion(opset, fresh_names)
        for node in graph.node:
            expansion.add(node)
        keep_only(graph.node, expansion.nodes)
    keep_only(model.opset_import, [entry for entry in model.opset_import if entry.domain != DOMAIN])

    # Before IR version 4 every constant had to be listed as an input too, which halfk's weights were not.
    if model.ir_version < 4:
        model.ir_version = 4
        constants = {tensor.name for tensor in model.graph.initializer}
        keep_only(model.graph.input, [value for value in model.graph.input if value.name not in constants])
    return count


@contextmanager
def new_file(path: Path) -> Iterator[BinaryIO]:
    """It must not exist, and is removed if the block fails."""
    file = path.open("xb")
    try:
        with file:
            yield file
    except BaseException:
        path.unlink()
        raise


def save(model: ModelProto, old_folder: Path, path: Path) -> None:
    """Tensors that were in files of their own are copied to one beside the new model."""
    external = list(filter(external_data_helper.uses_external_data, tensors_in(model)))
    data_path = path.with_name(f"{path.name}.data")
    with ExitStack() as files:
        file = files.enter_context(new_file(path))
        if external:
            data = files.enter_context(new_file(data_path))
        for tensor in external:
            external_data_helper.load_external_data_for_tensor(tensor, str(old_folder))
            external_data_helper.set_external_data(tensor, data_path.name, data.tell(), len(tensor.raw_data))
            data.write(tensor.raw_data)
            tensor.ClearField("raw_data")
        file.write(model.SerializeToString())
        file.flush()


def main() -> None:
    parser = argparse.ArgumentParser("halfk-upgrade", description=__doc__)
    parser.add_argument("old", type=Path, metavar="OLD.onnx", help="a model with halfk.Gemm nodes")
    parser.add_argument("new", type=Path, metavar="NEW.onnx", help="the file to write, which must not exist")
    args = parser.parse_args()
    try:
        model = onnx.load(args.old, format="protobuf", load_external_data=False)
        count = upgrade(model)
        save(model, args.old.parent, args.new)
    except FileExistsError as error:
        sys.exit(f"Cannot upgrade {args.old}: {error.filename} exists already")
    except DecodeError:
        sys.exit(f"Cannot upgrade {args.old}: it is not an ONNX model, or it is cut short")
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        sys.exit(f"Cannot upgrade {args.old}: {error}")
    print(f"Wrote {args.new}, with standard operators for {count} halfk.Gemm node(s)")


if __name__ == "__main__":
    main()
