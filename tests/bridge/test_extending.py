"""`extending` reaches the stock interpreters that other code makes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tflite_ext
from support.models import Stock, chain, invoke

X = np.float32([1, -2, 3, -4])
MODEL = chain("Scale")


def scale(factor, name="Scale"):
    return tflite_ext.op(name)(lambda x: x * np.float32(factor))


def test_only_interpreters_made_inside_are_extended():
    with tflite_ext.extending(ops=[scale(2)]):
        inside = Stock(model_content=MODEL)
    assert type(inside) is Stock
    np.testing.assert_array_equal(invoke(inside, X), 2 * X)
    with pytest.raises(RuntimeError, match="unresolved custom op"):
        invoke(Stock(model_content=MODEL), X)


def test_an_error_ends_the_block():
    with pytest.raises(KeyError), tflite_ext.extending(ops=[scale(2)]):
        raise KeyError
    with pytest.raises(RuntimeError, match="unresolved custom op"):
        invoke(Stock(model_content=MODEL), X)


def test_the_innermost_block_counts():
    with tflite_ext.extending(ops=[scale(2)]):
        with tflite_ext.extending(ops=[scale(3)]):
            np.testing.assert_array_equal(invoke(Stock(None, MODEL), X), 3 * X)
        np.testing.assert_array_equal(invoke(Stock(None, MODEL), X), 2 * X)


def test_subclasses_and_other_threads_are_covered():
    class Theirs(Stock):
        def __init__(self):
            super().__init__(model_content=MODEL, experimental_preserve_all_tensors=True)

    with tflite_ext.extending(ops=[scale(2)]), ThreadPoolExecutor(1) as pool:
        np.testing.assert_array_equal(pool.submit(lambda: invoke(Theirs(), X)).result(), 2 * X)


def test_ops_that_are_given_by_hand_win():
    with tflite_ext.extending(ops=[scale(2)]):
        ours = tflite_ext.Interpreter(model_content=MODEL, ops=[scale(3)])
        delegate = tflite_ext.delegate(ops=[scale(4)])
        stock = Stock(model_content=MODEL, experimental_delegates=[delegate])
    np.testing.assert_array_equal(invoke(ours, X), 3 * X)
    np.testing.assert_array_equal(invoke(stock, X), 4 * X)


def test_a_comparison_inside_is_still_against_stock():
    wrong = [scale(2, "Abs")]
    with tflite_ext.extending(ops=wrong):
        assert tflite_ext.compare(chain("ABS"), X, ops=wrong).status == "mismatch"
