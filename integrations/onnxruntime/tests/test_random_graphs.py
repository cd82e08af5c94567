"""Seeded random graphs, which mix views, layouts, fusions and nodes that are left to the CPU provider."""

import random

import numpy as np
import pytest

from harness import as_array, make_model, normal, run_halfk, run_stock


class Builder:
    """Keeps every value at rank 4, and its magnitude near 1."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.shapes = {"x": [self.random.choice([1, 2, 3, 4, 6, 8]) for _ in range(4)]}
        self.nodes, self.constants = [], {}

    def constant(self, value):
        name = f"c{len(self.constants)}"
        self.constants[name] = value
        return name

    def add(self, call, shape):
        name = f"v{len(self.nodes)}"
        self.nodes.append(f"{name} = {call}")
        self.shapes[name] = list(shape)
        return name

    def grow(self):
        x = self.random.choice(list(self.shapes)[-3:])
        step = self.random.choice([getattr(self, name) for name in dir(self) if name.startswith("step_")])
        step(x, list(self.shapes[x]), self.random.randrange(4))

    def step_pointwise(self, x, shape, axis):
        self.add(f"{self.random.choice(['Relu', 'Tanh', 'Neg', 'Sin', 'Identity', 'Abs'])}({x})", shape)

    def step_silu(self, x, shape, axis):
        self.add(f"Mul({x}, {self.add(f'Sigmoid({x})', shape)})", shape)

    def step_binary(self, x, shape, axis):
        fitting = [
            v
            for v, other in self.shapes.items()
            if all(1 in (a, b) or a == b for a, b in zip(shape, other, strict=True))
        ]
        other = self.random.choice(fitting)
        self.add(
            f"{self.random.choice(['Add', 'Add', 'Max'])}({x}, {other})",
            np.maximum(shape, self.shapes[other]).tolist(),
        )

    def step_bias(self, x, shape, axis):
        self.add(f"Add({self.constant(normal(*shape[axis:]))}, {x})", shape)

    def step_transpose(self, x, shape, axis):
        order = self.random.sample(range(4), 4)
        self.add(f"Transpose<perm = {order}>({x})", [shape[i] for i in order])

    def step_reshape(self, x, shape, axis):
        factor = self.random.choice([f for f in range(1, 9) if shape[axis] % f == 0])
        shape[axis] //= factor
        shape[self.random.randrange(4)] *= factor
        self.add(f"Reshape({x}, {self.constant(shape)})", shape)

    def step_slice(self, x, shape, axis):
        start, step = self.random.randrange(shape[axis]), self.random.choice([1, 1, 2, -1, -2])
        shape[axis] = len(range(shape[axis])[start::step])
        self.add(
            f"Slice({x}, {', '.join(self.constant([n]) for n in (start, 999 * step, axis, step))})", shape
        )

    def step_expand(self, x, shape, axis):
        shape[axis] = 3 if shape[axis] == 1 else shape[axis]
        self.add(f"Expand({x}, {self.constant(shape)})", shape)

    def step_concat(self, x, shape, axis):
        other = self.random.choice([v for v in self.shapes if self.shapes[v] == shape])
        shape[axis] *= 2
        self.add(f"Concat<axis = {axis}>({x}, {other})", shape)

    def step_mean(self, x, shape, axis):
        axes = sorted({axis, self.random.randrange(4)})
        self.add(
            f"ReduceMean({x}, {self.constant(axes)})", [1 if i in axes else n for i, n in enumerate(shape)]
        )

    def step_softmax(self, x, shape, axis):
        self.add(f"Softmax<axis = {axis}>({x})", shape)

    def step_product(self, x, shape, axis):
        weights = normal(shape[3], self.random.choice([1, 4, shape[3]]), scale=shape[3] ** -0.5)
        self.add(f"MatMul({x}, {self.constant(weights)})", [*shape[:3], weights.shape[1]])

    def step_attention(self, x, shape, axis):
        square = [*shape[:3], shape[2]]
        keys = self.add(f"Transpose<perm = [0, 1, 3, 2]>({x})", [*shape[:2], shape[3], shape[2]])
        scores = self.add(
            f"Div({self.add(f'MatMul({x}, {keys})', square)}, {self.constant(4.0 * shape[3])})", square
        )
        self.add(f"MatMul({self.add(f'Softmax({scores})', square)}, {x})", shape)

    def step_convolution(self, x, shape, axis):
        weights = normal(self.random.choice([4, shape[1]]), shape[1], 3, 1, scale=(3 * shape[1]) ** -0.5)
        self.add(
            f"Conv<pads = [1, 0, 1, 0]>({x}, {self.constant(weights)})", [shape[0], len(weights), *shape[2:]]
        )

    def step_pool(self, x, shape, axis):
        self.add(
            f"{self.random.choice(['Max', 'Average'])}Pool<kernel_shape = [1, 2], pads = [0, 1, 0, 0]>({x})",
            shape,
        )


@pytest.mark.parametrize("first_seed", range(0, 200, 50))
def test_random_graphs(first_seed, floats):
    for seed in range(first_seed, first_seed + 50):
        builder = Builder(seed)
        inputs = {"x": normal(*builder.shapes["x"])}
        while len(builder.nodes) < 14:
            builder.grow()
        names = list(builder.shapes)
        nodes = "  ".join(
            [*builder.nodes, f"y = Identity({names[-1]})", f"y2 = Neg({builder.random.choice(names)})"]
        )
        expected = run_stock(make_model(nodes, inputs, builder.constants), inputs)
        model = make_model(nodes, inputs, builder.constants, floats=floats)
        outcome = run_halfk(model, {"x": as_array(inputs["x"], floats)}, fp32_as_fp16=1, optimise=seed % 2)
        assert {operator for operator, _ in outcome.placement.left} <= {"Sin"}, nodes
        for actual, wanted in zip(outcome.outputs, expected, strict=True):
            # Means and sums may cancel, so the error is measured against the values that went in.
            np.testing.assert_allclose(
                actual.astype(np.float32), wanted, rtol=1e-2, atol=1e-2, err_msg=nodes, strict=True
            )
