"""Small models that optimizers have got wrong, judged by ONNX Runtime and ONNX's checker."""

import time

import numpy as np
import onnx
import pytest

from tests.command import run
from tests.onnx.runtime import assert_same_outputs, build, interface, ops, outputs, sample

NORM = {"gamma": (2,), "beta": (2,), "mean": (2,), "var": (2,)}


def rewritten(model, *arguments):
    output = model.with_suffix(".out.onnx")
    run(model, "-o", output, *arguments)
    onnx.checker.check_model(output, full_check=True)
    assert interface(output) == interface(model)
    assert onnx.load(output).opset_import == onnx.load(model).opset_import
    return output


@pytest.fixture
def optimized(tmp_path):
    """The ops that are left of a graph, whose results must not change."""

    def optimize(text, **options):
        model = build(tmp_path, text, **options)
        output = rewritten(model)
        assert_same_outputs(model, output)
        return ops(output)

    return optimize


def test_an_output_inside_a_pattern_is_a_use(optimized):
    text = "(float[1,2,4] x) => (float[1,2,4] t, float[1,2,4] y) { c = Conv(x, w) t = Mul(c, k) y = Add(t, k) }"
    assert optimized(text, w=(2, 2, 1), k=(2, 1)) == ["Conv", "Add"]


def test_one_pad_feeds_two_convolutions(optimized):
    text = "(float[1,2,4] x) => (float[1,2,4] a, float[1,2,4] b) { p = Pad(x, pads) a = Conv(p, u) b = Conv(p, v) }"
    assert optimized(text, pads=[0, 0, 1, 0, 0, 1], u=(2, 2, 3), v=(2, 2, 3)).count("Conv") == 2


def test_convolutions_that_share_weights_each_get_their_own(optimized):
    text = """(float[1,2,4] x, float[1,2,4] z) => (float[1,2,4] a, float[1,2,4] b) {
        c = Conv(x, w) a = BatchNormalization(c, gamma, beta, mean, var)
        d = Conv(z, w) b = BatchNormalization(d, beta, gamma, var, mean) }"""
    assert optimized(text, w=(2, 2, 1), **NORM) == ["Conv", "Conv"]


def test_batch_norm_after_a_grouped_transposed_convolution(optimized):
    text = """(float[1,16,2,3] x) => (float[1,16,2,7] y) {
        c = ConvTranspose<group=2>(x, w) y = BatchNormalization(c, gamma, beta, mean, var) }"""
    assert optimized(text, w=(16, 8, 1, 5), **dict.fromkeys(NORM, (16,))) == ["ConvTranspose"]


def test_inlined_branches_get_names_of_their_own(optimized):
    branch = "g () => (float[2] r) {{ t = {}(x) r = Sin(t) }}".format
    text = f"""(float[2] x, bool[1] c) => (float[2] y) {{
        a = If<then_branch={branch("Neg")}, else_branch={branch("Abs")}>(yes)
        b = If<then_branch={branch("Exp")}, else_branch={branch("Abs")}>(yes)
        d = If<then_branch={branch("Cos")}, else_branch={branch("Abs")}>(c)
        y = Sum(a, b, d) }}"""
    assert optimized(text, yes=True).count("If") == 1


def test_a_body_keeps_its_captures_and_its_signature(optimized):
    text = """(float[2] x) => (float[2] y) {
        y, unused = Loop<body=g (int64 i, bool c, float[2] a, float[2] b) => (bool go, float[2] s, float[2] t) {
            go = Identity(c) s = Add(a, w) t = Identity(b) }>(trips, yes, x, x) }"""
    assert "Add" in optimized(text, w=(2,), trips=3, yes=True)


@pytest.mark.parametrize(("ir_version", "left"), [(3, ["Add"]), (4, ["Abs", "Add"])])
def test_an_initializer_that_is_an_input(tmp_path, ir_version, left):
    text = "(float[2] x, float[2] w) => (float[2] y) { n = Abs(w) y = Add(x, n) }"
    model = build(tmp_path, text, opset=8, ir_version=ir_version, w=(2,))
    output = rewritten(model)
    assert ops(output) == left
    feeds = sample(model) | ({"w": np.float32([5, 6])} if ir_version == 4 else {})
    np.testing.assert_array_equal(outputs(output, feeds), outputs(model, feeds))


