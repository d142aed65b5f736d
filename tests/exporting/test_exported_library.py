"""One exported library, in the stock interpreter."""

import ctypes
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from exported_models import (
    OPS,
    WRONG_MODELS,
    changed,
    load,
    mixed_inputs,
    mixed_model,
    other_activation,
    other_scale,
    run,
)

import tflite_ext
from support.availability import needs_compiler, needs_linux
from support.models import RUNTIME, assert_identical, chain
from tflite_ext.bridge.abi import structs

pytestmark = needs_compiler

REFUSED = (RuntimeError, ValueError)


@pytest.fixture(scope="module")
def exported(native, tmp_path_factory):
    return tflite_ext.export(mixed_model(), tmp_path_factory.mktemp("exported"), ops=OPS)


def on_numpy(inputs):
    runner = tflite_ext.Runner(mixed_model(), ops=OPS, backend="numpy")
    return runner.run(inputs).values()


def assert_right(outputs, inputs):
    for y, expected in zip(outputs, on_numpy(inputs), strict=True):
        assert_identical(y, expected)


def test_it_holds_the_custom_nodes_and_the_builtins_that_auto_takes(exported):
    runner = tflite_ext.Runner(mixed_model(), ops=OPS)
    assert [(n.index, n.op) for n in exported.nodes] == [(n.index, n.op) for n in runner.nodes]
    assert {"MaxPool", "Scale", "PRelu", "HARD_SWISH", "Wave"} <= {n.op for n in exported.nodes}
    assert exported.status == "match" and "bit for bit" in exported.reason
    assert not (exported.model.parent / "kernels/vector/softmax.h").exists()


@pytest.mark.parametrize("threads", [None, 1, 2, 5, 40])
@pytest.mark.parametrize("isa", ["baseline", "avx2", "avx512"])
def test_each_instruction_set_and_number_of_threads(exported, monkeypatch, isa, threads):
    with monkeypatch.context() as patched:
        patched.setenv("TFLITE_EXT_ISA", isa)
        interpreter = load(exported.library, exported.model, num_threads=threads)
    assert_right(run(interpreter, mixed_inputs(1)), mixed_inputs(1))


@pytest.mark.parametrize("kernels", ["default", "reference"])
def test_the_original_model_runs_too(exported, kernels):
    kernel_set = RUNTIME.kernel_set(kernels)
    interpreter = load(exported.library, mixed_model(), experimental_op_resolver_type=kernel_set)
    assert_identical(run(interpreter, mixed_inputs())[0], next(iter(on_numpy(mixed_inputs()))))


def test_interpreters_share_one_delegate_at_once(exported):
    delegate = RUNTIME.module.load_delegate(str(exported.library))

    def outputs_of(seed):
        interpreter = load(None, exported.model, delegate, num_threads=2)
        return [run(interpreter, mixed_inputs(seed)) for _ in range(5)]

    with ThreadPoolExecutor(4) as pool:
        for seed, runs in enumerate(pool.map(outputs_of, range(4))):
            expected = on_numpy(mixed_inputs(seed))
            for outputs in runs:
                list(map(assert_identical, outputs, expected))


@pytest.mark.parametrize("is_original", [False, True])
@pytest.mark.parametrize("change", WRONG_MODELS)
def test_a_changed_model_is_refused(exported, change, is_original):
    content = mixed_model() if is_original else exported.model.read_bytes()
    with pytest.raises(REFUSED, match=WRONG_MODELS[change]):
        load(exported.library, changed(content, change))


def test_other_scales_and_builtin_options_are_refused(exported):
    with pytest.raises(REFUSED, match=r"PRelu \(node 2\): input 0 has another quantisation"):
        load(exported.library, changed(exported.model.read_bytes(), other_scale))
    with pytest.raises(REFUSED, match=r"AveragePool \(node 5\): it has other options"):
        load(exported.library, changed(mixed_model(), other_activation))


def test_another_model_is_refused(exported):
    with pytest.raises(REFUSED, match=r"MaxPool \(node 0\): .* exported for another model"):
        load(exported.library, chain("Abs", "NEG"))


