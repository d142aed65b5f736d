"""Telling the user of `bench` when `kernels="fast"` would pay."""

from __future__ import annotations

import contextlib
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace

from tflite_ext.bridge.interpreters.session import Session
from tflite_ext.core.errors import Error, note
from tflite_ext.model.schema import TYPE_NAMES
from tflite_ext.system.worker import call_in_worker

WORTHWHILE_GAIN = 1.2


def note_if_fast_pays(
    session: Session, time_in_turns: Callable[[Sequence[Session]], list[list[float]]]
) -> None:
    """Time the two kernel sets, where they differ. A child does it, since stock can abort."""
    entry, setup = session.entry, session.setup
    types = {TYPE_NAMES[t.type] for graph in entry.model.root.subgraphs for t in graph.tensors}
    is_default = setup.kernels == "default" and session.runtime.profile.default_omits_8_bit_xnnpack
    if not is_default or types.isdisjoint(("int8", "uint8")):
        return

    def gain() -> float:
        sessions = [Session(entry, replace(setup, kernels=name)) for name in ("default", "fast")]
        default, fast = map(statistics.median, time_in_turns(sessions))
        return default / fast

    with contextlib.suppress(Error):
        if (times := call_in_worker(gain)) >= WORTHWHILE_GAIN:
            note(
                f'with `kernels="fast"` this model runs {times:.1f} times as fast, '
                "but each layer's results can move by a step"
            )
