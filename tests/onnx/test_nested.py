"""If, Loop and Scan, functions, `inline` and `returning`."""

import onnx
import pytest

from tests.command import rewrite, run
from tests.onnx.runtime import assert_same_outputs, build, interface, ops

DOUBLE_NEG = "rule r: Neg(Neg(x)) => x"
TAKE_THEN = """rule r {
  match { *ys = If(c: const, then_branch=t, else_branch=_) }
  replace { *ys = inline(t) }
}"""
HEAD = "(float[N] x, bool c) => (float[N] y)"
VERSIONS = pytest.mark.parametrize("opset, ir_version", [(8, 3), (11, 6), (21, 10)])


def branch(then, otherwise="e = Abs(x)", condition="c", result="y"):
    def graph(nodes):
        return f"g () => (float[N] {nodes.split(';')[-1].split()[0]}) {{ {nodes.replace(';', ' ')} }}"

    return f"{result} = If({condition}) <then_branch = {graph(then)}, else_branch = {graph(otherwise)}>"


def checked(folder, text, rules, *arguments, opset=17, ir_version=8, **constants):
    model = build(folder, text, opset, ir_version, **constants)
    if ir_version < 4:
        proto = onnx.load(model)
        for tensor in proto.graph.initializer:
            proto.graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
        onnx.save(proto, model)
    out = rewrite(folder, model, rules, *arguments).path
    for condition in [{"c": True}, {"c": False}] if "bool c" in text else [{}]:
        assert_same_outputs(model, out, sizes=[3], **condition)
    assert interface(out) == interface(model)
    assert "opset" in rules or "once" in rules or rewrite(folder, out, rules).path.read_bytes() == out.read_bytes()
    return out


@VERSIONS
@pytest.mark.parametrize(
    "nodes, rules, left",
    [
        (branch("a = Neg(x); t = Neg(a)"), DOUBLE_NEG, "If Identity Abs"),
        ("a = Neg(x) b = Neg(a) " + branch("t = Relu(b)"), DOUBLE_NEG, "If Relu Abs"),
        (branch("t = Neg(x)"), "rule r: Neg(x) => Mul(x, -1)", "If Mul Abs"),
        (branch("t = Neg(x)"), "rule r: Neg(x) => Reshape(Sub(0, x), [-1])", "If Sub Reshape Abs"),
        (branch("a = Neg(w); t = Add(x, a)"), "run fold", "If Add Abs"),
        (branch("t = Neg(w)"), "run fold", None),
        ("a = Abs(x) " + branch("t = Neg(a)"), "run cse", None),
        (branch("t = Neg(x)", condition="yes"), TAKE_THEN, "Neg"),
        (branch("t = Identity(x)", condition="yes"), TAKE_THEN, "Identity"),
        (branch("t = Constant<value=float[3] {1, 2, 3}>()", condition="yes"), TAKE_THEN, None),
        (
            branch("a = Neg(x); t = Exp(a)", condition="yes", result="i") + branch("a = Relu(i); t = Add(a, i)"),
            TAKE_THEN,
            "Neg Exp If Relu Add Abs",
        ),
        (
            branch("a = Neg(x); t = Exp(a)", condition="yes", result="i")
            + branch("a = Relu(i); t = Add(a, i)", condition="yes"),
            TAKE_THEN,
            "Neg Exp Relu Add",
        ),
    ],
)
def test_branches(tmp_path, nodes, rules, left, opset, ir_version):
    out = checked(tmp_path, f"{HEAD} {{ {nodes} }}", rules, opset=opset, ir_version=ir_version, w=(3,), yes=True)
    assert left is None or ops(out) == left.split()


@pytest.mark.parametrize("rules", [DOUBLE_NEG, TAKE_THEN, "run opset(21)", 'import "std/optimize"'])
def test_three_deep(tmp_path, rules):
    nodes = "b = Neg(x) d = Neg(b) u = Unsqueeze<axes=[0]>(d) s = Squeeze<axes=[0]>(u); t = Add(s, a)"
    for result, condition in [("p", "yes"), ("q", "c"), ("y", "yes")]:
        nodes = branch(nodes, condition=condition, result=result)
    checked(tmp_path, f"{HEAD} {{ a = Exp(x) {nodes} }}", rules, opset=11, yes=True)


