"""plans/nodes.c: the nodes that the library runs, with all that it checks of each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from tflite_ext.core.tensor import Tensor
from tflite_ext.exporting.c_source import source_file, string, wrapped
from tflite_ext.exporting.checksums import content_crc, quantization_crc, shapes_crc, wiring_crc
from tflite_ext.exporting.nodes import PlannedNode
from tflite_ext.hosts.type_codes import TYPE_NAMES
from tflite_ext.model.model import Model

TYPE_CODES = {name: code for code, name in TYPE_NAMES.items()}


def node_table(model: Model, variants: Mapping[PlannedNode, Sequence[str]]) -> str:
    """`model` is the exported file. `variants` names each node's `Variant` for each target."""
    parts, rows = [], []
    nodes = defaultdict(list)
    for planned, names in variants.items():
        nodes[planned.stored.subgraph].append(_node(planned, names))
        operands = "".join(f"    {_operand(tensor)}\n" for tensor in planned.operands)
        declared = wrapped(f"extern const Variant {', '.join(dict.fromkeys(names))};")
        parts.append(f"{declared}\nstatic const Operand {planned.c_name}[] = {{\n{operands}}};")
    graphs = model.root.subgraphs
    for number in sorted(range(len(graphs)), key=lambda number: -len(nodes[number])):
        fields = f".wiring_crc = {wiring_crc(graphs[number]):#010x}"
        fields += f", .shapes_crc = {shapes_crc(graphs[number]):#010x}"
        if own := nodes[number]:
            parts.append(f"static const NodePlan subgraph_{number}[] = {{{', '.join(own)}}};")
            fields += f",\n     .node_count = {len(own)}, .nodes = subgraph_{number}"
        rows.append(f"    {{{fields}}},\n")
    return source_file(
        "The nodes that the library runs, as they were when it was exported.",
        '#include "../plugin/plan.h"',
        *parts,
        f"const GraphPlan tfx_graphs[] = {{\n{''.join(rows)}}};\n"
        f"const int tfx_graph_count = {len(rows)};",
    )


def _operand(tensor: Tensor | None) -> str:
    if tensor is None:
        return "{0},"
    fields = [f".type = {TYPE_CODES[tensor.type_name]} /* {tensor.type_name} */"]
    if tensor.shape:
        sizes = ", ".join(map(str, tensor.shape))
        fields += [f".rank = {tensor.ndim}", f".shape = (const int[]){{{sizes}}}"]
    fields.append(f".bytes = {tensor.size * tensor.dtype.itemsize}")
    checks = [f".quantization_crc = {quantization_crc(tensor):#010x}"] * bool(tensor.quantization)
    if tensor.is_constant:
        checks += [".is_constant = true", f".content_crc = {content_crc(tensor):#010x}"]
    return "{" + ",\n     ".join(", ".join(line) for line in (fields, checks) if line) + "},"


def _node(planned: PlannedNode, variants: Sequence[str]) -> str:
    stored, options = planned.stored, planned.options
    fields = {
        "label": string(planned.label),
        "index": stored.index,
        "role": planned.role,
        "exported_name": string(planned.exported_name if planned.role == "REPLACES" else None),
        "builtin_code": -1 if options is None else stored.code.code,
        "custom_name": string(stored.name if stored.is_custom else None),
        "options": string(options),
        "option_bytes": len(options or b""),
        "input_count": len(planned.node.inputs),
        "output_count": len(planned.node.outputs),
        "operands": planned.c_name,
        "variants": f"VARIANTS({', '.join(variants)})",
    }
    return "{\n" + "".join(f"    .{name} = {value},\n" for name, value in fields.items()) + "}"
