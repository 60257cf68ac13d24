"""The op definitions: options, versions, shapes and element types."""

import json
import re

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from tests.command import ROOT, rewrite, run
from tests.tflite import cases, litert, models
from tools.generate_tflite_schema import fields, members, options_of

DEFINITIONS = "".join((ROOT / "rules/tflite" / name).read_text() for name in ("ops.rw", "ops/layout.rw"))
# DENSIFY takes only a sparse constant, and is made in test_survival.py.
BUILTINS = sorted(set(models.OP_NAMES.values()) - {"CUSTOM", "PLACEHOLDER_FOR_GREATER_OP_CODES", "DENSIFY"})
DTYPES = {"i32": "int32", "i64": "int64", "c64": "complex64", "bool": "bool", "resource": "resource"}
DTYPES |= {"begin": "int32"}
NOT_ON_FLOATS = dict.fromkeys(["BITWISE_XOR", "RIGHT_SHIFT", "STABLEHLO_AND", "STABLEHLO_SHIFT_LEFT"], "int32")
NOT_ON_FLOATS |= dict.fromkeys(["LOGICAL_NOT", "LOGICAL_AND", "LOGICAL_OR", "REDUCE_ANY", "REDUCE_ALL"], "bool")
NOT_ON_FLOATS |= dict.fromkeys(["REAL", "IMAG", "COMPLEX_ABS"], "complex64") | {"DEQUANTIZE": "float16"}
NOT_ON_FLOATS |= {"BROADCAST_ARGS": "int32"}
# Options that the operands or another option leave no choice in.
FORCED = {"values_count": 2, "in_data_type": 0, "RESIZE_BILINEAR.align_corners": False}
FORCED |= {"SPLIT_V.num_splits": 1, "depth_multiplier": 0}
# These count only for quantized types, and have a test of their own.
FORCED |= {"pot_scale_int16": True, "quantized_bias_type": 0}
FORCED |= {"BATCH_MATMUL.asymmetric_quantize_inputs": False, "FULLY_CONNECTED.asymmetric_quantize_inputs": False}
FORCED |= {"CONCATENATION.fused_activation_function": 0, "L2_NORMALIZATION.fused_activation_function": 0}


def operand_types(op):
    """From the definition's parameters; a list gets two operands."""
    text = re.search(rf"^op {op}\((.*?)(\*\*|\)\s+(\[|->)|\)$)", DEFINITIONS, re.M | re.S)[1]
    while (flat := re.sub(r"\([^()]*\)", "", text)) != text:
        text = flat
    found = re.findall(r"(?:^|,)\s*(\*?)\w+\??(?:: (\w+))?", text)
    return [DTYPES.get(kind, NOT_ON_FLOATS.get(op, "float32")) for star, kind in found for _ in range(1 + len(star))]


def unusual_value(op, field):
    """A value that is not the default, as the schema's classes hold it and as a rule spells it."""
    if field.type == "String" or (field.is_vector and field.type == "U8"):
        return field.name.encode(), f'"{field.name}"'
    value = {"Bool": not field.default, "F32": field.slot + 0.5}.get(field.type, field.slot + 2)
    if field.target or field.names_subgraph:
        value = {"TensorType": schema.TensorType.INT64, "CustomOptionsFormat": 0}.get(field.target, 1)
    value = FORCED.get(f"{op}.{field.name}", FORCED.get(field.name, value))
    text = "body" if field.names_subgraph else members(field.target)[value] if field.target else json.dumps(value)
    return ([value], f"[{text}]") if field.is_vector else (value, text)


