"""Each op's definition and its attributes' texts, against MXNet."""

import json

import pytest

from tests.command import ROOT, run
from tests.mxnet.judge import ask, assert_same, build, info, nodes, params_of, rewritten, written

SHAPES = {"x": (2, 4, 6, 8), "y": (2, 1, 6, 8), "data": (5, 2, 3)}
UNARY = "negative abs sign square exp sin cos erf floor ceil round relu sigmoid tanh softsign hard_sigmoid smooth_l1"
BROADCAST = "add sub mul div maximum minimum equal not_equal greater greater_equal lesser lesser_equal"
CASES = {
    "elementwise": [
        *(f"S.{op}(x)" for op in [*UNARY.split(), "zeros_like", "ones_like", "identity", "BlockGrad", "make_loss"]),
        *(f"S.{op}(x + 1)" for op in ("sqrt", "rsqrt", "log", "reciprocal")),
        *(f"S.broadcast_{op}(y, x)" for op in BROADCAST.split()),
        "x + x, x - x, x * x, x / x, (x + 1) ** x, S.maximum(x, x), S.minimum(x, x)",
        "S.add_n(x, x, x), S.where(x, x, x)",
        "x + 2, x - 1e-5, 3 - x, x * 0.1, x / 3, 2 / x, x ** 2, S.maximum(x, 0), S.minimum(x, 0), x == 1, x > 0, x < 0",
        "S.clip(x, -0.1, 0.2), S.cast(x, 'int32'), S.amp_cast(x, 'float16'), S.MakeLoss(x), S.Dropout(x, p=0.1)",
        "S.Activation(x, 'softrelu'), S.LeakyReLU(x, slope=0.1), S.LeakyReLU(x, act_type='prelu')",
        "S.cast(x * 9, 'int64') + 16777217",
    ],
    "layers": [
        "S.Convolution(x, kernel=(3, 2), num_filter=6, stride=(2, 1), dilate=(1, 2), pad=(1, 0), num_group=2)",
        "S.Convolution(data, kernel=2, num_filter=3, no_bias=True, layout='NCW', workspace=256, cudnn_tune='off')",
        "S.Deconvolution(x, kernel=(3, 2), num_filter=6, stride=(2, 2), pad=(1, 0), num_group=2)",
        "S.Deconvolution(x, kernel=(3, 3), num_filter=2, stride=(2, 2), no_bias=False)",
        "S.FullyConnected(x, num_hidden=3), S.FullyConnected(x, num_hidden=3, flatten=False, no_bias=True)",
        "S.Pooling(x, kernel=(3, 3), stride=(2, 2)), S.Pooling(x, global_pool=True, pool_type='avg')",
        "S.Pooling(x, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pooling_convention='full')",
        "S.Pooling(x, kernel=(3, 3), pad=(1, 1), pool_type='avg', count_include_pad=False)",
        "S.Pooling(data, kernel=2, stride=2), S.Pooling(x, kernel=(2, 2), layout='NHWC')",
        "S.BatchNorm(x, axis=3, eps=1e-5, momentum=0.99), S.BatchNorm_v1(x), S.InstanceNorm(x), S.LayerNorm(x)",
        "*S.LayerNorm(x, axis=1, output_mean_var=True), S.GroupNorm(x, num_groups=2)",
        "S.L2Normalization(x, mode='channel'), S.LRN(x, nsize=3), S.softmax(x, axis=1), S.log_softmax(x)",
        "S.SoftmaxActivation(x, mode='channel'), S.SoftmaxOutput(x), S.LinearRegressionOutput(x)",
        "S.dot(S.flatten(x), S.flatten(x), transpose_a=True)",
        "S.batch_dot(data, data, transpose_b=True), S.Embedding(data * 20, input_dim=7, output_dim=3)",
        "*S.RNN(data, state_size=4, num_layers=2, mode='lstm', bidirectional=True, state_outputs=True)",
        "S.RNN(data, state_size=4, num_layers=1, mode='gru')",
        "S.SequenceMask(data), S.SequenceReverse(data), S.SequenceLast(data, axis=1)",
        "S.sum(x), S.mean(x, axis=(2, 3), keepdims=True), S.max(x, axis=1, exclude=True), S.min(x, axis=-1)",
        "S.prod(x, axis=0), S.norm(x, axis=1), S.argmax(x, axis=-1), S.argmin(x, axis=1, keepdims=True)",
    ],
    "tensors": [
        *(f"S.reshape(x, {s})" for s in [(0, -1), (-3, -2), (0, -4, -1, 2, 0, 0), (-1, 0, 8), (4, -1, 2), (-2, 1)]),
        "S.reshape(x, (-1, 0), reverse=True), S.reshape_like(x, S.flatten(x)), S.expand_dims(x, -1)",
        "S.squeeze(y), S.squeeze(y, 1), S.transpose(x), S.transpose(x, (0, 2, 3, 1)), S.swapaxes(x, 1, 3)",
        "S.flip(x, 1)",
        "S.depth_to_space(x, 2), S.space_to_depth(x, 2), S.tile(x, (2, 3)), S.repeat(x, 2), S.repeat(x, 2, axis=1)",
        "S.broadcast_to(y, (0, 3, 0, 0)), S.broadcast_axis(y, 1, 3), S.broadcast_like(y, x), S.shape_array(x)",
        "S.pad(x, 'edge', (0, 0, 0, 0, 1, 2, 3, 4)), S.concat(x, y), S.concat(x, x, dim=3), S.stack(x, x, axis=-1)",
        "*S.split(x, 2), *S.split(x, 2, axis=0, squeeze_axis=True), S.split(x, 1)",
        "S.slice(x, (None, 1), (1, None)), S.slice(x, (0, None, 5), (2, None, 0), (None, 3, -2))",
        "S.slice_axis(x, 2, 1, None), S.slice_axis(x, -1, -3, -1), S.slice_like(x, y), S.slice_like(x, y, axes=(0, 2))",
        "S.take(x, data, axis=1), S.one_hot(data, 3), S.zeros((2, 3)), S.ones(4, 'int32'), S.full((1, 2), 0.5)",
    ],
    "vision": [
        "S.UpSampling(x, scale=2, sample_type='nearest'), S.UpSampling(x, y, scale=2, sample_type='nearest')",
        "S.Crop(x, h_w=(3, 4), offset=(1, 1)), S.Crop(x, y), S.contrib.BilinearResize2D(x, height=3, width=9)",
        "S.contrib.AdaptiveAvgPooling2D(x), S.contrib.AdaptiveAvgPooling2D(x, output_size=(2, 3))",
        "S.ROIPooling(x, S.zeros((3, 5)), (2, 2), 0.5), S.contrib.ROIAlign(x, S.zeros((3, 5)), (2, 2), 0.5)",
        "S.contrib.MultiBoxPrior(x, sizes=(0.2, 0.272), ratios=(1, 2, 1 / 3), steps=(0.1, 0.1), clip=True)",
        "S.contrib.box_nms(x, topk=3)",
    ],
}
REMAKE = """rule remake [once] {
  match { *ys = $f(x, *xs, **attrs) }
  replace { *ys = $f(mxnet._copy(x), *xs, **attrs) }
}"""
each_group = pytest.mark.parametrize("group", CASES)


