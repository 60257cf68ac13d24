"""Models on which `std/optimize` must hold back, beside their twins on which it must not."""

import numpy as np
import pytest

from tests.command import rewrite
from tests.tflite import litert, models
from tests.tflite.models import options

NONE, RELU, RELU6, TANH = 0, 1, 3, 4
VALID = 1


def optimized_ops(folder, builder, *arguments, inputs=None):
    before = builder.save(folder)
    after = rewrite(folder, before, 'import "std/optimize"', *arguments).path
    assert models.interface(after) == models.interface(before)
    litert.assert_same_outputs(before, after, tolerance=1e-5, inputs=inputs)
    return models.ops(after)


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape)


def convolution(builder, x, size, w=None, stride=1, activation=NONE, seed=0):
    """3 by 3, from two channels to two."""
    w = builder.constant(numbers(2, 3, 3, 2, seed=seed)) if w is None else w
    builtin = options("Conv2D", padding=VALID, strideH=stride, strideW=stride, fusedActivationFunction=activation)
    return builder.op("CONV_2D", [x, w, builder.constant(numbers(2, seed=seed))], builtin, [1, size, size, 2])


def padded(builder, x, size, before, after):
    amounts = builder.constant([[0, 0], [before, after], [before, after], [0, 0]])
    return builder.op("PAD", [x, amounts], shape=[1, size + before + after, size + before + after, 2])


def int8(scale, zero_point=0):
    return {"dtype": "int8", "scale": scale, "zero_point": zero_point}


