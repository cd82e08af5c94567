"""Makes seeded random graphs, which mix views, layouts, fusions, subgraphs and nodes that halfk lacks."""

import random

import numpy as np

from harness import normal

LARGEST = 20000  # elements in a value


class Builder:
    """Keeps every value at rank 4, and its magnitude near 1.

    With `any_batch`, no step mixes the first axis with another, so the graph runs at any size of it.
    With `extreme`, some stretches are scaled far outside fp16's range, and back.
    """

    def __init__(self, seed, any_batch=False, extreme=False):
        self.random = random.Random(seed)
        self.axes = range(int(any_batch), 4)
        self.shapes = {"x": [self.random.choice([1, 2, 3, 4, 6, 8, 16]) for _ in range(4)]}
        self.nodes, self.constants, self.count = [], {}, 0
        self.steps = [name[5:] for name in dir(self) if name.startswith("step_")]
        if not extreme:
            self.steps.remove("extreme_scale")

    def constant(self, value):
        name = f"c{len(self.constants)}"
        self.constants[name] = value
        return name

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def add(self, call, shape):
        name = self.name()
        self.nodes.append(f"{name} = {call}")
        self.shapes[name] = list(shape)
        return name

    def apply(self, step, x):
        getattr(self, f"step_{step}")(x, list(self.shapes[x]), self.random.choice(self.axes))
        return list(self.shapes)[-1]

    def grow(self):
        """Reading an older value too gives it several readers."""
        usable = [name for name, shape in self.shapes.items() if np.prod(shape) <= LARGEST] or ["x"]
        self.apply(
            self.random.choice(self.steps), self.random.choice(usable[self.random.choice([-1, -3, 0]) :])
        )

    def body(self, x):
        """Nodes for a subgraph, which keep x's shape and may read any value so far, and their result."""
        outer_nodes, outer_shapes = self.nodes, dict(self.shapes)
        self.nodes = []
        for step in self.random.choices(["pointwise", "silu", "bias", "square_product", "pool", "if"], k=2):
            x = self.apply(step if step != "if" or self.random.random() < 0.3 else "softmax", x)
        other = self.random.choice([name for name, shape in outer_shapes.items() if shape == self.shapes[x]])
        x = self.add(f"Max({x}, {other})", self.shapes[x])
        nodes, self.nodes, self.shapes = "  ".join(self.nodes), outer_nodes, outer_shapes
        return nodes, x

    def step_if(self, x, shape, axis):
        branches = [(side, *self.body(x)) for side in ("then", "else")]
        listed = ", ".join(
            f"{side}_branch = {side}_{y}() => ({y}) {{{nodes}}}" for side, nodes, y in branches
        )
        self.add(f"If(condition)<{listed}>", shape)

    def step_loop(self, x, shape, axis):
        trip, go, on, carried = (self.name() for _ in range(4))
        self.shapes[carried] = shape
        nodes, y = self.body(carried)
        del self.shapes[carried]
        signature = f"(int64 {trip}, bool {go}, {carried}) => (bool {on}, {y})"
        body = f"loop_{y}{signature} {{{on} = Identity({go})  {nodes}}}"
        self.add(f'Loop<body = {body}>({self.constant(2)}, "", {x})', shape)

    def step_extreme_scale(self, x, shape, axis):
        """The steps between the two scalings commute with a positive factor."""
        before, scale = dict(self.shapes), self.random.choice([1e-12, 1e-7, 1e5, 1e12])
        if self.random.random() < 0.5:
            x = self.add(f"Mul({x}, {self.constant(scale)})", shape)
        else:
            self.step_square_product(x, shape, axis, scale)
            x = list(self.shapes)[-1]
        for step in self.random.choices(
            ["product", "convolution", "depthwise", "pool", "transpose", "mean"], k=2
        ):
            x = self.apply(step, x)
        shape, self.shapes = self.shapes[x], before
        self.add(f"Div({x}, {self.constant(scale)})", shape)

    def step_pointwise(self, x, shape, axis):
        self.add(
            f"{self.random.choice(['Relu', 'Tanh', 'Neg', 'Sin', 'Atan', 'Identity', 'Abs'])}({x})", shape
        )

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
        order = [*range(self.axes[0]), *self.random.sample(self.axes, len(self.axes))]
        self.add(f"Transpose<perm = {order}>({x})", [shape[i] for i in order])

    def step_reshape(self, x, shape, axis):
        factor = self.random.choice([f for f in range(1, 9) if shape[axis] % f == 0])
        shape[axis] //= factor
        shape[self.random.choice(self.axes)] *= factor
        self.add(f"Reshape({x}, {self.constant([0] * self.axes[0] + shape[self.axes[0] :])})", shape)

    def step_slice(self, x, shape, axis):
        start, step = self.random.randrange(shape[axis]), self.random.choice([1, 1, 2, -1, -2])
        shape[axis] = len(range(shape[axis])[start::step])
        self.add(
            f"Slice({x}, {', '.join(self.constant([n]) for n in (start, 999 * step, axis, step))})", shape
        )

    def step_expand(self, x, shape, axis):
        shape[axis] = 3 if shape[axis] == 1 else shape[axis]
        self.add(f"Expand({x}, {self.constant(shape[self.axes[0] :])})", shape)

    def step_concat(self, x, shape, axis):
        other = self.random.choice([v for v in self.shapes if self.shapes[v] == shape])
        shape[axis] *= 2
        self.add(f"Concat<axis = {axis}>({x}, {other})", shape)

    def step_mean(self, x, shape, axis):
        axes = sorted({axis, self.random.choice(self.axes)})
        self.add(
            f"ReduceMean({x}, {self.constant(axes)})", [1 if i in axes else n for i, n in enumerate(shape)]
        )

    def step_softmax(self, x, shape, axis):
        self.add(f"Softmax<axis = {axis}>({x})", shape)

    def step_product(self, x, shape, axis):
        weights = normal(shape[3], self.random.choice([1, 4, 32, shape[3]]), scale=shape[3] ** -0.5)
        self.add(f"MatMul({x}, {self.constant(weights)})", [*shape[:3], weights.shape[1]])

    def step_square_product(self, x, shape, axis, scale=1):
        self.add(
            f"MatMul({x}, {self.constant(scale * normal(shape[3], shape[3], scale=shape[3] ** -0.5))})", shape
        )

    def step_gate(self, x, shape, axis):
        a, b = self.apply("silu", self.apply("square_product", x)), self.apply("square_product", x)
        self.add(f"Tanh({self.add(f'Mul({a}, {b})', shape)})", shape)

    def step_norm(self, x, shape, axis):
        """A large epsilon keeps a short row from magnifying the error that it is given."""
        gain = self.constant(normal(*shape[axis:]))
        self.add(f"LayerNormalization<axis = {axis}, epsilon = 1.0>({x}, {gain})", shape)

    def step_depthwise(self, x, shape, axis):
        weights = self.constant(normal(shape[1], 1, 3, 3, scale=1 / 3))
        self.add(f"Conv<pads = [1, 1, 1, 1], group = {shape[1]}>({x}, {weights})", shape)

    def step_attention(self, x, shape, axis):
        square = [*shape[:3], shape[2]]
        if np.prod(square) > LARGEST:
            return
        keys = self.add(f"Transpose<perm = [0, 1, 3, 2]>({x})", [*shape[:2], shape[3], shape[2]])
        scores = self.add(
            f"Div({self.add(f'MatMul({x}, {keys})', square)}, {self.constant(4.0 * shape[3])})", square
        )
        self.add(f"MatMul({self.add(f'Softmax({scores})', square)}, {x})", shape)

    def step_convolution(self, x, shape, axis):
        weights = normal(self.random.choice([4, 16, shape[1]]), shape[1], 3, 1, scale=(3 * shape[1]) ** -0.5)
        self.add(
            f"Conv<pads = [1, 0, 1, 0]>({x}, {self.constant(weights)})", [shape[0], len(weights), *shape[2:]]
        )

    def step_pool(self, x, shape, axis):
        self.add(
            f"{self.random.choice(['Max', 'Average'])}Pool<kernel_shape = [1, 2], pads = [0, 1, 0, 0]>({x})",
            shape,
        )
