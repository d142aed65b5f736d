"""Usage: PYTHONPATH=tests python -m campaign FIRST_SEED COUNT [refused]

It prints the smallest form of each graph that is wrong, and if asked of those that are refused.
"""

import collections
import sys

from campaign.judging import Trial, shrink
from campaign.recipes import random_graph
from tflite_ext.system.worker import Worker

EXAMPLES = 2
"""How many graphs are printed for each chain of builtins."""

first, count, passed = int(sys.argv[1]), int(sys.argv[2]), {"right", "refused"}
verdicts, chains = collections.Counter(), collections.Counter()
with Worker() as worker:
    for seed in range(first, first + count):
        graph = random_graph(seed)
        kind, _ = Trial(graph, worker).verdict()
        verdicts[kind] += 1
        if kind not in passed or kind in sys.argv[3:]:
            graph = shrink(graph, worker, kind)
            chains[chain := f"{kind}: {' '.join(step.name for step in graph.steps)}"] += 1
            if chains[chain] <= EXAMPLES:
                evidence = Trial(graph, worker).verdict()[1] or "right when it was run again"
                print(f"seed {seed}, {chain}\n{graph}\n{evidence}\n", flush=True)
            if kind not in passed:
                worker.stop()  # the graph may have damaged its memory
        if not (seed + 1 - first) % 5000:
            print(f"after {seed + 1 - first}: {dict(verdicts)}\n", flush=True)
for chain, number in sorted(chains.items()):
    print(f"{number:6} {chain}")
print(dict(verdicts))
sys.exit(not passed.issuperset(verdicts))
