"""`rewrite test --search` finds the mistakes that rules are known to make, and raises no false alarm."""

import re
import shutil
from dataclasses import dataclass

import onnx
import pytest

from tests.command import run
from tests.mxnet import judge


@dataclass
class Trap:
    """A rule that is wrong without its condition, and a test that it passes either way."""

    dialect: str
    rule: str
    condition: str
    test: str

    def text(self, name, mended=False):
        condition = f" where {self.condition}" if mended else ""
        rule = self.rule.replace("WHERE", condition) if "WHERE" in self.rule else f": {self.rule}{condition}"
        return f'dialect {self.dialect}\nrule {name}{rule}\ntest "benign"{self.test}\n'


TRAPS = {
    "transposes": Trap(
        "onnx",
        "Transpose(Transpose(x, perm=p), perm=q) => x",
        "array(p)[q] == range(x.rank)",
        "(x: f32[2, 3, 4]): Neg(Transpose(Transpose(x, perm=[1, 2, 0]), perm=[2, 0, 1])) => Neg(x)",
    ),
    "transposes_tflite": Trap(
        "tflite",
        "TRANSPOSE(TRANSPOSE(x, p: const), q: const) => x",
        "wrap(p[q], x.rank) == range(x.rank)",
        "(x: f32[2, 3]): NEG(TRANSPOSE(TRANSPOSE(x, [1, 0]), [1, 0])) => NEG(x)",
    ),
    "transposes_tf": Trap(
        "tf",
        "Transpose(Transpose(x, p: const), q: const) => x",
        "wrap(p[q], x.rank) == range(x.rank)",
        "(x: f32[2, 3]): Neg(Transpose(Transpose(x, [1, 0]), [1, 0])) => Neg(x)",
    ),
    "groups_of_transposed_weights": Trap(
        "onnx",
        "Mul(ConvTranspose(x, w: const [_, _, _], group=g), k: const [n, 1])"
        " => ConvTranspose(x, w * reshape(k, [-1, 1, 1]), group=g)",
        "g == n == w.shape[0] and w.shape[1] == 1",
        "(x: f32[1, 2, 3]): Mul(ConvTranspose(x, ones([2, 1, 1]), group=2), [[2], [3]])"
        " => ConvTranspose(x, [[[2]], [[3]]], group=2)",
    ),
    "zeros_before_a_maximum": Trap(
        "onnx",
        "MaxPool(Pad(x, [0, 0, a, 0, 0, b]), kernel_shape=k) => MaxPool(x, kernel_shape=k, pads=[a, b])",
        "x is Relu(_)",
        "(x: f32[1, 2, 4]): MaxPool(Pad(Relu(x), [0, 0, 1, 0, 0, 1]), kernel_shape=[3])"
        " => MaxPool(Relu(x), kernel_shape=[3], pads=[1, 1])",
    ),
    "zeros_before_an_average": Trap(
        "onnx",
        "AveragePool(Pad(x, [0, 0, a, 0, 0, b]), kernel_shape=k, count_include_pad=counts)"
        " => AveragePool(x, kernel_shape=k, pads=[a, b], count_include_pad=counts)",
        "counts == 1",
        "(x: f32[1, 2, 4]): AveragePool(Pad(x, [0, 0, 1, 0, 0, 1]), kernel_shape=[3], count_include_pad=1)"
        " => AveragePool(x, kernel_shape=[3], pads=[1, 1], count_include_pad=1)",
    ),
    "same_padding_with_a_stride": Trap(
        "tflite",
        "CONV_2D(PAD(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), w: [_, 3, 3, _], b, padding=VALID, **attrs)"
        " => CONV_2D(x, w, b, padding=SAME, **attrs)",
        "max(attrs.stride_h, attrs.stride_w, attrs.dilation_h_factor, attrs.dilation_w_factor) == 1",
        "(x: f32[1, 6, 6, 2], w: const f32[2, 3, 3, 2]):"
        " CONV_2D(PAD(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), w, padding=VALID) => CONV_2D(x, w)",
    ),
    "a_transpose_that_is_none": Trap(
        "onnx",
        "Gemm(Transpose(x, perm=p), w) => Gemm(x, w, transA=1)",
        "p == [1, 0]",
        "(x: f32[2, 3], w: const f32[2, 4]): Gemm(Transpose(x), w) => Gemm(x, w, transA=1)",
    ),
    "beta": Trap(
        "onnx",
        "Add(Gemm(x, w, c: const, **attrs), shift: const) => Gemm(x, w, c + shift, **attrs)",
        "attrs.beta == 1",
        "(x: f32[2, 3], w: const f32[3, 2]): Add(Gemm(x, w, [1, 2]), [3, 4]) => Gemm(x, w, [4, 6])",
    ),
    "zeros_that_may_broadcast": Trap(
        "onnx",
        "y := Add(x, c: const) => x where c == 0",
        "y.shape == x.shape",
        "(x: f32[2]): Neg(Add(x, zeros([2]))) => Neg(x)",
    ),
    "a_fused_activation": Trap(
        "tflite",
        "MUL(CONV_2D(x: f32, w: const f32, b: const, **attrs), k: const []) => CONV_2D(x, w * k, b * k, **attrs)",
        "attrs.fused_activation_function == NONE",
        "(x: f32[1, 4, 4, 2], w: const f32[2, 1, 1, 2]): MUL(CONV_2D(x, w, [1, 2]), 3) => CONV_2D(x, w * 3, [3, 6])",
    ),
    "normalizing_other_axes": Trap(
        "onnx",
        "Div(d := Sub(x: f32, ReduceMean(x, axes: const)), Sqrt(Add(ReduceMean(Mul(d, d), axes), 0.5)))"
        " => LayerNormalization(x, ones(x.shape[-1:]), epsilon=0.5)",
        "wrap(axes, x.rank) == [x.rank - 1]",
        """(x: f32[2, 3]) {
          given {
            d = Sub(x, ReduceMean(x, [1]))
            return Div(d, Sqrt(Add(ReduceMean(Mul(d, d), [1]), 0.5)))
          }
          expect { return LayerNormalization(x, ones([3]), epsilon=0.5) }
        }""",
    ),
    "normalizing_without_keepdims": Trap(
        "onnx",
        "Div(d := Sub(x: f32, ReduceMean(x, [-1], keepdims=k)),"
        " Sqrt(Add(ReduceMean(Mul(d, d), [-1], keepdims=k), 0.5)))"
        " => LayerNormalization(x, ones(x.shape[-1:]), epsilon=0.5)",
        "k == 1",
        """(x: f32[2, 3]) {
          given {
            d = Sub(x, ReduceMean(x, [-1]))
            return Div(d, Sqrt(Add(ReduceMean(Mul(d, d), [-1]), 0.5)))
          }
          expect { return LayerNormalization(x, ones([3]), epsilon=0.5) }
        }""",
    ),
    "a_zero_in_a_shape": Trap(
        "onnx",
        "Reshape(Reshape(x, _), shape: const) => Reshape(x, shape)",
        "all(shape != 0)",
        "(x: f32[2, 3, 4]): Reshape(Reshape(x, [4, 3, 2]), [4, 6, -1]) => Reshape(x, [4, 6, -1])",
    ),
    "axes_of_another_rank": Trap(
        "onnx",
        "Squeeze(Squeeze(x, a: const), b: const) => Squeeze(x, sorted([*a, *b]))",
        "min(b) >= 0 and max(b) < min(a)",
        "(x: f32[1, 5, 1, 1]): Squeeze(Squeeze(x, [3]), [2]) => Squeeze(x, [2, 3])",
    ),
    "a_slice_that_reverses": Trap(
        "onnx",
        "y := Slice(x, _, _, _, steps: const) => x where y.shape == x.shape",
        "all(steps > 0)",
        "(x: f32[3]): Neg(Slice(x, [0], [3], [0], [1])) => Neg(x)",
    ),
    "a_shape_from_a_start": Trap(
        "onnx",
        "Gather(Shape(x, **attrs), i: const []) => x.shape[int(i)]",
        "attrs.start == 0 and attrs.end == none",
        "(x: f32[2, 3, 4]): Neg(Gather(Shape(x), 1)) => Neg(3)",
    ),
    "a_cast_through_an_integer": Trap(
        "onnx",
        "Cast(Cast(x: f32, to=middle), to=bool) => Cast(x, to=bool)",
        "middle in [f32, f64, bool]",
        "(x: f32[2]): Cast(Cast(x, to=f64), to=bool) => Cast(x, to=bool)",
    ),
    "a_cast_through_a_half": Trap(
        "onnx",
        "Cast(Cast(x: f32, to=middle), to=f32) => x where middle in [f16, f64]",
        "middle == f64",
        "(x: f32[2]): Neg(Cast(Cast(x, to=f64), to=f32)) => Neg(x)",
    ),
    "a_small_half": Trap(
        "onnx",
        "Add(x: f16, c: const []) => x where abs(c) < 1e-4",
        "c == 0",
        "(x: f16[2]): Neg(Add(x, 0)) => Neg(x)",
    ),
    "bounds_that_cross": Trap(
        "tf",
        "Minimum(Maximum(x: f32, low: const []), high: const []) => ClipByValue(x, low, high)",
        "low <= high",
        "(x: f32[4]): Minimum(Maximum(x, 2), 5) => ClipByValue(x, 2.0, 5.0)",
    ),
    "a_bias_with_channels_first": Trap(
        "tf",
        "BiasAdd(y := Conv2D(*_, **_), b, data_format=format) => AddV2(y, b)",
        'format == "NHWC"',
        "(x: f32[1, 3, 3, 2], w: const f32[1, 1, 2, 2]):"
        " BiasAdd(Conv2D(x, w, strides=[1, 1, 1, 1], padding=SAME), [1, 2])"
        " => AddV2(Conv2D(x, w, strides=[1, 1, 1, 1], padding=SAME), [1, 2])",
    ),
    "stacking_on_another_axis": Trap(
        "tflite",
        "{\n  match {\n    *parts = UNPACK(x, axis=a)\n    y = PACK(*parts, axis=b)\n  }\n"
        "  WHERE\n  replace { y = x }\n}",
        "a == b",
        "(x: f32[2, 3]): NEG(PACK(*UNPACK(x))) => NEG(x)",
    ),
    "stacking_in_another_order": Trap(
        "tflite",
        "{\n  match {\n    *parts = UNPACK(x)\n    y = PACK(*items)\n  }\n"
        "  where all(item in parts for item in items)\n  WHERE\n  replace { y = x }\n}",
        "items == parts",
        "(x: f32[2, 3]): NEG(PACK(*UNPACK(x))) => NEG(x)",
    ),
    "a_range_that_clamps": Trap(
        "tflite",
        "y := QUANTIZE(t := CONV_2D(x: i8, w, b, **attrs)) => CONV_2D(x, w, b, **attrs)",
        "t.range[0] <= y.range[0] and y.range[1] <= t.range[1]",
        """(x: i8(0.05, 0)[1, 3, 3, 2], w: const i8(0.01, 0)[2, 1, 1, 2]) {
          given {
            t: i8(0.03, -128) = CONV_2D(x, w)
            y: i8(0.02, -128) = QUANTIZE(t)
            return y
          }
          expect { return CONV_2D(x, w) }
        }""",
    ),
    "no_limit_on_trips": Trap(
        "onnx",
        "Loop(none, go: const, x, body=b) => Loop(-1, go, x, body=b)",
        "not any(go)",
        """(x: f32[2]) {
          given {
            let b = subgraph(i64[], bool[], x)
            return Loop(none, false, x, body=returning(b, [false, Neg(b.inputs[2])]))
          }
          expect {
            let b = subgraph(i64[], bool[], x)
            return Loop(-1, false, x, body=returning(b, [false, Neg(b.inputs[2])]))
          }
        }""",
    ),
}