def test_every_interface_name_survives(optimized):
    text = "(float[2] x) => (float[2] a, float[2] b, float[2] c) { a = Identity(x) b = Neg(x) c = Identity(b) }"
    assert sorted(optimized(text)) == ["Identity", "Identity", "Neg"]


@pytest.mark.parametrize(("pool", "left"), [("MaxPool", ["Pad", "MaxPool"]), ("AveragePool", ["AveragePool"])])
def test_zeros_before_a_pool(optimized, pool, left):
    text = f"(float[1,8,4] x) => (float[1,8,5] y) {{ p = Pad(x, pads) y = {pool}<kernel_shape=[2]>(p) }}"
    assert optimized(text, pads=[0, 0, 1, 0, 0, 1]) == left


def test_a_transpose_that_does_not_transpose(optimized):
    text = "(float[2,2] x) => (float[2,2] y) { t = Transpose<perm=[0,1]>(x) y = Gemm(t, w) }"
    assert optimized(text, w=(2, 2)) == ["Gemm"]


def test_batch_norm_after_a_gemm_with_a_beta(optimized):
    text = """(float[3,2] x) => (float[3,2] y) {
        g = Gemm<alpha=3.0, beta=2.0>(x, w, c) y = BatchNormalization(g, gamma, beta, mean, var) }"""
    assert optimized(text, w=(2, 2), c=(2,), **NORM) == ["Gemm"]


def test_a_bias_that_raises_the_rank(optimized):
    text = "(float[3,2] x) => (float[1,3,2] y) { m = MatMul(x, w) y = Add(m, c) }"
    assert optimized(text, w=(2, 2), c=(1, 1, 2)) == ["MatMul", "Add"]


def test_zeros_that_broadcast(optimized):
    assert optimized("(float[2] x) => (float[2,2] y) { y = Add(x, zeros) }", zeros=np.zeros([2, 2], "f")) == ["Add"]


@pytest.mark.parametrize(("axis", "keepdims", "fuses"), [(1, 1, True), (1, 0, False), (0, 1, False)])
def test_what_only_looks_like_layer_normalization(optimized, axis, keepdims, fuses):
    mean = f"ReduceMean<axes=[{axis}], keepdims={keepdims}>"
    text = f"""(float[4,4] x) => (float[4,4] y) {{
        m = {mean}(x) d = Sub(x, m) s = Pow(d, two) v = {mean}(s) e = Add(v, eps) r = Sqrt(e) y = Div(d, r) }}"""
    assert ("LayerNormalization" in optimized(text, two=2.0, eps=1e-5)) == fuses


def test_a_zero_in_a_shape_refers_to_its_own_operand(optimized):
    text = "(float[2,3,4] x) => (float[4,6,1] y) { t = Reshape(x, first) y = Reshape(t, second) }"
    assert optimized(text, first=[4, 3, 2], second=[0, 6, -1]) == ["Reshape"]


def test_a_zero_in_a_shape_may_be_meant(optimized):
    text = "(float[2,0] x) => (float[0,5] y) { t = Unsqueeze(x, axes) y = Reshape<allowzero=1>(t, shape) }"
    assert optimized(text, axes=[0], shape=[0, 5]) == ["Reshape"]


