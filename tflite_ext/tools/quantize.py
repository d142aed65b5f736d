"""The fastest quantised form of a float model whose outputs stay within a bound."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Unpack

from tflite_ext.bridge.interpreters.session import Setup
from tflite_ext.bridge.keywords import Keywords, taking
from tflite_ext.comparing.criteria import Criteria
from tflite_ext.comparing.findings import Agreement
from tflite_ext.comparing.tolerance import Bound, Bounds
from tflite_ext.core.errors import InputError, ModelError, RunError, UsageError, note
from tflite_ext.core.tensor import Array
from tflite_ext.io.input_files import Inputs, folder_samples
from tflite_ext.io.json_values import jsonable
from tflite_ext.model.entry import Entry
from tflite_ext.model.load import ModelSource
from tflite_ext.model.model import StoredNode
from tflite_ext.model.modules import WEIGHTED_OPS
from tflite_ext.quantizing.recipes import QUANTIZED, Precision, Recipe
from tflite_ext.quantizing.search import Mix, Search
from tflite_ext.quantizing.trials import Trials, inputs_for
from tflite_ext.system.files import StrPath, write_atomically
from tflite_ext.system.worker import call_in_worker
from tflite_ext.tools.benching.measuring import time_cases
from tflite_ext.tools.job import Job

DEFAULT_COSINE = 0.99
TIMED_RUNS, AS_FAST = 15, 1.03
# 16x8 is slow on some runtimes and int8 is no gain on others, so ladders without them compete.
LADDERS: tuple[tuple[Precision, ...], ...] = (
    ("int8", "16x8", "dynamic range", "float"),
    ("int8", "dynamic range", "float"),
    ("dynamic range", "float"),
)
INTEGER_LADDER: tuple[Precision, ...] = ("int8", "16x8")


@dataclass
class Candidate:
    """One form of the model. Its figures are those of the held-out samples.

    `problem` says why it cannot be chosen. `integer_layers` counts the layers whose weights are
    multiplied as integers, and `groups` has the precision of each group of nodes.
    """

    name: str
    groups: dict[str, Precision]
    problem: str | None = None
    agreements: Sequence[Agreement] = ()
    size_bytes: int | None = None
    median_ms: float | None = None
    integer_layers: int | None = None
    _entry: Entry | None = field(default=None, repr=False)
    _recipe: Recipe = field(default_factory=list, repr=False)


@dataclass
class Quantized:
    """What `quantize` returns. It is true if a candidate was `chosen`. The first is float."""

    chosen: Candidate | None
    reason: str
    candidates: list[Candidate]
    layers: int
    calibration_samples: list[str]
    held_out_samples: list[str]

    def __bool__(self) -> bool:
        return self.chosen is not None

    @property
    def model(self) -> bytes:
        entry = self._chosen()._entry
        assert entry
        return entry.model.content

    @property
    def recipe(self) -> Recipe:
        """What ai-edge-quantizer makes the same model of, from the calibration samples."""
        return self._chosen()._recipe

    def save(self, path: StrPath) -> None:
        content = self.model
        with write_atomically(path) as file:
            file.write(content)

    def save_recipe(self, path: StrPath) -> None:
        content = json.dumps(self.recipe, indent=2).encode()
        with write_atomically(path) as file:
            file.write(content + b"\n")

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values, ready for JSON."""
        rows = [{k: v for k, v in vars(c).items() if k[0] != "_"} for c in self.candidates]
        return dict(
            jsonable(vars(self) | {"chosen": self.chosen and self.chosen.name, "candidates": rows})
        )

    def _chosen(self) -> Candidate:
        if self.chosen is None:
            raise RunError(self.reason)
        return self.chosen


