"""halfk-run: that a program runs as under python, that all its processes get halfk, and the report."""

import multiprocessing
import os
import re
import signal
import subprocess
import sys
import textwrap

import onnx
import pytest

from halfk_run.launch import split
from harness import make_model, normal, run_python, weights

pytestmark = pytest.mark.large  # each starts Python several times
posix = pytest.mark.skipif(os.name != "posix", reason="it needs signals or fork")

PRELUDE = """
import sys, numpy as np, onnxruntime as ort
x = {"x": np.random.default_rng(0).standard_normal((64, 128), np.float32)}
def work(_=None):
    session = ort.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
    session.run(None, x)
    return session.get_providers()[0]
"""


def halfk_run(*arguments):
    return run_python("-m", "halfk_run", *arguments)


@pytest.fixture
def run_program(tmp_path, layer):
    def run(body, *flags, model=layer):
        (tmp_path / "app.py").write_text(PRELUDE + textwrap.dedent(body))
        result = halfk_run("--take-all", *flags, tmp_path / "app.py", model)
        assert result.returncode == 0, result.stderr
        return result

    return run


def test_flags_end_where_the_program_starts():
    program = ["app.py", "--report", "--", "-h"]
    assert split(["--precision", "fast", "--check", *program]) == (
        ["--precision", "fast", "--check"],
        program,
    )
    assert split(["--report", "--", *program]) == (["--report"], program)
    assert split(["-m", "app", "--help"]) == ([], ["-m", "app", "--help"])


@pytest.mark.parametrize(
    "form", [["app.py"], ["-m", "app"], ["-c", "import app"], ["missing.py"]], ids=" ".join
)
def test_program_runs_as_under_python(form, tmp_path, monkeypatch):
    (tmp_path / "app.py").write_text(
        "import sys\nprint(__name__, sys.argv, sys.path, sorted(set(sys.modules) - {'sitecustomize'}))\n1 / 0"
    )
    monkeypatch.chdir(tmp_path)
    plain, ours = (run(*form, "--report", "a b", "") for run in (run_python, halfk_run))
    assert (ours.returncode, ours.stdout, ours.stderr) == (plain.returncode, plain.stdout, plain.stderr)


def test_status_of_a_program_without_sessions():
    result = halfk_run("--report", "-c", "raise SystemExit(7)")
    assert result.returncode == 7 and "made no onnxruntime.InferenceSession" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "name a program"), (["--precision", "high", "a.py"], "normwise"), (["-uI", "a.py"], "-I")],
)
def test_wrong_command_line(arguments, message):
    result = halfk_run(*arguments)
    assert result.returncode == 2 and message in result.stderr


@posix
def test_signal_reaches_the_program_and_the_report_follows():
    command = [sys.executable, "-m", "halfk_run", "--report", "-c", "print(flush=True); input()"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as launcher:
        launcher.stdout.readline()
        launcher.terminate()
        assert (launcher.wait(60), launcher.stderr.read()[:10]) == (-signal.SIGTERM, "halfk-run:")


@pytest.mark.parametrize(
    "first",
    [
        "import importlib.util as u; assert u.find_spec('onnxruntime')",
        "import halfk_onnxruntime",
        "import onnxruntime.capi.onnxruntime_inference_collection",
    ],
)
def test_any_order_of_imports(first, layer):
    assert halfk_run("-c", f"{first}\n{PRELUDE}\nprint(work())", layer).stdout.startswith("Halfk")


def test_program_that_has_halfk_already(run_program):
    body = """
        import halfk_onnxruntime as halfk
        ort.register_execution_provider_library(halfk.get_ep_name(), halfk.get_library_path())
        options = ort.SessionOptions()
        devices = [device for device in ort.get_ep_devices() if device.ep_name == halfk.get_ep_name()]
        options.add_provider_for_devices(devices, {})
        for session in ort.InferenceSession(sys.argv[1], options), halfk.session(sys.argv[1]):
            session.run(None, x)
            print(session.get_providers()[0])
        print(work())"""
    result = run_program(body, "--check")
    assert result.stdout.split() == ["HalfkExecutionProvider"] * 3 and " 3 runs in " in result.stderr


def test_own_sitecustomize_still_runs(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("mark = 'mine'")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))
    assert halfk_run("-c", "import sitecustomize; print(sitecustomize.mark)").stdout == "mine\n"


