"""What reaches what in a model: which subgraphs can run, and where a tensor's values can go."""

from __future__ import annotations

import re
from collections.abc import Iterable

from tflite_ext.core.errors import ModelError, printable
from tflite_ext.model.model import Model
from tflite_ext.model.schema import TYPE_NAMES

TensorKey = tuple[int, int]
"""A subgraph's index, and a tensor's index within it."""

EXACT_BUILTINS = frozenset(
    """
    ABS NEG SIGN PRELU RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 FLOOR CEIL ROUND CAST DEQUANTIZE
    MAXIMUM MINIMUM MAX_POOL_2D REDUCE_MAX REDUCE_MIN ARG_MAX ARG_MIN TOPK_V2 UNIQUE WHERE
    EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL SELECT SELECT_V2 REAL IMAG BITCAST
    RESHAPE SQUEEZE EXPAND_DIMS TRANSPOSE BROADCAST_TO TILE CONCATENATION PACK UNPACK SPLIT SPLIT_V
    SLICE STRIDED_SLICE DYNAMIC_UPDATE_SLICE GATHER GATHER_ND EMBEDDING_LOOKUP PAD PADV2 MIRROR_PAD
    REVERSE_V2 REVERSE_SEQUENCE RESIZE_NEAREST_NEIGHBOR DEPTH_TO_SPACE SPACE_TO_DEPTH
    BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND MATRIX_DIAG MATRIX_SET_DIAG SPARSE_TO_DENSE DENSIFY
    FILL ONE_HOT ZEROS_LIKE SHAPE RANK FLOOR_DIV FLOOR_MOD
    """.split()  # noqa: SIM905
)
"""Their results are copies, or one IEEE operation that every right kernel rounds alike."""
INDEX_BUILTINS = ("ARG_MAX", "ARG_MIN", "TOPK_V2", "UNIQUE", "WHERE")
"""The last output of each holds indices."""
RANDOM_BUILTINS = ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL")
RANDOM_TENSORFLOW_OPS = re.compile(
    r"(Flex)?(Random(Uniform(Int)?|StandardNormal|Shuffle|Gamma|Poisson(V2)?)|Multinomial"
    r"|(Parameterized)?TruncatedNormal|SampleDistortedBoundingBox(V2)?|\w+CandidateSampler)"
)
"""Those that keep a generator. The stateless ones take their seed as an input."""


def is_random(name: str) -> bool:
    """Whether the op of this name draws other numbers in each run."""
    return name in RANDOM_BUILTINS or bool(RANDOM_TENSORFLOW_OPS.fullmatch(name))


def is_repeatable(model: Model) -> bool:
    """Whether a second run in one interpreter is like a first. A seeded generator moves on."""
    return not model.is_stateful and not any(map(is_random, model.op_names))


def reached_subgraphs(model: Model, start: int) -> set[int]:
    """This subgraph, and all that a run of it can call."""
    reached, waiting = {start}, [start]
    while waiting:
        called = {n for node in model.nodes(waiting.pop()) for n in node.called_subgraphs}
        waiting += called - reached
        reached |= called
    return reached


def require_weights(model: Model, subgraph: int) -> None:
    """Refuse a run that needs weights from another file. No runtime's Interpreter loads those."""
    for number in sorted(reached_subgraphs(model, subgraph)) if model.root.external_buffers else ():
        graph = model.root.subgraphs[number]
        for tensor in (graph.tensors[n] for node in graph.nodes for n in node.inputs if n >= 0):
            if tensor.external_buffer and not model.buffer_sizes[tensor.buffer]:
                raise ModelError(
                    f"{model.label} keeps weights, such as '{printable(tensor.name)}', in an "
                    "external file, which only LiteRT's CompiledModel loads; "
                    "convert it with its weights inside"
                )


def reached_from(model: Model, subgraph: int, sources: Iterable[TensorKey]) -> set[int]:
    """The tensors of a subgraph that can depend on these, through calls and variables too."""
    numbers, graphs = sorted(reached_subgraphs(model, subgraph)), model.root.subgraphs
    variables = {
        (number, index)
        for number in numbers
        for index, tensor in enumerate(graphs[number].tensors)
        if TYPE_NAMES[tensor.type] == "resource"
    }
    reached, known = set(sources), 0
    while len(reached) > known:
        known = len(reached)
        for node in (node for number in numbers for node in model.nodes(number)):
            read = {(node.subgraph, index) for index in node.operator.inputs}
            returned = {(n, index) for n in node.called_subgraphs for index in graphs[n].outputs}
            if not reached.isdisjoint(read | returned):
                reached.update((node.subgraph, index) for index in node.operator.outputs)
                if node.called_subgraphs or read & variables:
                    reached |= variables
    return {index for number, index in reached if number == subgraph}


def decided_tensors(model: Model, subgraph: int) -> set[int]:
    """The booleans and indices that nodes give, and all that is made of those and of constants."""
    decided: set[int] = set()
    for node in model.nodes(subgraph):
        inputs, outputs = node.operator.inputs, node.operator.outputs
        fed = {n for n in inputs if n >= 0 and not model.tensor(subgraph, n).is_constant}
        if fed and fed <= decided:
            decided.update(outputs)
        elif node.name in INDEX_BUILTINS:
            decided.update(outputs[-1:])
        decided.update(n for n in outputs if model.tensor(subgraph, n).type_name == "bool")
    return decided
