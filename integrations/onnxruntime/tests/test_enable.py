"""enable() and disable(), against the ways in which libraries make and use sessions."""

import logging
import pickle
import queue
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import InferenceSession, OrtValue, SessionOptions

import halfk_onnxruntime
from halfk_onnxruntime import disable, enable, switch
from halfk_onnxruntime.compare import relative_error
from halfk_onnxruntime.placement import captured_log
from halfk_onnxruntime.provider import CPU, HALFK, StockSession
from harness import assert_close, weights

AZURE, CUDA = "AzureExecutionProvider", "CUDAExecutionProvider"
X = {"x": np.random.default_rng(0).standard_normal((5, 128), np.float32)}
HAS_NAMED_PLUGINS = not onnxruntime.__version__.startswith("1.24.")


@pytest.fixture(autouse=True)
def enabled():
    """Not every CPU has kernels for which halfk would take an fp32 model unasked."""
    enable(take_all=True)
    yield
    disable()


def assert_has_halfk(session, layer):
    """A result that is near stock's and not the same shows that halfk did the work."""
    assert session.get_providers()[0] == HALFK and session.get_providers()[-1] == CPU
    assert 1e-6 < relative_error(session.run(None, X), StockSession(layer).run(None, X)) < 2e-3


def assert_is_stock(session, layer):
    assert HALFK not in session.get_providers()
    assert relative_error(session.run(None, X), StockSession(layer).run(None, X)) < 1e-6


class Picklable(InferenceSession):
    def __init__(self, path):
        super().__init__(path, providers=[CPU])

    def __reduce__(self):
        return Picklable, (self._model_path,)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"providers": []},
        {"providers": [CPU]},
        {"providers": (CPU,)},
        {"providers": [(CPU, {"arena_extend_strategy": "kSameAsRequested"})]},
        {"providers": [CPU], "provider_options": [{}]},
        {"providers": [HALFK, CPU]},
        {"providers": [CPU], "disabled_optimizers": ["ConstantFolding"], "enable_fallback": False},
    ],
    ids=str,
)
def test_providers_in_any_form(layer, arguments, capfd):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_has_halfk(InferenceSession(layer, **arguments), layer)
    assert capfd.readouterr() == ("", "")


def test_every_available_provider(layer):
    assert_has_halfk(InferenceSession(layer, providers=onnxruntime.get_available_providers()), layer)


@pytest.mark.parametrize("providers", [[CUDA, CPU], [(CUDA, {"device_id": 0})], ["Unheard of"], CPU], ids=str)
def test_provider_that_is_not_there_warns_as_before(layer, providers):
    with pytest.warns(UserWarning) as warned:
        assert_has_halfk(InferenceSession(layer, providers=providers), layer)
    assert "is not in available provider names" in str(warned[0].message)


@pytest.mark.skipif(
    AZURE not in onnxruntime.get_available_providers(), reason="no second provider is built in"
)
def test_other_provider_that_is_there_is_kept(layer, monkeypatch, caplog):
    monkeypatch.setattr(switch, "ON_THE_CPU", {HALFK, CPU})  # so Azure's stands in for a GPU's
    caplog.set_level(logging.INFO)
    assert InferenceSession(layer, providers=[AZURE, CPU]).get_providers() == [AZURE, CPU]
    assert f"since it has {AZURE}" in caplog.text


def test_gpu_that_does_not_start_gives_way(layer, monkeypatch):
    available = onnxruntime.get_available_providers()
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, *available])
    with pytest.warns(UserWarning):
        assert_has_halfk(InferenceSession(layer, providers=[CUDA, CPU]), layer)


def test_bytes_subclasses_and_pickles(layer):
    assert_has_halfk(InferenceSession(layer.read_bytes()), layer)
    assert_has_halfk(pickle.loads(pickle.dumps(Picklable(layer))), layer)


def test_disable_and_set_providers(layer):
    early = InferenceSession(layer)
    disable()
    late = InferenceSession(layer, SessionOptions())
    assert_has_halfk(early, layer)
    assert_is_stock(late, layer)
    enable(take_all=True)
    for providers in [CPU], None, early.get_providers():
        late.set_providers(providers)
        assert_has_halfk(late, layer)
    disable()
    late.set_providers([CPU])
    assert_is_stock(late, layer)