# Rules that lack a condition which the engine's guarantees supply.
GUARDED = """dialect onnx
rule inner_output: Mul(Mul(x: f32, 2), 4) => Mul(x, 8)
rule shared_weights: Mul(Conv(x: f32, w: const, **attrs), k: const []) => Conv(x, w * k, **attrs)
rule bias_of_a_higher_rank: Add(MatMul(a: f32[2, 2], b: [2, 2]), c: const) => Gemm(a, b, c)
rule old_opsets: Mul(ReduceMean(x: f32[2, 2], [1], keepdims=k), 2) => ReduceSum(x, [1], keepdims=k)
test "shared weights"(x: f32[1, 1, 3]): Mul(Conv(x, [[[3]]]), 2) => Conv(x, [[[6]]])
test "old opsets"(x: f32[2, 2]): Mul(ReduceMean(x, [1]), 2) => ReduceSum(x, [1])

dialect tflite
rule other_scales: CONCATENATION(QUANTIZE(a), b, axis=i) => CONCATENATION(a, b, axis=i) where a.dtype == b.dtype == i8
test "one scale"(a: i8(0.1, 0)[2], b: i8(0.1, 0)[2]): CONCATENATION(QUANTIZE(a), b) => CONCATENATION(a, b)
"""


def search(folder, text, *arguments, status):
    (folder / "rules.rw").write_text(text)
    return run("test", "--search", "rules.rw", *arguments, status=status, cwd=folder).stdout


