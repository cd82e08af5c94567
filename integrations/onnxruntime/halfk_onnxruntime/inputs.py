"""Makes up inputs for a model, from their names, types and shapes."""

import shlex
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

Inputs = dict[str, NDArray[Any]]

SMALL_VOCABULARY = 1000


def element_type(declared: Any) -> np.dtype[Any]:
    name: str = declared.type.removeprefix("tensor(").removesuffix(")")
    try:
        return np.dtype({"float": "float32", "string": "object"}.get(name, name))
    except TypeError:
        raise ValueError(f"cannot make up {declared.name}, which is a {declared.type}") from None


def dimensions_of(declared: Any) -> list[int | str]:
    """Each is a size or a name. One that has neither is called after its input and its axis."""
    return [f"{declared.name}.{axis}" if size is None else size for axis, size in enumerate(declared.shape)]


def check_names(session: onnxruntime.InferenceSession, sizes: dict[str, int], given: Inputs) -> None:
    """A misspelt name would leave its input random, or its batch at 1."""
    inputs = [declared.name for declared in session.get_inputs()]
    variable = {
        size: 0 for item in session.get_inputs() for size in dimensions_of(item) if isinstance(size, str)
    }
    for kind, names, known in ("input", given, inputs), ("variable size", sizes, variable):
        if unknown := [name for name in names if name not in known]:
            raise ValueError(f"it has no {kind} called {unknown[0]}; it has {', '.join(known) or 'none'}")


def shapes_for(declared: list[Any], sizes: dict[str, int], given: Inputs) -> dict[str, list[int]]:
    """Of the inputs that are not given. A variable size is read off a given input, or is in `sizes`, or is a
    batch of 1 if it is only ever a first axis."""
    known, wanted = dict(sizes), {}
    for item in declared:
        if item.name in given:
            named = zip(dimensions_of(item), given[item.name].shape, strict=False)
            known |= {name: size for name, size in named if isinstance(name, str)}
        else:
            wanted[item.name] = dimensions_of(item)
    missing = [
        size for dims in wanted.values() for size in dims[1:] if isinstance(size, str) and size not in known
    ]
    if missing:
        flags = " ".join(shlex.quote(f"{size}=N") for size in dict.fromkeys(missing))
        raise ValueError(f"some of its inputs' sizes are variable: give --size {flags}")
    return {
        name: [size if isinstance(size, int) else known.get(size, 1) for size in dims]
        for name, dims in wanted.items()
    }


def make_inputs(session: onnxruntime.InferenceSession, sizes: dict[str, int], given: Inputs) -> Inputs:
    """The given inputs in the model's types, and seeded random values for the rest."""
    shapes = shapes_for(session.get_inputs(), sizes, given)
    generator = np.random.default_rng(0)
    inputs = {}
    for declared in session.get_inputs():
        name, dtype = declared.name, element_type(declared)
        shape = shapes.get(name, [])
        if name in given:
            values = given[name]
        elif dtype.kind == "O":
            raise ValueError(f"cannot make up {name}, which is of strings: give it with --inputs")
        elif "mask" in name:
            values = np.ones(shape)
        elif dtype.kind == "f":
            values = generator.standard_normal(shape)
        elif "position" in name:
            values = np.broadcast_to(np.arange(shape[-1]), shape)
        elif "type" in name or dtype.kind == "b":
            values = np.zeros(shape)
        else:
            values = generator.integers(SMALL_VOCABULARY, size=shape)
        inputs[name] = np.array(values, dtype, order="C")
    return inputs