@pytest.mark.parametrize(
    ("nodes", "shape", "result"),
    [
        ("p = Mul(n, m) t = Concat<axis=0>(p, rest) y = Reshape(x, t)", (2, 0, 6), (2, 0)),
        ("p = Mul(n, m) t = Concat<axis=0>(p, six) y = Reshape(x, t)", (0, 2, 6), (0, 6)),
        ("p = Mul(m, six) t = Concat<axis=0>(rest, p) y = Reshape(x, t)", (0, 2, 6), (0, 12)),
        ("f = Transpose(x) u = Flatten(f) t = Concat<axis=0>(n, rest) y = Reshape(u, t)", (0, 2, 6), (6, 0)),
        ("u = Unsqueeze(x, one) t = Concat<axis=0>(n, m, six) y = Reshape(u, t)", (0, 0, 6), (0, 1, 6)),
        ("t = Concat<axis=0>(n, rest) y = Reshape<allowzero=1>(x, t)", (0, 2, 6), (0, 12)),
        ("t = Concat<axis=0>(n, rest) r = Reshape<allowzero=1>(x, t) y = Shape(r)", (0, 0, 6), (2,)),
        ("t = Concat<axis=0>(n, six, m) r = Reshape(x, t) y = Shape(r)", (0, 0, 6), (3,)),
        ("p = Sub(m, six) t = Concat<axis=0>(n, six, one, p) r = Reshape(x, t) y = Shape(r)", (2, 5, 6), (4,)),
    ],
)
def test_a_computed_shape_may_hold_a_zero_or_a_minus_one(tmp_path, nodes, shape, result):
    kind = "int64" if "Shape" in nodes else "float"
    text = f"""(float[N,M,6] x) => ({kind}[{",".join("?" * len(result))}] y) {{
        s = Shape(x) n = Gather(s, zero) m = Gather(s, one) {nodes} }}"""
    model = build(tmp_path, text, zero=[0], one=[1], six=[6], rest=[-1])
    [before], [after] = (outputs(path, {"x": np.zeros(shape, "float32")}) for path in (model, rewritten(model)))
    assert before.shape == result
    np.testing.assert_array_equal(after, before, strict=True)


@pytest.mark.parametrize("opset", [13, 14])
@pytest.mark.parametrize("shape", [(2, 3, 4), (0, 3, 4), (2, 0, 4), (2, 3, 0)])
def test_an_old_softmax_of_nothing_in_a_new_opset(tmp_path, opset, shape):
    model = build(tmp_path, "(float[a,b,c] x) => (float[a,b,c] y) { y = Softmax(x) }", opset=11)
    run(model, "-e", f"run opset({opset})", "-o", tmp_path / "out.onnx")
    feeds = {"x": np.random.default_rng(0).random(shape, "float32")}
    np.testing.assert_allclose(outputs(tmp_path / "out.onnx", feeds)[0], outputs(model, feeds)[0], 1e-6, strict=True)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("nodes", ["y = Clip(x)", "t = Clip(x, zero) y = Max(t, zero)", "y = Clip(infinite, zero)"])
def test_an_absent_bound_is_the_largest_number(tmp_path, dtype, nodes):
    kind, x = {"float32": "float", "float64": "double"}.get(dtype, dtype), np.array([np.inf, -np.inf], dtype)
    model = build(tmp_path, f"({kind}[2] x) => ({kind}[2] y) {{ {nodes} }}", zero=np.zeros([], dtype), infinite=x)
    [before], [after] = (outputs(path, {"x": x}) for path in (model, rewritten(model)))
    assert after[0] == np.finfo(dtype).max
    np.testing.assert_array_equal(after, before)


def test_a_rank_that_was_inferred_from_one_branch(tmp_path):
    text = """(float[2,3] x, bool c) => (int64[1] y) {
        v = If<then_branch=a () => (float[2,3] p) { p = Neg(x) },
               else_branch=b () => (float[] q) { t = Concat<axis=0>(rest) q = Reshape(x, t) }>(c)
        n = Neg(v) s = Shape(n) y = Shape(s) }"""
    model = build(tmp_path, text, rest=[-1])
    proto = onnx.load(model)
    proto.graph.value_info.extend(onnx.helper.make_tensor_value_info(name, 1, [2, 3]) for name in "vn")
    onnx.save(proto, model)
    run(model, "-o", tmp_path / "out.onnx")
    for c, rank in [(True, 2), (False, 1)]:
        assert outputs(tmp_path / "out.onnx", sample(model, c=c))[0] == [rank]


def test_a_declared_rank_counts_in_the_first_run(tmp_path):
    text = "(float[n] x, int64[rank] s) => (float[?] y) { t = Reshape(x, s) y = Concat<axis=0>(t) }"
    output = rewritten(build(tmp_path, text))
    assert rewritten(output).read_bytes() == output.read_bytes()