def test_callers_options_are_used_and_not_changed(layer, tmp_path):
    options = SessionOptions()
    options.intra_op_num_threads, options.enable_profiling = 1, True
    options.profile_file_prefix = str(tmp_path / "profile")
    options.add_free_dimension_override_by_name("x0", 5)
    session = InferenceSession(layer, options)
    assert_has_halfk(session, layer)
    assert (session.get_inputs()[0].shape[0], session.get_session_options().intra_op_num_threads) == (5, 1)
    session.end_profiling()
    assert [HALFK in path.read_text() for path in tmp_path.glob("profile*")] == [True]
    assert options.enable_profiling and not options.has_providers()
    with pytest.raises(RuntimeError):
        options.get_session_config_entry(f"ep.{HALFK.lower()}.take_all")


def test_options_of_one_session_serve_another(layer):
    with captured_log() as log:
        session = InferenceSession(layer, InferenceSession(layer).get_session_options())
    assert_has_halfk(session, layer)
    assert not log


def test_weight_that_the_options_replace(layer):
    options, replacement = SessionOptions(), weights(128, 128)
    options.add_initializer("w", value := OrtValue.ortvalue_from_numpy(replacement))
    assert_close(InferenceSession(layer, options).run(None, X), [np.tanh(X["x"] @ value.numpy())])


def test_options_that_hold_providers(layer):
    options = SessionOptions()
    options.add_provider_for_devices([d for d in onnxruntime.get_ep_devices() if d.ep_name == CPU], {})
    assert_has_halfk(InferenceSession(layer, options), layer)
    exact = halfk_onnxruntime.session(layer, precision="strict")
    assert relative_error(exact.run(None, X), StockSession(layer).run(None, X)) < 1e-6


def test_optimised_model_is_saved_by_stock(layer, tmp_path, caplog):
    options = SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "saved.ort")
    assert_is_stock(InferenceSession(layer, options), layer)
    assert "layer.onnx, since its options have an optimized_model_filepath" in caplog.text
    assert_close(InferenceSession(tmp_path / "saved.ort").run(None, X), StockSession(layer).run(None, X))


def test_session_that_halfk_fails_runs_on_stock(layer, caplog):
    assert_is_stock(InferenceSession(layer, providers=[(HALFK, {"precision": "high"})]), layer)
    assert 'precision is "high"' in caplog.text


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize(
    "arguments",
    [["missing.onnx"], [b"no model"], [None, "options"], [None, None, [3]], [None, None, ["Unheard of"]]],
)
def test_errors_are_as_before(layer, arguments, caplog):
    errors = []
    for make in InferenceSession, StockSession:
        with pytest.raises(Exception) as error:
            make(arguments[0] or layer, *arguments[1:], enable_fallback=False)
        errors.append((error.type, str(error.value)))
    assert errors[0] == errors[1] and not caplog.text


def test_options_of_enable(layer):
    for wrong, message in ({"speed": 1}, "the options are"), ({"precision": "high"}, "normwise, accurate"):
        with pytest.raises(Exception, match=message):
            enable(**wrong)
    assert_has_halfk(InferenceSession(layer), layer)
    enable(precision="strict")
    assert relative_error(InferenceSession(layer).run(None, X), StockSession(layer).run(None, X)) < 1e-6


def test_every_way_to_run(layer):
    options = SessionOptions()
    options.intra_op_num_threads = 2
    session = InferenceSession(layer, options)
    binding, results = session.io_binding(), queue.Queue()
    binding.bind_cpu_input("x", X["x"])
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    session.run_async(None, X, lambda outputs, *_: results.put(outputs[0].copy()), None)
    (value,) = session.run_with_ort_values(None, {"x": OrtValue.ortvalue_from_numpy(X["x"])})
    for output in results.get(timeout=60), value.numpy(), *binding.copy_outputs_to_cpu():
        np.testing.assert_array_equal(output, session.run(None, X)[0])


def test_sessions_made_at_once(layer):
    options = SessionOptions()
    with ThreadPoolExecutor(4) as threads:
        for session in threads.map(lambda _: InferenceSession(layer, options), range(8)):
            assert_has_halfk(session, layer)


def test_weights_in_a_folder_with_any_name(layer, tmp_path):
    folder = tmp_path / "modèle 模型"
    folder.mkdir()
    onnx.save(onnx.load(layer), tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    for name in "model.onnx", "weights":
        (tmp_path / name).rename(folder / name)
    assert_has_halfk(InferenceSession(folder / "model.onnx"), layer)


@pytest.mark.skipif(not HAS_NAMED_PLUGINS, reason="ONNX Runtime 1.24 does not know a plugin by its name")
def test_naming_the_provider_without_enable(layer):
    disable()
    assert_has_halfk(InferenceSession(layer, providers=[(HALFK, {"take_all": 1}), CPU]), layer)
