"""Prints the megabytes that loading a model adds to a fresh process, and that stay after a run.

Usage: memory.py MODEL stock|halfk SIZES, where SIZES is the JSON of the dimensions for a run, or null.
"""

import ctypes
import json
import sys
from pathlib import Path

import onnxruntime

import halfk_onnxruntime
from halfk_onnxruntime.inputs import make_inputs


def megabytes(kind):
    ctypes.CDLL(None).malloc_trim(0)
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[kind].split()[0]) / 1024


model, provider, sizes = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
load = halfk_onnxruntime.session if provider == "halfk" else onnxruntime.InferenceSession
load(
    Path(__file__).parent / "data/halfk_gemm/original.onnx"
)  # a tiny model brings in the code, on both sides
before = megabytes("VmRSS")
session = load(model)
used = {"peak": megabytes("VmHWM") - before, "held": megabytes("VmRSS") - before}
if sizes:
    shrink = onnxruntime.RunOptions()
    shrink.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    session.run(None, make_inputs(session, sizes, {}), shrink)
    used["after shrinkage"] = megabytes("VmRSS") - before
print(json.dumps(used))
