"""The jobs that users come to do with ONNX models, and `--verify`. ONNX Runtime judges."""

import numpy as np
import onnx
import pytest

from tests.command import EXAMPLE, ROOT, run
from tests.onnx.runtime import assert_same_outputs, build, interface, nodes, ops, outputs, sample

CLASSIFIER = ROOT / "examples/model.onnx"
ALONE = ("-e", "run prune")
alone_and_optimized = pytest.mark.parametrize("rules", [ALONE, ()], ids=["alone", "optimized"])


def apply(folder, model, *arguments, status=0):
    output = folder / "out.onnx"
    run(model, "-o", output, *arguments, status=status)
    onnx.checker.check_model(output, full_check=True)
    return output


def shape_options(*shapes):
    return [word for shape in shapes for word in ("--shape", shape)]


def sizes(value):
    return [d.dim_value if d.HasField("dim_value") else d.dim_param or None for d in value.type.tensor_type.shape.dim]


def dtypes(values):
    return [onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type).name for value in values]


def assert_close(actual, expected, tolerance=1e-4):
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def assert_true_declarations(path, feeds):
    """What the file says of outputs and inner values is what a run gives."""
    model = onnx.load(path)
    made = {name for node in model.graph.node for name in node.output} - {value.name for value in model.graph.output}
    model.graph.output.extend(value for value in model.graph.value_info if value.name in made)
    for value, array in zip(model.graph.output, outputs(model, feeds), strict=True):
        if value.type.tensor_type.HasField("shape"):
            stated = zip(sizes(value), array.shape, strict=True)
            assert all(size == real for size, real in stated if isinstance(size, int)), value.name


def assert_same_by_sample(before, after, step=1):
    """`after` gives for a batch what `before` gives for each `step` samples of it."""
    feeds = sample(after, 3 * step)
    starts = range(0, len(next(iter(feeds.values()))), step)
    parts = [outputs(before, {name: array[i : i + step] for name, array in feeds.items()}) for i in starts]
    assert_close(outputs(after, feeds), [np.concatenate(results) for results in zip(*parts, strict=True)])
    assert_true_declarations(after, feeds)


def with_infos(path):
    onnx.save(onnx.shape_inference.infer_shapes(onnx.load(path), data_prop=True), path)
    return path


def with_function(path, text, opset=17):
    """The model, with a definition for its custom op."""
    model = onnx.load(path)
    model.functions.append(onnx.parser.parse_function(f'<domain: "custom", opset_import: ["": {opset}]> {text}'))
    return model


# ---- Shapes

BATCHED = {
    "flattened": ("(float[1, 2, 3] x) => (float[1, 6] y) { y = Reshape(x, s) }", {"s": [1, 6]}),
    "a -1 beside the batch": ("(float[1, 2, 3] x) => (float[1, 6] y) { y = Reshape(x, s) }", {"s": [1, -1]}),
    "a -1 for the batch": ("(float[1, 2, 3] x) => (float[1, 6] y) { y = Reshape(x, s) }", {"s": [-1, 6]}),
    "one row": ("(float[1, 2, 3] x) => (float[1, 6] y) { y = Flatten <axis = 0> (x) }", {}),
    "heads in the batch": (
        """(float[1, 4, 6] x) => (float[1, 4, 6] y) {
          a = Reshape(x, split) b = Transpose <perm = [0, 2, 1, 3]> (a) c = Reshape(b, merged) d = Softmax(c)
          y = Reshape(d, back) }""",
        {"split": [1, 4, 2, 3], "merged": [2, 4, 3], "back": [1, 4, 6]},
    ),
    "the batch second": (
        """(float[1, 4, 6] x) => (float[1, 4, 2, 3] y) {
          a = Transpose <perm = [1, 0, 2]> (x) b = Reshape(a, rows) c = Softmax(b) d = Reshape(c, back)
          y = Transpose <perm = [1, 0, 2, 3]> (d) }""",
        {"rows": [4, 6], "back": [4, 1, 2, 3]},
    ),
    "an axis of 1 after the heads": (
        """(float[1, 4, 6] x) => (float[1, 24] y) {
          a = Reshape(x, rows) b = Reshape(a, lifted) c = Softmax <axis = 1> (b) d = Add(b, c)
          y = Reshape(d, back) }""",
        {"rows": [4, 6], "lifted": [4, 1, 6], "back": [1, 24]},
    ),
    "a computed target": (
        """(float[1, 2, 3] x) => (float[1, 6] y) {
          n = Shape <end = 1> (x) s = Concat <axis = 0> (n, rest) y = Reshape(x, s) }""",
        {"rest": [-1]},
    ),
    "a target computed from constants": (
        "(float[1, 2, 3] x) => (float[1, 6] y) { s = Concat <axis = 0> (one, rest) y = Reshape(x, s) }",
        {"one": [1], "rest": [-1]},
    ),
    "a shared target": (
        """(float[1, 6] x) => (float[1, 2, 3] y) { a = Reshape(x, s) b = Reshape(w, s) y = Add(a, b) }""",
        {"s": [1, 2, 3], "w": (6,)},
    ),
    "resized": (
        '(float[1, 2, 3, 3] x) => (float[1, 2, 5, 6] y) { y = Resize(x, "", "", s) }',
        {"s": [1, 2, 5, 6]},
    ),
    "in a branch": (
        """(float[1, 2, 3] x) => (float[1, 6] y) {
          m = ReduceMax <keepdims = 0> (x) c = Less(m, nine)
          y = If(c) <then_branch = a () => (float[1, 6] p) { p = Reshape(x, s) },
                     else_branch = b () => (float[1, 6] q) { t = Neg(x) q = Reshape(t, s) }> }""",
        {"s": [1, 6], "nine": 9.0},
    ),
}


