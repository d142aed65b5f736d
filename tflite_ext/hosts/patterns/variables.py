"""Resource variables that may be read before anything has set them."""

from __future__ import annotations

from tflite_ext.hosts.site import Site, Subgraph


def is_never_initialised(site: Site) -> bool:
    """Whether the model's CALL_ONCE leaves this node's variable out.

    The answer is the same for every node of one variable, so that one kernel set holds it.
    """
    handle = site if site.name == "VAR_HANDLE" else site.producer(0)
    if not handle or handle.name != "VAR_HANDLE":
        return False
    return _name(handle) not in site.graph.remembered(_initialised)


def _name(handle: Site) -> tuple[str, str]:
    return handle.option("container"), handle.option("shared_name")


def _initialised(graph: Subgraph) -> set[tuple[str, str]]:
    graphs = graph.siblings()
    calls = (call for each in graphs.values() for call in each.sites("CALL_ONCE"))
    started = (graphs.get(call.option("init_subgraph_index")) for call in calls)
    writes = (write for each in filter(None, started) for write in each.sites("ASSIGN_VARIABLE"))
    handles = (write.producer(0) for write in writes)
    return {_name(handle) for handle in handles if handle and handle.name == "VAR_HANDLE"}