LOOP = """(float[N] x) => (float[N] y, float[M, N] z) {
  k = Exp(x)
  y, z = Loop(n, , x) <body = g (int64 i, bool go, float[N] s) => (bool on, float[N] next, float[N] each) {
    on = Identity(go) a = Neg(s) b = Neg(a) next = Add(b, k) each = Neg(a) }>
}"""
SCAN = """(float[N] x, float[4, N] xs) => (float[N] y, float[4, N] z) {
  k = Exp(x)
  y, z = Scan(x, xs) <num_scan_inputs = 1, body = g (float[N] s, float[N] row) => (float[N] next, float[N] each) {
    a = Neg(row) b = Neg(a) m = Mul(b, k) next = Add(s, m) each = Neg(a) }>
}"""


@pytest.mark.parametrize("text", [LOOP, SCAN], ids=["loop", "scan"])
@pytest.mark.parametrize("rules", [DOUBLE_NEG, "run cse", "run fold", "run opset(21)", 'import "std/optimize"'])
def test_loops(tmp_path, text, rules):
    checked(tmp_path, text, rules, opset=11, n=3)


@pytest.mark.parametrize(
    "replacement",
    [
        "y = Loop(n, none, x, body=returning(b, b.outputs[:2]))",
        "same, last = Loop(n, none, x, Neg(x), body=wider(subgraph(i64[], bool[], x, x), b))\n y = Neg(last)",
        "y, more = Loop(n, none, x, body=returning(b, [*b.outputs[:2], Relu(b.inputs[2])]))",
        "y = twice(b, inline(b, 0, true, x)[1])",
    ],
)
def test_a_graph_that_stays_in_use(tmp_path, replacement):
    rules = f"""
def twice(b, s) = inline(b, 2, true, inline(b, 1, true, s)[1])[1]
def wider(g, b) = returning(g, [g.inputs[1], g.inputs[2],
                                Neg(inline(b, g.inputs[0], g.inputs[1], Neg(g.inputs[3]))[1])])
rule r [once, shared] {{
  match {{ y, z = Loop(n, none, x, body=b) }}
  replace {{ {replacement} }}
}}"""
    assert len(ops(checked(tmp_path, LOOP, rules, n=3))) > 7


def function(name, nodes, attributes="", opset=17, header=""):
    imports = f'opset_import: ["": {opset}, "local": 1]'
    return f'<domain: "local", {header}{imports}> {name} {attributes} (p) => (q) {{ {nodes} }}'


CALLS = f"{HEAD} {{ a = local.F<k=0.25>(x) y = local.F<k=0.5>(a) }}"
LEAKY = "LeakyRelu<alpha: float = @k>"


