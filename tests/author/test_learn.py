"""Round trips: a known rule makes AFTER, and what is learned from that must do the same, also to another model."""

import re

import numpy as np
import onnx
import pytest

from tests.author.graphs import chain, disguised, save, weights
from tests.command import EXAMPLE, ROOT, run
from tests.onnx.runtime import assert_same_outputs
from tests.tflite.models import Builder, options


def applied(model, rules, path):
    run("-q", *(["-e", rules] if isinstance(rules, str) else ["--rules", rules]), model, "-o", path)
    return path


def learned(folder, before, after):
    """The rules as one line, once they have been seen to reproduce AFTER."""
    assert "reproduce" in run("learn", before, after, "-o", folder / "learned.rw").stderr
    run("diff", applied(before, folder / "learned.rw", folder / f"again{after.suffix}"), after)
    return " ".join(re.sub(r"^(#|dialect ).*", "", (folder / "learned.rw").read_text(), flags=re.MULTILINE).split())


def round_trip(folder, rules, model, other=None):
    after = applied(model, rules, folder / f"after{model.suffix}")
    run("diff", model, after, status=1)
    text = learned(folder, model, after)
    if other:
        wanted = applied(other, rules, folder / f"wanted{model.suffix}")
        run("diff", other, wanted, status=1)
        run("diff", applied(other, folder / "learned.rw", folder / f"got{model.suffix}"), wanted)
    return text


def convolutions(path, size, channels, strides):
    builder = Builder()
    value = builder.input([1, size, size, channels])
    for i, stride in enumerate(strides):
        size //= stride
        filters = builder.constant(weights(channels, 3, 3, channels, seed=i))
        settings = options("Conv2D", strideW=stride, strideH=stride)
        operands = [value, filters, builder.constant(weights(channels, seed=i))]
        value = builder.op("CONV_2D", operands, settings, shape=[1, size, size, channels])
        for op in ["RELU", "NEG", "NEG", "ABS", "SQUARE", "TANH"]:
            value = builder.op(op, [value])
    return builder.output(value).save(path.parent, path.name)


FUSE = "CONV_2D(x, w, k, fused_activation_function=NONE, **attrs)"


@pytest.mark.parametrize(
    "rules",
    [
        "rule drop_neg_neg: NEG(NEG(x)) => x",
        "rule square_to_mul: SQUARE(x) => MUL(x, x)",
        f"rule fuse_relu_into_conv_2d: RELU({FUSE}) => {FUSE.replace('NONE', 'RELU')}",
        "rule tanh_to_mul_logistic_mul: TANH(x) => SUB(MUL(LOGISTIC(MUL(x, 2.0)), 2.0), 1.0)",
        "rule insert_round_at_conv_2d [once]: y := CONV_2D(*_, **_) => ROUND(y)",
        "rule drop_neg_neg: NEG(NEG(x)) => x\nrule square_to_mul: SQUARE(x) => MUL(x, x)",
        "rule abs_to_exp: ABS(x) => EXP(x)\nrule square_to_mul: SQUARE(x) => MUL(x, x)",
        "rule square_to_custom { match { y = SQUARE(x) } replace { u: like(x) = custom.A(x, n=3) y = ABS(u) } }",
    ],
)
def test_tflite_rules_come_back(tmp_path, rules):
    model = convolutions(tmp_path / "model.tflite", 8, 4, [1, 2, 1])
    other = convolutions(tmp_path / "other.tflite", 9, 5, [3, 1])
    text = round_trip(tmp_path, rules.replace(") y = ", ")\n y = "), model, other)
    assert re.sub(r"rule \w+", "", text) == re.sub(r"rule \w+", "", " ".join(rules.split()))


def test_several_results(tmp_path):
    text = learned(tmp_path, EXAMPLE, applied(EXAMPLE, ROOT / "examples/opt.rw", tmp_path / "after.tflite"))
    assert "match { y, y2 = UNPACK(PACK(x, x2)) } replace { y = x y2 = x2 }" in text
    assert text.count("rule ") == 2


def dense(path, n):
    ops = [("MatMul", "w1"), ("Add", "b1"), "Relu", ("MatMul", "w2"), ("Mul", "k"), "Tanh", ("Div", "d"), "Abs"]
    ops += [("Unsqueeze", "axes"), ("Transpose", "", {"perm": [1, 0, 2]}), "Sin", ("Flatten", "", {"axis": 2}), "Cos"]
    constants = {"w1": weights(n, n + 1), "b1": weights(n + 1), "w2": weights(n + 1, n + 2), "k": weights(n + 2)}
    return chain(path, ops, shape=(n - 2, n), d=np.float32(n), axes=[0], **constants)


