"""Every builtin's options, against the classes that LiteRT generated from the schema."""

import re

import numpy as np
import pytest

from tflite_ext import ModelBuilder, ModelError
from tflite_ext.model.builtin_schema import ENUMS
from tflite_ext.model.builtins import BUILTIN_NAMES, OPTIONS_TABLES
from tflite_ext.model.file import ModelFile
from tflite_ext.model.load import load_model
from tflite_ext.model.model import Model

GENERATED_NAMES = {
    "Activation": "ActivationFunctionType",
    "Type": "TensorType",
    "Format": "CustomOptionsFormat",
    "WeightsFormat": "FullyConnectedOptionsWeightsFormat",
    "Precision": "StablehloPrecisionConfig",
    "Direction": "StablehloComparisonDirection",
    "Comparison": "StablehloComparisonType",
}


@pytest.fixture(scope="module")
def schema():
    return pytest.importorskip("ai_edge_litert.schema_py_generated")


def members(enum):
    return [name for name in vars(enum) if not name.startswith("_")]


def built(name, options=None):
    builder = ModelBuilder()
    builder.output(builder.builtin(name, [builder.input("x", [1])], options=options))
    return builder.build()


def read(content):
    """Unchecked, since these nodes call subgraphs that do not exist."""
    return Model.read(ModelFile(content), "").node((0, 0))


def sample(option, number):
    """A value that is not the default, as ModelBuilder takes it and as the file holds it."""
    if option.type in ("string", "ubyte"):
        return ("text", b"text") if option.type == "string" else (b"\1\2", [1, 2])
    if option.members:
        given, stored = option.members[-1], len(option.members) - 1
    else:
        special = {"bool": not option.slot.default, "float": number + 0.5, "long": 2**40 + number}
        given = stored = special.get(option.type, number + 2)
    return ([given] * 2, [stored] * 2) if option.is_vector else (given, stored)


def generated_fields(schema, content, union):
    operator = schema.ModelT.InitFromPackedBuf(content).subgraphs[0].operators[0]
    table = operator.builtinOptions2 if union.endswith("2") else operator.builtinOptions
    fields = vars(table) if table else {}  # an older LiteRT lacks some tables
    return {re.sub("([A-Z])", r"_\1", key).lower(): value for key, value in fields.items()}


def test_names_and_enums_are_the_schemas(schema):
    theirs = members(schema.BuiltinOperator)
    assert list(BUILTIN_NAMES[: len(theirs)]) == theirs[: len(BUILTIN_NAMES)]
    for name, (_, text) in ENUMS.items():
        theirs = members(getattr(schema, GENERATED_NAMES.get(name, name)))
        assert all(a.upper() == b.upper() for a, b in zip(text.split(), theirs, strict=False))


def test_options_are_stored_as_the_schema_says(schema):
    compared = 0
    for name, table in OPTIONS_TABLES.items():
        samples = {key: sample(o, n) for n, (key, o) in enumerate(table.options.items())}
        content = built(name, {key: given for key, (given, _) in samples.items()})
        found = generated_fields(schema, content, table.union)
        assert set(found) <= set(samples), name
        for key, value in found.items():
            np.testing.assert_array_equal(value, samples[key][1], f"{name} {key}")
        compared += len(found)
    assert compared > 200


def test_defaults_are_the_schemas(schema):
    for name, table in OPTIONS_TABLES.items():
        found = generated_fields(schema, built(name), table.union)
        for key in set(found) - {"stride_w", "stride_h", "stride_d", "beta", "pot_scale_int16"}:
            assert found[key] == table.options[key].slot.default, f"{name} {key}"


def test_what_the_builder_takes_is_what_a_node_gives():
    for name, table in OPTIONS_TABLES.items():
        given = {key: sample(o, n)[0] for n, (key, o) in enumerate(table.options.items())}
        assert read(built(name, given)).builtin_options == given


def test_options_of_converted_models(corpus):
    model = load_model(corpus / "models/mtcnn_pnet_int8.tflite")
    found = {node.name: node.options() for node in model.nodes()}
    assert found["SOFTMAX"] == {"beta": 1.0} and found["PRELU"] == {}
    assert found["CONV_2D"] == {
        "padding": "VALID",
        "stride_w": 1,
        "stride_h": 1,
        "fused_activation_function": "NONE",
        "dilation_w_factor": 1,
        "dilation_h_factor": 1,
        "quantized_bias_type": "float32",
    }
    assert found["MAX_POOL_2D"]["filter"] == found["MAX_POOL_2D"]["strides"] == [2, 2]


@pytest.mark.parametrize("given", [np.int64, "int64", "INT64", 4])
def test_a_type_in_any_form(given):
    assert read(built("ARG_MAX", {"output_type": given})).options() == {"output_type": "int64"}


def test_a_vector_of_options_that_passes_the_end_of_the_file():
    content = built("RESHAPE", {"new_shape": [77]})
    with pytest.raises(ModelError, match="truncated or damaged"):
        load_model(content.replace(np.int32([1, 77]).tobytes(), np.int32([999, 77]).tobytes()))
