"""A model with every kind of node that a library can hold, and wrong models made from it."""

from dataclasses import replace

import numpy as np

import tflite_ext
from support.models import RUNTIME, Stock
from tflite_ext import CKernel, ModelBuilder, Quantization
from tflite_ext.model.builtin_options import with_options
from tflite_ext.model.editor import ModelEditor
from tflite_ext.model.load import load_model
from tflite_ext.model.schema import TYPE_NAMES, BufferDef

IMAGE = (1, 96, 96, 32)  # enough work for several threads
BYTES = (1, 32, 32, 16)
SCALE_SOURCE = """
#include <stdint.h>
float product(float a, float b) { return a * b; }
int kernel(void *const *inputs, void *const *outputs, const int64_t *counts) {
  const float *x = inputs[0], *factors = inputs[2];
  float *y = outputs[0];
  if (inputs[1] || x[0] == 1234) return 7;
  for (int64_t i = 0; i < counts[0]; i++) y[i] = product(x[i], factors[i % counts[2]]);
  return 0;
}
"""


class Scale(tflite_ext.Op):
    name = "Scale"

    def prepare(self, node):
        node.outputs[0].resize(node.inputs[0].shape)
        return CKernel(SCALE_SOURCE)

    def eval(self, node):
        node.outputs[0].data[...] = node.inputs[0].data * node.inputs[2].data


@tflite_ext.op("Wave", elementwise=True)
def wave(x):
    return np.sin(x)


OPS = [Scale, wave]


def mixed_model():
    builder = ModelBuilder()
    x = builder.input("x", IMAGE)
    pooled = builder.custom("MaxPool", [x], options={"filter": [5, 5], "padding": "SAME"})
    factors = builder.constant(np.linspace(-2, 2, IMAGE[-1], dtype=np.float32))
    builder.output(builder.custom("Scale", [pooled, None, factors]), "y")
    q = builder.input("q", BYTES, np.int8, Quantization(0.05, 3))
    alpha = builder.constant(np.arange(BYTES[-1], dtype=np.int8) * 7, Quantization(0.01))
    swished = builder.builtin("HARD_SWISH", [builder.builtin("PRELU", [q, alpha])])
    window = {"filter_height": 1, "filter_width": 1, "stride_h": 1, "stride_w": 1}
    builder.output(
        builder.builtin("AVERAGE_POOL_2D", [builder.custom("Wave", [swished])], options=window), "r"
    )
    return builder.build()


def mixed_inputs(seed=0):
    dice = np.random.default_rng(seed)
    return [dice.normal(size=IMAGE).astype(np.float32), dice.integers(-128, 128, BYTES, np.int8)]


def changed(content, change):
    editor = ModelEditor(load_model(content))
    change(editor, editor.graphs[0])
    return editor.write(alignment=64)


def edit_tensor(graph, index, **fields):
    graph.tensors[index] = replace(graph.tensors[index], **fields)


def other_shape(_, graph):
    edit_tensor(graph, graph.inputs[0], shape=(1, 96, 32, 96))


def larger_shape(_, graph):
    edit_tensor(graph, graph.inputs[0], shape=(2, *IMAGE[1:]))


def other_type(_, graph):
    edit_tensor(graph, graph.inputs[0], type=TYPE_NAMES.index("float16"))


def other_constant(editor, graph):
    edit_tensor(graph, graph.nodes[1].inputs[-1], buffer=len(editor.buffers))
    editor.buffers.append(BufferDef(np.ones(IMAGE[-1], np.float32).view(np.uint8)))


def shorter_constant(editor, graph):
    edit_tensor(graph, graph.nodes[1].inputs[-1], shape=(1,), buffer=len(editor.buffers))
    editor.buffers.append(BufferDef(np.ones(1, np.float32).view(np.uint8)))


def other_options(_, graph):
    graph.nodes[0] = replace(graph.nodes[0], custom_options=graph.nodes[0].custom_options[::-1])


def fewer_inputs(_, graph):
    graph.nodes[1] = replace(graph.nodes[1], inputs=graph.nodes[1].inputs[:1])


def other_scale(_, graph):
    stored = graph.tensors[graph.inputs[1]].quantization
    edit_tensor(graph, graph.inputs[1], quantization=replace(stored, scale=stored.scale * 2))


def other_activation(_, graph):
    window = dict.fromkeys(("filter_height", "filter_width", "stride_h", "stride_w"), 1)
    options = window | {"fused_activation_function": "RELU"}
    graph.nodes[5] = with_options(graph.nodes[5], "AVERAGE_POOL_2D", options)


WRONG_MODELS = {
    other_shape: r"MaxPool \(node 0\): input 0 has the shape \[1, 96, 32, 96\], but was exported",
    larger_shape: r"MaxPool \(node 0\): input 0 has the shape \[2, 96, 96, 32\]",
    other_type: r"MaxPool \(node 0\): input 0 has another type",
    other_constant: r"Scale \(node 1\): input 2 is not the constant that was exported",
    shorter_constant: r"Scale \(node 1\): input 2 (is not the constant|has the shape \[1\])",
    other_options: r"MaxPool \(node 0\): it has other options",
    fewer_inputs: r"\(node \d\): (the library was exported for another model|it has other inputs)",
}
"""Each change, and what either way in says of it."""


def load(library, model, delegate=None, **keywords):
    """A stock interpreter that knows of our ops only through the library."""
    delegate = delegate or RUNTIME.module.load_delegate(str(library))
    content = model if isinstance(model, bytes) else model.read_bytes()
    interpreter = Stock(model_content=content, experimental_delegates=[delegate], **keywords)
    interpreter.allocate_tensors()
    return interpreter


def run(interpreter, inputs):
    for details, x in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], x)
    interpreter.invoke()
    return [interpreter.get_tensor(y["index"]) for y in interpreter.get_output_details()]
