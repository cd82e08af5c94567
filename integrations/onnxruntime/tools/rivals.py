"""The other ways to run an fp32 model faster at some cost in accuracy, each at its best."""

from collections.abc import Callable
from pathlib import Path

from halfk_onnxruntime import race
from halfk_onnxruntime.inputs import Inputs


def openvino_default(model: Path, threads: int, inputs: Inputs) -> race.Entrant:
    """It computes in bf16 on x86 and fp16 on Arm, where the CPU has those. Fixed shapes are its fastest."""
    import openvino

    core = openvino.Core()
    graph = core.read_model(model)
    graph.reshape({name: list(value.shape) for name, value in inputs.items()})
    request = core.compile_model(graph, "CPU", {"INFERENCE_NUM_THREADS": threads}).create_infer_request()
    request.infer(inputs)
    return lambda: list(request.infer(inputs, share_inputs=True, share_outputs=True).values())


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
