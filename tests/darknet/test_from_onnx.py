"""`std/to_darknet`: OpenCV must give ONNX Runtime's outputs."""

import numpy as np
import onnx
import pytest

from tests.command import ROOT, run
from tests.darknet.opencv import assert_close, build, kinds, outputs, sections
from tests.onnx import runtime


class Net:
    """Builds graphs of the shape that PyTorch exports."""

    def __init__(self, shape=("n", 3, 16, 16), opset=17):
        self.shape, self.opset, self.nodes, self.constants = shape, opset, [], []
        self.random = np.random.default_rng(0)

    def op(self, kind, *operands, results=1, **attributes):
        names = [f"/{kind}_{len(self.nodes)}_output_{i}" for i in range(results)]
        operands = [x if isinstance(x, str) else self.constant(x) for x in operands]
        self.nodes.append(onnx.helper.make_node(kind, operands, names, **attributes))
        return names[0] if results == 1 else names

    def constant(self, value):
        array = np.asarray(value)
        name = f"c{len(self.constants)}"
        self.constants.append(onnx.numpy_helper.from_array(array.astype("f4") if array.dtype == "f8" else array, name))
        return name

    def weights(self, *shape):
        return self.random.normal(0, np.prod(shape[1:]) ** -0.5, shape)

    def norm(self, x, channels):
        scale, variance = self.random.uniform(0.5, 1.5, (2, channels))
        # A tiny variance shows whose epsilon was used.
        scale[0], variance[0] = 0.03, 1e-7
        bias, mean = self.random.normal(0, 0.3, (2, channels))
        return self.op("BatchNormalization", x, scale, bias, mean, variance, epsilon=1e-3)

    def conv(self, x, inputs, filters, size=3, stride=1, group=1):
        w = self.weights(filters, inputs // group, size, size)
        return self.norm(self.op("Conv", x, w, strides=[stride] * 2, pads=[size // 2] * 4, group=group), filters)

    def dense(self, x, inputs, count):
        return self.op("Gemm", x, self.weights(count, inputs), self.weights(count), transB=1)

    def save(self, folder, *results):
        def typed(name, shape=None):
            return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

        graph = onnx.helper.make_graph(
            self.nodes, "net", [typed("x", self.shape)], [typed(name) for name in results], self.constants
        )
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", self.opset)], ir_version=8)
        onnx.save(onnx.shape_inference.infer_shapes(model), folder / "net.onnx")
        return folder / "net.onnx"


def converted(model, *rules):
    path = model.with_suffix(".cfg")
    run(*(rules or ["--rules", "std/to_darknet"]), model, "-o", path)
    feeds = runtime.sample(model, size=1)
    image = feeds["x"] if feeds["x"].ndim == 4 else feeds["x"][..., None, None]
    assert_close(outputs(path, image), runtime.outputs(model, feeds))
    return path


def residual_trunk(net):
    x = net.op("Relu", net.conv("x", 3, 8, 7, 2))
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for inputs, filters, stride in (8, 8, 1), (8, 16, 2), (16, 16, 1):
        y = net.conv(net.op("Relu", net.conv(x, inputs, filters, 3, stride)), filters, filters)
        x = net.op("Relu", net.op("Add", y, x if stride == 1 else net.conv(x, inputs, filters, 1, stride)))
    return x


@pytest.mark.parametrize("opset", [9, 13, 21])
def test_resnet(opset, tmp_path):
    net = Net(("n", 3, 32, 24), opset)
    x = net.op("Flatten", net.op("GlobalAveragePool", residual_trunk(net)))
    path = converted(net.save(tmp_path, net.op("Softmax", net.dense(x, 16, 10), axis=1)))
    block = ["convolutional", "convolutional", "shortcut"]
    strided = [*block[:2], "route", "maxpool", *block[1:]]
    assert kinds(path) == ["convolutional", "maxpool", *block, *strided, *block, "avgpool", "connected", "softmax"]


def yolo(folder, opset=17):
    net = Net(opset=opset)

    def leaky(x):
        return net.op("LeakyRelu", x, alpha=0.1)

    stem = net.conv("x", 3, 8)
    stem = net.op("Mul", stem, net.op("Sigmoid", stem))
    left, right = net.op("Split", stem, np.array([4, 4]), axis=1, results=2)
    inner = net.conv(right, 4, 4, group=4)
    inner = net.op("Mul", inner, net.op("Tanh", net.op("Softplus", inner)))
    x = net.op("Concat", left, right, net.op("Add", right, inner), axis=1)
    x = leaky(net.conv(net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]), 12, 8))
    pools = [net.op("MaxPool", x, kernel_shape=[size] * 2, pads=[size // 2] * 4) for size in (3, 5)]
    deep = leaky(net.conv(net.op("Concat", x, *pools, axis=1), 24, 8, 1))
    coarse = net.op("Conv", deep, net.weights(18, 8, 1, 1), net.weights(18))
    scales = net.op("Constant", value=onnx.numpy_helper.from_array(np.float32([1, 1, 2, 2])))
    x = net.op("Resize", deep, "", scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    x = leaky(net.conv(net.op("Concat", x, net.op("Identity", stem), axis=1), 16, 8))
    return net.save(folder, net.op("Conv", x, net.weights(18, 8, 1, 1), net.weights(18)), coarse)


def test_yolo(tmp_path):
    path = converted(yolo(tmp_path))
    assert ("upsample", {"stride": "2"}) in sections(path)
    assert kinds(path).count("convolutional") == 7
    assert run("verify", path.with_suffix(".onnx"), path).stdout == "same: 2 outputs in 3 runs, at 3 sizes\n"
    result = run("--rules", "std/to_darknet", path.with_suffix(".onnx"), "-o", path, "--verify")
    assert "same: 2 outputs" in result.stdout and "AlexeyAB" in result.stderr


def vgg(net):
    x = net.op("MaxPool", net.op("Relu", net.conv("x", 3, 4)), kernel_shape=[2, 2], strides=[2, 2])
    batch = net.op("Unsqueeze", net.op("Gather", net.op("Shape", x), 0), [0])
    x = net.op("Reshape", x, net.op("Concat", batch, [-1], axis=0))
    x = net.op("Dropout", net.op("Relu", net.norm(net.dense(x, 256, 12), 12)))
    return [net.op("Add", net.op("MatMul", x, net.weights(12, 5)), net.weights(5))]


def squeezenet(net):
    x = net.op("MaxPool", net.op("Relu", net.conv("x", 3, 4)), kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)
    x = net.op("Concat", *(net.op("Relu", net.conv(x, 4, 3, size)) for size in (1, 3)), axis=1)
    return [net.op("ReduceMean", x, axes=[2, 3], keepdims=0)]


def densenet(net):
    x = net.op("Concat", "x", net.conv("x", 3, 4), axis=1)
    x = net.conv(net.op("Relu", net.norm(x, 7)), 7, 4, 1)
    return [net.op("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2])]


def excitation(net):
    x = net.op("Relu", net.conv("x", 3, 4))
    gate = net.op("Sigmoid", net.conv(net.op("GlobalAveragePool", x), 4, 4, 1))
    return [net.op("Mul", x, gate), net.op("Mul", x, net.op("Tanh", net.conv(x, 4, 4)))]


def odd_kernels(net):
    x = net.op("Conv", "x", net.weights(4, 3, 1, 7), pads=[0, 3, 0, 3])
    x = net.op("Conv", x, net.weights(4, 2, 3, 3), dilations=[2, 2], pads=[2] * 4, group=2)
    return [net.op("Conv", x, net.weights(4, 4, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER")]


def shared_values(net):
    x = net.conv("x", 3, 3)
    y = net.op("Add", net.op("Relu", x), x)
    return [net.op("Add", "x", y), x, net.op("Relu", y), net.op("Identity", x), net.op("Identity", "x")]


def flattened_residuals(net):
    return [net.dense(net.op("Relu", net.dense(net.op("Flatten", residual_trunk(net)), 64, 8)), 8, 3)]


def two_dense_heads(net):
    x = net.op("Flatten", net.conv("x", 3, 2))
    return [net.dense(x, 512, 3), net.op("Softmax", net.dense(x, 512, 4))]


@pytest.mark.parametrize(
    "make", [vgg, squeezenet, densenet, excitation, odd_kernels, shared_values, flattened_residuals, two_dense_heads]
)
def test_other_networks(make, tmp_path):
    net = Net()
    path = converted(net.save(tmp_path, *make(net)))
    assert run("verify", path.with_suffix(".onnx"), path).stdout.startswith("same")


def test_vectors(tmp_path):
    net = Net(("n", 6))
    x = net.op("Relu", net.dense("x", 6, 6))
    assert kinds(converted(net.save(tmp_path, net.op("Add", net.dense(x, 6, 6), x))))[-1] == "shortcut"


def test_the_founding_rules(tmp_path):
    (tmp_path / "rules.rw").write_text("""dialect onnx
rule route: Concat(*xs, axis=1) => darknet.route(*xs)
rule residual: Add(a, b) => darknet.shortcut(a, b, activation="linear") where a.shape == b.shape
""")
    net = Net()
    model = net.save(tmp_path, net.op("Concat", "x", net.op("Add", "x", "x"), axis=1))
    assert kinds(converted(model, "--rules", tmp_path / "rules.rw")) == ["maxpool", "shortcut", "route"]
    converted(yolo(tmp_path), "--rules", tmp_path / "rules.rw", "--rules", "std/to_darknet")


def test_rules_can_go_the_other_way(tmp_path):
    path = build(tmp_path, "[convolutional] filters=2 size=3 activation=relu [avgpool]")
    rules = [
        'darknet.convolutional(x, w, b, activation="relu") => onnx.Relu(onnx.Conv(x, w, b))',
        "darknet.avgpool(x) => onnx.ReduceMean(x, [2, 3])",
    ]
    run(path, "-e", rules[0], "-e", rules[1], "-o", tmp_path / "net.onnx")
    feeds = runtime.sample(tmp_path / "net.onnx")
    assert_close(runtime.outputs(tmp_path / "net.onnx", feeds), outputs(path, feeds["input"]))


def test_what_has_no_form_is_listed(tmp_path):
    net = Net()
    x = net.op("Erf", net.op("LeakyRelu", net.conv("x", 3, 4)))
    model = net.save(tmp_path, net.op("Resize", x, "", [1.0, 1, 2, 2], mode="linear"))
    message = run("--rules", "std/to_darknet", model, "-o", tmp_path / "net.cfg", status=2).stderr
    assert [line.split()[0] for line in message.splitlines()[1:]] == ["LeakyRelu", "Erf", "Resize"]
    assert [path.name for path in tmp_path.iterdir()] == ["net.onnx"]


def test_a_dynamic_size_needs_a_shape(tmp_path):
    net = Net(("n", 3, "h", "w"))
    model = net.save(tmp_path, net.conv("x", 3, 4))
    arguments = "--rules", "std/to_darknet", model, "-o", tmp_path / "net.cfg"
    assert "--shape" in run(*arguments, status=2).stderr
    assert "same" in run(*arguments, "--shape", "x=1,3,8,6", "--verify").stdout


@pytest.mark.parametrize("file", ["darknet/optimize", "onnx/to_darknet/channels"])
def test_rule_tests_reach_opencv(file):
    assert not run("test", ROOT / f"rules/{file}.rw", "--verify").stdout.startswith("0 ")