def model_of(folder, group):
    shapes = {name: shape for name, shape in SHAPES.items() if name != "data" or group in ("layers", "tensors")}
    shapes = {name: shape for name, shape in shapes.items() if name != "y" or group != "layers"}
    variables = "".join(f"{name} = S.var('{name}', shape={shape})\n" for name, shape in shapes.items())
    return build(folder, variables + f"[{', '.join(CASES[group])}]", shapes), shapes


@each_group
def test_types(group, tmp_path):
    model, shapes = model_of(tmp_path, group)
    found = ask("run(model, params, shapes)", model=model, params=params_of(model), shapes=shapes)
    expected = [(list(result.shape), f"{result.dtype.kind}{result.itemsize * 8}") for _, result in found]
    outputs = info(model)["outputs"]
    assert [(o["name"], o["shape"], o["dtype"]) for o in outputs] == [
        (output["name"], *type) for output, type in zip(outputs, expected, strict=True)
    ]


@each_group
@pytest.mark.parametrize("is_bare", [False, True], ids=["with weights", "without shapes or weights"])
def test_each_op_is_made_again(group, is_bare, tmp_path):
    model, shapes = model_of(tmp_path, group)
    if is_bare:
        params_of(model).unlink()
        model.write_text(model.read_text().replace("__shape__", "__unknown__"))
    output = rewritten(model, "-e", REMAKE)
    graph = json.loads(output.read_text())["nodes"]
    made = [node for node in graph if node["inputs"] and node["op"] != "_copy"]
    assert [node["name"] for node in made if graph[node["inputs"][0][0]]["op"] != "_copy"] == []
    assert_same(model, output, shapes)


def test_shapes_that_the_cpu_does_not_compute(tmp_path):
    code = """
        x, window = S.var("x", shape=(2, 4, 6, 8)), {"kernel": (3, 3), "num_filter": 2, "stride": (2, 2)}
        spread = S.Deconvolution(x, adj=(1, 0), **window), S.Deconvolution(x, target_shape=(12, 16), **window)
        rows, same = S.reshape(x, (0, 0, -1)), {"pooling_convention": "same", "pad": (0, 0, 0)}  # MXNet reads three
        *spread, *(S.Pooling(rows, kernel=k, stride=s, **same) for k, s in [(2, 5), (7, 1), (9, 4)])
    """
    model = build(tmp_path, code, {"x": SHAPES["x"]})
    expected = ask("S.load(model).infer_shape()[1]", model=model)
    assert [tuple(output["shape"]) for output in info(model)["outputs"]] == expected


