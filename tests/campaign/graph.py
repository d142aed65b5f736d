"""A small graph that holds the right value of every tensor, and can be written as a model."""

from dataclasses import dataclass, field

import numpy as np

from campaign.definitions import compute
from tflite_ext import ModelBuilder, Quantization


@dataclass(eq=False)
class Value:
    data: np.ndarray
    quantization: Quantization | None = None
    is_constant: bool = False

    @classmethod
    def of(cls, real, dtype="float32", quantization=None, is_constant=False):
        """The nearest that the type can hold."""
        if quantization:
            scales, zero_points = quantization.broadcastable(np.ndim(real))
            bounds = np.iinfo(dtype)
            real = (np.rint(np.nan_to_num(real).clip(-1e30, 1e30) / scales) + zero_points).clip(
                bounds.min, bounds.max
            )
        with np.errstate(over="ignore"):
            return cls(np.array(real, dtype, order="C"), quantization, is_constant)

    @property
    def shape(self):
        return self.data.shape

    def real(self, data=None):
        """What these stored values stand for. Plain integers, such as axes, stay as they are."""
        data = self.data if data is None else data
        if self.quantization:
            scales, zero_points = self.quantization.broadcastable(data.ndim)
            return np.asarray((data - zero_points.astype(float)) * scales)
        return data.astype(float) if data.dtype.kind == "f" else data

    def __str__(self):
        text = f"{self.data.dtype}{list(self.shape)}"
        if self.is_constant:
            is_short = self.data.size <= 12
            text += f"={np.round(self.data, 4).tolist()}" if is_short else "=constant"
        return text + (f"({self.quantization})" if self.quantization else "")


def integers(values):
    return Value(np.array(values, np.int32), is_constant=True)


@dataclass(eq=False)
class Step:
    name: str
    inputs: list
    outputs: list
    options: dict


@dataclass
class Graph:
    """Every value that no step writes, and that is not constant, is an input."""

    steps: list = field(default_factory=list)
    exposed: list = field(default_factory=list)
    """The values that are outputs although a step reads them."""

    def add(self, name, inputs, store=Value.of, **options):
        """Append a node. `store` makes each output's `Value` from its real values."""
        results = compute(name, [x and x.real() for x in inputs], options)
        self.steps.append(step := Step(name, inputs, list(map(store, results)), options))
        return step.outputs[-1]

    @property
    def written(self):
        return [y for step in self.steps for y in step.outputs]

    @property
    def read(self):
        return list(dict.fromkeys(x for step in self.steps for x in step.inputs if x))

    @property
    def inputs(self):
        written = self.written
        return [x for x in self.read if not x.is_constant and x not in written]

    @property
    def outputs(self):
        read = self.read
        return [y for y in self.written if y not in read or y in self.exposed]

    def model(self):
        builder, tensors = ModelBuilder(), {None: None}
        for number, x in enumerate(self.inputs):
            tensors[x] = builder.input(f"x{number}", x.shape, x.data.dtype, x.quantization)
        for step in self.steps:
            for x in step.inputs:
                if x not in tensors:
                    tensors[x] = builder.constant(x.data, x.quantization)
            for y in step.outputs:
                tensors[y] = builder.tensor(y.shape, y.data.dtype, y.quantization)
            inputs, outputs = ([tensors[t] for t in side] for side in (step.inputs, step.outputs))
            builder.builtin(step.name, inputs, outputs, options=step.options)
        for number, y in enumerate(self.outputs):
            builder.output(tensors[y], f"y{number}")
        return builder.build()

    def evaluate(self, disturb=lambda step, output, real: real):
        """The stored values of the outputs, if each node's result first goes through `disturb`."""
        held = {}
        for step in self.steps:
            inputs = [x and x.real(held.get(x)) for x in step.inputs]
            for y, real in zip(step.outputs, compute(step.name, inputs, step.options), strict=True):
                held[y] = Value.of(disturb(step, y, real), y.data.dtype, y.quantization).data
        return [held[y] for y in self.outputs]

    def __str__(self):
        names = {x: f"x{number}" for number, x in enumerate(self.inputs)}
        names |= {y: f"t{number}" for number, y in enumerate(self.written)}
        lines = [f"{names[x]}: {x}" for x in self.inputs]
        for step in self.steps:
            results = ", ".join(f"{names[y]}: {y}" for y in step.outputs)
            arguments = [names.get(x, str(x)) for x in step.inputs]
            arguments += [f"{key}={value}" for key, value in step.options.items()]
            lines.append(f"{results} = {step.name}({', '.join(arguments)})")
        return "\n".join([*lines, f"return {', '.join(names[y] for y in self.outputs)}"])
