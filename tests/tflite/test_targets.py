"""The targets and their packs, judged by LiteRT, TFLite Micro and Vela."""

import math
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tests.command import CORPUS, ROOT, rewrite, run
from tests.tflite import cases, litert, models

HERE = Path(__file__).parent
CONSUMERS_PYTHON = ROOT / ".venv-targets/bin/python"
PACKAGES = {"micro": "tflite_micro", "vela": "ethosu"}

# Micro refuses each of these, and runs it after std/target/micro.
RESCUED = [
    *[
        f"{name}_{kind}"
        for name in ("attention", "gelu", "hard_tanh", "segmenter", "tiled")
        for kind in ("float", "int8")
    ],
    *["cube_float", "cube_int8", "exponential_int8"],
]
RESCUED_FROM_CORPUS = ["dtln_1_dynamic_range", "sdpa_composite", "face_front_fp16", "ultraface_slim_float"]
OTHERS_FROM_CORPUS = ["audio_preprocessor_int8", "keyword_svdf_int16", "micro_speech_int8", "mnist_lstm_int8"]
OTHERS_FROM_CORPUS += ["mobilenet_v1_025_uint8", "multi_add_flex", "okay_nabu_int8", "qwen_fc_blockwise_int4"]
# How many ops Vela leaves on the CPU before std/target/ethos_u. None are left after it.
ON_THE_CPU = {"energy": 3, "soft_minimum": 3}
ON_THE_CPU |= dict.fromkeys(["focus", "global_context", "mirror", "picked_channels", "pixel_shuffle"], 1)
ON_THE_CPU |= dict.fromkeys(["spatial_attention", "upsample_by_3"], 1)
# Calls on either side of a limit that the calls of cases.py do not reach.
AT_THE_LIMITS = """
ARG_MAX(x[1,2,2,127], 3)
ARG_MAX(x[1,2,2,128], 3)
AVERAGE_POOL_2D(x[1,9,9,2], filter_width=8, filter_height=8)
AVERAGE_POOL_2D(x[1,9,9,2], filter_width=9, filter_height=9)
CAST(i:int32[2,3], out_data_type=i64)
CONCATENATION(x[2,3], x, x, x, x, x, x, x, x, x, x)
DEPTHWISE_CONV_2D(x[1,8,8,2], full([1, 3, 3, 2], 0.1), stride_w=4, stride_h=4, padding=VALID)
GATHER(x[9], i:int64[4])
MAX_POOL_2D(x[1,8,8,2], filter_width=4, filter_height=4, stride_w=4, stride_h=4)
MAX_POOL_2D(x[1,9,9,2], filter_width=5, filter_height=5, stride_w=4, stride_h=4)
MEAN(x[1,5000,1,2], [1])
MEAN(x[2,4,4,3], [1, 2])
MEAN(x[1,4,4,3], [1, 3])
PAD(x[2,3], cast([[1, 0], [2, 3]], i64))
PRELU(x[2,2,3,2,2], y[2])
RESIZE_BILINEAR(x[1,2,3,2], [4, 6], half_pixel_centers=true)
RESIZE_BILINEAR(x[1,2,3,2], [8, 12], half_pixel_centers=true)
RESIZE_BILINEAR(x[1,2,3,2], [3, 5], align_corners=true)
RESIZE_NEAREST_NEIGHBOR(x[1,2,3,2], [4, 6], align_corners=true)
STRIDED_SLICE(x[1,4,4,4], [0, 0, 1, 0], [1, 4, 4, 4], [1, 2, 2, 1])
STRIDED_SLICE(x[1,4,4,4], [0, 0, 1, 0], [1, 4, 4, 4], [1, 1, 1, 2])
STRIDED_SLICE(x[4,4], [0, 0], [4, 4], [1, 1], new_axis_mask=1)
TRANSPOSE(x[2,2,3,2,2,2], [2, 0, 3, 1, 5, 4])
TRANSPOSE_CONV([1, 6, 9, 3], full([3, 3, 3, 2], 0.25), x[1,2,3,2], stride_w=3, stride_h=3)
""".strip().splitlines()


@dataclass
class Trial:
    before: Path
    after: Path
    forbidden: str