@taking(Keywords)
def quantize(
    model: ModelSource,
    inputs: StrPath | Iterable[Inputs],
    *,
    min_cosine: Bound = None,
    min_sqnr: Bound = None,
    min_top1: Bound = None,
    integers_only: bool = False,
    progress: Callable[[int, int | None], object] | None = None,
    builtins: str = "auto",
    **keywords: Unpack[Keywords],
) -> Quantized:
    """Find the fastest quantised form of a float model that meets the bounds on every sample.

    `inputs` is a folder with a file for each sample, or an iterable of what `Runner.run` takes.
    Every fourth is held out from calibrating and searching, to judge by. The bounds are those of
    `compare`, and with none the least cosine is 0.99. `integers_only` allows no float anywhere.
    `progress(done, None)` is called after each trial model. The rest is as for `Runner`.
    """
    job = Job(model, builtins, **keywords)
    given = {"min_cosine": min_cosine, "min_sqnr": min_sqnr, "min_top1": min_top1}
    minimums = {name: bound for name, bound in given.items() if bound not in (None, {})}
    minimums = minimums or {"min_cosine": DEFAULT_COSINE}
    if not any(Criteria(job.entry, None, Bounds(minimums=minimums)).bounded):
        raise UsageError("no bound applies to any output; plain integers take only a named one")
    layers = _layers(job.entry)
    if any(map(_has_integer_weights, layers)):
        raise ModelError(f"{job.entry.model.label} is quantised already; give its float form")
    if not job.entry.model.root.subgraphs[job.entry.subgraph].nodes:
        raise ModelError(f"{job.entry.model.label} has no node to quantise")
    samples = _samples(job, inputs)
    counter = itertools.count(1)

    def step() -> None:
        if progress:
            progress(next(counter), None)

    trials = Trials(job.entry, job.setup, step, integers_only=integers_only)
    trials.calibrate(samples)
    candidates = _candidates(trials, minimums)
    size = len(job.entry.model.file)
    original = Candidate("float", {}, "it is the original", (), size, None, 0, job.entry)
    _time([original, *candidates], job.setup, trials.seen[0].inputs)
    chosen, reason = _choice(candidates, original)
    seen, held_out = ([case.name for case in cases] for cases in (trials.seen, trials.held_out))
    return Quantized(chosen, reason, [original, *candidates], len(layers), seen, held_out)


def _samples(job: Job, inputs: StrPath | Iterable[Inputs]) -> dict[str, Sequence[Array]]:
    is_iterable = isinstance(inputs, Iterable) and not isinstance(inputs, str | Mapping)
    items: Any = [*inputs] if is_iterable else [inputs]  # type: ignore[misc]
    files = folder_samples(job.entry, items[0]) if len(items) == 1 else {}
    if (count := len(files or items)) < 2:
        raise InputError(
            f"{count} sample is too few: quantising needs some to calibrate on and others to "
            "judge by. Give a folder with a file for each"
        )
    read, _ = job.samples(items[0]) if files else job.samples(None, items)
    return {str(name): sample for name, sample in read}


def _candidates(trials: Trials, minimums: Mapping[str, Bound]) -> list[Candidate]:
    """The plain recipes, and the searched mixes if int8 alone will not do."""
    found: dict[Mix, Candidate] = {}

    def add(mix: Mix) -> Candidate:
        if mix not in found:
            number = 1 + sum(len(set(other)) > 1 for other in found)
            name = mix[0] if len(set(mix)) == 1 else f"mix {number}"
            found[mix] = _judged(trials, name, mix, minimums)
        return found[mix]

    plain = INTEGER_LADDER if trials.integers_only else QUANTIZED
    int8, *others = (add((precision,) * len(trials.groups)) for precision in plain)
    # With integers only, no mix is more precise than the last plain recipe.
    if int8.problem and not (trials.integers_only and others[-1].problem):
        search = Search(trials, minimums)
        for ladder in [INTEGER_LADDER] if trials.integers_only else LADDERS:
            if found[(ladder[0],) * len(trials.groups)].problem:
                mix = search.best(ladder)
                if set(mix) != {"float"}:
                    add(mix)
    return [*found.values()]


