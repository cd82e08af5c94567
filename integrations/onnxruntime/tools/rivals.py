"""The other ways to run an fp32 model faster at some cost in accuracy, each at its best."""

from collections.abc import Callable
from pathlib import Path

from halfk_onnxruntime import race
from halfk_onnxruntime.inputs import Inputs
from halfk_onnxruntime.openvino_rival import openvino_default


def dynamic_int8(model: Path, threads: int, inputs: Inputs) -> race.Entrant:
    """Kept as NAME-dynamic-int8.onnx. Convolutions stay in fp32, since ConvInteger only adds error."""
    from onnxruntime.quantization import quantize_dynamic

    quantised = model.with_stem(f"{model.stem}-dynamic-int8")
    if not quantised.exists():
        unfinished = quantised.with_suffix(".part")
        quantize_dynamic(model, unfinished, ["MatMul", "LSTM"], per_channel=True)
        unfinished.rename(quantised)
    return race.entrant(race.load_stock(quantised, threads), inputs)


RIVALS: dict[str, Callable[[Path, int, Inputs], race.Entrant]] = {
    "OpenVINO": openvino_default,
    "int8": dynamic_int8,
}
