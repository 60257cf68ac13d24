"""What a file may hold, and what must survive of it."""

import random

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.command import rewrite, run
from tests.onnx.runtime import assert_same_outputs, build, interface, ops, outputs, session

DOUBLE_NEG = "rule r: Neg(Neg(x)) => x"
PLAIN = "(float[N, 3] x) => (float[N, 3] y) { a = Add(x, w) b = Neg(a) c = Neg(b) y = Relu(c) }"


def edited(path, edit):
    model = onnx.load(path)
    edit(model)
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("code", sorted(set(TensorProto.DataType.values()) - {0}), ids=TensorProto.DataType.Name)
def test_each_element_type_is_read_and_written(tmp_path, code, raw):
    words = code == TensorProto.STRING
    array = np.array([["a", "", "é"], ["b", "c", "d"], ["e", "f", "g"]] if words else [[1, 0, 1], [1, 1, 0], [0, 0, 1]])
    array = array.astype(helper.tensor_dtype_to_np_dtype(code)) if code != TensorProto.FLOAT8E8M0 else 2.0**array
    tensor = helper.make_tensor("w", code, [3, 3], array.flatten())
    array = numpy_helper.to_array(tensor)
    graph = helper.make_graph(
        [helper.make_node("Transpose", ["w"], ["t"]), helper.make_node("Use", ["t", "w"], ["y"], domain="custom")],
        "main",
        [],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1])],
        [numpy_helper.from_array(array, "w") if raw else tensor],
    )
    imports = [helper.make_opsetid("", 25), helper.make_opsetid("custom", 1)]
    onnx.save(helper.make_model(graph, opset_imports=imports), model := tmp_path / "model.onnx")
    run("print", model)
    out = onnx.load(rewrite(tmp_path, model, "run cse\nrun fold\nrule r: custom.Use(*xs) => custom.Used(*xs)").path)
    onnx.checker.check_model(out)
    held = {tensor.name: numpy_helper.to_array(tensor).tolist() for tensor in out.graph.initializer}
    assert held["w"] == array.tolist()
    assert words or TensorProto.DataType.Name(code)[:6] in ("FLOAT4", "FLOAT6") or held["t"] == array.T.tolist()


@pytest.mark.parametrize(
    "constant", ["value=float[3] {1, 2, 3}", "value_float=2.0", "value_floats=[1.0, 2.0, 3.0]", "value_ints=[1, 2, 3]"]
)
def test_constant_nodes_are_constants(tmp_path, constant):
    model = build(
        tmp_path, f"(float[3] x) => (float[3] y) {{ k = Constant<{constant}>() f = Cast<to=1>(k) y = Sub(x, f) }}"
    )
    out = rewrite(tmp_path, model, "run fold\nrule r: Sub(x, k: const) => Add(x, -k)").path
    assert [node.op_type for node in onnx.load(out).graph.node] == ["Add"]
    assert_same_outputs(model, out)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
@pytest.mark.parametrize("rule", [DOUBLE_NEG, "rule r: Add(x, w: const) => Sub(x, -w)"])
def test_sparse_initializers(tmp_path, indices, rule):
    values, places = numpy_helper.from_array(np.float32([5, 7]), "w"), numpy_helper.from_array(np.int64(indices))
    sparse = helper.make_sparse_tensor(values, places, [2, 3])
    model = edited(build(tmp_path, PLAIN), lambda model: model.graph.sparse_initializer.append(sparse))
    out = rewrite(tmp_path, model, rule)
    feeds = {"x": np.ones((2, 3), "float32")}
    assert out.counts == {"r": 1} and np.array_equal(outputs(model, feeds), outputs(out.path, feeds))


@pytest.mark.parametrize(
    "ir_version, first, fires", [(3, "", True), (4, "", False), (4, "run freeze", True), (3, "run opset(13)", True)]
)
def test_an_initializer_that_is_an_input(tmp_path, ir_version, first, fires):
    listed = helper.make_tensor_value_info("w", TensorProto.FLOAT, [3])
    model = edited(build(tmp_path, PLAIN, 8, ir_version, w=(3,)), lambda model: model.graph.input.append(listed))
    out = rewrite(
        tmp_path, model, f"{first}\nrule r: Add(x, w: const) => Sub(x, -w)\n{DOUBLE_NEG.replace(' r:', ' s:')}"
    )
    assert ("Sub" in ops(out.path)) == fires
    assert [value.name for value in interface(out.path)[0]] == (["x"] if fires else ["x", "w"])
    assert len(onnx.load(out.path).graph.initializer) == 1
    assert_same_outputs(model, out.path)


