"""Text, and the types that NumPy lacks, as inputs and in built models."""

import numpy as np
import pytest

from support.models import Stock, invoke
from tflite_ext import InputError, ModelBuilder, ModelError, Quantization, Runner, UsageError
from tflite_ext.core.tensor import Tensor
from tflite_ext.io.random_data import random_inputs
from tflite_ext.io.text_files import read_text
from tflite_ext.model.entry import Entry
from tflite_ext.model.load import load_model

pytestmark = pytest.mark.filterwarnings("ignore::tflite_ext.Notice")


def reversing_text():
    builder = ModelBuilder()
    text = builder.input("text", [2], "string")
    builder.output(builder.builtin("GATHER", [text, builder.constant([1, 0])]), "y")
    return builder.build()


def to_float(dtype, quantization=None):
    builder = ModelBuilder()
    x = builder.input("x", [3], dtype, quantization)
    builder.output(builder.builtin("CAST", [x], builder.tensor([3])), "y")
    return builder.build()


def require_stock_takes(type_name):
    dtype = np.int8 if type_name == "int4" else pytest.importorskip("ml_dtypes").bfloat16
    try:
        invoke(Stock(model_content=to_float(type_name)), np.zeros(3, dtype))
    except ValueError as error:
        if type_name == "int4":
            with pytest.raises(ModelError, match=r"cannot take an input .* INT4"):
                Runner(to_float(type_name)).run(np.zeros(3, dtype))
        pytest.skip(f"stock takes no {type_name} input: {error}")


@pytest.mark.parametrize("dtype", [None, object, bytes])
@pytest.mark.parametrize("given", [["a", "é".encode()], [b"a", "é".encode()]])
def test_text_in_any_array(given, dtype):
    x = given if dtype is None else np.array(given, dtype)
    assert Runner(reversing_text()).run(x)["y"].tolist() == ["é".encode(), b"a"]


@pytest.mark.parametrize("given", [[1, 2], np.array(["a", None]), ["a", "\ud800"]])
def test_what_is_not_text_is_refused(given):
    with pytest.raises(InputError, match="'text' must be text"):
        Runner(reversing_text()).run(given)


def test_text_constants_reach_stock_and_read_back():
    words = [b"", b"a\0", "é".encode(), b"\xff"]
    builder = ModelBuilder()
    table = builder.constant(["", "a\0", "é", b"\xff"])
    rows = builder.input("rows", [4], np.int32)
    builder.output(builder.builtin("GATHER", [table, rows]))
    model = builder.build()
    assert invoke(Stock(model_content=model), np.int32([3, 2, 1, 0])).tolist() == words[::-1]
    assert load_model(model).tensor(0, table.index).data.tolist() == words
    damaged = model.replace(np.int32([4, 24]).tobytes(), np.int32([4, 999]).tobytes())
    with pytest.raises(ModelError, match=r"damaged: tensor 'tensor_0' has strings .* outside"):
        load_model(damaged).tensor(0, table.index)


@pytest.mark.parametrize(
    ("dtype", "name"),
    [(str, "string"), (bytes, "string"), *((n, n) for n in ("variant", "resource", "bfloat16"))],
)
def test_the_builder_keeps_the_real_type(dtype, name):
    builder = ModelBuilder()
    builder.output(builder.custom("Mine", [builder.input("x", [], dtype)]))
    assert Entry.of(load_model(builder.build())).outputs[0].type_name == name


def test_the_builder_refuses_other_types():
    with pytest.raises(UsageError, match="no tensors of type datetime64"):
        ModelBuilder().input("x", [1], "datetime64")
    with pytest.raises(UsageError, match="numbers or text"):
        ModelBuilder().constant([None])


def test_bfloat16(tmp_path):
    require_stock_takes("bfloat16")
    runner = Runner(to_float("bfloat16"))
    x = np.array([1, -2, 3.140625], pytest.importorskip("ml_dtypes").bfloat16)
    np.save(tmp_path / "x.npy", x)
    for given in (x, np.float32([1, -2, 3.14]), np.load(tmp_path / "x.npy")):
        assert runner.run(given)["y"].tolist() == [1, -2, 3.140625]
    with pytest.raises(InputError, match="must be bfloat16, but is <U1"):
        runner.run(np.array(["a", "b", "c"]))


def test_int4():
    require_stock_takes("int4")
    runner = Runner(to_float("int4", Quantization(0.5)))
    assert runner.run(np.int8([-8, 0, 7]))["y"].tolist() == [-8, 0, 7]
    assert runner.run(np.float32([-1, 0.5, 100]))["y"].tolist() == [-2, 1, 7]
    with pytest.raises(InputError, match=r"must be int4, .* do not fit, such as 8"):
        runner.run(np.int8([8, 0, 0]))


@pytest.mark.parametrize("dtype", ["bfloat16", "int4"])
def test_random_data_in_types_that_numpy_lacks(dtype):
    require_stock_takes(dtype)
    (x,) = random_inputs(Entry.of(load_model(to_float(dtype))), 0)
    assert Runner(to_float(dtype)).run(x)["y"].tolist() == x.astype(np.float32).tolist()
    assert len(set(x.tolist())) > 1


def lines_of(tmp_path, content, signature, dtype="string"):
    port = Tensor([max(size, 1) for size in signature], dtype, name="text")
    port.shape_signature = tuple(signature)
    (tmp_path / "x.txt").write_bytes(content)
    return read_text(tmp_path / "x.txt", port).tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_text_file_as_people_save_it(tmp_path, encoding, newline):
    lines = ["naïve, one ", "", "a\u2028b\x0c日本"]
    for ending in ("", newline, 3 * newline):
        content = (newline.join(lines) + ending).encode(encoding)
        assert lines_of(tmp_path, content, [-1]) == [line.encode() for line in lines]


def test_lines_fill_the_shape(tmp_path):
    assert lines_of(tmp_path, b"a\n", []) == b"a"
    assert lines_of(tmp_path, b"a\nb\n", [-1, 1]) == [[b"a"], [b"b"]]
    assert lines_of(tmp_path, b"a\n\n\n", [2]) == [b"a", b""]
    for content, signature, dtype, message in [
        (b"a\nb\nc\n", [2], "string", r"has 3 line\(s\), but 'text' is string\[2\]"),
        (b"", [-1], "string", "is empty"),
        (b"a\ncaf\xe9\n", [2], "string", "line 2 of .* is not UTF-8"),
        (b"1\n", [1], "float32", r"is text, but 'text' is float32\[1\]"),
    ]:
        with pytest.raises(InputError, match=message):
            lines_of(tmp_path, content, signature, dtype)