@pytest.mark.parametrize("op", BUILTINS)
def test_made_and_matched_with_every_option(op, tmp_path):
    builder = models.Builder()
    operands = [builder.input([], dtype=dtype) for dtype in operand_types(op)]
    result_type = {"dtype": "int8", "scale": 0.5} if op == "QUANTIZE" else {}
    builder.output(builder.op("CALL", operands, models.options("Call", subgraph=1), shape=[], **result_type))
    for tensor in builder.graph.tensors:
        tensor.hasRank = False  # so that any option fits
    builder.subgraph()
    builder.output(builder.input([1]), builder.input([1]))

    union, tag = options_of(op)
    table = members(["BuiltinOptions", "BuiltinOptions2"][union])[tag]
    chosen = {field.name: unusual_value(op, field) for field in (fields(table) if tag else [])}
    names = [f"x{i}" for i in operands]
    named = [f"{name}={text}" for name, (_, text) in chosen.items()]
    hole, call = f"CALL({', '.join([*names, 'subgraph=body'])})", f"{op}({', '.join(names + named)})"
    if op in ("ASSIGN_VARIABLE", "HASHTABLE_IMPORT", "CALL_ONCE"):
        rules = f"rule make {{ match {{ y = {hole} }}\n replace {{ {call}\n y = [0] }} }}"
        result = rewrite(tmp_path, builder.save(tmp_path), rules)
    elif op == "STABLEHLO_RNG_BIT_GENERATOR":
        rules = f"rule make {{ match {{ y = {hole} }}\n replace {{ state, y = {call} }} }}"
        result = rewrite(tmp_path, builder.save(tmp_path), rules)
    else:
        result = cases.fill(tmp_path, builder.save(tmp_path), hole, call)
    assert result.counts["make"] == 1, result.stdout

    model = models.read(result.path)
    [written] = model.subgraphs[0].operators
    code, number = model.operatorCodes[written.opcodeIndex], getattr(schema.BuiltinOperator, op)
    assert (code.builtinCode, code.deprecatedBuiltinCode) == (number, min(number, 127))
    stored = written.builtinOptions2 if union else written.builtinOptions
    held = {name.lower(): value for name, value in vars(stored).items()} if tag else {}
    assert len(held) == len(chosen)
    for name, (value, _) in chosen.items():
        actual = held[name.replace("_", "")]
        assert (bytes(actual) if isinstance(value, bytes) else np.asarray(actual).tolist()) == value, name
    # Without shapes, a depth multiplier is unknown.
    named = [option for option in named if not option.startswith("depth_multiplier")]
    pattern = f"match {{ *ys = {op}({', '.join(['*xs', *named])}) }}"
    assert run("find", "--count", pattern, result.path).stdout == "1\n"


# On integers, these round.
DIVIDING = ("DIV", "MEAN", "AVERAGE_POOL_2D", "RESIZE_BILINEAR")


@pytest.mark.parametrize("call", cases.CALLS, ids=lambda call: call.split("(")[0])
def test_each_accepted_type_runs_and_agrees_with_the_usual_one(call, tmp_path):
    op = call.split("(")[0]
    usual = NOT_ON_FLOATS.get(op, "float32")
    result = cases.made(tmp_path, call, usual)
    assert result.counts["make"] == 1, result.stdout
    expected = cases.real_outputs(result.path)
    for kind in cases.TYPES if cases.INPUT.search(call) else []:
        result = cases.made(tmp_path, call, kind)
        if not result.counts["make"]:
            assert "refused" in result.stdout
            continue
        actual = cases.real_outputs(result.path)
        # Booleans cannot hold the samples, and a CAST reads the codes of a quantized value.
        if kind == "bool" or (op == "CAST" and kind in cases.QUANTIZED):
            continue
        for got, want in zip(actual, expected, strict=True):
            if kind in cases.QUANTIZED:
                got, want = np.clip(got, -15, 15), np.clip(want, -15, 15)
            tolerance = 0.2 if kind in cases.QUANTIZED else 0.99 if op in DIVIDING else 0.01
            np.testing.assert_allclose(got * 1.0, want * 1.0, atol=tolerance, err_msg=kind)


@pytest.mark.parametrize(
    ("call", "kind"),
    [("NEG(x[2])", "qint8"), ("SQUARE(x[2])", "qint8"), ("ADD(x[2], y[2])", "int8"), ("RELU(x[2])", "int32")],
)
def test_a_refusal_lists_the_types_that_run(call, kind, tmp_path):
    assert re.search(r"refused: .*has_kernel\(., \[f32", cases.made(tmp_path, call, kind).stdout)


@pytest.mark.parametrize(
    "call",
    [
        "CONV_2D(x[1,2,2,2], w:{}[2,1,1,2])",
        "DEPTHWISE_CONV_2D(x[1,2,2,2], w:{}[1,1,1,2])",
        "TRANSPOSE_CONV([1, 2, 2, 2], w:{}[2,1,1,2], x[1,2,2,2])",
        "FULLY_CONNECTED(x[2,2], w:{}[2,2])",
        "BATCH_MATMUL(x[2,2], w:{}[2,2])",
    ],
)
def test_each_accepted_type_of_weights_gives_the_right_product(call, tmp_path):
    [expected] = cases.real_outputs(cases.made(tmp_path, call.format("float32")).path)
    accepted = set()
    for kind in ("float32", "qint8", "quint8", "qint16"):
        for weights in ("float16", "qint8_symmetric", "qint8", "quint8", "qint16"):
            result = cases.made(tmp_path, call.format(weights), kind)
            if result.counts["make"]:
                accepted.add((kind, weights))
                [actual] = cases.real_outputs(result.path)
                np.testing.assert_allclose(actual.clip(max=15), expected.clip(max=15), atol=0.2, err_msg=kind + weights)
    assert {("qint8", "qint8_symmetric"), ("qint16", "qint8_symmetric")} <= accepted


