"""Naming the node on which a model ends the process."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Unpack

from tflite_ext.bridge.keywords import Keywords, taking
from tflite_ext.comparing.running.crash import crashing_node
from tflite_ext.io.input_files import Inputs
from tflite_ext.model.load import ModelSource
from tflite_ext.tools.job import Job


@taking(Keywords)
def find_crash(
    model: ModelSource,
    inputs: Inputs | None = None,
    *,
    samples: int | Iterable[Inputs] = 1,
    seed: int = 0,
    builtins: str = "auto",
    **keywords: Unpack[Keywords],
) -> str | None:
    """The node on which running a model ends the process, as "SUB (node 4)", or None.

    Parts of the model are run in child processes, so this one is safe. The arguments are
    `compare`'s.
    """
    job = Job(model, builtins, **keywords)
    stream, _ = job.samples(inputs, samples, seed)
    nodes = (crashing_node(job.entry, job.setup, arrays) for _, arrays in stream)
    return next((str(node) for node in nodes if node), None)
