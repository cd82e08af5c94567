"""Python runs this as it starts, since halfk-run puts this folder on PYTHONPATH.

It imports nothing yet, not even `typing`. A program may set variables for NumPy or ONNX Runtime first, or
never use them. It may also start some other Python, which is old or has no halfk.
"""

# mypy: allow-untyped-defs, allow-untyped-calls, no-check-untyped-defs

import os
import sys


class ImportWatcher:
    """Switches halfk on after the import of ONNX Runtime, or of halfk's package if that imports it."""

    depth = 0

    def find_spec(self, name, path=None, target=None):
        if name not in ("onnxruntime", "halfk_onnxruntime"):
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader.exec_module = self.watched(spec.loader.exec_module)
        return spec

    def watched(self, execute):
        def execute_and_switch_on(module):
            self.depth += 1
            try:
                execute(module)
            finally:
                self.depth -= 1
            if self.depth == 0 and self in sys.meta_path:
                sys.meta_path.remove(self)
                switch_on()

        return execute_and_switch_on


def switch_on():
    try:
        from halfk_run.inside import start

        start()
    except Exception as error:  # the program can go on without halfk
        sys.stderr.write("halfk-run: halfk is not used in " + sys.executable + ": " + str(error) + "\n")


def run_the_hidden_sitecustomize():
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if "onnxruntime" in sys.modules:
    switch_on()
else:
    sys.meta_path.insert(0, ImportWatcher())
run_the_hidden_sitecustomize()