@pytest.mark.parametrize("call", ["EQUAL(x:qint8_coarse[2], y[2])", "LESS(x[2], 1000)"])
def test_comparisons_need_scales_below_one(call, tmp_path):
    assert "below 1" in cases.made(tmp_path, call, "qint8").stdout


def test_slopes_may_not_broadcast_the_input(tmp_path):
    assert "must not broadcast" in cases.made(tmp_path, "PRELU(x[1,3], y[2,3])").stdout


@pytest.mark.parametrize(
    "call",
    [
        "STRIDED_SLICE(x[4,5,6], [1, 0, -2], [2, 0, 0], [1, 1, -1], shrink_axis_mask=1, end_mask=6)",
        "STRIDED_SLICE(x[4,5,6], [0, 0, 1], [0, 0, 9], [1, 1, 2], new_axis_mask=1, ellipsis_mask=2)",
        "STRIDED_SLICE(x[4,5], [1, 1], [2, 3], [1, 1], offset=true)",
        "STRIDED_SLICE(x[4,5], [-9], [-1], [3])",
        "STRIDED_SLICE(x[4,5], [3, 0], [1, 5], [1, 1])",
        "GATHER(x[2,3,4], [[0], [2]], axis=2, batch_dims=1)",
        "GATHER(x[2,3,4], [[0], [2]], axis=-1, batch_dims=-1)",
        "GATHER(x[2,3], 1, axis=-1)",
        "MEAN(x[2,3,4], [0, -3, 2], keep_dims=true)",
        "SUM(x[2,3], 1)",
        "REVERSE_V2(x[2,3,4], [-1, 1])",
        "SQUEEZE(x[1,3,1])",
        "RESHAPE(x[2,3], new_shape=[3, -1])",
        "RESHAPE(x[1,1], [])",
        "CONV_2D(x[1,5,5,4], ones([6, 2, 2, 2]), stride_h=3)",
        "FULLY_CONNECTED(x[2,3,4], ones([5, 4]), keep_num_dims=true)",
        "FULLY_CONNECTED(x[2,3,4], ones([5, 6]))",
        "BATCH_MATMUL(x[2,3], y[5,4,3], adj_y=true)",
        "SPACE_TO_BATCH_ND(x[1,4,2], [2], [[1, 1]])",
        "SELECT(c:bool[2], x[2,3], y[2,3])",
        "RANGE(5.0, 0.0, -1.5)",
        "ONE_HOT(i:int32[2,3], 4, 1.0, 0.0)",
        "TOPK_V2(x[5], 5)",
        "SLICE(x[4], cast([1], i64), [2])",
    ],
)
def test_shapes_of_other_forms(call, tmp_path):
    result = cases.made(tmp_path, call)
    assert result.counts["make"] == 1, result.stdout
    graph = models.read(result.path).subgraphs[0]
    stated = [tuple(models.listed(graph.tensors[i].shape)) for i in graph.outputs]
    assert [value.shape for value in cases.real_outputs(result.path)] == stated