@alone_and_optimized
@pytest.mark.parametrize("batch", ["n", 4])
@pytest.mark.parametrize("case", BATCHED)
def test_batch(tmp_path, case, batch, rules):
    text, constants = BATCHED[case]
    model = with_infos(build(tmp_path, text, **constants))
    (x,), (y,) = interface(model)
    result = apply(tmp_path, model, "--shape", ",".join(map(str, [f"x={batch}", *sizes(x)[1:]])), *rules)
    assert sizes(interface(result)[1][0]) == [batch, *sizes(y)[1:]]
    assert_same_by_sample(model, result)


@pytest.mark.parametrize("batch", ["n", 6])
def test_from_a_batch_of_two(tmp_path, batch):
    text = "(float[2, 1, 3] x) => (float[2, 12] y) { a = Expand(x, wide) y = Reshape(a, s) }"
    model = with_infos(build(tmp_path, text, wide=[2, 4, 3], s=[2, 12]))
    assert_same_by_sample(
        model, apply(tmp_path, model, "-e", f'run shape("x", [{batch!r}, 1, 3])'.replace("'", '"')), 2
    )


def test_an_output_that_is_optimized_keeps_its_new_shape(tmp_path):
    model = build(tmp_path, "(float[1, 3] x) => (float[1, 2] y) { p = MatMul(x, w) y = Add(p, b) }", w=(3, 2), b=(2,))
    result = apply(tmp_path, model, "--shape", "x=n,3")
    assert (ops(result), sizes(interface(result)[1][0])) == (["Gemm"], ["n", 2])


@alone_and_optimized
@pytest.mark.parametrize("shape", ["1,2,6,10", "n,2,h,w"])
def test_image_size(tmp_path, shape, rules):
    def network(name, n, h, w):
        text = f"""(float[{n}, 2, {h}, {w}] x) => (float[{n}, {h * w}, 2] y) {{
          small = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x) large = Resize(small, "", "", full)
          sum = Add(x, large) rows = Reshape(sum, flat) weights = Softmax(rows) image = Reshape(weights, full)
          turned = Transpose <perm = [0, 3, 2, 1]> (image) y = Reshape(turned, pixels) }}"""
        targets = {"full": [n, 2, h, w], "flat": [n, 2, h * w], "pixels": [n, h * w, 2]}
        return with_infos(build(tmp_path, text, name=name, **targets))

    result = apply(tmp_path, network("small.onnx", 1, 4, 4), "--shape", f"x={shape}", *rules)
    wanted = network("wanted.onnx", 3 if "n" in shape else 1, 6, 10)
    feeds = sample(wanted)
    assert_close(outputs(result, feeds), outputs(wanted, feeds))
    assert_true_declarations(result, feeds)


