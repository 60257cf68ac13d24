"""The standard packs that change an interface, weights or custom ops, judged by LiteRT."""

import subprocess
import sys
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from tests.command import ROOT, run
from tests.tflite import litert, models
from tests.tflite.models import filled, options

COOKBOOK = ROOT / "examples/cookbook"
INTERFACES = {"integer_io": np.int8, "int8_io": np.int8, "uint8_io": np.uint8, "float_io": np.float32}
RANDOM = np.random.default_rng(0)


def apply(pack, before, *settings, folder=None, status=0):
    after = (folder or before.parent) / f"{before.stem}.{pack}.tflite"
    run("--rules", f"std/{pack}", before, "-o", after, *(f"--set={setting}" for setting in settings), status=status)
    return after


def real(values, detail):
    scale, zero_point = detail["quantization"]
    return (values.astype(np.float32) - zero_point) * np.float32(scale) if scale else values


def stored(values, detail):
    scale, zero_point = detail["quantization"]
    if not scale:
        return values.astype(detail["dtype"])
    limits = np.iinfo(detail["dtype"])
    return np.clip(np.round(values / scale) + zero_point, limits.min, limits.max).astype(detail["dtype"])


def real_outputs(path, inputs):
    """Takes and gives real values, whatever the types of the interface."""
    model = litert.interpreter(path)
    feeds = [stored(values, detail) for values, detail in zip(inputs, model.get_input_details(), strict=True)]
    results = litert.outputs(path, feeds, steps=1)
    return [real(values, detail) for values, detail in zip(results, model.get_output_details(), strict=True)]


def assert_same_real_outputs(before, after, tolerance=1e-6):
    """On inputs that both models can hold."""
    pairs = zip(*(litert.interpreter(path).get_input_details() for path in (before, after)), strict=True)
    details = [old if old["quantization"][0] else new for old, new in pairs]
    inputs = [real(litert.sample(detail, np.random.default_rng(0)), detail) for detail in details]
    for expected, actual in zip(real_outputs(before, inputs), real_outputs(after, inputs), strict=True):
        np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=1e-6)


def types(path):
    model = litert.interpreter(path)
    return [detail["dtype"] for detail in model.get_input_details() + model.get_output_details()]


def labels(path):
    """All that callers know the model's inputs and outputs by, and the files that come with it."""
    inputs, outputs, signatures = models.interface(path)
    entries = {key: [(alias, tensor[0]) for alias, tensor in listed] for key, listed in signatures.items()}
    return (
        [tensor[0] for tensor in inputs + outputs],
        entries,
        models.metadata(path).get("TFLITE_METADATA"),
        files(path),
    )


def files(path):
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def int8(builder, op, inputs, scale, zero_point=0, builtin=None, **fields):
    return builder.op(op, inputs, builtin, dtype="int8", scale=scale, zero_point=zero_point, **fields)


def floats(builder, *shape):
    return builder.constant(RANDOM.uniform(-1, 1, shape))


