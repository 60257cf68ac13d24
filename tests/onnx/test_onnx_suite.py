"""The node and model tests that ship in the `onnx` package, as an outside suite."""

import re
import warnings
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.backend.test.case import model as model_cases
from onnx.backend.test.case import node as node_cases
from onnx.reference import ReferenceEvaluator

from tests.command import ROOT, run
from tests.onnx import runtime

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    # The model tests without a model are downloads; the corpus has their light versions.
    CASES = [case for case in node_cases.collect_testcases(None) + model_cases.collect_testcases() if case.model]

BY_OP = defaultdict(list)
for case in CASES:
    is_single = len(case.model.graph.node) == 1
    BY_OP[case.model.graph.node[0].op_type if is_single else "several: " + case.name.split("_")[1]].append(case)

OPS_TEXT = (ROOT / "rules/onnx/ops.rw").read_text()
DEFINITIONS = {match[1]: match[0] for match in re.finditer(r"^op (\w+)\(.*(\n .*)*", OPS_TEXT, re.MULTILINE)}
WITH_VALUE = {op for op, text in DEFINITIONS.items() if re.search(r"->[^{]* = ", text)}


def plain(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def agrees(actual, expected, case):
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(
            agrees(a, plain(e), case) for a, e in zip(actual, expected, strict=False)
        )
    if expected is None or actual is None:
        return actual is expected
    actual, expected = np.asarray(actual), np.asarray(expected)
    if expected.dtype.kind in "OUS":
        return actual.astype(str).tolist() == expected.astype(str).tolist()
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return False
    if expected.dtype.kind in "iub":
        return np.array_equal(actual, expected)
    coarse = {"float16": 2**-9, "bfloat16": 2**-6}.get(expected.dtype.name, 0)
    wide = np.result_type(np.float64, expected.dtype) if expected.dtype.kind == "c" else np.float64
    return np.allclose(
        actual.astype(wide), expected.astype(wide), max(case.rtol, coarse), max(case.atol, coarse, 1e-6), True
    )


def judge_of(case, model, feeds):
    """ONNX Runtime, or the reference implementation where the runtime lacks a kernel or misses the expected outputs."""
    for judge in (runtime.outputs, lambda m, f: ReferenceEvaluator(m).run(None, f)):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                if agrees(judge(model, feeds), case.data_sets[0][1], case):
                    return judge
        except Exception:
            continue
    return None


def rewritten(model, folder, *arguments):
    onnx.save(model, folder / "case.onnx")
    run(folder / "case.onnx", "-q", *arguments)
    return onnx.load(folder / "case.rewritten.onnx")


def with_constant_inputs(case):
    """Each tensor output also has its shape as an output, and states none."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    graph, (inputs, outputs) = model.graph, case.data_sets[0]
    model.ir_version = max(model.ir_version, 4)
    for info, value in zip(graph.input, inputs, strict=False):
        graph.initializer.append(numpy_helper.from_array(np.asarray(plain(value)), info.name))
    del graph.input[:], graph.value_info[:]
    # Some cases state opset 1, for ops that have not changed since.
    opset = max([7, *(entry.version for entry in model.opset_import if entry.domain == "")])
    others = [entry for entry in case.model.opset_import if entry.domain != ""]
    del model.opset_import[:]
    model.opset_import.extend([helper.make_opsetid("", opset), *others])
    for info in list(graph.output):
        info.type.tensor_type.ClearField("shape")
        graph.node.append(helper.make_node("Shape", [info.name], [f"{info.name}.shape"]))
        graph.output.append(helper.make_tensor_value_info(f"{info.name}.shape", onnx.TensorProto.INT64, None))
    outputs = [np.asarray(plain(value)) for value in outputs]
    return model, [*outputs, *(np.array(value.shape, np.int64) for value in outputs)]


def test_every_standard_op_is_defined():
    for schema in onnx.defs.get_all_schemas():
        if schema.domain == "":
            assert f"**{schema.name}" in DEFINITIONS[schema.name]


@pytest.mark.parametrize("op", sorted(BY_OP))
def test_optimized_cases_give_their_outputs(op, tmp_path):
    unjudged = []
    for case in BY_OP[op]:
        after = rewritten(case.model, tmp_path)
        if after == case.model:
            continue
        feeds = {
            info.name: plain(value) for info, value in zip(case.model.graph.input, case.data_sets[0][0], strict=False)
        }
        if (judge := judge_of(case, case.model, feeds)) is None:
            unjudged.append(case.name)
            continue
        onnx.checker.check_model(after)
        assert agrees(judge(after, feeds), case.data_sets[0][1], case), case.name
    if unjudged:
        pytest.skip(f"no runtime gives the expected outputs of the unchanged {', '.join(unjudged)}")


@pytest.mark.parametrize("op", sorted(BY_OP))
def test_constant_inputs_fold_to_the_outputs(op, tmp_path):
    folded_values = 0
    for case in BY_OP[op]:
        graph = case.model.graph
        if not all(info.type.HasField("tensor_type") for info in [*graph.input, *graph.output]):
            continue
        model, expected = with_constant_inputs(case)
        after = rewritten(model, tmp_path, "-e", "repeat {\n run fold(limit=100_000_000)\n }").graph
        constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in after.initializer}
        for index, (info, value) in enumerate(zip(after.output, expected, strict=True)):
            if info.name in constants:
                assert agrees(constants[info.name], value, case), (case.name, info.name)
                folded_values += index < len(graph.output)
    assert folded_values > 0 or op not in WITH_VALUE