@pytest.mark.parametrize(
    ("size", "before", "after", "stride", "fuses"),
    [(6, 1, 1, 2, False), (6, 0, 1, 2, True), (7, 1, 1, 2, True), (7, 0, 1, 2, False), (6, 2, 0, 1, False)],
)
def test_padding_is_same_only_in_the_same_places(size, before, after, stride, fuses, tmp_path):
    builder = models.Builder()
    x = padded(builder, builder.input([1, size, size, 2]), size, before, after)
    builder.output(convolution(builder, x, (size + before + after - 3) // stride + 1, stride=stride))
    assert ("PAD" not in optimized_ops(tmp_path, builder, "--set", "fixed_shapes=true")) == fuses


@pytest.mark.parametrize(("before", "stride", "fuses"), [(0, 2, False), (1, 1, True)])
def test_padding_stays_right_on_a_resized_input(before, stride, fuses, tmp_path):
    builder = models.Builder()
    x = padded(builder, builder.input([1, 6, 6, 2]), 6, before, 1)
    builder.output(convolution(builder, x, 6 // stride, stride=stride))
    assert ("PAD" not in optimized_ops(tmp_path, builder, inputs=[numbers(2, 7, 9, 2)])) == fuses


@pytest.mark.parametrize(("crop", "fuses"), [(0, True), (2, False)])
def test_a_dilation_makes_no_negative_padding(crop, fuses, tmp_path):
    builder = models.Builder()
    block = builder.constant([2, 2])
    operands = [builder.input([1, 10, 10, 2]), block, builder.constant([[0, 0], [0, 0]])]
    y = convolution(builder, builder.op("SPACE_TO_BATCH_ND", operands, shape=[4, 5, 5, 2]), 3)
    builder.graph.tensors[y].shape[0] = 4
    crops = builder.constant([[crop, 0], [0, 0]])
    builder.output(builder.op("BATCH_TO_SPACE_ND", [y, block, crops], shape=[1, 6 - crop, 6, 2]))
    assert (optimized_ops(tmp_path, builder) == ["CONV_2D"]) == fuses


def test_both_readers_of_one_pad_keep_their_input(tmp_path):
    builder = models.Builder()
    x = padded(builder, builder.input([1, 6, 6, 2]), 6, 1, 1)
    builder.output(convolution(builder, x, 6), convolution(builder, x, 3, stride=2, seed=1))
    assert "PAD" in optimized_ops(tmp_path, builder)


@pytest.mark.parametrize("pool", ["MAX_POOL_2D", "AVERAGE_POOL_2D"])
def test_a_pool_does_not_pad_with_zeros(pool, tmp_path):
    builder = models.Builder()
    x = padded(builder, builder.input([1, 4, 4, 2]), 4, 1, 1)
    builtin = options("Pool2D", padding=VALID, strideH=1, strideW=1, filterHeight=3, filterWidth=3)
    builder.output(builder.op(pool, [x], builtin, [1, 4, 4, 2]))
    assert optimized_ops(tmp_path, builder, inputs=[numbers(1, 4, 4, 2) - 2]) == ["PAD", pool]


@pytest.mark.parametrize("op", ["MUL", "ADD"])
@pytest.mark.parametrize(
    ("activation", "is_output", "folds"),
    [(NONE, False, True), (RELU, False, False), (RELU6, False, False), (NONE, True, False)],
)
def test_nothing_folds_past_an_activation_or_an_output(op, activation, is_output, folds, tmp_path):
    builder = models.Builder()
    y = convolution(builder, builder.input([1, 4, 4, 2]), 2, activation=activation)
    builder.output(builder.op(op, [y, builder.constant([-2.0, 9.0])]), *[y] * is_output)
    assert (op not in optimized_ops(tmp_path, builder)) == folds


def test_shared_weights_are_neither_changed_nor_copied(tmp_path):
    builder = models.Builder()
    w = builder.constant(numbers(2, 3, 3, 2))
    for scale in (2.0, 3.0):
        y = convolution(builder, builder.input([1, 4, 4, 2]), 2, w)
        builder.output(builder.op("MUL", [y, builder.constant([scale, -scale])]))
    assert optimized_ops(tmp_path, builder).count("MUL") == 2


@pytest.mark.parametrize(("shape", "result"), [([1, 1, 1, 1, 2], [1, 1, 2, 2, 2]), ([3, 1, 1, 2], [3, 2, 2, 2])])
@pytest.mark.parametrize("number", [0.0, 1.5])
def test_a_term_that_broadcasts_stays(shape, result, number, tmp_path):
    builder = models.Builder()
    y = convolution(builder, builder.input([1, 4, 4, 2]), 2)
    builder.output(builder.op("ADD", [y, builder.constant(np.full(shape, number))], shape=result))
    assert optimized_ops(tmp_path, builder) == ["CONV_2D", "ADD"]


@pytest.mark.parametrize("after", ["QUANTIZE", "RELU", "RELU6"])
@pytest.mark.parametrize(("wanted", "goes"), [(int8(6 / 255, -128), True), (int8(0.1), False)])
def test_a_range_that_clamps_is_kept(after, wanted, goes, tmp_path):
    builder = models.Builder()
    x = builder.input([1, 4, 4, 2], **int8(0.1))
    w = builder.constant(numbers(2, 1, 1, 2) * 127, **int8(0.02))
    b = builder.constant([100, -100], scale=0.002)
    y = builder.op("CONV_2D", [x, w, b], options("Conv2D", strideH=1, strideW=1), **int8(6 / 255, -128))
    builder.output(builder.op(after, [y], **wanted))
    assert (optimized_ops(tmp_path, builder) == ["CONV_2D"]) == goes


def test_a_narrow_range_between_two_wide_ones_is_kept(tmp_path):
    builder = models.Builder()
    narrow = builder.op("QUANTIZE", [builder.input([64], **int8(0.1))], **int8(6 / 255, -128))
    builder.output(builder.op("DEQUANTIZE", [builder.op("QUANTIZE", [narrow], **int8(0.1))]))
    assert optimized_ops(tmp_path, builder) == ["QUANTIZE", "QUANTIZE", "DEQUANTIZE"]


@pytest.mark.parametrize(("quantized", "folds"), [(False, True), (True, False)])
def test_what_is_quantized_later_rounds_as_it_did(quantized, folds, tmp_path):
    builder = models.Builder()
    y = builder.op("MUL", [convolution(builder, builder.input([1, 4, 4, 2]), 2), builder.constant([0.3, 0.7])])
    builder.output(builder.op("QUANTIZE", [y], **int8(0.01)) if quantized else y)
    assert ("MUL" not in optimized_ops(tmp_path, builder)) == folds


def test_each_squeeze_counts_in_its_own_operand(tmp_path):
    builder = models.Builder()
    x = builder.op("RESHAPE", [builder.input([50]), builder.constant([1, 50, 1, 1])], shape=[1, 50, 1, 1])
    for shape in ([1, 50, 1], [1, 50]):
        x = builder.op("SQUEEZE", [x], options("Squeeze", squeezeDims=[-1]), shape)
    assert optimized_ops(tmp_path, builder.output(x)) == ["RESHAPE"]


@pytest.mark.parametrize(("step", "goes"), [(1, True), (-1, False)])
def test_a_slice_that_reverses_stays(step, goes, tmp_path):
    builder = models.Builder()
    bounds = [builder.constant([n]) for n in (0, 0, step)]
    y = builder.op("STRIDED_SLICE", [builder.input([4]), *bounds], options("StridedSlice", beginMask=1, endMask=1))
    assert (optimized_ops(tmp_path, builder.output(builder.op("NEG", [y]))) == ["NEG"]) == goes


@pytest.mark.parametrize("through", ["int32", "float16"])
def test_a_cast_through_a_narrower_type_stays(through, tmp_path):
    builder = models.Builder()
    builder.output(builder.op("CAST", [builder.op("CAST", [builder.input([8])], dtype=through)]))
    assert optimized_ops(tmp_path, builder) == ["CAST", "CAST"]


@pytest.mark.parametrize(("number", "goes"), [(0.0, True), (1e-5, False)])
def test_a_tiny_half_is_not_zero(number, goes, tmp_path):
    builder = models.Builder()
    c = builder.op("DEQUANTIZE", [builder.constant([number], "float16")], shape=[1])
    builder.output(builder.op("NEG", [builder.op("ADD", [builder.input([4]), c])]))
    assert (optimized_ops(tmp_path, builder) == ["NEG"]) == goes


@pytest.mark.parametrize(("floor", "ceiling", "ops"), [(0.0, 6.0, ["RELU6"]), (6.0, 0.0, ["MAXIMUM", "MINIMUM"])])
def test_bounds_in_the_wrong_order_are_no_clamp(floor, ceiling, ops, tmp_path):
    builder = models.Builder()
    y = builder.op("MAXIMUM", [builder.input([4]), builder.constant(floor)])
    assert optimized_ops(tmp_path, builder.output(builder.op("MINIMUM", [y, builder.constant(ceiling)]))) == ops


def test_random_numbers_are_neither_folded_nor_merged(tmp_path):
    builder = models.Builder()
    shape = builder.constant([2])
    draws = [builder.op("RANDOM_UNIFORM", [shape], options("Random", seed=1, seed2=2), [2]) for _ in range(2)]
    builder.output(builder.op("ADD", [builder.input([2]), builder.op("SUB", draws)]))
    assert optimized_ops(tmp_path, builder).count("RANDOM_UNIFORM") == 2


@pytest.mark.parametrize("op", ["TILE", "DEQUANTIZE"])
def test_folding_neither_inflates_nor_unquantizes(op, tmp_path):
    builder = models.Builder()
    if op == "TILE":
        c = builder.op(op, [builder.constant([1.5, 2.5]), builder.constant([500])], shape=[1000])
    else:
        c = builder.op(op, [builder.constant(numbers(1000) * 100, **int8(0.1))], shape=[1000])
    assert optimized_ops(tmp_path, builder.output(builder.op("ADD", [builder.input([1000]), c]))) == [op, "ADD"]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32"])
@pytest.mark.parametrize(("number", "folds"), [(100.9, True), (-0.5, True), (3e9, False), (-3e9, False)])
def test_a_cast_that_saturates_is_left_to_the_runtime(dtype, number, folds, tmp_path):
    builder = models.Builder()
    builder.output(builder.op("CAST", [builder.constant([1, number])], dtype=dtype))
    assert (optimized_ops(tmp_path, builder) == []) == folds


@pytest.mark.parametrize(("divisor", "folds"), [(2.0, True), (0.0, False)])
def test_a_quotient_that_is_not_finite_is_left_to_the_runtime(divisor, folds, tmp_path):
    builder = models.Builder()
    builder.output(builder.op("DIV", [builder.constant([1.0, -1.0]), builder.constant(divisor)], options("Div")))
    assert (optimized_ops(tmp_path, builder) == []) == folds


@pytest.mark.parametrize("quantizes", [None, "outside", "inside"])
def test_what_another_subgraph_quantizes_rounds_as_it_did(quantizes, tmp_path):
    builder = models.Builder()

    def part(place, x):
        if place == quantizes:
            return builder.op("DEQUANTIZE", [builder.op("QUANTIZE", [x], **int8(0.01))])
        y = builder.op("FULLY_CONNECTED", [x, builder.constant(numbers(2, 2))], options("FullyConnected"))
        return builder.op("MUL", [y, builder.constant([0.3, 0.7])])

    x = part("before", builder.input([1, 2]))
    branches = options("If", thenSubgraphIndex=1, elseSubgraphIndex=1)
    builder.output(part("outside", builder.op("IF", [builder.input([1], dtype="bool"), x], branches, [1, 2])))
    builder.subgraph()
    builder.output(part("inside", builder.input([1, 2])))
    outer = optimized_ops(tmp_path, builder)
    inner = models.ops(tmp_path / "model.out.tflite", 1)
    assert (outer.count("MUL"), inner.count("MUL")) == {None: (0, 0), "outside": (1, 1), "inside": (1, 0)}[quantizes]


@pytest.mark.parametrize("op", ["PAD", "TRANSPOSE"])
@pytest.mark.parametrize(("moved", "goes"), [(int8(0.1), True), (int8(0.05, 9), False)])
def test_an_op_that_relabels_codes_stays(op, moved, goes, tmp_path):
    builder = models.Builder()
    x, swap = builder.input([1, 4, 4, 2], **int8(0.1)), builder.constant([0, 2, 1, 3])
    if op == "PAD":
        t = builder.op(op, [x, builder.constant([[0, 0], [1, 1], [1, 1], [0, 0]])], shape=[1, 6, 6, 2], **moved)
        w = builder.constant(numbers(2, 3, 3, 2) * 127, **int8(0.002))
        operands = [t, w, builder.constant([100, -100], scale=0.002 * moved["scale"])]
        y = builder.op(
            "CONV_2D", operands, options("Conv2D", padding=VALID, strideH=1, strideW=1), [1, 4, 4, 2], **moved
        )
    else:
        y = builder.op(op, [builder.op("ABS", [builder.op(op, [x, swap], **moved)], **moved), swap], **moved)
    assert (op not in optimized_ops(tmp_path, builder.output(y))) == goes


def test_an_activation_that_the_kernel_ignores_is_not_folded_in(tmp_path):
    builder = models.Builder()
    operands = [builder.constant([-3.0, 3.0]), builder.constant(1.0)]
    builder.output(builder.op("ADD", operands, options("Add", fusedActivationFunction=TANH)))
    assert optimized_ops(tmp_path, builder) == ["ADD"]


@pytest.mark.parametrize("op", ["MAXIMUM", "MINIMUM", "RELU", "RELU6", "REDUCE_MAX", "ADD", "POW"])
def test_what_depends_on_the_kernel_is_not_folded(op, tmp_path):
    builder = models.Builder()
    x = builder.constant([np.nan, 1, 2, np.nan])
    if op == "POW":
        y = builder.op(op, [builder.constant([3, 7]), builder.constant([30, 25])], dtype="int32")
    elif op == "REDUCE_MAX":
        y = builder.op(op, [x, builder.constant([0])], options("Reducer", keepDims=True), [1])
    else:
        others = [] if op.startswith("RELU") else [builder.constant([0, np.nan, 1, 3])]
        y = builder.op(op, [x, *others], options("Add", fusedActivationFunction=RELU) if op == "ADD" else None)
    assert optimized_ops(tmp_path, builder.output(y)) == [op]


def test_a_merged_sum_is_not_overwritten_through_its_reshape(tmp_path):
    builder = models.Builder()
    x = builder.input([4])
    first, second = (builder.op("ADD", [builder.op("COS", [x]), x]) for _ in "12")
    square = builder.op("RESHAPE", [first, builder.constant([2, 2])], shape=[2, 2])
    product = builder.op("MUL", [square, builder.constant(numbers(2, 2))])
    builder.output(builder.op("SIN", [product]), builder.op("TANH", [second]))
    assert optimized_ops(tmp_path, builder) == ["COS", "ADD", "MAXIMUM", "RESHAPE", "MUL", "SIN", "TANH"]