def test_inputs_change_together(tmp_path):
    text = "(float[1, 2] a, float[1, 4] b) => (float[1, 2, 3] y) { c = Concat <axis = 1> (a, b) y = Reshape(c, s) }"
    model = with_infos(build(tmp_path, text, s=[1, 2, 3]))
    assert_same_by_sample(model, apply(tmp_path, model, *shape_options("a=n,2", "b=n,4"), "--verify"))
    assert "Concat" in run(model, "-n", "--shape", "a=n,2", status=2).stderr


def test_fixing_a_name_fixes_it_everywhere(tmp_path):
    text = "(float[n, m] a, float[n, 1] b) => (float[n, m] y) { s = Shape(a) e = Expand(b, s) y = Add(a, e) }"
    result = apply(tmp_path, build(tmp_path, text), "--shape", "a=2,5", "--verify")
    assert [sizes(value) for side in interface(result) for value in side] == [[2, 5], [2, 1], [2, 5]]
    assert ops(result) == ["Add"]


def test_an_op_without_a_definition_is_no_obstacle(tmp_path):
    text = "(float[1, 3] x) => (float[1, 2] y) <float[1, 3] t> { t = custom.Op(x) y = MatMul(t, w) }"
    result = apply(tmp_path, build(tmp_path, text, w=(3, 2)), "--shape", "x=4,3")
    assert outputs(with_function(result, "Op (a) => (b) { b = Neg(a) }"), {"x": np.ones((4, 3), "f")})[0].shape == (
        4,
        2,
    )
    assert sizes(interface(result)[1][0]) == [None, 2]


@pytest.mark.parametrize(
    ("body", "shape", "message"),
    [
        ("y = MatMul(x, w)", "x=1,8", "its matrices do not fit"),
        ("y = MatMul(x, w)", "x=1,n", "its matrices do not fit"),
        ("y = Add(x, w)", "x=1,8", "do not broadcast"),
        ("y = Add(x, w)", "x=1,n", "a freed dimension meets one of 6"),
        ("y = Reshape(x, s)", "x=1,12", "either part could change"),
        ("y = Squeeze(x, first)", "x=2,6", "only dimensions of 1"),
        ("y = local.F(x, s) } <domain: \"local\", opset_import: [\"\": 17]> F (a, t) => (b) { b = Reshape(a, t)",
         "x=2,6", "a function that reshapes"),
        ("y = Neg(x)", "x=6", "needs 2 dimensions"),
        ("y = Neg(x)", "y=1,6", "not an input"),
    ],
)  # fmt: skip
def test_what_cannot_follow(tmp_path, body, shape, message):
    model = build(tmp_path, f"(float[1, 6] x) => (float[] y) {{ {body} }}", w=(6, 6), s=[1, 2, 3], first=[0])
    assert message in run(model, "--shape", shape, "-o", tmp_path / "out.onnx", status=2).stderr
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("mnist_opset8", ["Input3=n,1,28,28"]),
        ("dtln_1", ["input_2=n,1,257", "input_3=n,2,128,2"]),
        ("ultraface_rfb_320", ["input=2,3,240,320"]),
        ("ultraface_rfb_320", ["input=n,3,240,320"]),
        ("light_shufflenet", ["gpu_0/data_0=2,3,224,224"]),
    ],
)
def test_batch_of_a_real_model(tmp_path, corpus, name, shapes):
    model = corpus(name, "onnx")
    assert_same_by_sample(model, apply(tmp_path, model, *shape_options(*shapes), *ALONE))


@pytest.mark.parametrize(("name", "shape"), [("bert_toy", "input_ids=2,8"), ("yunet_s_dynamic", "input=2,3,64,96")])
def test_fixing_a_real_model(tmp_path, corpus, name, shape):
    result = apply(tmp_path, corpus(name, "onnx"), "--shape", shape, "--verify")
    assert "Shape" not in ops(result)


# ---- Loops


def loop(folder, trips, condition):
    """Its body says to stop after the third round."""
    text = f"""(float[2] x) => (float[2] y, float[?, 2] rows, int64[?] counts) {{
      y, rows, counts = Loop({trips}, {condition}, x) <body = b (int64 i, bool c, float[2] v)
        => (bool go, float[2] next, float[2] row, int64 count) {{
          go = Less(i, two) next = Add(v, x) row = Neg(v) count = Identity(i) }}> }}"""
    return build(folder, text, two=2, five=5, yes=True)


