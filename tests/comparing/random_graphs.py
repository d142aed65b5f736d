"""Seeded random graphs around our nodes, and faults to plant in them."""

import numpy as np

import tflite_ext
from tflite_ext import ModelBuilder, Op, Quantization, ops

SHAPE = (1, 6, 6, 4)
FLOATS, QUANTIZED = ("float32", "float16"), ("int8", "uint8", "int16")
PLAIN = ("plain int8", "plain int16", "uint32", "int32", "int64")
TYPES = ("float32", "float32", "float32", "float16", *QUANTIZED, *PLAIN)
WEIGHTS = np.random.default_rng(0).normal(size=(4, 4)).astype(np.float32)


def _softplus(node, graph):
    grown = graph.builtin("EXP", [graph.builtin("MINIMUM", [node.inputs[0], graph.constant(9.0)])])
    return graph.builtin("LOG", [graph.builtin("ADD", [grown, graph.constant(1.0)])])


def _mix(node, graph):
    inputs = [node.inputs[0], graph.constant(WEIGHTS), None]
    return graph.builtin("FULLY_CONNECTED", inputs, options={"keep_num_dims": True})


def _centre(node, graph):
    inputs, mean = [node.inputs[0], graph.constant([1, 2])], graph.tensor((1, 1, 1, 4))
    graph.builtin("MEAN", inputs, mean, options={"keep_dims": True})
    return graph.builtin("SUB", [node.inputs[0], mean])


def _in_float64(name, lower, function):
    """A user's op that is right, and rounds as no stock kernel does."""
    return tflite_ext.op(name, lower=lower)(lambda x: function(x.astype(float)).astype(x.dtype))


USER_OPS = [
    _in_float64("Softplus", _softplus, lambda x: np.logaddexp(np.minimum(x, 9), 0)),
    _in_float64("Mix", _mix, lambda x: x @ WEIGHTS.T),
    _in_float64("Centre", _centre, lambda x: x - x.mean(axis=(1, 2), keepdims=True)),
]
POOLS = {"MaxPool": "MAX_POOL_2D", "AveragePool": "AVERAGE_POOL_2D", "L2Pool": "L2_POOL_2D"}
EXACT = ("Abs", "Neg", "PRelu", "MaxPool")
PLANTABLE = {*EXACT, *POOLS, *(op.name for op in USER_OPS)}


