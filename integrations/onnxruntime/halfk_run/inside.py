"""What each of the program's processes does once it has imported ONNX Runtime."""

import json
import os
from pathlib import Path

import halfk_onnxruntime

from . import CHECK_VARIABLE, OPTIONS_VARIABLE, REPORT_VARIABLE


def start() -> None:
    halfk_onnxruntime.enable(**json.loads(os.environ.get(OPTIONS_VARIABLE, "{}")))
    if folder := os.environ.get(REPORT_VARIABLE):
        from .watch import watch_sessions

        watch_sessions(Path(folder), bool(os.environ.get(CHECK_VARIABLE)))