def test_every_op_can_be_named(tmp_path):
    names = ask("[name for name in mx.operator.get_all_registered_operators() if 'backward' not in name]")
    table = (ROOT / "adapters/mxnet/op_table.h").read_text()
    known = {name for line in table.splitlines() for name in line.split("|")[0].split()}
    assert [
        name for name in names if name not in known and not any(p in name for p in ("Custom", "Cached", "_sg_"))
    ] == [name for name in names if name in ("_Native", "_NDArray")]
    rules = "".join(f'forbid "{name}": mxnet.{name}(*_)\n' for name in names if name in known)
    (tmp_path / "all.rw").write_text(f"dialect mxnet\n{rules}")
    assert f"{rules.count('forbid')} rules" in run("check", tmp_path / "all.rw").stdout


def test_ops_without_attributes_or_operands_are_read(tmp_path):
    table = (ROOT / "adapters/mxnet/op_table.h").read_text().splitlines()
    ops = [line.split("|")[0].split()[0] for line in table if line.count("|") == 4 and not line.startswith("//")]
    ops = [op for op in ops if op not in ("_foreach", "_while_loop", "_cond")]
    listed = [(op, f"{op}_{count}", [0] * count, {}) for op in ops for count in (0, 1, 3)]
    model = written(tmp_path, [("null", "x", [], {"__shape__": "(2, 3, 4, 4)"}), *listed])
    assert run("print", model).stdout.count("\n") > len(listed)


def test_aliases_are_one_op_and_keep_their_spelling(tmp_path):
    listed = [("null", "x", [], {}), ("_Plus", "a", [0, 0], {}), ("_plus", "b", [1, 0], {}), ("flatten", "c", [2], {})]
    model = written(tmp_path, listed)
    for pattern in "mxnet.elemwise_add(_, _)", "mxnet._add(_, _)":
        assert run("find", "--count", pattern, model).stdout == "2\n"
    output = rewritten(model, "-e", "rule r [once]: Flatten(x) => mxnet.flatten(mxnet._sub(mxnet._add(x, x), x))")
    assert [node["op"] for node in nodes(output).values()] == [
        "null",
        "_Plus",
        "_plus",
        "_Plus",
        "elemwise_sub",
        "flatten",
    ]
    assert_same(model, output)


@pytest.mark.parametrize(
    ("op", "attributes", "pattern"),
    [
        *(("Pooling", {"kernel": text}, "kernel=[3, 3]") for text in ["(3,3)", "[3, 3]", "(3L, 3L)", "( 3, 3, )"]),
        ("Pooling", {"kernel": "3", "stride": "()", "layout": "NCW", "cudnn_off": "1"}, "kernel=[3], stride=[1]"),
        *(("Pooling", {"global_pool": text}, "global_pool=true") for text in ["True", "true", "TRUE", "1", True]),
        ("Dropout", {"p": "1e-01", "__lr_mult__": "2", "ctx_group": "a", "mode": "training"}, "p=0.1"),
        ("slice", {"begin": "(None, 1)", "end": [None, 2]}, "begin=[none, 1], end=[none, 2]"),
        ("Cast", {"dtype": "float16"}, "dtype=f16"),
    ],
)
def test_attributes_are_typed(op, attributes, pattern, tmp_path):
    model = written(tmp_path, [("null", "x", [], {}), (op, "a", [0], attributes)])
    assert "e1    1" in run(model, "-n", "-e", f"mxnet.{op}(x, {pattern}) => mxnet.argsort(x)").stdout


def test_a_hint_stays_one_on_a_new_node(tmp_path):
    model = build(tmp_path, "S.BatchNorm(S.relu(x), momentum=0.99, name='bn')")
    first = ["-e", "BatchNorm(mxnet.relu(x), *ws, **attrs) => BatchNorm(x, *ws, **attrs)"]
    assert nodes(rewritten(model, *first))["bn"]["attrs"] == {"momentum": "0.99"}
    assert info(rewritten(model, *first, "-e", "BatchNorm(x, *_) => mxnet.sin(x)"))["ops"] == {"sin": 1}


def test_an_alias_needs_its_op(tmp_path):
    (tmp_path / "alias.rw").write_text('dialect mxnet\nop Join() [alias="Contac"]')
    assert "no op of this name is defined" in run("check", tmp_path / "alias.rw", status=2).stderr


def test_a_requirement_refuses_a_rewrite(tmp_path):
    model = build(tmp_path, "x * 2")
    assert (
        "must have one shape" in run(model, "-n", "-e", "mxnet._mul_scalar(x, **_) => mxnet.elemwise_mul(x, 2)").stdout
    )
    assert_same(model, rewritten(model, "-e", "mxnet._mul_scalar(x, scalar=k) => mxnet.broadcast_mul(x, k)"))
