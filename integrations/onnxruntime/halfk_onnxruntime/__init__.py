"""Runs ONNX models faster on the CPU, with halfk as an execution provider of ONNX Runtime."""

from .provider import get_ep_name, get_library_path, session
from .switch import disable, enable

__all__ = ["disable", "enable", "get_ep_name", "get_library_path", "session"]
