"""A straight line of calls to PyTorch, none of which changes its operands."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

CONVOLUTIONS = ("conv1d", "conv2d")


@dataclass(eq=False)
class Node:
    """Its arguments hold other nodes, and constants. Its shape and type are those that were recorded."""

    name: str
    function: Callable[..., Any] | None
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    shape: tuple[int, ...] = ()
    dtype: torch.dtype | None = None
    readers: list["Node"] = field(default_factory=list)  # one for each time that it is read

    @property
    def operands(self) -> tuple[Any, ...]:
        return *self.args, *self.kwargs.values()

    def become(self, name: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
        self.name, self.function, self.args, self.kwargs = name, function, args, kwargs


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, tuple | list | dict):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(item)
    else:
        yield tree


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    if type(tree) in (tuple, list):
        return type(tree)(map_leaves(function, item) for item in tree)
    if type(tree) is dict:
        return {key: map_leaves(function, item) for key, item in tree.items()}
    return function(tree)


def has_images(nodes: list[Node]) -> bool:
    """Whether it pays to hold their tensors with the channels innermost."""
    return any(node.name in (*CONVOLUTIONS, "max_pool2d") for node in nodes)


def nodes_in(tree: Any) -> list[Node]:
    return [leaf for leaf in leaves(tree) if isinstance(leaf, Node)]


@dataclass
class Graph:
    inputs: list[Node]
    nodes: list[Node]  # in order; the last gives the result
    has_fixed_shapes: bool  # or it holds for inputs of any shapes

    def bypass(self, name: str) -> None:
        """Gives each reader of such a node its first operand instead."""

        def source_of(x: Any) -> Any:
            return x.args[0] if isinstance(x, Node) and x.name == name else x

        for node in self.nodes:
            node.args, node.kwargs = map_leaves(source_of, (node.args, node.kwargs))

    def prune(self) -> None:
        """Drops the nodes that the result does not need, and finds the readers of the rest."""
        for node in self.inputs + self.nodes:
            node.readers = []
        needed = []
        for node in reversed(self.nodes):
            if node.readers or node is self.nodes[-1]:
                needed.append(node)
                for operand in nodes_in(node.operands):
                    operand.readers.append(node)
        self.nodes = needed[::-1]

    def as_function(self) -> Callable[..., Any]:
        """Writes it out as Python, which is quicker than interpreting it."""
        self.prune()
        names = {node: f"x{i}" for i, node in enumerate(self.inputs + self.nodes)}
        constants: dict[str, Any] = {}

        def source_of(value: Any) -> str:
            if isinstance(value, Node):
                return names[value]
            if type(value) is dict:
                return "{" + "".join(f"{source_of(k)}: {source_of(v)}, " for k, v in value.items()) + "}"
            if type(value) is list or (type(value) is tuple and nodes_in(value)):
                items = "".join(f"{source_of(item)}, " for item in value)
                return f"[{items}]" if type(value) is list else f"({items})"
            constants[name := f"c{len(constants)}"] = value
            return name

        lines = [f"def plan({', '.join(names[node] for node in self.inputs)}):"]
        for node in self.nodes:
            arguments = [*map(source_of, node.args), *(f"{k}={source_of(v)}" for k, v in node.kwargs.items())]
            lines.append(f"    {names[node]} = {source_of(node.function)}({', '.join(arguments)})")
            lines += [f"    del {names[x]}" for x in set(nodes_in(node.operands)) if x.readers[0] is node]
        lines.append(f"    return {names[self.nodes[-1]]}")
        exec(compile("\n".join(lines), "<halfk plan>", "exec"), constants)
        function: Callable[..., Any] = constants.pop("plan")
        return function