def test_a_constant_that_equals_an_output_is_settled_in_one_run(tmp_path):
    text = "(int64[1] x) => (int64[1] y, int64[1] k) { y = Add(x, two) k = Neg(minus) }"
    output = rewritten(build(tmp_path, text, two=[2], minus=[-2]))
    assert ops(output) == ["Add"]
    assert rewritten(output).read_bytes() == output.read_bytes()


def test_a_branch_that_lost_its_dropout_is_no_longer_random(optimized):
    text = """(float[2] x, bool c) => (float[2] y) {
        v = If<then_branch=a () => (float[2] p) { d = Dropout(x) p = Neg(d) },
               else_branch=b () => (float[2] q) { q = Abs(x) }>(c)
        t = Dropout(v) y = Sin(t) }"""
    assert "Dropout" not in optimized(text)


def test_a_new_op_on_a_value_of_unknown_rank_gets_no_guessed_shape(tmp_path):
    text = """(float[6] x, int64[rank] s) => (float[?,?] y) {
        r = Reshape(x, s) t = Transpose<perm=[1,0]>(r) n = Relu(t) m = ReduceMax<axes=[0]>(n)
        y = Transpose<perm=[1,0]>(m) }"""
    feeds = {"x": np.arange(6, dtype="float32"), "s": np.array([2, 3])}
    assert outputs(rewritten(build(tmp_path, text)), feeds)[0].tolist() == [[2], [5]]


def test_a_scalar_output_that_changes_its_type_still_states_a_shape(tmp_path):
    model = build(tmp_path, "(float[2] x, int64[1] a) => (int64 y) { s = Shape(x) y = Squeeze(s, a) }")
    run(model, "--rules", "std/int32", "-o", tmp_path / "out.onnx")
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
    assert outputs(tmp_path / "out.onnx", sample(tmp_path / "out.onnx", a=[0]))[0] == np.int32(2)


@pytest.mark.parametrize("start", [-1, -2])
def test_a_slice_backwards_through_nothing(tmp_path, start):
    text = """(float[n] x) => (int64[1] y) {
        t = Slice(x, start, end, axes, step) u = Slice(t, last, far) y = Shape(u) }"""
    model = build(tmp_path, text, start=[start], end=[-(2**63) + 1], axes=[0], step=[-2], last=[-1], far=[2**63 - 1])
    assert_same_outputs(model, rewritten(model), sizes=(0, 1, 4))


def test_a_decided_squeeze_decides_the_next(tmp_path):
    squeeze = """s{0} = Shape<start=-1>({0}) c{0} = Equal(s{0}, one) {1} = If<
        then_branch=a () => (float[] p) {{ p = Squeeze({0}, last) }},
        else_branch=b () => (float[] q) {{ q = Identity({0}) }}>(c{0})""".format
    text = f"(float[2,4,1] x) => (float[2,4] y) {{ {squeeze('x', 't')} {squeeze('t', 'y')} }}"
    model = build(tmp_path, text, one=[1], last=[-1])
    output = rewritten(model, "--rules", "std/squeeze_if")
    assert "If" not in ops(output)
    np.testing.assert_array_equal(outputs(output, sample(model))[0], sample(model)["x"][..., 0])


def test_each_squeeze_counts_its_own_axes(optimized):
    text = "(float[1,50,1,1] x) => (float[1,50] y) { t = Squeeze(x, last) y = Squeeze(t, last) }"
    assert optimized(text, last=[-1]) == ["Squeeze"]


def test_a_slice_that_reverses(optimized):
    text = "(float[3] x) => (float[3] y) { y = Slice(x, back, end, axes, back) }"
    assert optimized(text, back=[-1], end=[-4], axes=[0]) == ["Slice"]


def test_a_part_of_a_shape_under_a_dynamic_batch(optimized):
    text = "(float[n,3,4,5] x) => (int64[2] a, int64[1] b) { a = Shape<start=2>(x) b = Shape<end=1>(x) }"
    assert optimized(text) == ["Shape"]