def test_the_cookbook_models_are_current_and_run(tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/make_cookbook_models.py", tmp_path], check=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(path.name for path in COOKBOOK.iterdir())
    for path in COOKBOOK.iterdir():
        assert path.read_bytes() == (tmp_path / path.name).read_bytes()
        litert.outputs(path, delegates=True)


# ---- The types of the interface


@pytest.mark.parametrize("pack", INTERFACES)
@pytest.mark.parametrize("name", ["toycar_int8_float_io", "resnet8_int8", "okay_nabu_int8", "mobilenet_v1_025_uint8"])
def test_interface_of_a_real_model(name, pack, corpus, tmp_path):
    before = corpus(name)
    after = apply(pack, before, folder=tmp_path)
    stays = pack == "integer_io" and np.float32 not in types(before)
    assert types(after) == (types(before) if stays else [INTERFACES[pack]] * 2)
    assert labels(after) == labels(before)
    assert_same_real_outputs(before, after)
    assert apply(pack, after).read_bytes() == after.read_bytes()


@pytest.mark.parametrize(("pack", "dtype"), [("int8_io", np.int8), ("float_io", np.float32)])
def test_a_detector_keeps_its_float_outputs_and_its_metadata(pack, dtype, corpus, tmp_path):
    before = corpus("ssd_mobilenet_v1_uint8")
    after = apply(pack, before, folder=tmp_path)
    assert types(after) == [dtype, *[np.float32] * 4]
    assert labels(after) == labels(before)
    assert_same_real_outputs(before, after)


def test_conversions_do_not_pile_up(tmp_path):
    path = start = apply("integer_io", COOKBOOK / "quantized.tflite", folder=tmp_path)
    for pack, extra in [("uint8_io", 2), ("float_io", 2), ("uint8_io", 2), ("int8_io", 0)]:
        path = apply(pack, path)
        assert len(models.ops(path)) == 1 + extra
    assert models.interface(path) == models.interface(start)
    litert.assert_same_outputs(start, path)


def test_what_has_no_other_type_is_reported(corpus, tmp_path):
    assert types(apply("integer_io", corpus("yamnet_int8"), folder=tmp_path, status=1)) == [np.float32, np.int8]
    assert types(apply("float_io", corpus("keyword_svdf_int16"), folder=tmp_path, status=1)) == [np.float32, np.int32]
    for before in corpus("resnet8_float"), corpus("seanet_conv_int16"):
        assert apply("uint8_io", before, folder=tmp_path, status=1).read_bytes() == before.read_bytes()


@pytest.mark.parametrize(
    ("grids", "requantized", "tolerance"),
    [([(0.1, 3), (0.1, 3)], 0, 1e-6), ([(0.05, 0), (0.1, 0)], 1, 1e-6), ([(0.1, -128), (0.1, 127)], 2, 0.11)],
)
def test_an_input_that_is_quantized_twice(grids, requantized, tolerance, tmp_path):
    builder = models.Builder()
    x = builder.input([64])
    for grid in grids:
        builder.output(builder.op("DEQUANTIZE", [int8(builder, "ABS", [int8(builder, "QUANTIZE", [x], *grid)], 0.1)]))
    before = builder.signature().save(tmp_path)
    after = apply("integer_io", before)
    assert types(after) == [np.int8] * 3
    assert models.ops(after).count("QUANTIZE") == requantized
    assert labels(after) == labels(before)
    assert_same_real_outputs(before, after, tolerance)


def test_an_input_that_is_also_an_output_stays(tmp_path):
    builder = models.Builder()
    x = builder.input([4])
    before = builder.output(x, int8(builder, "QUANTIZE", [x], 0.1)).save(tmp_path)
    assert apply("integer_io", before, status=1).read_bytes() == before.read_bytes()


@pytest.mark.parametrize("pack", INTERFACES)
def test_an_output_that_the_model_also_reads(pack, tmp_path):
    builder = models.Builder()
    y = int8(builder, "ABS", [builder.input([64], dtype="int8", scale=0.1)], 0.1)
    before = builder.output(y, builder.op("DEQUANTIZE", [y]), int8(builder, "RELU6", [y], 0.05)).signature()
    before = before.save(tmp_path)
    after = apply(pack, before)
    assert types(after) == [INTERFACES[pack]] * 4
    assert labels(after) == labels(before)
    assert_same_real_outputs(before, after)


def test_a_signature_keeps_its_names_for_a_tensor_in_several_places(tmp_path):
    builder = models.Builder()
    x = builder.input([4], dtype="int8", scale=0.1)
    y = int8(builder, "ABS", [x], 0.1)
    before = builder.output(x, y, y).signature().save(tmp_path)
    after = apply("float_io", before)
    assert litert.interpreter(after).get_signature_list() == litert.interpreter(before).get_signature_list()
    assert_same_real_outputs(before, after)


@pytest.mark.parametrize("pack", ["integer_io", "uint8_io"])
def test_each_signature_changes_and_comes_back(pack, tmp_path):
    builder = models.Builder()
    for key, scale in [("encode", 0.1), ("decode", 0.02)]:
        if key == "decode":
            builder.subgraph()
        x = int8(builder, "QUANTIZE", [builder.input([-1, 8])], scale, 3)
        builder.output(builder.op("DEQUANTIZE", [int8(builder, "RELU", [x], scale, -100)])).signature(key)
    before = builder.save(tmp_path)
    after = apply(pack, before)
    assert labels(after) == labels(before)
    assert [value.dtype for value in litert.signature_outputs(after).values()] == [INTERFACES[pack]] * 2
    back = apply("float_io", after)
    assert models.interface(back) == models.interface(before)
    np.testing.assert_equal(litert.signature_outputs(back), litert.signature_outputs(before))


# ---- NHWC


def nchw_model(steps, channels=3):
    builder = models.Builder()
    shape, grid = [-1, channels, 4, 5], {}
    x = builder.input(shape)
    if "normalize" in steps:
        x = builder.op("SUB", [x, floats(builder, channels, 1, 1)], options("Sub"))
        x = builder.op("MUL", [floats(builder, 5), x], options("Mul"), shape)
    if "quantize" in steps:
        grid = {"dtype": "int8", "scale": 0.02, "zero_point": 3}
        x = builder.op("QUANTIZE", [x], **grid)
    if "pad" in steps:
        shape = [-1, channels, 5, 7]
        x = builder.op("PAD", [x, builder.constant([[0, 0], [0, 0], [1, 0], [0, 2]])], shape=shape, **grid)
    if "share" in steps:
        builder.output(x)
    shape = [-1, *shape[2:], channels]
    op, operand = ("RESHAPE", shape) if channels == 1 else ("TRANSPOSE", [0, 2, 3, 1])
    y = builder.op(op, [x, builder.constant(operand)], shape=shape, **grid)
    return builder.output(builder.op("ABS", [y], **grid)).signature()


def assert_takes_nhwc(before, after):
    assert labels(after) == labels(before)
    image = RANDOM.uniform(-1, 1, (2, *models.interface(before)[0][0][2][1:]))
    np.testing.assert_equal(litert.outputs(after, [image.transpose(0, 2, 3, 1)]), litert.outputs(before, [image]))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("steps", ["", "normalize", "quantize", "normalize quantize pad", "share", "pad share"])
def test_nhwc_input(steps, channels, tmp_path):
    before = nchw_model(steps, channels).save(tmp_path)
    after = apply("nhwc_input", before)
    assert models.ops(after).count("TRANSPOSE") == ("share" in steps)
    assert_takes_nhwc(before, after)
    assert apply("nhwc_input", after).read_bytes() == after.read_bytes()


def test_an_input_is_nchw_if_the_user_says_so(tmp_path):
    builder = models.Builder()
    before = builder.output(builder.op("NEG", [builder.input([-1, 3, 4, 5], name="image")])).save(tmp_path)
    assert apply("nhwc_input", before).read_bytes() == before.read_bytes()
    assert_takes_nhwc(before, apply("nhwc_input", before, "input=image"))


# ---- Weights


@pytest.mark.parametrize("name", ["face_front_fp16", "face_full_range_sparse"])
def test_plain_weights_of_a_real_model(name, corpus, tmp_path):
    after = apply("plain_weights", corpus(name), folder=tmp_path)
    assert not {"DENSIFY", "DEQUANTIZE"} & set(models.ops(after))
    assert labels(after) == labels(corpus(name))
    litert.assert_same_outputs(corpus(name), after, steps=1)


@pytest.mark.parametrize(("dtype", "densify"), [("float32", True), ("float32", False), ("int8", True)])
def test_sparse_weights(dtype, densify, tmp_path):
    def vector(values):
        return filled(schema.Int32VectorT(), values=values)

    rows = filled(schema.DimensionMetadataT(), denseSize=2)
    columns = filled(schema.DimensionMetadataT(), format=1, arraySegmentsType=1, arrayIndicesType=1)
    filled(columns, arraySegments=vector([0, 2, 3]), arrayIndices=vector([0, 3, 1]))
    sparsity = filled(schema.SparsityParametersT(), traversalOrder=[0, 1], dimMetadata=[rows, columns])
    builder = models.Builder()
    grid = {"dtype": dtype, "scale": 0.05 if dtype == "int8" else None}
    x = builder.input([3, 4], **grid)
    w = builder.tensor(
        [2, 4], buffer=builder.buffer(np.array([10, -20, 30], dtype).tobytes()), sparsity=sparsity, **grid
    )
    w = builder.op("DENSIFY", [w], **grid) if densify else w
    y = builder.op("FULLY_CONNECTED", [x, w, -1], options("FullyConnected"), [3, 2], version=8, **grid)
    before = builder.output(y).save(tmp_path)
    after = apply("plain_weights", before)
    assert models.ops(after) == ["FULLY_CONNECTED"]
    assert not any(tensor.sparsity for tensor in models.read(after).subgraphs[0].tensors)
    litert.assert_same_outputs(before, after, tolerance=1e-5)


# ---- Custom ops. LiteRT's default delegate runs those of MediaPipe.


def with_struct(builder, *numbers):
    builder.graph.operators[-1].customOptions = list(np.int32(numbers).tobytes())
    return builder


def assert_close(actual, expected):
    for a, b in zip(actual, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("padding", "window", "strides", "size", "result"),
    [
        (1, (2, 2), (2, 2), (4, 6), (8, 12)),
        (1, (4, 3), (2, 1), (4, 5), (8, 5)),
        (1, (3, 3), (2, 2), (3, 5), (5, 9)),
        (2, (3, 2), (2, 3), (3, 4), (7, 11)),
    ],
)
def test_transposed_convolution_there_and_back(padding, window, strides, size, result, tmp_path):
    builder = models.Builder()
    operands = [builder.input([1, *size, 2]), floats(builder, 3, *window, 2), floats(builder, 3)]
    builder.output(builder.op("custom.Convolution2DTransposeBias", operands, shape=[1, *result, 3]))
    before = with_struct(builder, padding, strides[1], strides[0]).signature().save(tmp_path)
    after = apply("builtin_ops", before)
    assert models.ops(after) == ["TRANSPOSE_CONV"]
    assert models.interface(after) == models.interface(before)
    assert_close(litert.outputs(after), litert.outputs(before, delegates=True))
    back = apply("mediapipe_ops", after)
    assert models.ops(back) == models.ops(before)
    assert_close(litert.outputs(back, delegates=True), litert.outputs(after))


def test_transposed_convolution_with_a_free_batch_and_halves(tmp_path):
    builder = models.Builder()
    w = builder.op("DEQUANTIZE", [builder.constant(RANDOM.uniform(-1, 1, (3, 2, 2, 2)), "float16")], version=3)
    operands = [builder.input([-1, 4, 4, 2]), w, floats(builder, 3)]
    builder.output(builder.op("custom.Convolution2DTransposeBias", operands, shape=[-1, 8, 8, 3]))
    before = with_struct(builder, 1, 2, 2).save(tmp_path)
    images = RANDOM.uniform(-1, 1, (2, 4, 4, 2))
    expected = np.concatenate([litert.outputs(before, [image[None]], delegates=True)[0] for image in images])
    assert_close(litert.outputs(apply("builtin_ops", before), [images], steps=1), [expected])


def test_a_transposed_convolution_without_a_bias_and_with_an_activation(tmp_path):
    builder = models.Builder()
    operands = [builder.constant([1, 8, 8, 3]), floats(builder, 3, 2, 2, 2), builder.input([1, 4, 4, 2])]
    settings = options("TransposeConv", strideW=2, strideH=2, fusedActivationFunction=1)
    before = builder.output(builder.op("TRANSPOSE_CONV", operands, settings, [1, 8, 8, 3], version=4)).save(tmp_path)
    after = apply("mediapipe_ops", before)
    assert models.ops(after) == ["custom.Convolution2DTransposeBias", "RELU"]
    assert_close(litert.outputs(after, delegates=True), litert.outputs(before))


def test_pooling_whose_indices_are_unused(tmp_path):
    builder = models.Builder()
    results = [builder.tensor([1, 2, 2, 2]) for _ in range(2)]
    builder.operator("custom.MaxPoolingWithArgmax2D", [builder.input([1, 4, 6, 2])], results)
    before = with_struct(builder.output(results[0]), 1, 3, 2, 3, 2, 0, 0, 0, 0, 0).save(tmp_path)
    image = RANDOM.uniform(-1, 1, (1, 4, 6, 2)).astype(np.float32)
    expected = image.reshape(1, 2, 2, 2, 3, 2).max(axis=(2, 4))
    assert_close(litert.outputs(apply("builtin_ops", before), [image], steps=1), [expected])


def test_flex_arithmetic(corpus, tmp_path):
    after = apply("builtin_ops", corpus("multi_add_flex"), folder=tmp_path)
    assert models.ops(after) == ["ADD"] * 3
    assert models.interface(after) == models.interface(corpus("multi_add_flex"))
    litert.outputs(after)


# ---- Detectors


@pytest.fixture(params=["float", "uint8"])
def detector(request):
    if request.param == "float":
        return COOKBOOK / "detector.tflite"
    return request.getfixturevalue("corpus")("ssd_mobilenet_v1_uint8")


@pytest.mark.parametrize("anchors", [False, True])
def test_raw_detections_are_what_the_post_processing_read(anchors, detector, tmp_path):
    after = apply("raw_detections", detector, f"anchors={str(anchors).lower()}", folder=tmp_path)
    names = [b"raw_boxes", b"raw_scores", b"anchors"][: 2 + anchors]
    _, outputs, signatures = models.interface(after)
    assert [tensor[0] for tensor in outputs] == names
    assert all(sorted(alias for alias, _ in entries[1:]) == sorted(names) for entries in signatures.values())
    assert files(after) == files(detector)
    if described := models.metadata(after).get("TFLITE_METADATA"):
        assert models.described_outputs(described) == names

    model = models.read(detector)
    model.subgraphs[0].outputs = model.subgraphs[0].operators[-1].inputs[: len(names)]
    (tmp_path / "exposed.tflite").write_bytes(models.packed(model))
    litert.assert_same_outputs(tmp_path / "exposed.tflite", after, steps=1)


def test_detection_thresholds(detector, tmp_path):
    def changed(*settings):
        after = apply("detection_thresholds", detector, *settings, folder=tmp_path)
        assert labels(after) == labels(detector)
        return after

    assert changed().read_bytes() == detector.read_bytes()
    boxes, _, scores, _ = litert.outputs(detector, steps=1)
    middle = float(scores.max() + scores.min()) / 2
    assert litert.outputs(changed(f"score={middle}"))[3] == np.sum(scores >= middle) < 10
    assert not np.array_equal(litert.outputs(changed("iou=0.01"), steps=1)[0], boxes)
    more = changed("max_detections=12", "score=0")
    assert [tensor[2] for tensor in models.interface(more)[1]] == [[1, 12, 4], [1, 12], [1, 12], [1]]
    np.testing.assert_array_equal(litert.outputs(more, steps=1)[0][:, :10], boxes)


@pytest.mark.parametrize("setting", ["iou=0", "iou=1.5", "max_detections=0"])
def test_a_setting_that_the_kernel_refuses_is_not_written(setting, tmp_path):
    before = COOKBOOK / "detector.tflite"
    assert apply("detection_thresholds", before, setting, folder=tmp_path, status=1).read_bytes() == before.read_bytes()


# ---- Requantizing


def convolution(builder, x, scale, zero_point=0, activation=0):
    steps = np.array([0.004, 0.008, 0.006])
    w = builder.constant(RANDOM.integers(-127, 128, (3, 1, 1, 2)), "int8", scale=steps)
    b = builder.constant([4000, -2000, 3000], scale=steps * builder.graph.tensors[x].quantization.scale[0])
    settings = options("Conv2D", strideW=1, strideH=1, fusedActivationFunction=activation)
    return int8(builder, "CONV_2D", [x, w, b], scale, zero_point, settings, shape=[1, 8, 8, 3], version=3)


def requantized_model(grid, activation=0):
    builder = models.Builder()
    x = builder.input([1, 8, 8, 2], dtype="int8", scale=0.1)
    y = convolution(builder, x, *grid, activation)
    y = int8(builder, "RESHAPE", [y, builder.constant([64, 3])], *grid, shape=[64, 3])
    operands = [int8(builder, "QUANTIZE", [y], 0.1, 5), builder.input([1, 3], dtype="int8", scale=0.1, zero_point=5)]
    return builder.output(int8(builder, "CONCATENATION", operands, 0.1, 5, options("Concatenation"), shape=[65, 3]))


@pytest.mark.parametrize(
    ("grid", "activation", "fused"),
    [((6 / 255, -128), 0, 3), ((6 / 255, -128), 1, 3), ((0.06, -128), 0, 1), ((0.12, 0), 0, 0), ((0.12, 0), 2, 2)],
)
def test_a_range_that_clamped_becomes_an_activation(grid, activation, fused, tmp_path):
    before = requantized_model(grid, activation).signature().save(tmp_path)
    after = apply("no_requantize", before)
    assert models.ops(after) == ["CONV_2D", "RESHAPE", "CONCATENATION"]
    assert models.read(after).subgraphs[0].operators[0].builtinOptions.fusedActivationFunction == fused
    assert models.interface(after) == models.interface(before)
    assert_same_real_outputs(before, after, 0.101)


@pytest.mark.parametrize(("grid", "low", "high"), [((0.02, -128), 0, 5.1), ((0.02, 0), -2.56, 2.54)])
def test_another_clamp_goes_only_on_request(grid, low, high, tmp_path):
    before = requantized_model(grid).save(tmp_path)
    assert apply("no_requantize", before, status=1).read_bytes() == before.read_bytes()
    after = apply("no_requantize", before, "keep_clamps=false")
    assert "QUANTIZE" not in models.ops(after)
    old, new = ((litert.outputs(path)[0][:64] - 5.0) * 0.1 for path in (before, after))
    np.testing.assert_allclose(np.clip(new, low or -np.inf, high), old, atol=0.101)


def test_a_reader_gets_a_bias_for_its_new_scale(tmp_path):
    builder = models.Builder()
    x = int8(builder, "QUANTIZE", [builder.input([1, 8, 8, 2], dtype="int8", scale=0.02)], 0.04, 9)
    before = builder.output(convolution(builder, x, 0.05)).save(tmp_path)
    after = apply("no_requantize", before)
    assert models.ops(after) == ["CONV_2D"]
    assert_same_real_outputs(before, after, 0.051)


def test_a_producer_with_another_reader_stays(tmp_path):
    builder = models.Builder()
    y = convolution(builder, builder.input([1, 8, 8, 2], dtype="int8", scale=0.1), 0.12)
    before = builder.output(y, int8(builder, "QUANTIZE", [y], 0.1)).save(tmp_path)
    assert apply("no_requantize", before, status=1).read_bytes() == before.read_bytes()


@pytest.mark.parametrize(
    "pack", ["nhwc_input", "plain_weights", "builtin_ops", "mediapipe_ops", "raw_detections", "no_requantize"]
)
def test_models_without_the_pattern_come_back_as_they_are(pack, corpus, tmp_path):
    for name in ["okay_nabu_int8", "keyword_svdf_int16", "resnet8_float", "kv_cache_two_signatures", "nested_while"]:
        assert apply(pack, corpus(name), folder=tmp_path).read_bytes() == corpus(name).read_bytes()
