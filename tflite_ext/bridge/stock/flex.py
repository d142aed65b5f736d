"""TensorFlow's own Flex delegate, which may hold the Select-TF nodes before we see them.

Once TensorFlow 2.19 or older is imported, every runtime in the process finds that delegate and
applies it as a model loads. What runs a node should not depend on the order of imports.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from tflite_ext.bridge.abi import structs
from tflite_ext.bridge.abi.graph import LiveGraph
from tflite_ext.bridge.abi.live_model import LiveModel
from tflite_ext.bridge.placement.rules import place_custom
from tflite_ext.bridge.settings import Settings
from tflite_ext.bridge.stock.xnnpack import Xnnpack

PART_NAME = b"TfLiteFlexDelegate"


def take_back_from_flex(live: LiveModel, xnnpack: Xnnpack, settings: Settings) -> None:
    """Remove that delegate, unless the model needs it and the user has asked for nothing else.

    It is all or nothing, because our lists and TensorFlow's cannot pass from one to the other.
    """
    sources, holders = [], []
    for number, graph in live.graphs.items():
        for part in live.parts(graph):
            if part.name == PART_NAME:
                holders.append(graph)
                nodes = (live.nodes[number][index] for index in part.nodes)
                sources += [place_custom(n.name, n.version, False, settings).source for n in nodes]
            elif not part.is_xnnpack:
                return  # the user's own delegate would go too
    is_asked = settings.fallback or any(source and source.overrides_stock for source in sources)
    if not holders or not (is_asked or all(sources)):
        return
    if xnnpack.holds_nodes:
        xnnpack.lift()
        return
    for graph in dict.fromkeys(reversed(holders)):
        with _unpreparable(graph):
            live.remove_delegates(graph)
    live.apply()


@contextlib.contextmanager
def _unpreparable(graph: LiveGraph) -> Iterator[None]:
    """Stock allocates a subgraph as it removes delegates, and XNNPACK would get that stale plan."""
    refuse = structs.Callback(lambda _: structs.FAILED)
    registration = graph.structs_of(0)[1]
    prepare, registration.prepare = registration.prepare, structs.address_of(refuse)
    try:
        yield
    finally:
        graph.structs_of(0)[1].prepare = prepare