@pytest.mark.parametrize(
    ("rules", "part"),
    [
        ("Add(MatMul(x, w: const), b: const) => Gemm(x, transpose(w), b, transB=1)", "transpose(w, [1, 0])"),
        ("Mul(MatMul(x, w: const), k: const) => MatMul(x, w * k)", "MatMul(x, w * k)"),
        ("Div(x, k: const) => Mul(x, 1 / k)", "1 / k"),
        ("y := Flatten(x, axis=2) => Reshape(x, y.shape)", "Reshape(x, y.shape)"),
        ("rule r [once]: Add(x, b: const) => Add(x, reshape(b, [1, -1]))", "reshape(k, [1, k.shape[0]])"),
        ("Sin(Transpose(x, perm=p)) => Transpose(Sin(x), perm=p)", "Transpose(Sin(x), **attrs)"),
    ],
)
def test_new_constants_follow_the_old_ones_to_other_sizes(tmp_path, rules, part):
    other = dense(tmp_path / "other.onnx", 9)
    assert part in round_trip(tmp_path, rules, dense(tmp_path / "model.onnx", 5), other)
    for name in ("other", "got"):
        onnx.save(onnx.shape_inference.infer_shapes(onnx.load(tmp_path / f"{name}.onnx")), tmp_path / f"{name}.onnx")
    assert_same_outputs(other, tmp_path / "got.onnx")


def test_a_constant_becomes_an_attribute(tmp_path):
    def model(name, *slopes):
        names = ["x", *(f"v{i}" for i in range(len(slopes) - 1)), "y"]
        nodes = [
            n
            for i, x in enumerate(names[:-1])
            for n in [("Mul", f"{x} k{i}", f"t{i}"), ("Max", f"t{i} {x}", names[i + 1])]
        ]
        return save(tmp_path / name, nodes, **{f"k{i}": np.float32(slope) for i, slope in enumerate(slopes)})

    rule = "Max(x, Mul(x, k: const)) => LeakyRelu(x, alpha=k)"
    assert round_trip(tmp_path, rule, model("a.onnx", 0.2, 0.01, 0.3), model("b.onnx", 0.7)).endswith(rule)


def test_weights_are_folded_across_an_op_between(tmp_path):
    def model(name, n):
        ops = [("MatMul", "w"), ("Add", "b"), ("Mul", "k"), "Relu"]
        return chain(tmp_path / name, ops, w=weights(4, n), b=weights(n, seed=1), k=weights(n, seed=2))

    rule = "Mul(Add(MatMul(x, w: const), k: const), k2: const) => Add(MatMul(x, w * k2), k * k2)"
    assert round_trip(tmp_path, rule, model("a.onnx", 20), model("b.onnx", 7)).endswith(rule)


def test_attributes_that_are_equal_must_stay_so(tmp_path):
    model = chain(tmp_path / "a.onnx", [("Concat", "x", {"axis": 1})] * 2 + ["Relu"])
    text = round_trip(tmp_path, "Concat(Concat(a, b, axis=n), c, axis=n) => Concat(a, b, c, axis=n)", model)
    assert text.count("axis=axis") == 3


def test_branches_that_share_their_weights_are_not_mixed_up(corpus, tmp_path):
    assert ".name" not in round_trip(tmp_path, 'import "std/optimize"', corpus("basic_pitch"))


def test_half_of_a_fold_is_no_rule(corpus, tmp_path):
    model = corpus("conformer_float")
    run("-q", model, "-o", tmp_path / "after.tflite")
    result = run("learn", model, tmp_path / "after.tflite", status=1)
    assert "# rule drop_add" in result.stdout
    assert "\nrule drop_add" not in result.stdout


def test_changes_that_touch_are_told_apart_without_names(tmp_path):
    before = chain(tmp_path / "a.onnx", ["Neg", "Neg", "Abs", "Exp", "Abs", "Neg", "Neg", "Exp", "Exp", "Exp", "Abs"])
    after = chain(tmp_path / "b.onnx", ["Abs", "Sin", "Abs", "Sin", "Sin", "Sin", "Abs"])
    text = learned(tmp_path, before, disguised(after, after))
    assert text == "rule drop_neg_neg: Neg(Neg(x)) => x rule exp_to_sin: Exp(x) => Sin(x)"


