"""Decoding custom options."""

import contextlib

import pytest
from flatbuffers import flexbuffers
from hypothesis import given
from hypothesis import strategies as st

from tflite_ext import OpError
from tflite_ext.model.options import decode_options, encode_options

keys = st.text(st.characters(min_codepoint=1, max_codepoint=127), max_size=6)
scalars = (
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False, width=32)
)
values = st.recursive(
    scalars | st.text(max_size=8) | st.binary(max_size=8),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner, max_size=4),
    max_leaves=12,
)
maps = st.dictionaries(keys, values, max_size=5)


def field(number, payload):
    """A length-delimited protobuf field, of under 128 bytes."""
    return bytes([number << 3 | 2, len(payload)]) + payload


def flex(**attributes):
    entries = (
        field(5, field(1, key.encode()) + field(2, value)) for key, value in attributes.items()
    )
    node_def = field(1, b"name") + b"".join(entries)
    # The converter stores it as a string, which need not be UTF-8.
    placeholder = "?" * len(node_def)
    return bytes(flexbuffers.Dumps(["Op", placeholder])).replace(placeholder.encode(), node_def)


NODE_DEF = flex(
    T=b"\x30\x09",
    flag=b"\x28\x01",
    count=b"\x18" + b"\xff" * 9 + b"\x01",
    alpha=b"\x25\x00\x00\x00\xbf",
    padding=field(2, b"SAME"),
    blob=field(2, b"\xff\xfe"),
    ksize=field(1, field(3, b"\x01\x02\x02\x01")),
    empty=field(1, b""),
    shape=field(7, field(2, b"\x08\x03") + field(2, b"\x08\x04")),
)


@given(maps)
def test_what_is_stored_comes_back(options):
    assert decode_options(encode_options(options)) == options


def test_a_node_def_gives_the_values_of_a_plain_node():
    assert decode_options(NODE_DEF) == {
        "T": 4,
        "flag": True,
        "count": -1,
        "alpha": -0.5,
        "padding": "SAME",
        "blob": b"\xff\xfe",
        "ksize": [1, 2, 2, 1],
        "empty": [],
        "shape": [3, 4],
    }


@given(st.binary(max_size=64) | maps.map(encode_options) | st.just(NODE_DEF), st.data())
def test_any_bytes_give_options_or_a_refusal(raw, data):
    damaged = bytearray(raw)
    for _ in range(data.draw(st.integers(0, 3)) if raw else 0):
        damaged[data.draw(st.integers(0, len(raw) - 1))] = data.draw(st.integers(0, 255))
    with contextlib.suppress(OpError):
        assert all(isinstance(key, str) for key in decode_options(bytes(damaged)))


def test_a_vector_that_holds_itself():
    with pytest.raises(OpError, match="nest deeper"):
        decode_options(bytes([1, 0, 40, 2, 40, 1]))