@pytest.mark.parametrize("ir_version", [3, 4])
def test_a_note_says_why_defaults_do_not_fold(tmp_path, ir_version):
    listed = helper.make_tensor_value_info("w", TensorProto.FLOAT, [3])
    model = edited(build(tmp_path, PLAIN, 8, ir_version, w=(3,)), lambda model: model.graph.input.append(listed))
    assert rewrite(tmp_path, model, 'import "std/optimize"').stderr.count("`run freeze`") == ir_version - 3


def test_omitted_outputs(tmp_path):
    text = """(float[2, 3] x) => (float[2, 3] y) {
      a, , i = LayerNormalization(x, w)  b, m, j = LayerNormalization(x, w)  y = Sum(a, i, b, m, j) }"""
    model = build(tmp_path, text, w=(3,))
    out = rewrite(tmp_path, model, "run cse").path
    assert ops(out) == ["LayerNormalization", "Sum"]
    assert_same_outputs(model, out)


def test_unsorted_nodes(tmp_path):
    model = edited(build(tmp_path, PLAIN, w=(3,)), lambda model: model.graph.node.reverse())
    assert_same_outputs(model, rewrite(tmp_path, model, DOUBLE_NEG).path)


@pytest.mark.parametrize(
    "nodes, message",
    [
        ("a = Neg(y) y = Neg(a)", "its own result"),
        ("y = Neg(y)", "its own result"),
        ("y = If(x) <then_branch = g () => (float t) { t = Neg(y) }>", "its own result"),
        ("y = Neg(x) y = Abs(x)", "defined twice"),
        ("y = Neg(z)", "nothing defines"),
        ("z = Neg(x)", "nothing defines"),
    ],
)
def test_graphs_that_cannot_run(tmp_path, nodes, message):
    assert message in run("info", build(tmp_path, f"(float x) => (float y) {{ {nodes} }}"), status=2).stderr


def test_unknown_fields_and_notes_survive(tmp_path):
    def parts(model):
        graph = model.graph
        first = graph.node[0]
        return [model, model.opset_import[0], graph, first, graph.initializer[0], graph.input[0], graph.output[0]]

    def mark(model):
        helper.set_model_props(model, {"author": "me"})
        for i, part in enumerate(parts(model)):
            part.MergeFromString(b"\xfa\x07\x06<mark%d" % i)

    out = rewrite(tmp_path, edited(build(tmp_path, PLAIN, w=(3,)), mark), DOUBLE_NEG + "\nrun opset(18)").path
    assert all(b"<mark%d" % i in part.SerializeToString() for i, part in enumerate(parts(onnx.load(out))))
    assert onnx.load(out).metadata_props[0].value == "me"


@pytest.mark.parametrize("stale", [(1, [1, 3]), (1, [7]), (7, ["N", 3])])
def test_stale_value_info(tmp_path, stale):
    infos = [helper.make_tensor_value_info(name, *stale) for name in ["a", "b", "gone"]]
    model = edited(build(tmp_path, PLAIN, w=(3,)), lambda model: model.graph.value_info.extend(infos))
    out = rewrite(tmp_path, model, DOUBLE_NEG).path
    assert list(onnx.load(out).graph.value_info) in ([], [helper.make_tensor_value_info("a", 1, ["N", 3])])


def test_value_info_that_fixes_a_dimension_without_a_name(tmp_path):
    model = build(tmp_path, PLAIN.replace("N, 3", "?, 3").replace("{", "<float[1, 3] a> {"), w=(3,))
    out = onnx.load(rewrite(tmp_path, model, DOUBLE_NEG).path)
    assert list(out.graph.value_info) == [helper.make_tensor_value_info("a", 1, [None, 3])]


def test_sequences_maps_and_optionals_at_the_interface(tmp_path):
    text = """(seq(float[N]) s, map(int64, float) m, optional(float[2]) o)
      => (seq(float[N]) t, float[N] y, seq(float[N]) u) {
      e = SequenceAt(s, i) a = Neg(e) y = Neg(a) v = SequenceInsert(s, y)
      t = Identity(v) k = Identity(s) u = Identity(k) }"""
    model = build(tmp_path, text, i=0)
    out = rewrite(tmp_path, model, 'import "std/optimize"').path
    onnx.checker.check_model(out, full_check=True)
    session(out)
    assert interface(out) == interface(model) and ops(out) == ["SequenceAt", "SequenceInsert", "Identity"]