def test_one_rule_does_not_feed_another(tmp_path):
    before = chain(tmp_path / "a.onnx", ["Relu", "Abs", "Tanh", "Abs"] * 3)
    text = learned(tmp_path, before, chain(tmp_path / "b.onnx", ["Tanh", "Abs", "Exp", "Abs"] * 3))
    assert text.count("rule ") == 2
    assert "name" not in text


@pytest.mark.parametrize(
    ("condition", "guard"),
    [
        ("x.op == Tanh", "where x.op == Tanh"),
        ("x.rank == 3", "where x.rank == 3"),
        ("y.users[0].op == Exp", "where any(user.op == Exp for user in y.users)"),
        ('y.name == "v21"', 'name == "v2'),
    ],
)
def test_a_rule_is_kept_from_the_places_that_do_not_change(tmp_path, condition, guard):
    block = ["Tanh", "Relu", "Exp", "Relu", "Tanh", "Relu", "Abs", "Relu"]
    model = chain(tmp_path / "model.onnx", [*block, ("Unsqueeze", "axes"), *["Abs", "Relu"] * 12, *block], axes=[0])
    assert guard in round_trip(tmp_path, f"y := Relu(x) => Sigmoid(x) where {condition}", model)


def test_the_interface(tmp_path):
    before = chain(tmp_path / "a.onnx", ["Relu", "Neg", "Abs"])
    statements = 'run rename("x", "image")\nrun shape("image", ["n", 4])\nrun expose(["v1"])'
    assert round_trip(tmp_path, statements, before) == " ".join(statements.split())
    rules = "rule a: QUANTIZE(x := Input()) => Input()\nrule b: Output(DEQUANTIZE(q)) => Output(q)"
    assert round_trip(tmp_path, rules, ROOT / "examples/cookbook/quantized.tflite").count("rule ") == 2


def test_it_says_what_it_cannot_state_and_learns_the_rest(tmp_path):
    before = chain(tmp_path / "a.onnx", [("MatMul", "w"), "Abs", "Relu"], w=weights(4, 8))
    after = chain(tmp_path / "b.onnx", [("MatMul", "w"), "Abs", "Tanh"], w=weights(4, 8, seed=1))
    result = run("learn", before, after, status=1)
    assert "rule relu_to_tanh: Relu(x) => Tanh(x)" in result.stdout
    assert "computed in a way that it cannot state" in result.stderr
    assert '"w": largest change' in result.stderr
    assert "1 region still differs" in result.stderr
    (tmp_path / "part.rw").write_text(result.stdout)
    run("check", tmp_path / "part.rw")


def test_equal_models_two_dialects_and_a_bad_output(tmp_path):
    assert run("learn", EXAMPLE, EXAMPLE).stdout == "dialect tflite\n"
    assert "dialect" in run("learn", EXAMPLE, ROOT / "examples/model.onnx", status=2).stderr
    model = chain(tmp_path / "a.onnx", ["Relu"])
    assert "would overwrite a model" in run("learn", model, model, "-o", model, status=2).stderr


@pytest.mark.parametrize(
    ("name", "rules"),
    [
        ("tflite/resnet8_float.tflite", "ADD(a, b, fused_activation_function=RELU) => RELU(ADD(a, b))"),
        ("tflite/resnet8_int8.tflite", "ADD(a, b, fused_activation_function=RELU) => ADD(a, b)"),
        ("tflite/face_front_fp16.tflite", "DEQUANTIZE(w: const f16) => cast(w, f32)"),
        ("tflite/conformer_float.tflite", "RSQRT(x) => DIV(1.0, SQRT(x))"),
        ("onnx/light_resnet50.onnx", "Relu(x) => Max(x, 0.0)"),
        ("onnx/bert_toy.onnx", "Sub(a, b) => Add(a, Neg(b))\nrule r [once]: y := Softmax(x, **_) => Identity(y)"),
        ("onnx/silero_vad_op15.onnx", "Relu(x) => LeakyRelu(x, alpha=0.5)"),
        ("tf/kws_ds_cnn.pb", "Identity(w: const) => w"),
        ("tf/mtcnn.pb", "BiasAdd(x, b) => AddV2(x, b)"),
        ("tf/lstm_frozen.pb", "rule r [once]: Tanh(x) => Neg(Tanh(Neg(x)))"),
    ],
)
def test_corpus_models(corpus, tmp_path, name, rules):
    text = round_trip(tmp_path, rules, corpus("any").parent.parent / name)
    assert text.count("rule ") == rules.count("=>")
    assert ".name" not in text
