"""Running an exported library in a stock interpreter, with no op or kernel of this package."""

import importlib
from pathlib import Path
from typing import Any

import numpy as np


def run(module: str, kernels: str, library: Path, model: Path, cases: list[Any]) -> list[list[Any]]:
    stock = importlib.import_module(module)
    interpreter = stock.Interpreter(
        model_content=model.read_bytes(),
        experimental_delegates=[stock.load_delegate(str(library))],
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