def counterexamples(report):
    return dict(re.findall(r"^COUNTEREXAMPLE to `(\w+)`.*?^(test .*?\n)\n", report, re.MULTILINE | re.DOTALL))


def compared(report):
    return {rule: int(n) for rule, n in re.findall(r"^  (\w+) +fired on .*compared on (\d+)", report, re.MULTILINE)}


def search_traps(folder, *arguments, mended, status):
    for name, trap in TRAPS.items():
        (folder / f"{name}.rw").write_text(trap.text(name, mended))
    report = run("test", "--search", *(f"{name}.rw" for name in TRAPS), *arguments, status=status, cwd=folder).stdout
    assert report.startswith(f"{len(TRAPS)} passed, 0 failed\n")
    return report


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return counterexamples(search_traps(tmp_path_factory.mktemp("traps"), mended=False, status=1))


@pytest.mark.parametrize("name", TRAPS)
def test_a_trap_is_found_and_its_test_tells_wrong_from_right(name, found, tmp_path):
    assert len(found[name]) < 400
    for mended, summary in (False, "1 passed, 1 failed\n"), (True, "2 passed, 0 failed\n"):
        (tmp_path / "rules.rw").write_text(TRAPS[name].text(name, mended) + found[name])
        assert run("test", tmp_path / "rules.rw", status=int(not mended)).stdout.endswith(summary)