@pytest.mark.parametrize(("position", "node"), [(0, "MaxPool"), (1, "PRelu")])
def test_a_resize_is_refused_until_it_is_undone(exported, position, node):
    interpreter = load(exported.library, exported.model)
    details = interpreter.get_input_details()[position]
    interpreter.resize_tensor_input(details["index"], [3, *details["shape"][1:]])
    with pytest.raises(REFUSED, match=rf"{node} \(node \d\): input 0 has the shape \[3, "):
        interpreter.allocate_tensors()
    interpreter.resize_tensor_input(details["index"], details["shape"])
    interpreter.allocate_tensors()
    assert_right(run(interpreter, mixed_inputs()), mixed_inputs())


def test_a_failing_kernel_names_its_node(exported):
    x, q = mixed_inputs()
    with pytest.raises(RuntimeError, match=r"Scale \(node 1\): its kernel returned 7"):
        run(load(exported.library, exported.model), [np.full_like(x, 1234), q])


@pytest.mark.parametrize("struct", ["TfLiteContext", "TfLiteTensor"])
def test_an_unknown_layout_is_refused(exported, capfd, struct):
    """A runtime with one more field at the start of that struct."""
    library = ctypes.CDLL(str(exported.library))
    library.tflite_plugin_create_delegate.restype = ctypes.POINTER(structs.TfLiteDelegate)
    delegate = library.tflite_plugin_create_delegate(None, None, 0, None)
    messages = []
    report = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p)(
        lambda _, __, text: messages.append(text.decode())
    )
    tensors, contexts = (structs.TfLiteTensor * 3)(), (structs.TfLiteContext * 2)()
    tensors[1] = structs.TfLiteTensor(type=1, allocation_type=2, bytes=4, buffer_handle=-1)
    context = contexts[1]
    for function in ("get_execution_plan", "resize_tensor", "get_node_and_registration"):
        setattr(context, function, ctypes.addressof(tensors))  # to call it would crash
    context.report_error, context.impl = structs.address_of(report), ctypes.addressof(contexts)
    context.tensor_count, context.tensors = 1, ctypes.addressof(tensors[1]) - 8
    prepare = structs.NodeFunction(structs.address_of(delegate.contents.prepare))
    assert prepare(ctypes.addressof(context) - 8 * (struct == "TfLiteContext"), delegate) == 1
    library.tflite_plugin_destroy_delegate(delegate)
    said = "".join(messages) + capfd.readouterr().err
    assert f"cannot run MaxPool (node 0): this runtime lays out its C struct {struct}" in said


def test_an_unset_quantization_pointer_is_no_unknown_layout(exported):
    """tflite-runtime leaves there whatever was on its stack."""
    delegate = RUNTIME.module.load_delegate(str(exported.library))
    struct = structs.TfLiteDelegate.from_address(delegate._get_native_delegate_pointer())
    take_nodes = structs.NodeFunction(structs.address_of(struct.prepare))

    @structs.NodeFunction
    def prepare(context, own):
        address = structs.TfLiteContext.from_address(context).tensors
        image = structs.TfLiteTensor.from_address(address)
        before, image.quantization = image.quantization, 3
        status = take_nodes(context, own)
        image.quantization = before
        return status

    struct.prepare = ctypes.cast(prepare, type(struct.prepare))
    assert_right(run(load(None, exported.model, delegate), mixed_inputs()), mixed_inputs())


@needs_linux
def test_only_the_entry_points_are_exported_and_only_libc_is_needed(exported):
    def tool(*command):
        return subprocess.check_output([*command, exported.library], text=True)

    header = (exported.library.parent / "tflite_ext_plugin.h").read_text()
    declared = set(re.findall(r"\b(tflite_\w+)\(", header))
    assert set(tool("nm", "-D", "--defined-only", "--format=just-symbols").split()) == declared
    needed = re.findall(r"NEEDED.*\[(\w+)", tool("readelf", "-d"))
    assert set(needed) <= {"libc", "libm", "libpthread"}