@pytest.mark.parametrize(("middle", "last", "result"), [(6, 9, "bool"), (10, 1, "float")])
def test_a_cast_that_loses_values_stays(optimized, middle, last, result):
    text = f"(float[16] x) => ({result}[16] y) {{ t = Cast<to={middle}>(x) y = Cast<to={last}>(t) }}"
    assert optimized(text) == ["Cast", "Cast"]


def test_a_small_half_is_not_zero(optimized):
    assert optimized("(float16[2] x) => (float16[2] y) { y = Add(x, eps) }", eps=np.float16(1e-5)) == ["Add"]


def test_a_floor_above_the_ceiling(optimized):
    text = "(float[4] x) => (float[4] y) { t = Max(x, five) y = Min(t, two) }"
    assert optimized(text, five=5.0, two=2.0) == ["Clip"]


@pytest.mark.parametrize("opset", [11, 13, 18])
def test_a_new_op_is_written_in_the_form_of_the_opset(tmp_path, opset):
    model = build(tmp_path, "(float[2,1] x) => (float[2,1] y) { y = Identity(x) }", opset=opset)
    output = rewritten(model, "-e", "Identity(x) => ReduceSum(x, [1])")
    assert ops(output) == ["ReduceSum"]
    assert_same_outputs(model, output)


@pytest.mark.parametrize("op", ["RandomUniform<shape=[2]>()", "RandomUniformLike(w)", "custom.Draw(w)"])
def test_what_may_be_random_is_neither_folded_nor_merged(tmp_path, op):
    model = build(tmp_path, f"() => (float[2] y) {{ a = {op} b = {op} y = Sub(a, b) }}", w=(2,))
    assert ops(rewritten(model)) == ops(model)


@pytest.mark.parametrize("op", ["Tile(one, shape)", "ConstantOfShape(shape)", "Expand(one, shape)"])
def test_folding_does_not_inflate(tmp_path, op):
    text = f"(float[1] x) => (float[500,500] y) {{ c = {op} y = Add(x, c) }}"
    model = build(tmp_path, text, one=(1, 1), shape=[500, 500])
    output = rewritten(model)
    assert output.stat().st_size < 1000
    assert_same_outputs(model, output)


def test_weights_stay_quantized(optimized):
    text = "(float[1,2] x) => (float[1,2] y) { w = DequantizeLinear(codes, scale) y = MatMul(x, w) }"
    assert optimized(text, codes=np.int8([[1, 2], [3, 4]]), scale=0.5) == ["DequantizeLinear", "MatMul"]


def test_a_window_larger_than_its_input_has_the_runtimes_shape(optimized):
    optimized("(float[1,1,1] x) => (int64[3] y) { p = MaxPool<kernel_shape=[2], strides=[2]>(x) y = Shape(p) }")


def test_a_diamond_is_no_cycle(optimized):
    text = "(float[2] x) => (float[2] y) { a = Identity(x) n = Neg(a) y = Mul(a, n) }"
    assert optimized(text) == ["Neg", "Mul"]


def test_a_ladder_of_diamonds_takes_linear_time(optimized):
    rungs = " ".join(f"a{i} = Identity(v{i}) s{i} = Sin(a{i}) v{i + 1} = Max(a{i}, s{i})" for i in range(1000))
    started = time.monotonic()
    left = optimized(f"(float[2,3] x) => (float[2,3] y) {{ v0 = Transpose(x) {rungs} y = Transpose(v1000) }}")
    assert "Identity" not in left
    assert time.monotonic() - started < 20


def test_a_loop_without_a_limit_still_runs(tmp_path):
    text = """(float[2] x) => (float[2] y) {
        y = Loop<body=g (int64 i, bool c, float[2] a) => (bool go, float[2] s) {
            go = Less(i, two) s = Add(a, a) }>("", yes, x) }"""
    model = build(tmp_path, text, two=2, yes=True)
    output = rewritten(model, "--rules", "std/loops")
    assert next(node for node in onnx.load(output).graph.node if node.op_type == "Loop").input[0]
    assert_same_outputs(model, output)