def test_right_rules_raise_no_alarm(tmp_path):
    (tmp_path / "guarded.rw").write_text(GUARDED)
    report = search_traps(tmp_path, "--effort", "12", mended=True, status=0)
    report += run("test", "--search", "--effort", "40", tmp_path / "guarded.rw").stdout
    assert len(compared(report)) == len(TRAPS) + 5
    assert min(compared(report).values()) > 0


def test_a_slice_of_the_standard_rules():
    files = [f"std/optimize/{name}" for name in ("activations", "elementwise", "pads")]
    report = run("test", "--search", "--effort", "15", "--seed", "7", *files).stdout
    assert re.search(r"\n2\d rules compared, 0 counterexamples\n$", report)


def test_rounding_and_garbage_are_no_faults(tmp_path):
    rules = """dialect onnx
    rule after_a_floor: Floor(Div(Mul(x: f32, 3), 3)) => Floor(x)
    rule cancellation: Sub(Add(x: f32, 100), 100) => x
    rule outside_the_domain: Exp(Log(x: f32)) => x
    dialect tflite
    rule result_left_unwritten: TRANSPOSE(x, p: const) => x where p == range(x.rank)
    test "a scalar"(x: f32[]): NEG(TRANSPOSE(x, [])) => NEG(x)
    """
    assert min(compared(search(tmp_path, rules, "--effort", "20", status=0)).values()) == 20


