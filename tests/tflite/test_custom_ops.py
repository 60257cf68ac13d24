"""Custom ops and their options."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

from tests.command import rewrite, run
from tests.tflite import litert, models

RENAME = "rule rename: custom.Old(x, **attrs) => custom.New(x, **attrs)"


def custom_model(data, name="custom.Old"):
    builder = models.Builder()
    builder.output(builder.op(name, [builder.op("NEG", [builder.input([2])])]))
    builder.graph.operators[1].customOptions = list(data)
    return builder


def written_options(path):
    op = models.read(path).subgraphs[0].operators[-1]
    start, size = op.largeCustomOptionsOffset, op.largeCustomOptionsSize
    return path.read_bytes()[start : start + size] if start else bytes(models.listed(op.customOptions))


def flex_map(write):
    builder = flexbuffers.Builder()
    with builder.Map():
        builder.Key("k")
        write(builder)
    return bytes(builder.Finish())


def kinds(value):
    """How a kernel would have to ask for each part."""
    if value.IsMap:
        return {key.AsKey: kinds(value.AsMap[key.AsKey]) for key in value.AsMap.Keys}
    if value.IsVector:
        return [kinds(item) for item in value.AsVector]
    if value.IsInt or value.IsFloat:
        return value.IsInt, value.Value
    return value._type, value.Value


VALUES = {
    "bool": lambda b: b.Bool(True),
    "int": lambda b: b.Int(-(2**63)),
    "uint": lambda b: b.UInt(2**64 - 1),
    "indirect int": lambda b: b.IndirectInt(-7),
    "float": lambda b: b.Float(0.1, 4),
    "double": lambda b: b.Float(0.1, 8),
    "whole float": lambda b: b.Float(2.0),
    "infinity": lambda b: b.Float(float("inf")),
    "string": lambda b: b.String("größe\0."),
    "empty string": lambda b: b.String(""),
    "key": lambda b: b.Key("word"),
    "blob": lambda b: b.Blob(b"\0\xff"),
    "null": lambda b: b.Null(),
    "vector": lambda b: b.VectorFromElements([1, 2]),
    "empty vector": lambda b: b.VectorFromElements([]),
    "typed ints": lambda b: b.TypedVectorFromElements([1, -300]),
    "typed uints": lambda b: b.TypedVectorFromElements([1, 200], flexbuffers.Type.UINT),
    "typed floats": lambda b: b.TypedVectorFromElements([1.0, 2.5]),
    "typed bools": lambda b: b.TypedVectorFromElements([True, False]),
    "typed keys": lambda b: b.TypedVectorFromElements(["a", "b"], flexbuffers.Type.KEY),
    "fixed": lambda b: b.FixedTypedVectorFromElements([1.0, 2.0, 3.0]),
    "nested": lambda b: b.Add({"a": [1, 2.5, "x", None, [True, {"b": b"c"}]], "empty": {}, "none": None}),
}


@pytest.mark.parametrize("kind", VALUES)
def test_each_kind_of_value_is_carried_over(kind, tmp_path):
    data = flex_map(VALUES[kind])
    after = rewrite(tmp_path, custom_model(data).save(tmp_path), RENAME).path
    assert models.ops(after) == ["NEG", "custom.New"]
    assert kinds(flexbuffers.GetRoot(written_options(after))) == kinds(flexbuffers.GetRoot(data))


def test_values_that_look_alike_keep_their_own_kinds(tmp_path):
    builder = models.Builder()
    x = builder.input([2])
    writers = [lambda b: b.Int(1), lambda b: b.Float(1), lambda b: b.Bool(True), lambda b: b.String("a")]
    writers += [lambda b: b.Blob(b"a"), lambda b: b.VectorFromElements([1]), lambda b: b.TypedVectorFromElements([1])]
    for write in writers:
        x = builder.op("custom.Old", [x])
        builder.graph.operators[-1].customOptions = list(flex_map(write))
    after = models.read(rewrite(tmp_path, builder.output(x).save(tmp_path), RENAME).path)
    written = [kinds(flexbuffers.GetRoot(bytes(op.customOptions))) for op in after.subgraphs[0].operators]
    assert written == [kinds(flexbuffers.GetRoot(flex_map(write))) for write in writers]


def test_attributes_are_matched_computed_and_written(tmp_path):
    before = custom_model(flexbuffers.Dumps({"n": 3, "rate": 0.5, "mode": "fast", "sizes": [1, 2]})).save(tmp_path)
    rules = """
    rule unnamed: custom.Old(x, n=3) => x
    rule other: custom.Old(x, mode="slow", **_) => x
    rule change: custom.Old(x, n=n, mode="fast", sizes=[a, b], **attrs)
      => custom."new-op"(x, n=n + 1, on=true, text="é", ints=[b, a], reals=[1, 0.5], rows=[[1], ["a"]], t=i8, **attrs)
    """
    result = rewrite(tmp_path, before, rules)
    assert result.counts == {"unnamed": 0, "other": 0, "change": 1}
    assert models.ops(result.path)[1] == "custom.new-op"
    expected = {"n": 4, "on": True, "text": "é", "ints": [2, 1], "reals": [1, 0.5], "rows": [[1], ["a"]], "t": 9}
    assert flexbuffers.Loads(written_options(result.path)) == expected | {"rate": 0.5}


@pytest.mark.parametrize(
    "data",
    [b"", b"\0", b"\1\0\0\0\xff", b"\x09\x24\1", flexbuffers.Dumps(["Add", "node"]), flexbuffers.Dumps({})]
    + [flexbuffers.Dumps(entries) for entries in ({"options": "x"}, {"_intermediates": 1}, {"_unknown_options": 0})],
)
def test_other_options_are_carried_over(data, tmp_path):
    after = rewrite(tmp_path, custom_model(data).save(tmp_path), RENAME).path
    assert models.ops(after)[1] == "custom.New"
    assert written_options(after) == bytes(data)


def test_raw_options_are_read_and_written_as_arrays(tmp_path):
    before = custom_model(np.int32([1, 2, 3]).tobytes()).save(tmp_path)
    rules = "rule flipped: custom.Old(x, options=raw) => custom.New(x, options=tobytes(flip(frombuffer(raw, i32), 0)))"
    assert written_options(rewrite(tmp_path, before, rules).path) == np.int32([3, 2, 1]).tobytes()


def test_raw_options_and_attributes_exclude_each_other(tmp_path):
    rule = "custom.Old(x, **attrs) => custom.New(x, n=1, **attrs)"
    assert "not both" in run("-e", rule, custom_model(b"\1\2").save(tmp_path), status=2).stderr


@pytest.mark.parametrize("rules", [RENAME, "rule edit: NEG(x) => ABS(x)"])
def test_options_outside_the_flatbuffer(rules, tmp_path):
    data = bytes(range(256)) * 40
    builder = custom_model(b"")
    models.filled(builder.graph.operators[1], largeCustomOptionsOffset=4096, largeCustomOptionsSize=len(data))
    before = builder.save(tmp_path)
    before.write_bytes(before.read_bytes().ljust(4096, b"\0") + data)
    after = rewrite(tmp_path, before, rules).path
    assert after.read_bytes() != before.read_bytes()
    assert written_options(after) == data
    assert after.read_bytes().count(data) == 1


@pytest.mark.parametrize(("name", "version"), [("Old", 3), ("New", 1)])
def test_a_custom_op_that_is_made_again_keeps_its_version(name, version, tmp_path):
    builder = custom_model(b"")
    builder.model.operatorCodes[1].version = 3
    after = rewrite(tmp_path, builder.save(tmp_path), f"rule again: custom.Old(NEG(x)) => custom.{name}(x)").path
    assert [code.version for code in models.read(after).operatorCodes] == [version]


def test_litert_reads_the_options_of_a_new_custom_op(tmp_path):
    builder = models.Builder()
    builder.output(builder.op("NEG", [builder.input([64, 1])]))
    rules = """
    rule spectrum {
      match { Output(NEG(x)) }
      replace {
        y: f32[1, 4, 9] = custom.AudioSpectrogram(x, window_size=16, stride=16, magnitude_squared=true)
        Output(y)
      }
    }
    """
    assert litert.outputs(rewrite(tmp_path, builder.save(tmp_path), rules).path)[0].shape == (1, 4, 9)
