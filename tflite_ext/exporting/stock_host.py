"""A program that runs an exported library in a stock interpreter, without importing this package.

Its argument is a pickle of the job, which it replaces with one of the outputs of each run.
"""

import importlib
import pickle
import sys
from pathlib import Path
from typing import Any

import numpy as np


def run(module: str, kernels: str, library: str, model: str, cases: list[Any]) -> list[list[Any]]:
    stock = importlib.import_module(module)
    interpreter = stock.Interpreter(
        model_path=model,
        experimental_delegates=[stock.load_delegate(library)],
        experimental_op_resolver_type=stock.OpResolverType[kernels],
    )
    wrapper, results = interpreter._interpreter, []  # only the wrapper takes a subgraph's number
    for subgraph, inputs, outputs in cases:
        wrapper.AllocateTensors(*([subgraph] if subgraph else []))
        for index, array in inputs:
            wrapper.SetTensor(index, array, subgraph)
        wrapper.Invoke(subgraph)
        results.append([output(wrapper, index, subgraph) for index in outputs])
    return results


def output(wrapper: Any, index: int, subgraph: int) -> Any:
    """Stock refuses to read a tensor that has no memory."""
    shape = wrapper.TensorSize(index, subgraph)
    return np.zeros(shape) if 0 in shape else np.asarray(wrapper.GetTensor(index, subgraph))


if __name__ == "__main__":
    file = Path(sys.argv[1])
    try:
        file.write_bytes(pickle.dumps(run(**pickle.loads(file.read_bytes()))))
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(" ".join(str(error).split()))