@pytest.mark.parametrize(("trips", "condition"), [('""', "yes"), ("five", '""'), ('""', '""'), ("two", '""')])
def test_loop_gets_its_operands(tmp_path, trips, condition):
    model = loop(tmp_path, trips, condition)
    assert len(outputs(model, sample(model))[1]) == (2 if trips == "two" else 3)
    result = apply(tmp_path, model, "--rules", "std/loops")
    assert all(next(nodes(onnx.load(result).graph)).input)
    assert_same_outputs(model, result)


def test_loop_for_a_converter(tmp_path):
    model = loop(tmp_path, '""', '""')
    converted = onnx.load(apply(tmp_path, model, "--rules", "std/loops", "--set", "converter=true"))
    (node,) = (node for node in converted.graph.node if node.op_type == "Loop")
    assert node.domain == "custom" and all(node.input)
    # A standard loop stacks what the converter's concatenates.
    node.domain = ""
    del converted.graph.value_info[:]
    for value in converted.graph.output:
        value.type.tensor_type.ClearField("shape")
    y, *stacked = outputs(converted, sample(model))
    assert_close([y, *map(np.concatenate, stacked)], outputs(model, sample(model)))


# ---- Packs


@pytest.mark.parametrize(
    ("scale", "bias", "fires"),
    [((), (3, 1, 1), True), ((1, 3, 1, 1), (1,), True), ((3,), (3,), False), ((3, 1, 1), (3, 3, 3), False)],
)
def test_scale_shift(tmp_path, scale, bias, fires):
    text = "(float[n, 3, 3, 3] x) => (float[n, 3, 3, 3] y) { t = Mul(k, x) y = Add(t, b) }"
    model = build(tmp_path, text, k=scale, b=bias)
    result = apply(tmp_path, model, "--rules", "std/scale_shift")
    assert ops(result) == (["ScaleShift"] if fires else ["Mul", "Add"])
    meaning = """ScaleShift (x, k, b) => (y) { axes = Constant <value_ints = [1, 2]> ()
      k3 = Unsqueeze(k, axes) b3 = Unsqueeze(b, axes) t = Mul(x, k3) y = Add(t, b3) }"""
    assert_close(outputs(with_function(result, meaning), sample(model)), outputs(model, sample(model)))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float", 1e-5), ("float16", 1e-2)])
@pytest.mark.parametrize(
    ("call", "opset"),
    [
        ("LayerNormalization <axis = 1, epsilon = 0.1> (x, k, k)", 17),
        ("LayerNormalization(x, k)", 18),
        ("RMSNormalization <axis = -2> (x, k)", 23),
        ("Gelu(x)", 20),
        ('Gelu <approximate = "tanh"> (x)', 20),
        ("HardSwish(x)", 14),
        ("Swish <alpha = 1.5> (x)", 24),
        ("Mish(x)", 18),
    ],
)
def test_decompose(tmp_path, call, opset, dtype, tolerance):
    k = np.linspace(0.5, 2, 4).astype("float32" if dtype == "float" else dtype)
    model = build(tmp_path, f"({dtype}[n, 3, 4] x) => ({dtype}[n, 3, 4] y) {{ y = {call} }}", opset, 10, k=k)
    result = apply(tmp_path, model, "--rules", "std/decompose")
    assert ops(model)[0] not in ops(result)
    assert_same_outputs(model, result, tolerance)


def test_float_inputs(tmp_path):
    text = """(uint8[n, 2, 3] x) => (float[n, 3, 2] y, uint8[n, 2, 3] wrapped) {
      t = Transpose <perm = [0, 2, 1]> (x) f = Cast <to = 1> (t) y = Sqrt(f) wrapped = Add(x, x) }"""
    model = build(tmp_path, text)
    result = apply(tmp_path, model, "--rules", "std/float_inputs", "--verify")
    assert dtypes(interface(result)[0]) == ["float32"] and sizes(interface(result)[0][0]) == ["n", 2, 3]
    assert sorted(ops(result)) == ["Add", "Cast", "Sqrt", "Transpose"]
    pixels = np.arange(244, 256, dtype="uint8").reshape(2, 2, 3)
    assert_close(outputs(result, {"x": pixels.astype("float32")}), outputs(model, {"x": pixels}))


