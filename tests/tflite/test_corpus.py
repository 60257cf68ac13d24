"""Real models, judged by LiteRT."""

import json
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from tests.command import CORPUS, rewrite, run
from tests.tflite import litert, models

NAMES = sorted(path.stem for path in CORPUS.glob("tflite/*.tflite")) or ["absent"]
# Their ops come from TFLite Micro and from the Flex delegate, which LiteRT's package lacks.
NOT_RUNNABLE = {"audio_preprocessor_int8", "multi_add_flex"}
# It never ends on zeros.
INPUTS = {"nested_while": [1.0]}
# Its weights are not aligned, and any edit aligns them, which takes more bytes than its one needless op.
ROOM_TO_ALIGN = {"yamnet_int8": 512}

ONE_MORE_OP = "rule tail [once]: Output(x) => Output(identity(x))"
# Each op is made anew around a marker, which the next stage takes out again.
REBUILD = """
op custom.Mark(x) [sparse] -> x = x
rule rebuild [once] {
  match { *ys = $f(x, *others, **attrs) }
  where $f != DENSIFY
  replace { *ys = $f(custom.Mark(x), *others, **attrs) }
}
stage
rule unmark: custom.Mark(x) => x
"""

each_model = pytest.mark.parametrize("name", NAMES)


def assert_behaves_the_same(name, before, after, **options):
    assert models.interface(after) == models.interface(before)
    if name in NOT_RUNNABLE:
        return
    litert.assert_same_outputs(before, after, inputs=INPUTS.get(name), **options)
    if not options:
        np.testing.assert_equal(litert.signature_outputs(after), litert.signature_outputs(before))


def appended_files(path):
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@each_model
def test_comes_back_byte_for_byte(name, corpus, tmp_path):
    result = rewrite(tmp_path, corpus(name), "rule never: ATAN2(NEG(x), y) => y")
    assert result.path.read_bytes() == corpus(name).read_bytes()


@each_model
def test_one_more_op_at_each_output(name, corpus, tmp_path):
    before = corpus(name)
    result = rewrite(tmp_path, before, ONE_MORE_OP)
    assert result.counts["tail"] >= len(models.interface(before)[1])
    assert len(models.ops(result.path)) > len(models.ops(before))
    assert_behaves_the_same(name, before, result.path)
    assert appended_files(result.path) == appended_files(before)
    old, new = models.metadata(before), models.metadata(result.path)
    assert new.keys() == old.keys()
    assert [key for key in old if old[key] != new[key]] in ([], ["min_runtime_version"])

    data = result.path.read_bytes()
    model = schema.Model.GetRootAs(data, 0)
    buffers = [model.Buffers(i) for i in range(model.BuffersLength())]
    assert all(buffer._tab.Vector(buffer._tab.Offset(4)) % 16 == 0 for buffer in buffers if buffer.DataLength())


@each_model
def test_every_op_can_be_made_again(name, corpus, tmp_path):
    before = corpus(name)
    result = rewrite(tmp_path, before, REBUILD)
    old, new = models.read(before), models.read(result.path)
    # An op without results or operands has no place for the marker.
    rebuildable = [
        op
        for graph in old.subgraphs
        for op in models.listed(graph.operators)
        if len(models.listed(op.inputs)) and models.op_name(old, op) != "DENSIFY"
    ]
    assert result.counts["rebuild"] == len(rebuildable), result.stdout
    for index in range(len(old.subgraphs)):
        assert models.ops(result.path, index) == models.ops(before, index)
    assert_behaves_the_same(name, before, result.path)

    # The converter gives all ops of a kind the highest version that any needs.
    def versions(model):
        found = {}
        for op in (op for graph in model.subgraphs for op in models.listed(graph.operators)):
            kind = models.op_name(model, op)
            found[kind] = max(found.get(kind, 0), model.operatorCodes[op.opcodeIndex].version)
        return found

    if "CONVERSION_METADATA" in models.metadata(before):
        assert versions(new) == versions(old)


@each_model
def test_definitions_give_the_converters_shapes(name, corpus, tmp_path):
    rules = """
    def extents(v) = [d if known(d) else -1 for d in v.shape]
    rule differs [once] {
      match { *ys = $f(*xs, **attrs) }
      where $f not in [WHILE, READ_VARIABLE] and not matches($f.name, "^custom") and all(known(y.rank) for y in ys)
      replace {
        *made = $f(*xs, **attrs)
        *ys = [y if known(t.rank) and extents(t) == extents(y) else custom.Differs(y) for t, y in zip(made, ys)]
      }
    }
    """
    result = rewrite(tmp_path, corpus(name), rules)
    assert result.counts == {"differs": 0}
    assert "refused" not in result.stdout


@each_model
def test_printed_lines_match_their_own_nodes(name, corpus):
    lines = [line for line in run("print", corpus(name)).stdout.splitlines() if "(" in line and "{" not in line]
    one_of_each_op = {line.split(" = ")[-1].split("(")[0]: line for line in lines}
    assert one_of_each_op
    for line in one_of_each_op.values():
        assert int(run("find", "--count", line, corpus(name)).stdout) > 0, line


@each_model
def test_info_counts_what_the_file_holds(name, corpus):
    info = json.loads(run("info", "--json", corpus(name)).stdout)
    every_op = [
        op for index in range(len(models.read(corpus(name)).subgraphs)) for op in models.ops(corpus(name), index)
    ]
    assert info["ops"] == {op: every_op.count(op) for op in every_op}
    inputs, outputs, _ = models.interface(corpus(name))
    assert [value["name"].encode() for value in info["inputs"] + info["outputs"]] == [v[0] for v in inputs + outputs]