@pytest.mark.parametrize(
    "rule, types",
    [
        ("rule r: Cast(Input(), to=f32) => Input()", "x float N 3, y double N 3"),
        ("rule r: Output(Cast(v, to=f64)) => Output(v)", "x int32 N 3, y float N 3"),
        ("rule r [once]: Output(v) => Output(Transpose(v))", "x int32 N 3, y double 3 N"),
    ],
)
def test_rules_on_the_interface(tmp_path, rule, types):
    model = build(tmp_path, "(int32[N, 3] x) => (double[N, 3] y) { a = Cast<to=1>(x) b = Neg(a) y = Cast<to=11>(b) }")
    out = rewrite(tmp_path, edited(model, lambda m: m.CopyFrom(onnx.shape_inference.infer_shapes(m))), rule).path
    onnx.checker.check_model(out, full_check=True)
    ends = [*session(out).get_inputs(), *session(out).get_outputs()]
    assert ", ".join(" ".join(map(str, [end.name, end.type[7:-1], *end.shape])) for end in ends) == types


@pytest.mark.parametrize("by", ["--keep", "annotation"])
def test_a_name_that_must_stay(tmp_path, by):
    model = build(tmp_path, PLAIN, w=(3,), scale=0.5)
    annotation = onnx.TensorAnnotation(tensor_name="c")
    annotation.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="scale")
    if by == "annotation":
        edited(model, lambda model: model.graph.quantization_annotation.append(annotation))
    out = rewrite(tmp_path, model, DOUBLE_NEG + "\nrun prune", *([by, "c"] if by == "--keep" else [])).path
    graph = onnx.load(out).graph
    assert "c" in [node.output[0] for node in graph.node] and "Neg" not in ops(out)
    assert len(graph.initializer) == 1 + len(graph.quantization_annotation)
    assert_same_outputs(model, out)


def test_other_domains(tmp_path):
    model = build(tmp_path, "(float[2, 2] x) => (float[2, 2] y) { t = Transpose(x) y = MatMul(t, x) }")
    out = rewrite(tmp_path, model, "rule r: MatMul(Transpose(a), b) => com.microsoft.FusedMatMul(a, b, transA=1)").path
    assert_same_outputs(model, out)
    back = rewrite(tmp_path, out, "rule r: com.microsoft.FusedMatMul(a, b, transA=1) => Gemm(a, b, transA=1)").path
    assert ops(back) == ["Gemm"]
    assert_same_outputs(model, back)


def test_ops_of_another_format_are_refused(tmp_path):
    assert (
        "darknet.route"
        in run("-n", "-e", "Neg(x) => darknet.route(x)", build(tmp_path, PLAIN, w=(3,)), status=2).stderr
    )


VARIED = """(float[N, 4] x, bool c) => (float[N, 4] y) {
  a = Neg(x) b = Neg(a) k = Constant<value=int64[2] {-1, 4}>() r = Reshape(b, k) u = Unsqueeze<axes=[0]>(r)
  t = Transpose<perm=[0, 1, 2]>(u) s = Squeeze<axes=[0]>(t) l = Clip(s, low) v = Transpose(w) m = Gemm<transB=1>(l, v)
  y = If(c) <then_branch = g () => (float[N, 4] p) { p = local.F<k=0.5>(m) },
             else_branch = g () => (float[N, 4] q) { q = Softmax<axis=1>(m) }> }
<domain: "local", opset_import: ["": 11]> F <k> (p) => (q) { q = Elu<alpha: float = @k>(p) }"""


def test_a_second_ir_version(tmp_path):
    model = build(tmp_path, VARIED, 11, w=(4, 4), low=0.0)
    model.write_bytes(model.read_bytes() + b"\x08\x02")
    assert "states its IR version again, as 2" in run(model, status=2).stderr


@pytest.mark.parametrize("seed", range(4))
def test_damage_is_never_a_crash(tmp_path, seed):
    model = build(tmp_path, VARIED, 11, w=(4, 4), low=0.0)
    whole, chance = model.read_bytes(), random.Random(seed)
    for _ in range(50):
        damaged = bytearray(whole[: chance.randrange(len(whole))] if seed == 0 else whole)
        if seed > 0:
            damaged[chance.randrange(len(whole))] ^= 1 << chance.randrange(8)
        model.write_bytes(damaged)
        for command in [["print"], ["-n", "-e", "run opset(18)", "--rules", "std/optimize"]]:
            result = run(*command, model, status=None, errors="replace")
            assert result.returncode in (0, 2) and "internal" not in result.stderr, result.stderr
