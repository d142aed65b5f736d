"""A node of a live interpreter."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence

from tflite_ext.backends.cpu import library
from tflite_ext.bridge.abi import structs
from tflite_ext.bridge.abi.graph import LiveGraph
from tflite_ext.bridge.abi.stock_kernel import StockKernel
from tflite_ext.bridge.abi.structs import read_ints
from tflite_ext.core.contract import Node, Options, node_label
from tflite_ext.core.errors import OpError, printable
from tflite_ext.core.tensor import Shape, Tensor
from tflite_ext.model.builtin_options import (
    CALLS,
    POOLS,
    builtin_options,
    called_subgraphs,
    op_options,
    with_options,
)
from tflite_ext.model.builtins import OPTIONS_TABLES, Option, builtin_name
from tflite_ext.model.composites import COMPOSITE, NamedOp, named_op
from tflite_ext.model.model import NodeKey
from tflite_ext.model.options import decode_options
from tflite_ext.model.schema import CUSTOM, OperatorCode, OperatorDef
from tflite_ext.ops.registry import op_name_of, shipped_builtin

FLEX_PLACEHOLDER = "Flex"
"""The one kernel, which only fails, that the reference set gives to every Select-TF node."""

C_PADDINGS = {1: "SAME", 2: "VALID"}
C_POOL_FIELDS = (
    *("padding", "stride_w", "stride_h"),
    *("filter_width", "filter_height", "fused_activation_function"),
)


def options_in_every_release(builtin: str) -> list[Option]:
    """Up to the type of the bias, which only newer releases have, and which the tensors show."""
    options = OPTIONS_TABLES[builtin].options
    return [options[name] for name in itertools.takewhile("quantized_bias_type".__ne__, options)]


class LiveNode:
    """A node as it was before we touched it. `name` is the custom name or the builtin's.

    Most nodes stay with stock, so all but name and wiring is read when it is first asked for.
    """

    def __init__(
        self,
        graph: LiveGraph,
        index: int,
        node: structs.TfLiteNode,
        registration: structs.TfLiteRegistration,
    ) -> None:
        self.graph = graph
        self.index = index
        self.key: NodeKey = graph.number, index
        self.inputs, self.outputs = read_ints(node.inputs), read_ints(node.outputs)
        self._intermediates, self._builtin_data = node.intermediates, node.builtin_data
        self._registration = own = structs.TfLiteRegistration.from_buffer_copy(registration)
        self.is_custom = own.builtin_code == CUSTOM
        name = (own.custom_name or b"").decode(errors="backslashreplace") if self.is_custom else ""
        self.builtin = builtin_name(own.builtin_code)
        self.name = name or self.builtin
        self.is_resolved = not self.is_custom or bool(own.prepare or own.external)
        self.is_hidden = False
        if name == FLEX_PLACEHOLDER and self._stored_code:
            self.name, self.is_resolved = self._stored_code.custom_code, False
        self.composite = self._composite() if self.builtin in (COMPOSITE, "IF") else None
        self.condition: tuple[int, ...] = ()
        """The input that an IF has before those of the composite that it stands for."""
        if self.composite:
            self.name, self.is_custom = self.composite.name, True
            if self.builtin == "IF":
                self.condition, self.inputs = self.inputs[:1], self.inputs[1:]

    @functools.cached_property
    def version(self) -> int | None:
        """None for an unresolved node of a model whose file cannot be found."""
        if self.composite:
            return self.composite.version
        if self.is_resolved:
            return int(self._registration.version)
        return self._stored_code.version if self._stored_code else None

    @property
    def _stored_code(self) -> OperatorCode | None:
        if (file := self.graph.file) is None:
            return None
        stored = file.subgraphs[self.graph.number].nodes[self.index]
        return file.operator_codes[stored.opcode_index]

    @functools.cached_property
    def intermediates(self) -> tuple[Tensor, ...]:
        return tuple(map(self.graph.describe, read_ints(self._intermediates)))

    @functools.cached_property
    def stock_kernel(self) -> StockKernel | None:
        if self.is_custom or self._registration.external:
            return None
        return StockKernel(self.graph, self._registration, self._builtin_data, self.intermediates)

    @functools.cached_property
    def called_subgraphs(self) -> tuple[int, ...]:
        return called_subgraphs(self.builtin, self._stored()) if self.builtin in CALLS else ()

    @property
    def label(self) -> str:
        return node_label(self.name_for(None), self.index, self.graph.number)

    @functools.cached_property
    def builtin_options(self) -> Options:
        """In the schema's terms, or none at all where they cannot be read."""
        try:
            return builtin_options(self.name, self._stored())
        except OpError:
            return {}

    @functools.cached_property
    def options_struct(self) -> bytes | None:
        """The options as the runtime holds them, or None for a builtin whose struct is unknown."""
        if self.is_custom:
            return self._raw_options
        if not (address := self._builtin_data):
            return b""
        if not shipped_builtin(self.name):
            return None
        # The struct of each of these starts with the schema's fields, with no padding among them.
        options = options_in_every_release(self.name)
        return ctypes.string_at(address, sum(1 if o.type == "bool" else 4 for o in options))

    def hide(self) -> None:
        """Let a builtin pass for a custom node, so that no delegate takes it. Its kernel stays."""
        self._shown_name = self.builtin.encode()  # the registration holds only its address
        registration = self.graph.structs_of(self.index)[1]
        registration.builtin_code, registration.custom_name = CUSTOM, self._shown_name
        self.is_hidden = True

    @contextlib.contextmanager
    def hidden(self) -> Iterator[None]:
        """The same for a while, and for any node."""
        registration = self.graph.structs_of(self.index)[1]
        code, name = registration.builtin_code, structs.read_pointer(registration, "custom_name")
        registration.builtin_code, registration.custom_name = CUSTOM, b"hidden"
        try:
            yield
        finally:
            registration = self.graph.structs_of(self.index)[1]
            registration.builtin_code, registration.custom_name = code, ctypes.c_char_p(name)

    def rewire(self, inputs: Sequence[int], outputs: Sequence[int]) -> None:
        """Give it other tensors, and no more than it had. Memory must then be planned anew."""
        node = self.graph.structs_of(self.index)[0]
        for index in self.outputs:
            self.graph.tensor_struct(index).data = None
        structs.write_ints(node.inputs, inputs)
        structs.write_ints(node.outputs, outputs)
        self.inputs, self.outputs = tuple(inputs), tuple(outputs)

    def restore_inputs(self) -> None:
        """Give the runtime the inputs that we know the node by."""
        structs.write_ints(
            self.graph.structs_of(self.index)[0].inputs, self.condition + self.inputs
        )

    def skip(self) -> None:
        """Let it keep its index, but have no tensors and do nothing."""
        self.rewire((), ())
        self.hide()
        registration, kernels = self.graph.structs_of(self.index)[1], library.load()
        assert kernels
        registration.prepare, registration.in_place_flags = None, 0
        registration.invoke = structs.address_of(kernels.tfx_nothing)

    @functools.cached_property
    def signatures(self) -> list[Shape]:
        """Each input's declared shape, with -1 for each size that may vary. May be empty."""
        fed = (index for index in self.inputs if index >= 0)
        return [read_ints(self.graph.tensor_struct(index).dims_signature) for index in fed]

    def has_variants(self) -> bool:
        indices = (index for index in (*self.inputs, *self.outputs) if index >= 0)
        return any(self.graph.tensor_struct(index).type == structs.VARIANT for index in indices)

    def has_plain_outputs(self) -> bool:
        """Stock computes some outputs in its Prepare, and sizes others in its Eval."""
        kinds = {self.graph.tensor_struct(index).allocation_type for index in self.outputs}
        return self.stock_kernel is not None and kinds <= {structs.ARENA, structs.CALLERS_MEMORY}

    def name_for(self, op_name: str | None) -> str:
        """What the op of that name, and reports on it, call this node: Abs or ABS for ABS."""
        return self.name if self.is_custom or op_name == self.name else self._op_name

    def input_layout(self) -> Hashable:
        """The type and shape of each input. Prepare has nothing new to learn until they change."""
        tensors = [self.graph.tensor_struct(index) for index in self.inputs if index >= 0]
        return tuple([(tensor.type, read_ints(tensor.dims)) for tensor in tensors])

    def unreadable(self) -> str | None:
        """Why no op can be given this node's tensors, if that is so."""
        for index in (*self.inputs, *self.outputs):
            if index >= 0 and (encoding := self.graph.encoding(index)):
                return f"tensor '{printable(self.graph.describe(index).name)}' is {encoding}"
        return None

    def described(self, op_name: str | None = None, make: Callable[..., Tensor] = Tensor) -> Node:
        """The node as the op of that name sees it, with the shapes that its tensors have now."""
        graph, name = self.graph, self.name_for(op_name)
        node = Node(
            name,
            [graph.describe(index, make) if index >= 0 else None for index in self.inputs],
            [graph.describe(index, make) for index in self.outputs],
            functools.partial(self._options, name, op_name),
            raw_options=self._raw_options if self.is_custom else b"",
            version=self.version or 1,
            index=self.index,
            subgraph=graph.number,
            host=graph.profile,
        )
        node._stock_kernel, node._identity = self.stock_kernel, self._identity
        node.intermediates = self.intermediates
        return node

    @functools.cached_property
    def _identity(self) -> object:
        return object()

    @functools.cached_property
    def _op_name(self) -> str:
        return op_name_of(self.name)

    @functools.cached_property
    def _raw_options(self) -> bytes:
        if self.composite:
            return self.composite.raw_options
        struct, _ = self.graph.structs_of(self.index)
        if not struct.custom_data:
            return b""
        return ctypes.string_at(struct.custom_data, struct.custom_data_size)

    def _composite(self) -> NamedOp | None:
        """An IF stands for one where the runtime lacks them; see `loadable`."""
        return named_op(COMPOSITE, self._stored()) if self.graph.file else None

    def _options(self, name: str, op_name: str | None) -> Options:
        if self.composite and op_name == COMPOSITE:
            return builtin_options(COMPOSITE, self._stored())
        if self.is_custom:
            return decode_options(self._raw_options)
        read = builtin_options if name == self.name else op_options
        return read(self.name, self._stored())

    def _stored(self) -> OperatorDef:
        if file := self.graph.file:
            return file.subgraphs[self.graph.number].nodes[self.index]
        if self.name in POOLS:
            padding, *others = (ctypes.c_int * 6).from_address(self._builtin_data)
            options = dict(zip(C_POOL_FIELDS, (C_PADDINGS.get(padding, 255), *others), strict=True))
            return with_options(OperatorDef(), self.name, options)
        if self.builtin in OPTIONS_TABLES:
            raise OpError("its options cannot be read; give the interpreter `model_content`")
        return OperatorDef()


def read_nodes(graph: LiveGraph) -> list[LiveNode]:
    """The model's own nodes, without those that delegates have appended."""
    nodes = []
    for index in range(max(graph.plan(), default=-1) + 1):
        node, registration = graph.structs_of(index)
        if node.delegate:
            break
        nodes.append(LiveNode(graph, index, node, registration))
    return nodes