def test_a_rule_without_tests_starts_from_its_pattern(tmp_path):
    rules = """dialect onnx
    rule cancel: Transpose(Transpose(x, perm=_), perm=_) => x
    rule never: Abs(x) => x where x.rank > 9
    dialect tflite
    rule root: SQRT(SQUARE(x) | MUL(x, x)) => x
    """
    report = search(tmp_path, rules, status=1)
    assert counterexamples(report).keys() == {"cancel", "root"}
    assert "no test reaches: cancel, never, root\nnever compared: never\n2 rules compared, 2 counterexamples" in report
    assert search(tmp_path, rules, status=1) == report
    assert search(tmp_path, "\ufeff" + rules.replace("\n", "\r\n"), status=1) == report


@pytest.mark.parametrize(
    ("dialect", "wrong", "test"),
    [
        ("darknet", "darknet.maxpool(x, size=_, stride=1) => x", "(x: f32[1, 2, 4, 4]): darknet.upsample(x)"),
        ("kaldi", "TanhComponent(TanhComponent(x)) => TanhComponent(x)", '(x: f32["n", 2]): TanhComponent(x)'),
        ("mxnet", "Activation(x, act_type=_) => mxnet.relu(x)", "(x: f32[2, 3]): mxnet.relu(x)"),
    ],
)
def test_the_other_dialects(tmp_path, dialect, wrong, test):
    if dialect == "kaldi" and not shutil.which("nnet3-compute"):
        pytest.skip("Kaldi is not installed")
    options = {"python": judge.python()} if dialect == "mxnet" else {}
    (tmp_path / "a.rw").write_text(f'dialect {dialect}\nrule wrong: {wrong}\ntest "benign"{test} => unchanged\n')
    assert list(counterexamples(run("test", "--search", tmp_path / "a.rw", status=1, **options).stdout)) == ["wrong"]
    report = run("test", "--search", "--effort", "3", "--dialect", dialect, "std/optimize", **options).stdout
    assert sum(compared(report).values()) >= 3


def test_the_blame_falls_on_the_wrong_rule_of_a_chain(tmp_path):
    rules = """dialect onnx
    rule first: Sub(0, x: f32) => Neg(x)
    rule second: Abs(Neg(x)) => x where x.rank == 3 and WHERE
    rule third: Identity(x) => x
    test "a chain"(x: f32[1, 1, 2]): Identity(Sigmoid(Abs(Sub(0, Relu(x))))) => Sigmoid(Relu(x))
    """
    tests = counterexamples(search(tmp_path, rules.replace("WHERE", "true"), "--effort", "60", status=1))
    assert list(tests) == ["second"]
    (tmp_path / "rules.rw").write_text(rules.replace("WHERE", "x is Relu(_)") + tests["second"])
    run("test", tmp_path / "rules.rw")


def test_a_test_expects_what_the_other_rules_do(tmp_path):
    rules = "dialect onnx\nrule wrong: Abs(Neg(x)) => x where {}\nrule right: Neg(x: f32) => Sub(0, x)\n"
    test = counterexamples(search(tmp_path, rules.format("x.dtype == f32"), "--effort", "20", status=1))["wrong"]
    assert "=> Abs(Sub(0.0, x))" in test
    for condition, status in ("true", 1), ("false", 0):
        (tmp_path / "rules.rw").write_text(rules.format(condition) + test)
        run("test", tmp_path / "rules.rw", status=status)


