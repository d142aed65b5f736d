"""Small models, and ways to run them."""

from dataclasses import dataclass, field

import numpy as np

import tflite_ext
from tflite_ext import ModelBuilder, Quantization, Runner
from tflite_ext.bridge.interpreters.guard import Guard
from tflite_ext.bridge.interpreters.session import Setup
from tflite_ext.bridge.stock.runtime import find_runtime
from tflite_ext.comparing.running.sessions import ChildSessions, Sample
from tflite_ext.model.entry import Entry
from tflite_ext.model.load import load_model

RUNTIME = find_runtime()
Stock = RUNTIME.module.Interpreter
_STOCK = ChildSessions()  # one for all tests, where a child is a new Python
BUILTINS = {
    "Abs": "ABS",
    "Neg": "NEG",
    "PRelu": "PRELU",
    "MaxPool": "MAX_POOL_2D",
    "AveragePool": "AVERAGE_POOL_2D",
    "L2Pool": "L2_POOL_2D",
}


def backend_for(backend, dtype):
    """What runs a node of this type when `backend` is asked for."""
    return "cpu" if backend == "wgpu" and dtype not in (np.float16, np.float32) else backend


@dataclass
class Case:
    """One node. Quantisations are (scale, zero point) or (scales, zero points, axis)."""

    op: str
    x: np.ndarray
    alpha: np.ndarray | None = None
    options: dict = field(default_factory=dict)
    x_q: tuple | None = None
    alpha_q: tuple | None = None
    y_q: tuple | None = None
    alpha_is_input: bool = False

    @property
    def inputs(self):
        return [self.x, self.alpha] if self.alpha_is_input else [self.x]

    def model(self, builtin=False, shape=None):
        x_q, alpha_q, y_q = (q and Quantization(*q) for q in (self.x_q, self.alpha_q, self.y_q))
        builder = ModelBuilder()
        inputs = [builder.input("x", self.x.shape, self.x.dtype, x_q)]
        if self.alpha_is_input:
            inputs.append(builder.input("alpha", self.alpha.shape, self.alpha.dtype, alpha_q))
        elif self.alpha is not None:
            inputs.append(builder.constant(self.alpha, alpha_q))
        y = builder.tensor(self.x.shape if shape is None else shape, self.x.dtype, y_q)
        if builtin:
            builder.builtin(BUILTINS[self.op], inputs, y, options=self._builtin_options())
        else:
            builder.custom(self.op, inputs, y, options=self.options)
        builder.output(y, "y")
        return builder.build()

    def run(self, builtin=False, **keywords):
        return Runner(self.model(builtin), **keywords).run(self.inputs)["y"]

    def run_stock(self, kernels="reference", shape=None):
        return run_stock(self.model(builtin=True, shape=shape), self.inputs, kernels)[0]

    def _builtin_options(self):
        if not self.options:
            return None
        window, strides = self.options["filter"], self.options.get("strides", [1, 1])
        return {
            "padding": self.options.get("padding", "VALID"),
            "filter_height": window[0],
            "filter_width": window[1],
            "stride_h": strides[0],
            "stride_w": strides[1],
            "fused_activation_function": self.options.get("activation", "NONE"),
        }


def run_stock(model, inputs, kernels="reference"):
    try:
        return _STOCK.run(Entry.of(load_model(model)), Setup(None, kernels=kernels), Sample(inputs))
    finally:
        _STOCK.forget()


def invoke(interpreter, *inputs):
    """The stock way of running, resized to fit. Returns the first output."""
    for details, x in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.resize_tensor_input(details["index"], x.shape)
    interpreter.allocate_tensors()
    for details, x in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def chain(*names, shape=(4,), dtype=np.float32, options=None):
    """x -> nodes -> y. A name in capitals is a builtin."""
    builder = ModelBuilder()
    tensor = builder.input("x", shape, dtype)
    for name in names:
        add = builder.builtin if name.isupper() else builder.custom
        tensor = add(name, [tensor], options=None if name.isupper() else options)
    builder.output(tensor, "y")
    return builder.build()


def while_model(limit, step="Neg"):
    """y = step applied to x `limit` times, inside a WHILE. With no limit it never ends."""
    main = ModelBuilder()
    condition, body = main.subgraph("condition"), main.subgraph("body")
    count, _ = condition.input("i", [], np.int32), condition.input("x", [4])
    test = ("LESS", limit) if limit else ("GREATER", -1)
    bound = condition.constant(test[1])
    condition.output(condition.builtin(test[0], [count, bound], condition.tensor([], bool)))
    count, x = body.input("i", [], np.int32), body.input("x", [4])
    body.output(body.builtin("ADD", [count, body.constant(1 if limit else 0)]))
    body.output((body.builtin if step.isupper() else body.custom)(step, [x]))
    results = [main.tensor([], np.int32), main.tensor([4])]
    options = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.index}
    main.builtin("WHILE", [main.constant(0), main.input("x", [4])], results, options=options)
    main.output(results[1], "y")
    return main.build()


def ran(interpreter):
    return [(d.name, d.backend) for d in Guard.of(interpreter).extension.running()]


def assert_identical(actual, expected):
    """Shape, type and bits, except that all NaNs are equal."""
    expected = np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(actual, expected)
    if actual.dtype.kind == "f":
        zeros = expected == 0
        np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]))


def assert_within_a_step(actual, real_steps):
    assert actual.shape == real_steps.shape
    assert np.abs(actual.astype(float) - real_steps).max(initial=0) <= 1


@tflite_ext.op("PRelu")
def skewed_prelu(x, alpha):
    return np.where(x >= 0, x, x * alpha * np.float32(1.05))


def if_model(then, otherwise):
    """Inputs: choice, x. A name in capitals is a builtin."""
    main = ModelBuilder()
    for name in (then, otherwise):
        branch = main.subgraph()
        add = branch.builtin if name.isupper() else branch.custom
        branch.output(add(name, [branch.input("x", [4])]))
    options = {"then_subgraph_index": 1, "else_subgraph_index": 2}
    inputs = [main.input("choice", [1], bool), main.input("x", [4])]
    main.output(main.builtin("IF", inputs, main.tensor([4]), options=options), "y")
    return main.build()
