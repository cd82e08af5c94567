"""Makes up inputs for a model, from their names, types and shapes."""

from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

Inputs = dict[str, NDArray[Any]]

SMALL_VOCABULARY = 1000


def element_type(declared: Any) -> np.dtype[Any]:
    name = declared.type.removeprefix("tensor(").removesuffix(")")
    try:
        return np.dtype("float32" if name == "float" else name)
    except TypeError:
        raise ValueError(f"cannot make up {declared.name}, which is a {declared.type}") from None


def shape_of(declared: Any, sizes: dict[str, int]) -> list[int]:
    """A variable first axis is a batch of 1 unless it is given. Any other must be given."""
    shape = []
    for axis, size in enumerate(declared.shape):
        name = size if isinstance(size, str) else f"{declared.name}.{axis}"
        if not isinstance(size, int) and name not in sizes and axis > 0:
            raise ValueError(f"{declared.name} has the shape {declared.shape}: give --size '{name}=N'")
        shape.append(size if isinstance(size, int) else sizes.get(name, 1))
    return shape


def make_inputs(session: onnxruntime.InferenceSession, sizes: dict[str, int], given: Inputs) -> Inputs:
    """The given inputs in the model's types, and seeded random values for the rest."""
    generator = np.random.default_rng(0)
    inputs = {}
    for declared in session.get_inputs():
        name, dtype = declared.name, element_type(declared)
        shape = given[name].shape if name in given else shape_of(declared, sizes)
        if name in given:
            values = given[name]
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