def test_a_quantized_input_stays(tmp_path):
    model = build(tmp_path, "(uint8[2] x) => (float[2] y) { y = DequantizeLinear(x, k) }", k=0.5)
    assert apply(tmp_path, model, "--rules", "std/float_inputs", status=1).read_bytes() == model.read_bytes()


@pytest.mark.parametrize(("small", "last"), [("false", "int64"), ("true", "int32")])
def test_int32(tmp_path, small, last):
    text = """(int64[n, 4] ids) => (int64[n, 4] best, int64[n, 4, 2] top, bool[n, 4] padding, int64[n, 4] product) {
      rows = Gather(table, ids) best = ArgMax <axis = 2, keepdims = 0> (rows) values, top = TopK(rows, two)
      padding = Equal(ids, zero) product = Mul(ids, factor) }"""
    model = build(tmp_path, text, table=(9, 5), two=[2], zero=0, factor=7 if small == "true" else 2**30)
    result = apply(tmp_path, model, "--rules", "std/int32", "--set", f"small={small}")
    assert [dtypes(side) for side in interface(result)] == [["int32"], ["int32", "int32", "bool", last]]
    assert ops(result).count("Cast") == (2 if small == "true" else 3)
    ids = np.arange(8).reshape(2, 4)
    assert_close(outputs(result, {"ids": ids.astype("int32")}), outputs(model, {"ids": ids}), 0)


def test_int32_on_a_real_model(tmp_path, corpus):
    result = apply(tmp_path, corpus("bert_toy", "onnx"), "--rules", "std/int32", "--verify")
    assert set(dtypes(interface(result)[0])) == {"int32"}


@pytest.mark.parametrize("settings", ["most, iou, score", "most, iou", "most", "all, iou"])
def test_nms_plugin(tmp_path, settings):
    text = f"""(float[1, 20, 4] boxes, float[1, 2, 20] scores) => (int64[?, 3] kept) {{
      kept = NonMaxSuppression <center_point_box = 1> (boxes, scores, {settings}) }}"""
    model = build(tmp_path, text, most=[15], all=[2**63 - 1], iou=[0.3], score=[0.5])
    result = apply(tmp_path, model, "--rules", "std/nms_plugin")
    assert ops(result) == ["NMS", "Cast"]
    meaning = """NMS <max_output_boxes_per_class, iou_threshold, score_threshold, center_point_box> (b, s) => (y) {
      most = Constant <value_int: int = @max_output_boxes_per_class> ()
      iou = Constant <value_float: float = @iou_threshold> ()
      score = Constant <value_float: float = @score_threshold> ()
      kept = NonMaxSuppression <center_point_box: int = @center_point_box> (b, s, most, iou, score)
      y = Cast <to = 6> (kept) }"""
    feeds = sample(model)
    feeds["boxes"] = abs(feeds["boxes"])
    assert_close(outputs(with_function(result, meaning), feeds), outputs(model, feeds), 0)


@pytest.mark.parametrize(
    ("arguments", "size", "left"),
    [
        (["--shape", "x=2,1"], 1, ["Squeeze"]),
        (["--shape", "x=2,3", "--set", "squeeze=always"], 3, ["Identity"]),
        (["--set", "squeeze=always"], 1, ["Squeeze"]),
        (["--set", "squeeze=never"], 3, ["Identity"]),
        ([], 1, ["Shape", "Gather", "Equal", "If", "Squeeze", "Identity"]),
    ],
)
def test_squeeze_if(tmp_path, arguments, size, left):
    text = """(float[2, t] x) => (float[?] y) {
      s = Shape(x) d = Gather(s, last) c = Equal(d, one)
      v = If(c) <then_branch = a () => (float[2] p) { p = Squeeze(x, last) },
                 else_branch = b () => (float[2, t] q) { q = Identity(x) }>
      e = Softmax(v) y = Reshape(e, last) }"""
    model = build(tmp_path, text, last=[-1], one=[1])
    result = apply(tmp_path, model, "--rules", "std/squeeze_if", *arguments)
    assert ops(result) == [*left, "Softmax", "Reshape"]
    assert_same_outputs(model, result, sizes=[size])


