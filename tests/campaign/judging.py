"""Whether our default gives a graph's right values, and shrinking one where it does not."""

from dataclasses import replace

import numpy as np

import tflite_ext
from campaign.definitions import MOVES
from campaign.graph import Graph
from support.models import RUNTIME
from tflite_ext.system.worker import WorkerDied

WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL")
SUMS = (*WEIGHTED, "SUM", "MEAN", "AVERAGE_POOL_2D", "RESIZE_BILINEAR")
STEEP = ("DIV", "RSQRT", "LOG", "POW", "EXP")
HUGE = 1e30
"""Stock's builtin kernels clamp an infinity to the largest float, so both count as this."""
SUBNORMAL = np.finfo(np.float32).tiny
NOISY_RUNS = 24


def run(model, inputs, kernels="default", is_ours=False):
    """The outputs of two runs in a row, or the error."""
    make = tflite_ext.Interpreter if is_ours else RUNTIME.module.Interpreter
    try:
        interpreter = make(
            model_content=model,
            num_threads=1,
            experimental_op_resolver_type=RUNTIME.kernel_set(kernels),
        )
        interpreter.allocate_tensors()
        fed = [port["index"] for port in interpreter.get_input_details()]
        read = [port["index"] for port in interpreter.get_output_details()]
        runs = []
        for _ in range(2):
            for index, x in zip(fed, inputs, strict=True):
                interpreter.set_tensor(index, x)
            interpreter.invoke()
            runs.append([interpreter.get_tensor(index) for index in read])
    except (RuntimeError, ValueError, tflite_ext.Error) as error:
        return f"refused: {' '.join(str(error).split())}"
    return runs


class Trial:
    """One graph, with its right outputs and how far rounding alone can move them."""

    def __init__(self, graph, worker):
        self.graph, self.worker = graph, worker
        self.model, self.inputs = graph.model(), [x.data for x in graph.inputs]
        self.right = [y.data for y in graph.outputs]
        self._spreads = None

    def results(self, kernels="default", is_ours=False):
        try:
            return self.worker.call(run, self.model, self.inputs, kernels, is_ours, timeout=60)
        except (WorkerDied, TimeoutError) as death:
            return str(death) or "hangs"

    def problem(self, results, expected=None):
        """How these results depart from the expected outputs, by default the right ones."""
        if isinstance(results, str):
            return results
        for outputs in results:
            for number, (y, right) in enumerate(zip(outputs, expected or self.right, strict=True)):
                if y.shape != right.shape:
                    return f"output {number} has shape {y.shape}, not {right.shape}"
                if np.array_equal(y, right):
                    continue
                errors = distance(y, right) - floor_of(right)
                if (errors > 0).any() and (errors := errors - self.spreads[number]).max() > 0:
                    at = errors.argmax()
                    count = f"{(errors > 0).sum()} of {y.size}"
                    return f"output {number} has {y.flat[at]} for {right.flat[at]} ({count} wrong)"
        return None

    @property
    def spreads(self):
        """For each output value, twice the most that it moves when every node rounds badly."""
        if self._spreads is None:
            rng, noises = np.random.default_rng(0), {s: noise_of(s) for s in self.graph.steps}

            def disturb(step, _, real):
                shape = real.shape if run % 3 else ()
                share = rng.choice([-1, -1, 0, 1, 1], shape) * rng.uniform(0.6, 1.2, shape)
                is_lost = abs(real) < (SUBNORMAL + noises[step]) * (run % 2)
                zero = -0.0 if run % 4 == 3 else 0.0  # kernels differ in its sign
                return np.where(is_lost, zero, real + noises[step] * share)

            self._spreads = [np.zeros(y.shape) for y in self.right]
            for run in range(NOISY_RUNS):  # noqa: B007
                for spread, y, right in zip(
                    self._spreads, self.graph.evaluate(disturb), self.right, strict=True
                ):
                    np.maximum(spread, 2 * distance(y, right), out=spread)
            if any(step.name in STEEP for step in self.graph.steps):
                for spread, right in zip(self._spreads, self.right, strict=True):
                    spread[spread > np.abs(right.astype(float))] = np.inf  # it is near a pole
                    if any(step.name == "DIV" for step in self.graph.steps):
                        spread[np.isinf(right)] = np.inf  # its sign is that of a zero
        return self._spreads

    def verdict(self):
        """ "right", "refused" or a kind of wrong, and the evidence. NumPy's values are the judge.

        A refusal is fair only if stock's optimised kernels cannot give the right values either.
        """
        if not (problem := self.problem(self.results(is_ours=True))):
            return "right", ""
        if not (theirs := self.problem(self.results("optimized"))):
            return "wrong", problem
        if problem.startswith("refused"):
            return "refused", problem
        return "wrong without XNNPACK too", f"{problem}; without XNNPACK: {theirs}"