def _judged(trials: Trials, name: str, mix: Mix, minimums: Mapping[str, Bound]) -> Candidate:
    groups = {group.name: precision for group, precision in zip(trials.groups, mix, strict=True)}
    candidate = Candidate(name, groups, _recipe=trials.recipe(mix))
    try:
        entry = trials.made(candidate._recipe)
    except ModelError as error:
        candidate.problem = str(error)
        return candidate
    problem, _, agreements = trials.score(entry, trials.held_out, minimums)
    candidate.agreements, candidate._entry = agreements, entry if agreements else None
    candidate.size_bytes = len(entry.model.file)
    candidate.integer_layers = sum(map(_has_integer_weights, _layers(entry)))
    if agreements and not any(each.cosine is not None for each in agreements):
        problem = problem or "its outputs hold no numbers to judge"
    if agreements and minimums.keys() == {"min_top1"} and all(a.top1 is None for a in agreements):
        raise UsageError("`min_top1` needs an output with classes along its last axis")
    if trials.integers_only and (floats := _float_ops(entry)):
        problem = f"these ops stay in float: {', '.join(floats)}"
    if _layers(entry) and not candidate.integer_layers:
        problem = problem or "no layer's weights are quantised"
    if not _layers(entry) and not any(map(_has_quantized_output, entry.model.nodes())):
        problem = problem or "nothing in it is quantised"
    if not problem and (problem := trials.score(entry, trials.seen, minimums).problem):
        problem = f"on the calibration samples, {problem}"
    candidate.problem = problem
    return candidate


def _layers(entry: Entry) -> list[StoredNode]:
    nodes = entry.model.nodes()
    return [n for n in nodes if WEIGHTED_OPS.fullmatch(n.name) and len(n.operator.inputs) > 1]


def _has_integer_weights(node: StoredNode) -> bool:
    return node.model.tensor(node.subgraph, node.operator.inputs[1]).quantization is not None


def _has_quantized_output(node: StoredNode) -> bool:
    outputs = (node.model.tensor(node.subgraph, n) for n in node.operator.outputs if n >= 0)
    return any(tensor.quantization for tensor in outputs)


def _float_ops(entry: Entry) -> list[str]:
    ops = {
        node.name: None
        for node in entry.model.nodes()
        for index in (*node.operator.inputs, *node.operator.outputs)
        if index >= 0 and "float" in entry.model.tensor(node.subgraph, index).type_name
    }
    return [name for name in ops if "QUANTIZE" not in name] or [*ops]


def _time(candidates: Sequence[Candidate], setup: Setup, sample: Sequence[Array]) -> None:
    timed = [(each, each._entry) for each in candidates if each._entry]
    cases = [(entry, setup, inputs_for(entry, sample)) for _, entry in timed]
    timings = call_in_worker(time_cases, cases, 1, TIMED_RUNS)
    for (candidate, _), timing in zip(timed, timings, strict=True):
        candidate.median_ms = 1e3 * timing.median


def _choice(candidates: Sequence[Candidate], original: Candidate) -> tuple[Candidate | None, str]:
    """Of those that are as fast as the fastest the first is taken, since it is the plainest."""
    times = [(each, each.median_ms or 0.0) for each in candidates if not each.problem]
    if not times:
        judged = [each for each in candidates if each.agreements]
        best = max(judged, key=_lowest_sqnr, default=candidates[0])
        nearest = f"The nearest is {best.name}: {best.problem}"
        return None, f"no quantised form meets the bounds. {nearest}"
    least = min(time for _, time in times)
    chosen, time = next(pair for pair in times if pair[1] <= AS_FAST * least)
    if original.median_ms and time > AS_FAST * original.median_ms:
        note("the result is smaller than the float model, but on this machine it is slower")
    return chosen, f"{chosen.name} is the fastest form that meets the bounds"


def _lowest_sqnr(candidate: Candidate) -> float:
    return min(
        (each.sqnr_db for each in candidate.agreements if each.sqnr_db is not None), default=0
    )