@pytest.mark.parametrize(
    "call",
    [
        "SPACE_TO_BATCH_ND(x[1,3,4,2], [2, 2], [[0, 0], [0, 0]])",
        "BATCH_TO_SPACE_ND(x[3,2,2,1], [2, 2], [[0, 0], [0, 0]])",
        "MAX_POOL_2D(x[1,4,4,1], filter_width=2, filter_height=2, stride_w=-1)",
        "L2_POOL_2D(x[4,4], filter_width=2, filter_height=2)",
        "CONV_3D(x[1,2,2,2,2], ones([1, 1, 1, 3, 1]))",
        "FULLY_CONNECTED(x[2,3], ones([5, 4]))",
        "SELECT(c:bool[3], x[2,3], y[2,3])",
        "REVERSE_V2(x[2,3], [2])",
        "CUMSUM(x[2,3], 2)",
        "MATRIX_SET_DIAG(x[2,3,3], y[2,2])",
        "DYNAMIC_UPDATE_SLICE(x[2,2], y[3,1], [0, 0])",
        "TOPK_V2(x[2,3], 4)",
        "LOCAL_RESPONSE_NORMALIZATION(x[2,3])",
        "SOFTMAX(x[])",
        "MIRROR_PAD(x[2], [[3, 0]])",
        "TRANSPOSE(x[2,3], [0, 0])",
        "SUM(x[2,3], [2])",
        "REVERSE_V2(x[2,2,2], [0, 2])",
        "BATCH_MATMUL(x[1,1,1,1,2,2], y[2,2])",
        "PAD(x[1,1,1,1,1,2], ones([6, 2]))",
        "RESIZE_BILINEAR(x[1,2,2,1], [0, 2])",
        "TRANSPOSE_CONV([1, 2, 2, 1], ones([1, 1, 1, 1]), x[1,2,2,1], stride_w=0)",
        "ARG_MAX(x[2,3], -3)",
        "EXPAND_DIMS(x[2,3], 3)",
        "PACK(x[2], y[2], axis=2)",
        "GATHER(x[2,3], [0], axis=2)",
        "CONCATENATION(x[2], y[2], axis=1)",
        "RESHAPE(x[2,3], [4])",
        "GATHER(x[2,3], [2])",
        "GATHER(x[2,3], [-1])",
        "GATHER(x[2,3], [[0], [1], [0]], axis=1, batch_dims=1)",
        "GATHER(x[2,3], [[0], [1]], batch_dims=1)",
        "GATHER_ND(x[2,3], [[0, 3]])",
        "GATHER_ND(x[2,3], [[0, 0, 0]])",
        "SCATTER_ND([[4], [0]], x[2,3], [4, 3])",
        "EMBEDDING_LOOKUP([3], x[3,4])",
        "EMBEDDING_LOOKUP([1], x[3])",
        "SEGMENT_SUM(x[3,2], [0, 1])",
        "CAST(x[2], out_data_type=string)",
        "CAST(x:uint64[2], out_data_type=f32)",
        "CAST(x:int32[2], out_data_type=i4)",
        "SHAPE(x[2], out_type=f32)",
        "RANGE(x:int16[], 9, 1)",
        "SLICE(x[4], [0], [-2])",
        "SLICE(x[4], [5], [-1])",
        "SLICE(x[4], b:int64[1], s:int32[1])",
        "SPLIT_V(x[4], [6, -2], 0)",
        "ONE_HOT([0, 1], -1, 1.0, 0.0)",
        "ONE_HOT([0, 1], 2, x[2], y[2])",
        "PADV2(x[2], [[1, 1]], y[2])",
        "SPACE_TO_BATCH_ND(x[1,4,4,1], [2], [[0, 0]])",
        "BATCH_TO_SPACE_ND(x[4,2,2,1], [2, 2], [[-1, 0], [0, 0]])",
        "CONV_2D(x[1,3,3,4], ones([3, 1, 1, 2]))",
        "CONV_3D(x[1,2,2,2,2], ones([1, 1, 1, 2, 3]), [1.0])",
        "TRANSPOSE_CONV([2, 2, 2, 1], ones([1, 1, 1, 1]), x[1,2,2,1])",
        "FULLY_CONNECTED(x[2,2], quantize(eye(2), like=like(i8, scale=[0.5, 0.25], zero_point=0, axis=1)))",
        "L2_NORMALIZATION(x[])",
        "UNIQUE(x[2,3])",
        "BUCKETIZE(x[2], boundaries=[2, 1])",
        "RFFT2D(x[2,3], [3, 3])",
        "DIV(x:int32[2], [1, 0])",
        "FLOOR_DIV(x[2], [1, 0])",
        "FLOOR_MOD(x:int32[2], [1, 0])",
        "POW(x:int32[2], -1)",
    ],
)
def test_what_cannot_run_is_refused(call, tmp_path):
    assert "refused" in cases.made(tmp_path, call).stdout


HYBRID = "quantize(ones([2, 1, 1, 2]), like=like(i8, scale={}, zero_point=0, axis=0))"
MATRIX = "quantize(eye(2), like=like(i8, scale=0.5, zero_point=0))"


