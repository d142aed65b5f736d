"""The module that a node came from, read from the names that converters write."""

import numpy as np
import pytest

from tflite_ext import ModelBuilder
from tflite_ext.model.load import load_model
from tflite_ext.model.modules import node_modules

NET = "__main__.Model/nets.Net_net/"
NORM, DENSE = "torch.nn.LayerNorm_self_attn_norm", "torch.nn.Linear_q_proj"


@pytest.mark.parametrize(
    ("names", "modules"),
    [
        (
            [f"{NET}{NORM};12", f"{NET}{NORM};;{NET}nets.Block_3/{DENSE};1", "serving_default_y"],
            ["net.self_attn_norm", "net.3.q_proj", "net.3.q_proj"],
        ),
        (
            ["model/norm/moments/Mean", "model/relu/Relu;model/dense/MatMul", "model/act/Abs"],
            ["norm", "dense", "act"],
        ),
        (["a", "b", "c"], ["", "", ""]),
    ],
)
def test_modules(names, modules):
    builder = ModelBuilder()
    first = builder.builtin("ABS", [builder.input("x", [1, 2])])
    dense = builder.builtin("FULLY_CONNECTED", [first, builder.constant(np.eye(2, dtype="f"))])
    for tensor, name in zip([first, dense, builder.builtin("ABS", [dense])], names, strict=True):
        builder.output(tensor, name)
    assert node_modules(load_model(builder.build())) == modules
