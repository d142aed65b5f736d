"""Small models in two forms, whose faults are known."""

from dataclasses import replace

import numpy as np

from tflite_ext import ModelBuilder, Quantization
from tflite_ext.model.editor import ModelEditor
from tflite_ext.model.load import load_model


def chain(*ops, shape=(4, 8), name="y"):
    """Builtins of one input, or numbers to multiply by."""
    builder = ModelBuilder()
    x = builder.input("x", shape)
    for op in ops:
        if isinstance(op, str):
            x = builder.builtin(op, [x])
        else:
            x = builder.builtin("MUL", [x, builder.constant(np.float32(op))])
    builder.output(x, name)
    return builder.build()


def rounded(scale, shape=(4, 8)):
    """The values of chain(1.0), through int8."""
    builder = ModelBuilder()
    x = builder.builtin("MUL", [builder.input("x", shape), builder.constant(1.0)])
    stored = builder.builtin("QUANTIZE", [x], builder.tensor(shape, np.int8, Quantization(scale)))
    builder.output(builder.builtin("DEQUANTIZE", [stored], builder.tensor(shape)), "y")
    return builder.build()


def with_range_scaled(path, node, factor):
    """The node's result gets a range so many times as wide. Its readers must have no bias."""
    editor = ModelEditor(load_model(path))
    graph = editor.graphs[0]
    index = graph.nodes[node].outputs[0]
    old = graph.tensors[index].quantization
    quantization = replace(old, scale=old.scale * np.float32(factor))
    graph.tensors[index] = replace(graph.tensors[index], quantization=quantization)
    return editor.write()