@pytest.mark.parametrize(
    ("call", "kind", "option", "value"),
    [
        ("ADD(x[2], y[2])", "qint16", "potScaleInt16", False),
        ("FULLY_CONNECTED(x[2,3], ones([2, 3]), [1, 2], quantized_bias_type=i32)", "qint16", "quantizedBiasType", 2),
        (
            f"FULLY_CONNECTED(x[2,2], {MATRIX}, asymmetric_quantize_inputs=true)",
            "float32",
            "asymmetricQuantizeInputs",
            True,
        ),
        (
            f"BATCH_MATMUL(x[2,2], {MATRIX}, asymmetric_quantize_inputs=true)",
            "float32",
            "asymmetricQuantizeInputs",
            True,
        ),
        ("DEPTHWISE_CONV_2D(x[1,2,2,2], ones([1, 1, 1, 6]))", "float32", "depthMultiplier", 3),
    ],
)
def test_options_that_depend_on_the_operands(call, kind, option, value, tmp_path):
    path = cases.made(tmp_path, call, kind).path
    assert getattr(models.read(path).subgraphs[0].operators[0].builtinOptions, option) == value
    assert litert.outputs(path)


@pytest.mark.parametrize(
    ("call", "kind", "version"),
    [
        ("CONV_2D(x[1,5,5,2], ones([2, 2, 2, 2]), dilation_w_factor=2)", "float32", 1),
        ("CONV_2D(x[1,5,5,2], ones([2, 1, 1, 2]))", "qint8", 3),
        ("CONV_2D(x[1,5,5,2], ones([2, 1, 1, 1]))", "float32", 6),
        ("CONV_2D(x[1,5,5,2], ones([2, 1, 1, 2]), quantized_bias_type=i32)", "qint16", 8),
        (f"CONV_2D(x[1,5,5,2], {HYBRID.format(0.5)})", "float32", 2),
        (f"CONV_2D(x[1,5,5,2], {HYBRID.format([0.5, 0.25])})", "float32", 5),
        ("DEPTHWISE_CONV_2D(x[1,5,5,2], ones([1, 2, 2, 2]), dilation_h_factor=2)", "float32", 2),
        ("FULLY_CONNECTED(x[2,3], ones([2, 3]), keep_num_dims=true)", "float32", 5),
        ("FULLY_CONNECTED(x[2,3], ones([2, 3]))", "qint8", 4),
        ("TRANSPOSE_CONV([1, 2, 2, 1], ones([1, 1, 1, 1]), x[1,2,2,1], [1])", "float32", 3),
        ("ADD(x[2], y[2])", "qint8", 2),
        ("ADD(x[2], y[2])", "qint16", 3),
        ("ADD(x[2], y[2])", "int64", 4),
        ("SUB(x[2], y[2])", "qint16", 5),
        ("SUB(x[1,1,1,2,2], y[2])", "float32", 3),
        ("MUL(x[2], y[2])", "complex64", 6),
        ("RELU(x[2])", "quint8", 2),
        ("TRANSPOSE(x[1,2,1,2,1], [4, 3, 2, 1, 0])", "float32", 4),
        ("PAD(x[2], [[1, 1]])", "bool", 5),
        ("GATHER(x[2,3], [[0], [1]], axis=1, batch_dims=1)", "float32", 5),
        ("RESIZE_BILINEAR(x[1,2,2,1], [3, 3], half_pixel_centers=true)", "float32", 3),
        ("DEQUANTIZE(x[2])", "float16", 3),
        ("BROADCAST_TO(x[1], [2])", "float32", 2),
        ("GELU(x[2])", "qint8", 2),
    ],
)
def test_version_follows_types_and_options(call, kind, version, tmp_path):
    result = cases.made(tmp_path, call, kind)
    assert result.counts["make"] == 1, result.stdout
    assert [code.version for code in models.read(result.path).operatorCodes] == [version]
    assert litert.outputs(result.path)


@pytest.mark.parametrize(("has_bias", "version"), [(False, 6), (True, 1)])
def test_a_dense_layer_of_two_operands_keeps_its_version(has_bias, version, tmp_path):
    builder = models.Builder()
    operands = [builder.input([1, 2]), builder.constant(np.eye(2)), *[builder.constant([1.0, 2.0])] * has_bias]
    builder.output(builder.op("FULLY_CONNECTED", operands, models.options("FullyConnected"), version=9))
    result = rewrite(tmp_path, builder.save(tmp_path), "run lower_versions")
    assert [code.version for code in models.read(result.path).operatorCodes] == [version]
    assert litert.outputs(result.path)