class RandomGraph:
    """A model of one input, whose tensors all have `SHAPE` until the last node."""

    def __init__(self, seed):
        self.random = random = np.random.default_rng(seed)
        self.main = ModelBuilder()
        x = self.main.input("x", SHAPE, *self._kind(self.pick(*TYPES)))
        self.inputs = self._values(x)
        tensors = [x]
        for step in range(random.integers(2, 7)):
            add = self.pick(self._ours, self._ours, self._stock, self._control)
            tensors.append((add if step else self._ours)(self.main, tensors[-1]))
        for n, y in enumerate([tensors[-1], *([self.pick(*tensors[1:])] * random.integers(2))]):
            self.main.output(self._ending(self.main, y, is_first=not n), f"y{n}")
        self.model = self.main.build()

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def _kind(self, dtype):
        if dtype not in QUANTIZED:
            return dtype.removeprefix("plain "), None
        zero = 0 if dtype == "int16" else self.random.integers(-20, 20) + 128 * (dtype == "uint8")
        return dtype, Quantization(self.random.uniform(2, 9) / np.iinfo(dtype).max, zero)

    def _values(self, x):
        if x.dtype.kind != "f":
            bounds = np.iinfo(x.dtype)
            low, high = max(bounds.min, -40_000), min(bounds.max, 40_000)
            return self.random.integers(low, high, SHAPE, x.dtype)
        reach = self.pick(0, 1, 2) * (1 if x.dtype == np.float16 else 3)
        sizes = 10.0 ** self.random.uniform(-reach, reach, self.pick((4,), (6, 1, 1), SHAPE))
        return (self.random.normal(size=SHAPE) * sizes).astype(x.dtype)

    def _ours(self, graph, x):
        dtype = x.dtype.name
        kind = f"plain {dtype}" if dtype in QUANTIZED and not x.quantization else dtype
        names = ["Abs", "Neg"]
        if kind in FLOATS + QUANTIZED:
            names += ["PRelu", "MaxPool", "AveragePool", *["L2Pool"] * (dtype != "int16")]
        if dtype == "float32":
            names += [op.name for op in USER_OPS]
        name, inputs, options = self.pick(*names), [x], None
        y = graph.tensor(SHAPE, *self.pick((dtype, x.quantization), self._kind(kind)))
        if name == "PRelu":
            slopes = self.random.uniform(-1, 1, (1, 1, 4))
            scale = Quantization(1 / 120, 128 * (dtype == "uint8")) if x.quantization else None
            stored = scale.quantize(slopes, dtype.replace("16", "8")) if scale else slopes
            inputs.append(graph.constant(stored if scale else slopes.astype(dtype), scale))
        if name in POOLS:
            size = int(self.random.integers(2, 6))
            options = {"filter": size, "strides": 1, "padding": "SAME"}
            options["activation"] = self.pick("NONE", "NONE", "RELU")
            if dtype == "float32" and self.pick(True, False):
                options = {"filter_width": size, "filter_height": size, "padding": "SAME"}
                return graph.builtin(POOLS[name], inputs, y, options=options)
        return graph.custom(name, inputs, y, options=options)

    def _real(self, graph, x):
        if x.dtype == np.float32:
            return x
        return graph.builtin("DEQUANTIZE" if x.quantization else "CAST", [x], graph.tensor(SHAPE))

    def _stock(self, graph, x):
        if x.dtype == np.int8 and x.quantization and self.pick(True, False):
            y = graph.tensor(SHAPE, *self._kind("int8"))
            return graph.builtin(self.pick("ADD", "MUL"), [x, x], y)
        x = self._real(graph, x)
        name = self.pick("TANH", "SIN", "FLOOR", "SOFTMAX", "MUL", "SUB", "CONV_2D", "convert")
        if name == "convert":
            dtype, scale = self._kind(self.pick(*TYPES[3:]))
            bounded = graph.builtin("SIN", [x])
            if not scale:
                bounded = graph.builtin("MUL", [bounded, graph.constant(50.0)])
                bounded = graph.builtin("ADD", [bounded, graph.constant(51.0 * (dtype[0] == "u"))])
            y = graph.tensor(SHAPE, dtype, scale)
            return graph.builtin("QUANTIZE" if scale else "CAST", [bounded], y)
        shapes = {"MUL": [(4,)], "SUB": [(4,)], "CONV_2D": [(4, 3, 3, 4), (4,)]}.get(name, [])
        weights = [graph.constant(self.random.normal(0, 3, s).astype("f4")) for s in shapes]
        return graph.builtin(name, [x, *weights])

    def _control(self, graph, x):
        x = self._real(graph, x)
        return self.pick(self._while, self._if)(graph, x)

    def _body(self, graph, x):
        y = self._ours(graph, x)
        if graph.index < 4 and self.pick(True, False, False):
            y = self._control(graph, y)
        return graph.builtin(self.pick("TANH", "SIN"), [y]) if self.pick(True, False) else y

    def _if(self, graph, x):
        branches = [self.main.subgraph(), self.main.subgraph()]
        for branch in branches:
            branch.output(self._body(branch, branch.input("x", SHAPE)))
        corner = [x, graph.constant([0] * 4), graph.constant([1] * 4)]
        first = graph.builtin("SLICE", corner, graph.tensor([1] * 4))
        choice = graph.builtin("GREATER", [first, graph.constant(0.1)], graph.tensor([1] * 4, bool))
        options = {"then_subgraph_index": branches[0].index}
        options["else_subgraph_index"] = branches[1].index
        return graph.builtin("IF", [choice, x], graph.tensor(SHAPE), options=options)

    def _while(self, graph, x):
        condition, body = self.main.subgraph(), self.main.subgraph()
        count, _ = condition.input("i", [], np.int32), condition.input("x", SHAPE)
        limit = condition.constant(int(self.random.integers(1, 4)))
        condition.output(condition.builtin("LESS", [count, limit], condition.tensor([], bool)))
        count, inner = body.input("i", [], np.int32), body.input("x", SHAPE)
        body.output(body.builtin("ADD", [count, body.constant(1)]))
        body.output(self._body(body, inner))
        results = [graph.tensor([], np.int32), graph.tensor(SHAPE)]
        options = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.index}
        return graph.builtin("WHILE", [graph.constant(0), x], results, options=options)[1]

    def _ending(self, graph, x, is_first):
        ending = self.pick("ARG_MAX", "GREATER", *[None] * is_first)
        if ending == "ARG_MAX":
            x = x if x.dtype.itemsize == 1 else self._real(graph, x)
            y, options = graph.tensor(SHAPE[:3], np.int32), {"output_type": 2}
            return graph.builtin(ending, [x, graph.constant(3)], y, options=options)
        if ending:
            inputs = [self._real(graph, x), graph.constant(0.25)]
            return graph.builtin(ending, inputs, graph.tensor(SHAPE, bool))
        return x


def with_fault(name, place, call, random):
    """The op of this name, but for one value of one call of the node at `place`.

    That value is off by the least that no tolerance of such an op may cover. The second result is
    a list, which gets an entry when the fault has been planted.
    """
    source = next((op for op in USER_OPS if op.name == name), None)
    position, planted = random.random(), []

    class Faulty(Op if source else getattr(ops, name)):
        calls = 0

        def eval(self, node):
            if source:
                node.outputs[0].data[...] = source(node.inputs[0].data)
            else:
                super().eval(node)
            if (node.subgraph, node.index) == place:
                if self.calls == call and _spoil(name, node, position):
                    planted.append(place)
                self.calls += 1

    Faulty.name = name
    if source:
        Faulty.lower = lambda _, node, graph: source.lower(node, graph)
    return Faulty, planted


def _spoil(name, node, position):
    x, y = node.inputs[0].data, node.outputs[0].data
    at = np.unravel_index(int(position * y.size), y.shape)
    if y.dtype.kind != "f":
        steps = 3 if node.outputs[0].quantization else 1  # ours can be one from the twin already
        y[at] = int(y[at]) + (steps if y[at] < np.iinfo(y.dtype).max // 2 else -steps)
    elif name in EXACT and abs(y[at]) > 1e-30:
        y[at] = np.nextafter(y[at], y.dtype.type(0))
    else:
        summed = np.abs(x[0, :, :, at[3]] if name != "Mix" else x[at[:3]]).max()
        size = {"Softplus": max(y[at], 1), "Mix": 4 * summed}.get(name, summed)
        y[at] += (0.05 if y.dtype == np.float16 else 1e-3) * max(float(size), 1e-3)
    return bool(np.isfinite(y[at]))
