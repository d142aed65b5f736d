"""Telling the user that a model has no node for any of the ops that were passed."""

from __future__ import annotations

from tflite_ext.bridge.placement.rules import op_for_composite
from tflite_ext.bridge.settings import Settings
from tflite_ext.core.errors import note, printable
from tflite_ext.model.model import Model, StoredNode


def note_unused_ops(model: Model, settings: Settings) -> list[str]:
    """The names of the user's ops if no node uses any of them, or else nothing."""
    if not settings.passed_ops:
        return []
    kinds = {(node.name, node.version, node.builtin): node for node in model.nodes()}.values()
    used = [_op_for(node, settings) for node in kinds]
    if any(op is passed for op in used for passed in settings.passed_ops):
        return []
    import difflib

    names = list(dict.fromkeys(op.name for op in settings.passed_ops))

    def distance(node: StoredNode) -> float:
        """Names that the model chose come before those of builtins."""
        ratios = (
            difflib.SequenceMatcher(None, node.name.lower(), n.lower()).ratio() for n in names
        )
        return -max(ratios) - node.is_custom

    nearest = dict.fromkeys(
        printable(node.name) + f" version {node.version}" * (node.name in names and node.is_custom)
        for node in sorted(kinds, key=distance)[:3]
    )
    ours = ", ".join(map(printable, names[:5])) + ", ..." * (len(names) > 5)
    hint = f"; the nearest names in {model.label} are {', '.join(nearest)}" if nearest else ""
    if settings.builtins == "none" and any(node.name in names for node in kinds):
        hint = ', since builtins is "none"'
    note(f"no node uses any of your ops ({ours}){hint}")
    return names


def _op_for(node: StoredNode, settings: Settings) -> object:
    if node.decomposition is not None:
        return op_for_composite(node.name, node.version, settings)
    if node.is_custom:
        return settings.resolver.find(node.name, node.version)
    return None if settings.builtins == "none" else settings.resolver.find_builtin(node.name)