@each_model
@pytest.mark.parametrize("setting", ["exact=false", "exact=true", "fixed_shapes=true"])
def test_standard_rules_keep_the_results(name, setting, corpus, tmp_path):
    before = corpus(name)
    after = rewrite(tmp_path, before, 'import "std/optimize"', "--set", setting).path
    if after.read_bytes() == before.read_bytes():
        return
    assert rewrite(tmp_path, after, 'import "std/optimize"', "--set", setting).path.read_bytes() == after.read_bytes()
    assert after.stat().st_size <= before.stat().st_size + ROOM_TO_ALIGN.get(name, 0)
    assert_behaves_the_same(name, before, after, tolerance=0 if setting == "exact=true" else 1e-4)
    assert_behaves_the_same(name, before, after, tolerance=1e-4, delegates=True)
    if name not in NOT_RUNNABLE:
        expected, actual = litert.signature_outputs(before), litert.signature_outputs(after)
        for key in expected:
            np.testing.assert_allclose(actual[key], expected[key], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["face_front_fp16", "face_full_range_fp16", "face_full_range_sparse"])
def test_fuse_relu_on_the_face_models(name, corpus, tmp_path):
    rules = """
    rule fuse_relu: RELU(CONV_2D(x: f32, w, b?, fused_activation_function=NONE, **attrs))
      => CONV_2D(x, w, b, fused_activation_function=RELU, **attrs)
    """
    model = models.read(corpus(name))
    graph = model.subgraphs[0]
    readers = [index for op in graph.operators for index in op.inputs] + list(graph.outputs)
    plain_convs = {
        op.outputs[0]
        for op in graph.operators
        if models.op_name(model, op) == "CONV_2D" and not op.builtinOptions.fusedActivationFunction
    }
    fusable = [
        op
        for op in graph.operators
        if models.op_name(model, op) == "RELU" and op.inputs[0] in plain_convs and readers.count(op.inputs[0]) == 1
    ]

    result = rewrite(tmp_path, corpus(name), rules)
    assert result.counts["fuse_relu"] == len(fusable)
    assert len(models.ops(result.path)) == len(graph.operators) - len(fusable)
    assert_behaves_the_same(name, corpus(name), result.path)
    assert_behaves_the_same(name, corpus(name), result.path, delegates=True, tolerance=1e-4)


def test_integer_interface(corpus, tmp_path):
    rules = """
    rule int8_input: QUANTIZE(x := Input()) => Input() where x.dtype == f32
    rule int8_output: Output(DEQUANTIZE(q)) => Output(q)
    """
    before = corpus("toycar_int8_float_io")
    result = rewrite(tmp_path, before, rules)
    assert result.counts == {"int8_input": 1, "int8_output": 1}
    assert models.ops(result.path) == ["FULLY_CONNECTED"] * 10

    old, new = litert.interpreter(before), litert.interpreter(result.path)
    [source], [target] = new.get_input_details(), new.get_output_details()
    assert (source["name"], target["name"]) == (old.get_input_details()[0]["name"], old.get_output_details()[0]["name"])
    assert source["dtype"] == target["dtype"] == np.int8
    assert list(source["shape_signature"]) == [-1, 640]

    def real(codes, detail):
        scale, zero_point = detail["quantization"]
        return (codes.astype(np.float32) - zero_point) * np.float32(scale)

    codes = np.random.default_rng(0).integers(-128, 128, (3, 640), np.int8)
    np.testing.assert_allclose(
        real(litert.outputs(result.path, [codes])[0], target),
        litert.outputs(before, [real(codes, source)])[0],
        rtol=1e-6,
    )


def test_sparse_half_weights_read_as_dense(corpus, tmp_path):
    before = corpus("face_full_range_sparse")
    result = rewrite(tmp_path, before, "rule plain: DEQUANTIZE(w: const f16) => cast(w, f32)")
    assert not {"DENSIFY", "DEQUANTIZE"} & set(models.ops(result.path))
    litert.assert_same_outputs(before, result.path)


def test_one_custom_option_changes_and_the_others_stay(corpus, tmp_path):
    rules = """
    rule fewer {
      match { *ys = custom.TFLite_Detection_PostProcess(*xs, max_detections=10, **attrs) }
      replace { *ys = custom.TFLite_Detection_PostProcess(*xs, max_detections=3, **attrs) }
    }
    """
    before = corpus("ssd_mobilenet_v1_uint8")
    after = rewrite(tmp_path, before, rules).path
    np.testing.assert_array_equal(litert.outputs(after)[0], litert.outputs(before)[0][:, :3])
    assert appended_files(after) == appended_files(before) != {}


def test_metadata_follows_a_dropped_output(corpus, tmp_path):
    before = corpus("ssd_mobilenet_v1_uint8")
    after = rewrite(tmp_path, before, "rule drop [once]: Output(x, index=1) => none where len(graph.outputs) == 4").path
    names = models.described_outputs(models.metadata(before)["TFLITE_METADATA"])
    assert models.described_outputs(models.metadata(after)["TFLITE_METADATA"]) == [names[0], *names[2:]]
    np.testing.assert_array_equal(litert.outputs(after)[1], litert.outputs(before)[2])