def test_a_model_that_no_longer_loads_and_rules_that_loop(tmp_path):
    rules = """dialect onnx
    rule no_kernel: Mul(x, Sign(x)) => Add(Relu(x), Relu(Neg(x))) where x.dtype in [f32, i16]
    rule loops: Tanh(x: [1]) => Tanh(Tanh(x))
    """
    report = search(tmp_path, rules, status=1)
    assert "the second model does not load" in report
    assert "(x: i16[" in counterexamples(report)["no_kernel"]
    assert "the rule `loops` loops" in report


def test_floats_read_back_exactly(tmp_path):
    rules = """dialect tflite
    rule exact: ADD(x: i8(2.6e-7, _), _) => x
    test "unchanged"(x: i8(2.6e-7, 3)[4], z: i8(0.00390625, 0)[4]): ADD(x, z) => x
    """
    assert "i8(2.6e-07, " in counterexamples(search(tmp_path, rules, status=1))["exact"]


def test_inexact_rules_are_not_compared(tmp_path):
    rules = """dialect onnx
    param fast = false
    rule approximate [inexact]: Tanh(x) => Softsign(x)
    rule on_request [inexact=fast]: Relu(Relu(x)) => Abs(x) if fast else Relu(x)
    """
    assert compared(search(tmp_path, rules, "--effort", "5", status=0)) == {"on_request": 5}
    assert search(tmp_path, rules, "--set", "fast=true", status=0).count("inexact, so not compared") == 2


def test_what_another_format_cannot_hold_is_no_counterexample(tmp_path):
    rules = """dialect onnx
    rule route: Concat(a, b, axis=1) => darknet.route(a, b)
    test "two inputs"(a: f32[1, 2, 3, 3], b: f32[1, 2, 3, 3]): Concat(a, b, axis=1) => darknet.route(a, b)
    """
    assert "0 counterexamples" in search(tmp_path, rules, "--effort", "3", status=0)


def test_imports_and_custom_ops_are_not_passed_off_as_searched(tmp_path):
    rules = 'dialect tflite\nimport "std/optimize/stacks"\nrule mine: custom.Mine(x) => x\n'
    gaps = "never compared: mine\nimported, and so not searched: std/optimize/stacks\n0 rules compared"
    assert gaps in search(tmp_path, rules, "--effort", "5", status=0)


@pytest.mark.parametrize(
    "body",
    [
        "t = Transpose(x)\ny = Gemm<transA = 2>(t, x)",
        "t = Transpose(x)\ny = Gemm<transB = -1>(x, t)",
        "a = Constant<value_ints = [0]>()\nt = ReduceSum<keepdims = 2>(x, a)\ny = Unsqueeze(t, a)",
    ],
)
def test_flags_that_are_neither_0_nor_1_keep_their_meaning(body, tmp_path):
    """No test can state them, so the search no longer comes across them."""
    text = f'<ir_version: 9, opset_import: ["" : 18]> g (float[2, 2] x) => (float[n, 2] y) {{ {body} }}'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    run(tmp_path / "model.onnx", "--verify")


def test_bad_input(tmp_path):
    def error(text, *arguments, **options):
        (tmp_path / "rules.rw").write_text(f"dialect onnx\n{text}\n")
        return run("test", tmp_path / "rules.rw", *arguments, status=2, **options).stderr

    rule = "rule r: Neg(Neg(x)) => x"
    assert "takes a condition on params" in error("rule r [inexact=3]: Neg(x) => x")
    assert "unknown variable `x`" in error("rule r [inexact=x.rank > 1]: Neg(x) => x")
    assert "--effort requires --search" in error(rule, "--effort", "5")
    assert "--seed requires --verify or --search" in error(rule, "--seed", "5")
    assert "not in range" in error(rule, "--search", "--effort", "0")
    assert "name one in REWRITE_PYTHON" in error(rule, "--search", python=tmp_path / "none")
    captures = "PartitionedCall(x, f=returning(subgraph(x), [Neg(z)]), Tout=[f32])"
    assert 'a function reads "z"' in error(
        f'dialect tf\ntest ""(x: f32[], z: f32[]): {captures} => unchanged', "--verify"
    )
    assert "it gave no answer" in error(rule, "--search", python="/bin/true")