@pytest.mark.parametrize(
    "nodes, rules, left",
    [
        ("a = Neg(p) q = Neg(a)", DOUBLE_NEG, "Identity"),
        ("q = Neg(p)", "rule r: Neg(x) => Mul(x, CastLike(-1.0, x))", "CastLike Mul"),
        (f"q = {LEAKY}(p)", "rule r: LeakyRelu(x) => x", "LeakyRelu"),
        (f"q = {LEAKY}(p)", "rule r: LeakyRelu(x, alpha=a) => x where a != 0.25", "LeakyRelu"),
        (
            f"a = Identity(p) q = {LEAKY}(a)",
            "rule r: LeakyRelu(Identity(x), **attrs) => LeakyRelu(x, **attrs)",
            "LeakyRelu",
        ),
        (f"a = {LEAKY}(p) b = LeakyRelu(p) q = Add(a, b)", "run cse", "LeakyRelu LeakyRelu Add"),
        (
            f"a = {LEAKY}(p) b = LeakyRelu<alpha: float = @j>(p) d = {LEAKY}(p) q = Sum(a, b, d)",
            "run cse",
            "LeakyRelu LeakyRelu Sum",
        ),
        ("a = Constant<value_float: float = @k>() b = Neg(a) q = Add(p, b)", "run fold", "Neg Add"),
        (f"a = Constant<value_float=-1.0>() b = {LEAKY}(a) q = Add(p, b)", "run fold", "LeakyRelu Add"),
        ("a = Constant<value_floats=[1.0]>() b = Neg(a) q = Add(p, b)", "run fold", "Add"),
        ("a = ReduceMax<axes=[0]>(p) q = Add(p, a)", "run opset(21)", "ReduceMax Add"),
    ],
)
def test_inside_a_function(tmp_path, nodes, rules, left):
    text = CALLS + function("F", nodes, "<k, j: float = 2.0>")
    out = checked(tmp_path, text, rules, ir_version=10)
    assert ops(out) == ["F", "F", *left.split()]


@pytest.mark.parametrize("other, made", [("float", "Mul"), ("double", "Neg")])
def test_a_function_learns_the_types_on_which_its_calls_agree(tmp_path, other, made):
    text = f"(float[N] x, {other}[N] v) => (float[N] y, {other}[N] z) {{ y = local.F(x) z = local.G(v) }}"
    text += function("G", "q = Neg(p)") + function("F", "q = local.G(p)")
    assert ops(checked(tmp_path, text, "rule r: Neg(x) => Mul(x, -1)")) == ["F", "G", made, "G"]


def test_overloads_and_functions_that_lose_their_last_call(tmp_path):
    text = f"{HEAD} {{ a = local.F(x) y = local.F:two(a) }}" + function("G", "q = Neg(p)")
    text += function("F", "q = local.G(p)") + function("F", "q = Exp(p)", header='overload: "two", ')
    assert ops(checked(tmp_path, text, "rule r: local.F(x) => Neg(x)", ir_version=10)) == ["Neg", "F", "Exp"]


@pytest.mark.parametrize(
    ("pads", "rules", "left"),
    [
        (2, 'import "std/optimize/pads"', "Reshape Pad AveragePool"),  # a pool's own pads must be smaller
        (0, "rule r: AveragePool(Pad(x, _), **attrs) => AveragePool(x, **attrs)", "Reshape Pad AveragePool"),
    ],
)
def test_a_kernel_that_the_caller_gives(tmp_path, pads, rules, left):
    nodes = f"""s = Constant<value_ints=[1, 1, 4]>() w = Constant<value_ints=[0, 0, {pads}, 0, 0, {pads}]>()
        a = Reshape(p, s) b = Pad(a, w) q = AveragePool<kernel_shape: ints = @k, pads=[0, 0], count_include_pad=1>(b)"""
    text = f"(float[4] x) => (float[1,1,{3 + 2 * pads}] y) {{ y = local.F<k=[2]>(x) }}" + function("F", nodes, "<k>")
    assert ops(checked(tmp_path, text, rules)) == ["F", *left.split()]


def test_a_reference_cannot_become_an_operand(tmp_path):
    model = build(tmp_path, CALLS + function("F", "q = ReduceMax<axes: ints = @axes>(p)", "<k, axes>"))
    assert "cannot move to opset 18" in run("-n", "-e", "run opset(18)", model, status=2).stderr


def test_random_functions_are_not_merged(tmp_path):
    text = f"{HEAD} {{ a = local.F(x) b = local.F(x) y = Sub(a, b) }}" + function("F", "q = RandomUniformLike(p)")
    model = build(tmp_path, text)
    assert rewrite(tmp_path, model, "run cse").path.read_bytes() == model.read_bytes()


def test_a_function_that_calls_itself(tmp_path):
    model = build(tmp_path, CALLS + function("F", "a = Neg(p) b = Neg(a) q = local.F(b)"))
    assert run("-n", model, status=None).returncode in (0, 2)
