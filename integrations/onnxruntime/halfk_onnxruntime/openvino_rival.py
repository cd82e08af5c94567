"""OpenVINO as an entrant in a race, at its best."""

from pathlib import Path

from .inputs import Inputs
from .race import Entrant


def openvino_default(model: Path, threads: int, inputs: Inputs) -> Entrant:
    """It computes in bf16 on x86 and fp16 on Arm, where the CPU has those. Fixed shapes are its fastest."""
    import openvino

    core = openvino.Core()
    graph = core.read_model(model)
    graph.reshape({name: list(value.shape) for name, value in inputs.items()})
    request = core.compile_model(graph, "CPU", {"INFERENCE_NUM_THREADS": threads}).create_infer_request()
    request.infer(inputs)
    return lambda: list(request.infer(inputs, share_inputs=True, share_outputs=True).values())
