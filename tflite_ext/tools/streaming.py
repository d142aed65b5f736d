"""A stream as the one sample of a comparison, whose outputs are stacked."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from tflite_ext.bridge.interpreters.session import Session
from tflite_ext.comparing.running.sessions import Sample
from tflite_ext.core.errors import UsageError
from tflite_ext.core.tensor import Array
from tflite_ext.io.input_files import Inputs
from tflite_ext.io.stacks import Stack
from tflite_ext.tools.job import Job
from tflite_ext.tools.runner import named_outputs


class StreamedSample:
    """Each iteration gives the frames' inputs from the first, for a side that must catch up."""

    def __init__(
        self, job: Job, inputs: Inputs | None, hop: int | None, *, dequantize: bool
    ) -> None:
        if inputs is None:
            raise UsageError("`stream` needs `inputs`")
        self._job, self._dequantize, self.stream = job, dequantize, job.stream(inputs, hop)
        if self.stream.is_live:
            raise UsageError(
                "a comparison reads its stream more than once, so it takes no iterator"
            )
        self._stacks = {port.name: Stack(port.name) for port in job.entry.outputs}

    def __iter__(self) -> Iterator[Sequence[Array]]:
        """State that passes from outputs to inputs is ours, so that both sides get the same."""
        job = self._job
        step = Session(job.entry, job.setup).run if self.stream.feedback else lambda _: ()
        return (inputs for inputs, _ in self.stream.run(step))

    def frames(self, progress: Callable[[int, int | None], object] | None) -> Iterator[Sample]:
        for frame in Sample.frames(None, self):
            yield frame
            if progress:
                progress(frame.frame + 1, self.stream.total)

    def keep(self, _: Sample, outputs: Sequence[Array]) -> None:
        named = named_outputs(self._job.entry, outputs, dequantize=self._dequantize)
        for name, values in named.items():
            self._stacks[name].append(values)

    def outputs(self) -> dict[str, Array]:
        return {k: array for stack in self._stacks.values() for k, array in stack.arrays().items()}