def applied(rules, model, folder):
    after = folder / f"{model.stem}_after.tflite"
    result = run("-q", "--rules", rules, model, "-o", after, status=None)
    assert result.returncode in (0, 1), result.stderr
    return Trial(model, after, result.stdout + result.stderr if result.returncode else "")


def inputs_for(path):
    random = np.random.default_rng(0)
    details = Interpreter(model_path=str(path)).get_input_details()
    samples = [np.asarray(litert.sample(detail, random)) for detail in details]
    # These kernels stop at a number outside their domain.
    return [np.maximum(x, 1) for x in samples] if path.stem.startswith(("RSQRT", "DIV")) else samples


def reference_outputs(path, inputs):
    """LiteRT's faster kernels round differently from its reference kernels, which Micro shares."""
    model = Interpreter(model_path=str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    model.allocate_tensors()
    for detail, value in zip(model.get_input_details(), inputs, strict=True):
        model.set_tensor(detail["index"], value)
    model.invoke()
    return [model.get_tensor(detail["index"]) for detail in model.get_output_details()]


def assert_close(actual, expected, steps=1, relative=1e-4):
    for a, b in zip(actual, expected, strict=True):
        allowed = relative * np.abs(b).max() if b.dtype.kind == "f" else steps if b.dtype.itemsize <= 2 else 0
        np.testing.assert_allclose(a.astype(float), b.astype(float), rtol=0, atol=allowed)


def consumed(consumer, target, paths, folder, originals_too=False):
    """Applies the target to each model, and hands the results to its consumer."""
    if not any(ROOT.glob(f".venv-targets/lib/*/site-packages/{PACKAGES[consumer]}")):
        pytest.skip(f"{consumer} is not in .venv-targets; tools/test installs it where it has a wheel")
    trials = {}
    for path in paths:
        source = Path(shutil.copyfile(path, folder / path.name)) if originals_too else path
        trials[path.stem] = applied(f"std/target/{target}", source, folder)
    if consumer == "micro":
        for path in folder.glob("*.tflite"):
            np.savez(path.with_suffix(".in.npz"), *inputs_for(path))
    subprocess.run([CONSUMERS_PYTHON, HERE / "consumers.py", consumer, folder], check=True, timeout=300)
    return trials


def micro_outputs(path):
    saved = path.with_suffix(".out.npz")
    return list(np.load(saved).values()) if saved.exists() else None


def cpu_ops(path):
    """All of them, if Vela gives up."""
    compiled = path.with_name(f"{path.stem}_vela.tflite")
    return [op for op in models.ops(compiled if compiled.exists() else path) if op != "custom.ethos-u"]


def disagreements(trials, is_refused):
    return {
        name: trial.forbidden or trial.after.with_suffix(".log").read_text()
        for name, trial in trials.items()
        if bool(trial.forbidden) != is_refused(trial.after)
    }


@pytest.fixture(scope="module")
def networks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("converted")
    subprocess.run([sys.executable, HERE / "converted.py", folder], check=True, capture_output=True)
    return sorted(folder.glob("*.tflite"))


@pytest.fixture(scope="module")
def single_ops(tmp_path_factory):
    """A model of each call, on each element type that LiteRT has a kernel for."""
    folder, scratch = tmp_path_factory.mktemp("ops"), tmp_path_factory.mktemp("scratch")
    calls = [(call, kind) for call in cases.CALLS for kind in ("float32", "qint8", "qint16", "int32")]
    calls += [(call, kind) for call in AT_THE_LIMITS for kind in ("float32", "qint8")]
    for i, (call, kind) in enumerate(calls):
        if (made := cases.made(scratch, call, kind)).counts["make"]:
            made.path.rename(folder / f"{call.split('(')[0]}_{i}_{kind}.tflite")
    return sorted(folder.glob("*.tflite"))


@pytest.fixture(scope="module")
def on_micro(networks, tmp_path_factory):
    real = [CORPUS / f"tflite/{name}.tflite" for name in RESCUED_FROM_CORPUS + OTHERS_FROM_CORPUS if CORPUS.is_dir()]
    return consumed("micro", "micro", networks + real, tmp_path_factory.mktemp("micro"), originals_too=True)


@pytest.fixture(scope="module")
def on_vela(networks, tmp_path_factory):
    int8 = [path for path in networks if path.stem.endswith("int8")]
    return consumed("vela", "ethos_u", int8, tmp_path_factory.mktemp("vela"), originals_too=True)


@pytest.mark.parametrize("name", RESCUED + RESCUED_FROM_CORPUS)
def test_micro_runs_what_it_refused(name, on_micro):
    trial = on_micro.get(name) or pytest.skip("the corpus of real models is absent")
    assert micro_outputs(trial.before) is None
    assert trial.forbidden == ""
    inputs = inputs_for(trial.before)
    assert_close(micro_outputs(trial.after), reference_outputs(trial.after, inputs))
    # The original rounds each layer's input to 8 bits.
    relative = 0.05 if name == "dtln_1_dynamic_range" else 1e-4
    assert_close(micro_outputs(trial.after), reference_outputs(trial.before, inputs), relative=relative)


def test_micro_runs_one_signature_of_a_transformer(corpus, tmp_path_factory):
    """Its memory planner crashes on a subgraph that nothing calls, so the second signature is left out."""
    model = models.read(corpus("kv_cache_two_signatures"))
    del model.subgraphs[1:], model.signatureDefs[1:]
    path = tmp_path_factory.mktemp("source") / "decoder.tflite"
    path.write_bytes(models.packed(model))
    [trial] = consumed("micro", "micro", [path], tmp_path_factory.mktemp("decoder"), originals_too=True).values()
    assert (micro_outputs(trial.before), trial.forbidden) == (None, "")
    assert_close(micro_outputs(trial.after), reference_outputs(path, inputs_for(path)))


def test_a_composite_is_inlined(tmp_path):
    builder = models.Builder()
    composite = models.options("StableHLOComposite", name="example.abs", decompositionSubgraphIndex=1)
    builder.output(builder.op("STABLEHLO_COMPOSITE", [builder.input([4])], composite)).subgraph()
    before = builder.output(builder.op("ABS", [builder.input([4])])).save(tmp_path)
    assert models.ops(applied("std/target/micro", before, tmp_path).after) == ["ABS"]


def test_micro_refuses_just_the_networks_that_are_forbidden(on_micro):
    assert disagreements(on_micro, lambda path: micro_outputs(path) is None) == {}
    assert "TOPK_V2" in on_micro["top_3_float"].forbidden


def test_micro_refuses_just_the_ops_that_are_forbidden(single_ops, tmp_path):
    trials = consumed("micro", "micro", single_ops, tmp_path)
    assert disagreements(trials, lambda path: micro_outputs(path) is None) == {}


@pytest.mark.parametrize("name", ON_THE_CPU)
def test_vela_leaves_less_on_the_cpu(name, on_vela):
    trial = on_vela[f"{name}_int8"]
    assert (len(cpu_ops(trial.before)), cpu_ops(trial.after)) == (ON_THE_CPU[name], [])


def test_vela_leaves_on_the_cpu_just_what_is_forbidden(on_vela, single_ops, tmp_path):
    quantized = [path for path in single_ops if "_qint" in path.stem]
    trials = on_vela | consumed("vela", "ethos_u", quantized, tmp_path)
    assert disagreements(trials, lambda path: bool(cpu_ops(path))) == {}


@pytest.mark.parametrize("target", ["micro", "gpu", "edgetpu", "ethos_u"])
def test_results_stay(target, networks, tmp_path):
    for path in networks:
        inputs = inputs_for(path)
        after = applied(f"std/target/{target}", path, tmp_path).after
        steps = 2 if target == "edgetpu" and path.stem in ("gelu_int8", "hard_swish_int8") else 1
        assert_close(reference_outputs(after, inputs), reference_outputs(path, inputs), steps)


def activation(folder, op, low, high, function, builtin=None):
    """A model of one int8 activation, with the ranges that calibration would give it."""

    def quantization(low, high):
        scale = (high - low) / 255
        return {"dtype": "int8", "scale": scale, "zero_point": round(-128 - low / scale)}

    values = [function(x) for x in np.linspace(low, high, 1001)]
    builder = models.Builder()
    x = builder.input([256], **quantization(low, high))
    return builder.output(builder.op(op, [x], builtin, **quantization(min(0, *values), max(0, *values)))).save(folder)


def gelu(x):
    return x * (1 + math.erf(x / math.sqrt(2))) / 2


@pytest.mark.parametrize(("low", "high"), [(-0.5, 0.5), (-2, 2), (-4, 4), (-8, 2), (-1, 8), (-20, 20), (-90, 60)])
@pytest.mark.parametrize(
    ("op", "function", "builtin", "steps"),
    [
        ("GELU", gelu, models.options("Gelu"), 2),
        ("HARD_SWISH", lambda x: x * np.clip(x + 3, 0, 6) / 6, None, 2),
        ("LEAKY_RELU", lambda x: max(x, 0.1 * x), models.options("LeakyRelu", alpha=0.1), 1),
    ],
)
def test_int8_activations_on_every_input(op, function, builtin, steps, low, high, tmp_path):
    before = activation(tmp_path, op, low, high, function, builtin)
    after = applied("std/simple_activations", before, tmp_path).after
    assert op not in models.ops(after)
    inputs = [np.arange(-128, 128, dtype=np.int8)]
    assert_close(litert.outputs(after, inputs), litert.outputs(before, inputs), steps)


def test_float_gelu_is_close_to_erf(tmp_path):
    builder = models.Builder()
    before = builder.output(builder.op("GELU", [builder.input([4001])], models.options("Gelu"))).save(tmp_path)
    x = np.linspace(-20, 20, 4001)
    [y] = litert.outputs(applied("std/simple_activations", before, tmp_path).after, [x], steps=1)
    assert np.abs(y - [gelu(v) for v in x]).max() < 3e-5


def test_groups_split_and_merge_exactly(networks, tmp_path):
    [before] = [path for path in networks if path.stem == "grouped_int8"]
    split = rewrite(tmp_path, before, 'import "std/split_groups"').path
    merged = rewrite(tmp_path, split, 'import "std/merge_groups"').path
    assert (models.ops(split), models.ops(merged)) == (["SPLIT", "CONV_2D", "CONV_2D", "CONCATENATION"], ["CONV_2D"])
    inputs = inputs_for(before)
    for after in (split, merged):
        assert_close(reference_outputs(after, inputs), reference_outputs(before, inputs), steps=0)


def test_groups_with_a_scale_each_keep_their_weights(tmp_path):
    builder, fields = models.Builder(), {"dtype": "int8", "scale": 0.1}
    x, parts = builder.input([1, 8, 8, 4], **fields), [builder.tensor([1, 8, 8, 2], **fields) for _ in range(2)]
    builder.operator("SPLIT", [builder.constant(3), x], parts, models.options("Split", numSplits=2))
    results = []
    for part, scale in zip(parts, (0.003, 0.007), strict=True):
        w = builder.constant(np.reshape([101, -3, 57, 90], [2, 1, 1, 2]), "int8", scale=scale)
        operands = [part, w, builder.constant([50, -50], scale=scale * 0.1)]
        results.append(builder.op("CONV_2D", operands, models.options("Conv2D", strideH=1, strideW=1), **fields))
    builder.output(
        builder.op("CONCATENATION", results, models.options("Concatenation", axis=3), [1, 8, 8, 4], **fields)
    )
    before = builder.save(tmp_path)
    after, inputs = rewrite(tmp_path, before, 'import "std/merge_groups"').path, inputs_for(before)
    assert models.ops(after) == ["CONV_2D"]
    assert_close(reference_outputs(after, inputs), reference_outputs(before, inputs), steps=0)


@pytest.mark.parametrize("target", ["micro", "gpu"])
def test_a_widening_cast_of_rank_5_comes_to_rest(target, tmp_path):
    builder = models.Builder()
    wide = builder.op("CAST", [builder.input([2, 1, 3, 1, 2], dtype="int32")], dtype="int64")
    before = builder.output(builder.op("MUL", [wide, wide], dtype="int64")).save(tmp_path)
    litert.assert_same_outputs(before, rewrite(tmp_path, before, f'import "std/target/{target}"', status=1).path)


def test_a_unit_clamp_keeps_its_ceiling_on_a_coarse_input(tmp_path):
    builder = models.Builder()
    x = builder.input([256], dtype="int8", scale=0.3)
    before = builder.output(builder.op("RELU_0_TO_1", [x], dtype="int8", scale=1 / 128)).save(tmp_path)
    after = rewrite(tmp_path, before, 'import "std/target/gpu"').path
    assert models.ops(after) == ["RELU", "RELU_N1_TO_1"]
    litert.assert_same_outputs(before, after)
