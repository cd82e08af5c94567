"""Every one of ONNX's node tests. halfk must pass each that the stock provider passes."""

import copy
import functools
import itertools
import warnings
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from harness import AS_A_USER, assert_close, load, load_stock, operator_table, placement_of, session_options

OLDEST_NEW_OPSET = 23  # a runtime may lack any later one


@functools.cache
def cases_by_operator():
    """A case that spells an operator out in others is listed with that operator's other cases."""
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()
    last_nodes = {case.name: case.model.graph.node[-1].op_type for case in cases}
    groups = defaultdict(list)
    for case in cases:
        groups[last_nodes.get(case.name.split("_expanded")[0], last_nodes[case.name])].append(case)
    return dict(groups)


def plain(value):
    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def assert_passes(actual, expected, exact_to):
    for got, wanted in zip(actual, expected, strict=True):
        if isinstance(wanted, list):
            assert_passes(got, wanted, exact_to)
        elif wanted is None or wanted.dtype.kind in "OU":
            np.testing.assert_array_equal(got, wanted)
        else:
            assert got.dtype == wanted.dtype
            assert_close([got], [wanted], exact_to)


def versions(model):
    """The model as it is, and then at each older opset, in case the operator has not changed."""
    model.ir_version = min(model.ir_version, 11)
    yield model
    for opset in model.opset_import:
        while opset.domain == "" and opset.version > OLDEST_NEW_OPSET:
            opset.version -= 1
            yield model


def as_stock_passes_it(case, constant_weights, optimise):
    """The case's model, feed and outputs, or None. In real models most inputs but the first are constant."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    inputs, expected = ([plain(value) for value in values] for values in case.data_sets[0])
    feed = {declared.name: value for declared, value in zip(model.graph.input, inputs, strict=False)}
    if constant_weights:
        are_tensors = all(isinstance(value, np.ndarray) for value in inputs)
        if len(model.graph.node) > 1 or len(inputs) < 2 or not are_tensors:
            return None
        model.ir_version = max(model.ir_version, 4)
        model.graph.initializer.extend(
            numpy_helper.from_array(feed.pop(name), name) for name in list(feed)[1:]
        )
        del model.graph.input[1:]
    for version in versions(model):
        try:
            actual = load_stock(version, session_options(1, optimise=optimise)).run(None, feed)
            assert_passes(actual, expected, 2e-3)
        except Exception as error:
            if "pset" not in str(error):
                return None
        else:
            return version, feed, expected
    return None


@functools.cache
def passed_by_stock(operator):
    trials = itertools.product(cases_by_operator()[operator], [False, True], [False, True])
    tried = {(case.name, *how): as_stock_passes_it(case, *how) for case, *how in trials}
    return {key: passed for key, passed in tried.items() if passed}


@pytest.mark.parametrize("operator", sorted(cases_by_operator()))
def test_cases_that_stock_passes(operator):
    if not passed_by_stock(operator):
        pytest.skip("stock passes none")
    failures = []
    for (name, constant_weights, optimise), (model, feed, expected) in passed_by_stock(operator).items():
        try:
            session = load(model, pool=1, **AS_A_USER if optimise else {"take_all": True})
            assert_passes(session.run(None, feed), expected, 4e-3)
        except Exception as error:
            failures.append(f"{name}, {constant_weights=}, {optimise=}: {error}")
    assert not failures, "\n".join(failures)


def test_stock_passes_most_cases():
    """Or else a fault in this file could drop them all."""
    names = {name for operator in cases_by_operator() for name, *_ in passed_by_stock(operator)}
    total = sum(map(len, cases_by_operator().values()))
    print(f"Stock passes {len(names)} of {total} cases")
    assert len(names) > 1300


@pytest.mark.parametrize("operator", sorted(operator_table() & set(cases_by_operator())))
def test_operator_in_the_table_is_taken_in_some_case(operator):
    cases = [model for model, _, _ in passed_by_stock(operator).values() if len(model.graph.node) == 1]
    if not cases:
        pytest.skip("stock passes none")
    if operator == "LayerNormalization":  # every case asks for statistics, which no model does
        cases = [copy.deepcopy(cases[0])]
        del cases[0].graph.node[0].output[1:], cases[0].graph.output[1:]
    placements = map(placement_of, cases)
    assert any(placement.taken and not placement.left for placement in placements)