def distance(y, right):
    """NaN is far from any number."""
    y, right = (np.nan_to_num(a.astype(float).clip(-HUGE, HUGE), nan=3 * HUGE) for a in (y, right))
    return np.abs(y - right)


def floor_of(right):
    return (
        1
        if right.dtype.kind != "f"
        else 1e-6 + 1e-5 * np.abs(np.where(abs(right) < HUGE, right, 0))
    )


def noise_of(step):
    """How far an honest kernel's results can be from the exact ones."""
    y = step.outputs[0]
    operands = [x for x in step.inputs if x and (x.quantization or x.data.dtype.kind == "f")]
    if y.quantization:
        is_exact = step.name in MOVES and "fused_activation_function" not in step.options
        return 0 if is_exact else y.quantization.scale
    if step.name in MOVES:
        return 0
    real = np.abs(np.nan_to_num(y.real(), posinf=0, neginf=0))
    if step.name not in SUMS:
        # XNNPACK's polynomials have an absolute error, which matters near a function's zeros.
        is_polynomial = step.name in ("SIN", "COS", "TANH", "LOGISTIC", "GELU", "ELU", "LOG")
        return 1e-5 * real + (2e-6 * (1 + np.abs(operands[0].real())) if is_polynomial else 0)
    if step.name not in WEIGHTED:
        x = operands[0]
        terms = x.data.size / y.data.size if step.name == "SUM" else 1
        return 1e-5 * real + 2e-5 * np.abs(x.real()).max() * terms
    first, second = operands[:2]
    weights = first if step.name == "TRANSPOSE_CONV" else second
    terms = weights.shape[-2:] if step.name == "BATCH_MATMUL" else [weights.data.size / y.shape[-1]]
    largest = np.abs(first.real()).max() * np.abs(second.real()).max()
    # A dynamic-range layer rounds its input to 8 bits, and equal inputs all round the same way.
    share = max(terms) / 400 if weights.quantization else 2e-6 * (3 * max(terms) ** 0.5 + 16)
    return 1e-5 * real + share * largest


def smaller_graphs(graph):
    """Without one node, whose results are then inputs, or without one output or activation."""
    for step in graph.steps[::-1] if len(graph.steps) > 1 else ():
        rest = [other for other in graph.steps if other is not step]
        yield Graph(rest, graph.exposed)
        yield Graph(rest, [*graph.exposed, *step.inputs])
    for y in graph.exposed:
        yield Graph(graph.steps, [other for other in graph.exposed if other is not y])
    for step in graph.steps:
        if step.options.get("fused_activation_function", "NONE") != "NONE":
            plain = replace(step, options=step.options | {"fused_activation_function": "NONE"})
            yield recomputed(Graph([plain if s is step else s for s in graph.steps], graph.exposed))


def recomputed(graph):
    """A copy with its own values, since a node has changed."""
    values = Graph(graph.steps, graph.written).evaluate()
    new = {y: replace(y, data=data) for y, data in zip(graph.written, values, strict=True)}
    steps = [
        replace(s, inputs=[new.get(x, x) for x in s.inputs], outputs=[new[y] for y in s.outputs])
        for s in graph.steps
    ]
    return Graph(steps, [new.get(y, y) for y in graph.exposed])


def shrink(graph, worker, kind):
    """A graph with the same kind of verdict, from which nothing more can be taken."""
    for smaller in smaller_graphs(graph):
        if smaller.inputs and Trial(smaller, worker).verdict()[0] == kind:
            return shrink(smaller, worker, kind)
    return graph
