"""The tables of a .tflite file, with the field order of TFLite's schema."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tflite_ext.core import flatbuffer as fb
from tflite_ext.core.limits import MAX_NODES, MAX_TENSORS
from tflite_ext.core.tensor import Array, DType
from tflite_ext.model.builtin_schema import ENUMS
from tflite_ext.model.builtins import options_class

FILE_IDENTIFIER = b"TFL3"
SCHEMA_VERSION = 3
CUSTOM = 32
TYPE_NAMES = tuple(ENUMS["Type"][1].split())
DTYPES: dict[int, DType] = {
    code: np.dtype(TYPE_NAMES[code]) for code in (0, 1, 2, 3, 4, 6, 7, 8, 9, 10, 11, 12, 15, 16)
}
TYPE_CODES = {dtype: code for code, dtype in DTYPES.items()}


@dataclass(eq=False, repr=False)
class BlockScalesDef(fb.Table):
    """Quantisation by blocks, whose scales and zero points are other tensors, or -1 for none."""

    scales: int = fb.scalar("i")
    zero_points: int = fb.scalar("i")
    block_size: int = fb.scalar("i")
    block_shape: tuple[int, ...] = fb.integers()  # the axes, in the multi-axis form


def _quantization_details(member: int) -> type[fb.Table]:
    return BlockScalesDef if member in (2, 3) else fb.Table  # blockwise, and multi-axis


@dataclass(eq=False, repr=False)
class QuantizationDef(fb.Table):
    """How a tensor's stored integers stand for real values."""

    min: Array | None = fb.array("<f4")
    max: Array | None = fb.array("<f4")
    scale: Array | None = fb.array("<f4")
    zero_point: Array | None = fb.array("<i8")
    details_type: int = fb.scalar("B")
    details: fb.Table | None = fb.union(_quantization_details)
    quantized_dimension: int = fb.scalar("i")

    @property
    def block_scales(self) -> BlockScalesDef | None:
        return self.details if isinstance(self.details, BlockScalesDef) else None


@dataclass(eq=False, repr=False)
class TensorDef(fb.Table):
    """One tensor. Its data, if it is a constant, is in the buffer of that index."""

    shape: tuple[int, ...] = fb.integers()
    type: int = fb.scalar("B")
    buffer: int = fb.scalar("I")
    name: str = fb.string()
    quantization: QuantizationDef | None = fb.table(QuantizationDef)
    is_variable: int = fb.scalar("B")
    sparsity: fb.Table | None = fb.table(fb.Table)
    shape_signature: tuple[int, ...] = fb.integers()
    has_rank: int = fb.scalar("B")
    variant_tensors: Sequence[fb.Table] = fb.tables(fb.Table)
    external_buffer: int = fb.scalar("I")


@dataclass(eq=False, repr=False)
class OperatorDef(fb.Table):
    """One node: its op code, the indices of its tensors, and its options."""

    opcode_index: int = fb.scalar("I")
    inputs: tuple[int, ...] = fb.integers()
    outputs: tuple[int, ...] = fb.integers()
    builtin_options_type: int = fb.scalar("B")
    builtin_options: fb.Table | None = fb.union(partial(options_class, "builtin_options"))
    custom_options: Array | None = fb.array("u1")
    custom_options_format: int = fb.scalar("B")
    mutating_variable_inputs: Array | None = fb.array("u1")
    intermediates: tuple[int, ...] = fb.integers()
    large_custom_options_offset: int = fb.scalar("Q")
    large_custom_options_size: int = fb.scalar("Q")
    builtin_options_2_type: int = fb.scalar("B")
    builtin_options_2: fb.Table | None = fb.union(partial(options_class, "builtin_options_2"))
    debug_metadata_index: int = fb.scalar("i", -1)


@dataclass(eq=False, repr=False)
class SubgraphDef(fb.Table):
    """One graph, with its nodes in the order in which they run."""

    tensors: Sequence[TensorDef] = fb.tables(TensorDef, MAX_TENSORS)
    inputs: tuple[int, ...] = fb.integers()
    outputs: tuple[int, ...] = fb.integers()
    nodes: Sequence[OperatorDef] = fb.tables(OperatorDef, MAX_NODES)
    name: str = fb.string()
    debug_metadata_index: int = fb.scalar("i", -1)


@dataclass(eq=False, repr=False)
class OperatorCode(fb.Table):
    """An op and its version, which nodes refer to by index."""

    deprecated_builtin_code: int = fb.scalar("b")
    custom_code: str = fb.string()
    version: int = fb.scalar("i", 1)
    builtin_code: int = fb.scalar("i")

    @property
    def code(self) -> int:
        """Old files have only the one-byte field, which new ones cap at 127."""
        return max(self.deprecated_builtin_code, self.builtin_code)


@dataclass(eq=False, repr=False)
class BufferDef(fb.Table):
    """An `offset` above 1 means that the bytes lie outside the flatbuffer, at that position."""

    data: Array | None = fb.array("u1")
    offset: int = fb.scalar("Q")
    size: int = fb.scalar("Q")


@dataclass(eq=False, repr=False)
class NamedIndex(fb.Table):
    """A metadata entry with its buffer, or a signature's name for a tensor."""

    name: str = fb.string()
    index: int = fb.scalar("I")


@dataclass(eq=False, repr=False)
class SignatureDef(fb.Table):
    """A named way into the model: a subgraph, and names for its inputs and outputs."""

    inputs: Sequence[NamedIndex] = fb.tables(NamedIndex)
    outputs: Sequence[NamedIndex] = fb.tables(NamedIndex)
    key: str = fb.string()
    deprecated_tag: str = fb.string()
    subgraph: int = fb.scalar("I")


@dataclass(eq=False, repr=False)
class ModelDef(fb.Table):
    """The root table of the file."""

    version: int = fb.scalar("I")
    operator_codes: Sequence[OperatorCode] = fb.tables(OperatorCode, MAX_NODES)
    subgraphs: Sequence[SubgraphDef] = fb.tables(SubgraphDef, MAX_NODES)
    description: str = fb.string()
    buffers: Sequence[BufferDef] = fb.tables(BufferDef, 2 * MAX_TENSORS)
    metadata_buffer: tuple[int, ...] = fb.integers()
    metadata: Sequence[NamedIndex] = fb.tables(NamedIndex)
    signatures: Sequence[SignatureDef] = fb.tables(SignatureDef)
    external_buffer_groups: Sequence[fb.Table] = fb.tables(fb.Table)
    external_buffers: Sequence[fb.Table] = fb.tables(fb.Table)