@posix
def test_installed_command(tmp_path, layer, monkeypatch):
    (tmp_path / "tool").write_text(f"#!{sys.executable}\n{PRELUDE}\nprint(work())")
    (tmp_path / "tool").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert halfk_run("tool", layer).stdout.startswith("Halfk")


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_children_get_halfk_and_are_reported(method, run_program):
    result = run_program(
        f"""
        import multiprocessing
        if __name__ == "__main__":
            with multiprocessing.get_context("{method}").Pool(2) as pool:
                print(*set(pool.map(work, range(4))), work())""",
        "--report",
    )
    assert result.stdout.split() == ["HalfkExecutionProvider"] * 2
    assert re.search(r"layer.onnx\n +5 runs in [\d.,]+ ms, [1-9]\d*% of it in halfk", result.stderr)


@posix
def test_fork_after_a_session_has_run(run_program):
    body = """
        import os
        options = ort.SessionOptions()
        options.intra_op_num_threads = 2
        session = ort.InferenceSession(sys.argv[1], options)
        before = session.run(None, x)
        if os.fork() == 0:
            os._exit(0 if np.array_equal(session.run(None, x), before) else 1)
        assert os.wait()[1] == 0"""
    assert " 2 runs in " in run_program(body, "--report").stderr


def test_report_says_what_ran_on_stock(run_program):
    body = """
        options = ort.SessionOptions()
        options.optimized_model_filepath = sys.argv[1] + ".saved"
        ort.InferenceSession(open(sys.argv[1], "rb").read(), options).run(None, x)
        work()"""
    report = run_program(body, "--check", "--precision=accurate").stderr
    assert re.search(r"bytes, with CRC \w+\n +1 run .* 0% of it in halfk\n.*optimized_model_filepath", report)
    assert "took none of the nodes" in run_program("work()", "--check", "--precision", "strict").stderr


@pytest.mark.parametrize(
    "call",
    [
        "session.run(output_names=['y'], input_feed=x)",
        "session.run_with_ort_values(None, {'x': ort.OrtValue.ortvalue_from_numpy(x['x'])})",
        "b = session.io_binding(); b.bind_cpu_input('x', x['x']); b.bind_output('y'); "
        "session.run_with_iobinding(b)",
        "q = queue.Queue(); session.run_async(None, x, lambda *_: q.put(0), None); q.get()",
    ],
)
def test_check_races_the_first_inputs(call, run_program):
    body = f"""
        import os, queue, shutil
        options = ort.SessionOptions()
        options.intra_op_num_threads = 2
        session = ort.InferenceSession(copy := shutil.copy(sys.argv[1], sys.argv[1] + ".copy"), options)
        os.remove(copy)
        for _ in range(3):
            {call}"""
    report = run_program(body, "--check").stderr
    ((runs, error),) = re.findall(
        r"(\d+) runs .*\n.*first inputs: .* [\d.]+x, relative RMS error (\S+)", report
    )
    assert runs == "3" and 1e-6 < float(error) < 2e-3


@pytest.mark.parametrize(
    ("nodes", "finding"),
    [
        ("p = MatMul(x, w)  n = RandomNormalLike(p)  y = Add(p, n)", "The model is random"),
        ("p = MatMul(x, w)  q = MatMul(p, w)  y = Softmax(q)", "y has NaN under halfk, and none under stock"),
    ],
)
def test_check_says_what_it_finds(nodes, finding, run_program, tmp_path):
    gain = 1 if "Random" in nodes else 1000
    onnx.save(
        make_model(nodes, {"x": normal(1, 1)}, {"w": weights(128, 128, gain=gain)}), tmp_path / "odd.onnx"
    )
    assert finding in run_program("work()", "--check", "--fp32-as-fp16", model=tmp_path / "odd.onnx").stderr