@pytest.mark.parametrize(
    ("settings", "prepare"),
    [
        ([], lambda v: v[..., ::-1] / 255),
        (["swap=false", "divisor=1", "mean=127.5", "std=127.5"], lambda v: v / 127.5 - 1),
        (
            ["image=image", "mean=0.485,0.456,0.406", "std=0.229,0.224,0.225"],
            lambda v: (v[..., ::-1] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225],
        ),
    ],
)
def test_preprocess(tmp_path, settings, prepare):
    options = [word for setting in settings for word in ("--set", setting)]
    result = apply(tmp_path, CLASSIFIER, "--rules", "std/preprocess", "--rules", "std/optimize", *options)
    pixels = np.random.default_rng(0).integers(0, 256, (1, 8, 8, 3), "uint8")
    image = prepare(pixels.astype("float64")).transpose(0, 3, 1, 2).astype("float32")
    assert_close(outputs(result, {"image": pixels}), outputs(CLASSIFIER, {"image": image}))


def test_preprocess_takes_only_the_named_input(tmp_path):
    model = build(tmp_path, "(float[n, 1, h, w] a, float[n, 1, h, w] b) => (float[n, 1, h, w] y) { y = Sub(a, b) }")
    inputs = interface(apply(tmp_path, model, "--rules", "std/preprocess", "--set", "image=b"))[0]
    assert (dtypes(inputs), sizes(inputs[1])) == (["float32", "uint8"], ["n", "h", "w", 1])


@pytest.mark.parametrize(("setting", "status"), [("mean=1,2", 1), ("image=imgae", 2), ("image=conv", 1)])
def test_preprocess_says_what_does_not_fit(setting, status):
    assert run(CLASSIFIER, "-n", "--rules", "std/preprocess", "--set", setting, status=status).stderr


# ---- Verifying

RULES = {
    "onnx": (CLASSIFIER, "HardSwish(x)", "Mul(x, HardSigmoid(x, alpha=1 / 6))", "Mul(x, HardSigmoid(x))", "features"),
    "tflite": (EXAMPLE, "SQUARE(x)", "MUL(x, x)", "ADD(x, x)", "squared"),
}


@pytest.mark.parametrize("dialect", RULES)
def test_verify(tmp_path, dialect):
    model, pattern, right, wrong, value = RULES[dialect]
    output = tmp_path / model.name
    result = run(model, "-o", output, "--verify", "-e", f"rule mistake: {pattern} => {wrong}", status=1)
    assert f'the first value that differs is "{value}", made by the rule `mistake`' in result.stdout
    assert "nothing was written" in result.stderr and not any(tmp_path.iterdir())
    assert "same: 1 output" in run(model, "-o", output, "--verify", "-e", f"{pattern} => {right}").stdout
    assert output.exists()


@pytest.mark.parametrize(
    ("rule", "status"),
    [("Dropout(x) => x", 0), ("Abs(x) => x", 0), ("MatMul(x, w: const) => Gemm(x, w * 2)", 1)],
    ids=["right", "idle", "wrong"],
)
def test_verify_with_external_data(tmp_path, rule, status):
    model, folder = tmp_path / "model.onnx", tmp_path / "out"
    onnx.save(onnx.load(CLASSIFIER), model, save_as_external_data=True, location="weights.bin", size_threshold=100)
    folder.mkdir()
    run(model, "-o", folder / "model.onnx", "--verify", "-e", rule, status=status)
    assert len(list(folder.iterdir())) == (0 if status else 2)
    if status == 0:
        assert_same_outputs(CLASSIFIER, folder / "model.onnx")


@pytest.mark.parametrize(("dialect", "wrong"), [("onnx", "Relu(x) => Abs(x)"), ("tflite", "RELU(x) => ABS(x)")])
def test_a_wrong_rule_passes_its_test_until_that_is_run(tmp_path, dialect, wrong):
    rules = tmp_path / "rules.rw"
    rules.write_text(f'dialect {dialect}\nrule wrong: {wrong}\ntest "it fires"(x: f32[8]): {wrong}\n')
    run("test", rules)
    report = run("test", rules, "--verify", status=1).stdout
    assert 'FAILED "it fires"' in report and "on the real runtime:" in report
