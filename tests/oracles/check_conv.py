"""Checks halfk_convolve against ONNX's reference or PyTorch, on random configurations."""

import argparse
import random
import subprocess
import sys
from dataclasses import dataclass

import numpy as np

LAYOUTS = [(0, 1, 2, 3), (0, 2, 3, 1), (2, 3, 1, 0)]  # of halfk_filter_layout, as permutations of OIHW
PRECISIONS = {"accurate": 0, "strict": 1, "fast": 2, "normwise": 3}
# The largest error allowed beside the final rounding. The data is scaled so that a full sum's RMS is 1.
TOLERANCES = {"accurate": 2e-4, "strict": 2e-5, "fast": 2e-2, "normwise": 4e-3}


@dataclass
class Layer:
    batch: int
    size: list[int]
    in_channels: int
    out_channels: int
    groups: int
    window: list[int]
    strides: list[int]
    dilations: list[int]
    pads: list[int]  # top, left, bottom, right
    layout: int
    precision: str


def draw_layer(draw: random.Random) -> Layer:
    groups = draw.choice([1, 1, 1, 2, 3, 8, 17])
    inputs, outputs = (draw.randint(1, draw.choice([4, 20, 160 // groups])) for _ in range(2))
    window = draw.choice([[1, 1], [3, 3], [3, 3], [1, 3], [draw.randint(1, 7), draw.randint(1, 7)]])
    strides, dilations = ([draw.choice([1, 1, 1, 1, 2, 3]) for _ in range(2)] for _ in range(2))
    pads = [draw.randint(0, taps) for taps in window * 2]
    least = [max(1, (window[i] - 1) * dilations[i] + 1 - pads[i] - pads[i + 2]) for i in range(2)]
    size = [extent + draw.randint(0, 12) for extent in least]
    return Layer(
        draw.randint(1, 2),
        size,
        groups * inputs,
        groups * outputs,
        groups,
        window,
        strides,
        dilations,
        pads,
        layout=draw.randrange(len(LAYOUTS)),
        precision=draw.choice([*PRECISIONS, "normwise"]),
    )


def by_onnx(layer: Layer, images: np.ndarray, weights: np.ndarray) -> np.ndarray:
    from onnx.helper import make_node
    from onnx.reference import ReferenceEvaluator

    node = make_node(
        "Conv",
        ["x", "w"],
        ["y"],
        group=layer.groups,
        kernel_shape=layer.window,
        strides=layer.strides,
        dilations=layer.dilations,
        pads=layer.pads,
    )
    return ReferenceEvaluator(node).run(None, {"x": images, "w": weights})[0]


def by_torch(layer: Layer, images: np.ndarray, weights: np.ndarray) -> np.ndarray:
    import torch

    top, left, bottom, right = layer.pads
    padded = torch.nn.functional.pad(torch.from_numpy(images), (left, right, top, bottom))
    return torch.conv2d(
        padded, torch.from_numpy(weights), None, layer.strides, 0, layer.dilations, layer.groups
    ).numpy()


def by_halfk(pipe: subprocess.Popen, layer: Layer, images, weights, bias, residual) -> np.ndarray:
    request = [layer.batch, *layer.size, layer.in_channels, layer.out_channels, layer.groups]
    request += [*layer.window, *layer.strides, *layer.dilations, *layer.pads]
    request += [layer.layout, PRECISIONS[layer.precision], residual.size]
    pipe.stdin.write(np.array(request, np.uint32).tobytes())
    for tensor in images.transpose(0, 2, 3, 1), weights.transpose(LAYOUTS[layer.layout]), bias, residual:
        pipe.stdin.write(tensor.astype(np.float16).tobytes())
    pipe.stdin.flush()
    reply = pipe.stdout.read(2 * residual.size)
    if len(reply) < 2 * residual.size:
        sys.exit(f"No result for {layer}")
    return np.frombuffer(reply, np.float16).reshape(residual.shape)


def share_of_tolerance(pipe: subprocess.Popen, layer: Layer, oracle, data: np.random.Generator) -> float:
    def halves(*shape: int, scale: float = 1) -> np.ndarray:
        return (scale * data.standard_normal(shape)).astype(np.float16).astype(np.float64)

    inputs = layer.in_channels // layer.groups
    images = halves(layer.batch, layer.in_channels, *layer.size)
    weights = halves(
        layer.out_channels, inputs, *layer.window, scale=(inputs * np.prod(layer.window)) ** -0.5
    )
    sums = oracle(layer, images, weights).transpose(0, 2, 3, 1)
    bias, residual = halves(layer.out_channels), halves(*sums.shape)
    exact = sums + bias + residual
    error = np.abs(by_halfk(pipe, layer, images, weights, bias, residual) - exact)
    return float(np.max(error / (2**-11 * np.abs(exact) + TOLERANCES[layer.precision])))


def main() -> None:
    oracles = {"onnx": by_onnx, "torch": by_torch}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "command", nargs="+", help="the built halfk_conv_pipe, after an emulator if it needs one"
    )
    parser.add_argument("--oracle", choices=oracles, default="onnx")
    parser.add_argument("--count", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()

    draw, data = random.Random(options.seed), np.random.default_rng(options.seed)
    with subprocess.Popen(options.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as pipe:
        for _ in range(options.count):
            layer = draw_layer(draw)
            share = share_of_tolerance(pipe, layer, oracles[options.oracle], data)
            if not share <= 1:
                sys.exit(f"The error is {share:.3g} times the tolerance in {layer}")
    print(f"{options.count} convolutions agree with {options.oracle}.")


if __name__ == "__main__":
    main()
