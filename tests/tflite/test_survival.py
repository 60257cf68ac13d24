"""What an edit must not break in the rest of the file."""

import io
import mmap
import struct
import zipfile

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from tests.command import rewrite, run
from tests.tflite import litert, models
from tests.tflite.models import filled, options

# The pair comes first in each model, so that its removal renumbers all that follows.
DROP_PAIR = "rule drop: NEG(NEG(x)) => x\n"
WEIGHTS = np.float32([1.25, -2.5, 3.75, 5.125])


def pair(builder, shape=(4,)):
    return builder.op("NEG", [builder.op("NEG", [builder.input(shape)])])


def edited(folder, before, rules=DROP_PAIR, runs=True):
    result = rewrite(folder, before, rules)
    assert all(result.counts.values()), result.stdout
    assert models.interface(result.path) == models.interface(before)
    if runs:
        litert.assert_same_outputs(before, result.path)
    return result.path


def simple():
    builder = models.Builder()
    return builder.output(builder.op("MUL", [pair(builder), builder.constant(WEIGHTS)]))


def branch(builder, op, shape=(4,)):
    builder.subgraph()
    builder.output(builder.op(op, [pair(builder, shape)]))


def control_flow():
    """An IF with subgraphs 1 and 2, a WHILE with 3 and 4, and a signature on 5."""
    builder = models.Builder()
    x = pair(builder)
    branches = options("If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    y = builder.op("IF", [builder.constant([True]), x], branches, [4])
    results = [builder.tensor([1], "int32"), builder.tensor([4])]
    loop = options("While", condSubgraphIndex=3, bodySubgraphIndex=4)
    builder.operator("WHILE", [builder.constant([0]), y], results, loop)
    builder.output(results[1]).signature()
    branch(builder, "SIN")
    branch(builder, "COS")
    builder.subgraph()
    count, _ = builder.input([1], dtype="int32"), builder.input([4])
    builder.output(builder.op("LESS", [count, builder.constant([3])], dtype="bool"))
    builder.subgraph()
    count = builder.op("ADD", [builder.input([1], dtype="int32"), builder.constant([1])], dtype="int32")
    builder.output(count, builder.op("TANH", [pair(builder)]))
    branch(builder, "EXP")
    return builder.signature("other")


def test_rules_apply_in_every_subgraph(tmp_path):
    after = edited(tmp_path, control_flow().save(tmp_path))
    expected = [["IF", "WHILE"], ["SIN"], ["COS"], ["LESS"], ["ADD", "TANH"], ["EXP"]]
    assert [models.ops(after, i) for i in range(6)] == expected


def test_subgraphs_go_with_their_caller_and_the_rest_are_renumbered(tmp_path):
    before = control_flow().save(tmp_path)
    after = edited(tmp_path, before, "rule inline: IF(_, x, **_) => SIN(x)")
    model = models.read(after)
    assert len(model.subgraphs) == 4
    assert [signature.subgraphIndex for signature in model.signatureDefs] == [0, 3]
    assert schema.BuiltinOperator.COS not in [code.builtinCode for code in model.operatorCodes]
    np.testing.assert_equal(litert.signature_outputs(after), litert.signature_outputs(before))


def test_a_new_op_takes_over_subgraphs(tmp_path):
    rules = """
    rule swap [once]: IF(c, x, then_subgraph_index=a, else_subgraph_index=b)
      => IF(LOGICAL_NOT(c), x, then_subgraph_index=b, else_subgraph_index=a)
    """
    assert "LOGICAL_NOT" in models.ops(edited(tmp_path, control_flow().save(tmp_path), rules))


def test_numbers_stay_if_a_subgraph_has_no_known_caller(tmp_path):
    builder = control_flow()
    branch(builder, "ABS")
    after = edited(tmp_path, builder.save(tmp_path), "rule inline: IF(_, x, **_) => SIN(x)")
    assert [models.ops(after, i)[-1:] for i in (1, 2, 6)] == [[], [], ["ABS"]]


def test_signatures_follow_the_interface(tmp_path):
    builder = models.Builder()
    x = pair(builder)
    builder.output(builder.op("SIN", [x], name="sin"), builder.op("COS", [x])).signature()
    rules = """
    rule drop: Output(_, name="sin") => none
    rule more [once]: Output(y := COS(x)) => (Output(y), Output(ABS(x), name="size"))
    """
    before = builder.save(tmp_path)
    old, new = litert.signature_outputs(before), litert.signature_outputs(rewrite(tmp_path, before, rules).path)
    assert [name for _, name in new] == ["out1", "size"]
    np.testing.assert_array_equal(new["serving_default", "out1"], old["serving_default", "out1"])


def counter():
    """Reads a variable, adds the input to it, and reads it again."""
    builder = models.Builder()
    x = pair(builder)
    builder.operator("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=1))
    variable = options("VarHandle", sharedName="total")
    handle = builder.op("VAR_HANDLE", [], variable, [], dtype="resource")
    old = builder.op("READ_VARIABLE", [handle], shape=[4])
    builder.operator("ASSIGN_VARIABLE", [handle, builder.op("ADD", [old, x])], [])
    builder.output(builder.op("SUB", [builder.op("READ_VARIABLE", [handle], shape=[4]), builder.op("SIN", [old])]))
    builder.subgraph()
    handle = builder.op("VAR_HANDLE", [], variable, [], dtype="resource")
    builder.operator("ASSIGN_VARIABLE", [handle, builder.constant(WEIGHTS)], [])
    return builder


@pytest.mark.parametrize(
    "rules",
    [
        DROP_PAIR,
        "rule late: ADD(a, b) => SUB(a, NEG(b))",
        "rule again [once]: READ_VARIABLE(h) => MUL(READ_VARIABLE(h), 1)",
        "rule again [once] { match { ASSIGN_VARIABLE(h, x) }\n replace { ASSIGN_VARIABLE(h, MUL(x, 1)) } }",
    ],
)
def test_state_ops_keep_their_order(rules, tmp_path):
    after = edited(tmp_path, counter().save(tmp_path), rules)
    expected = ["CALL_ONCE", "READ_VARIABLE", "ASSIGN_VARIABLE", "READ_VARIABLE"]
    assert [op for op in models.ops(after) if op in expected] == expected


def test_a_read_does_not_move_past_a_write(tmp_path):
    rules = "rule again [shared]: SIN(READ_VARIABLE(h)) => SIN(ADD(ZEROS_LIKE(graph.inputs[0]), READ_VARIABLE(h)))"
    before = counter().save(tmp_path)
    litert.assert_same_outputs(before, rewrite(tmp_path, before, rules).path)


@pytest.mark.parametrize(
    "rules", [DROP_PAIR, "rule again [once]: RNN(x, *xs, **attrs) => RNN(MUL(x, 1), *xs, **attrs)"]
)
def test_variable_tensors_and_intermediates(rules, tmp_path):
    builder = models.Builder()
    x = pair(builder, [1, 2])
    weights = [builder.constant(np.float32(w)) for w in (np.eye(2), np.eye(2) / 2, [1, 2])]
    builder.output(builder.op("RNN", [x, *weights, builder.tensor([1, 2], isVariable=True)], options("RNN")))
    inner = [builder.tensor([0], "int16", scale=0.25), builder.tensor([0])]
    filled(builder.graph.operators[-1], intermediates=inner, mutatingVariableInputs=[False] * 4 + [True])
    graph = models.read(edited(tmp_path, builder.save(tmp_path), rules)).subgraphs[0]
    rnn = graph.operators[-1]
    assert [graph.tensors[i].isVariable for i in rnn.inputs] == list(rnn.mutatingVariableInputs) == [False] * 4 + [True]
    first, second = (graph.tensors[i] for i in rnn.intermediates)
    assert (first.type, list(first.quantization.scale), second.type) == (schema.TensorType.INT16, [0.25], 0)
    assert len(graph.tensors) == len({i for op in graph.operators for i in [*op.inputs, *op.outputs]}) + 2


@pytest.mark.parametrize(
    "rules", [DROP_PAIR, "rule fold: FULLY_CONNECTED(NEG(x), w: const, b?) => FULLY_CONNECTED(x, -w, b)"]
)
def test_an_omitted_operand_keeps_its_place(rules, tmp_path):
    builder = models.Builder()
    operands = [pair(builder, [1, 4]), builder.constant([WEIGHTS]), -1]
    builder.output(builder.op("FULLY_CONNECTED", operands, options("FullyConnected"), [1, 1]))
    [op] = models.read(edited(tmp_path, builder.save(tmp_path), rules)).subgraphs[0].operators
    assert op.inputs[2] == -1


def sparse(builder, blocked=False):
    """[[0, 0, 1, 2], [3, 4, 0, 0]], by elements or in blocks of two."""

    def vector(values):
        return filled(schema.Uint8VectorT(), values=values)

    segments, indices = ([0, 1, 2], [1, 0]) if blocked else ([0, 2, 4], [2, 3, 0, 1])
    columns = filled(
        schema.DimensionMetadataT(), format=1, arraySegments=vector(segments), arrayIndices=vector(indices)
    )
    columns.arraySegmentsType = columns.arrayIndicesType = schema.SparseIndexVector.Uint8Vector
    dense = filled(schema.DimensionMetadataT(), denseSize=2)
    levels = [dense, columns, dense][: 2 + blocked]
    layout = filled(schema.SparsityParametersT(), traversalOrder=list(range(len(levels))), dimMetadata=levels)
    layout.blockMap = [1] if blocked else None
    return builder.tensor([2, 4], buffer=builder.buffer(np.float32([1, 2, 3, 4]).tobytes()), sparsity=layout)


@pytest.mark.parametrize("blocked", [False, True])
@pytest.mark.parametrize(
    ("rules", "stays_sparse"),
    [
        (DROP_PAIR, True),
        ("rule again [once]: DENSIFY(w) => MUL(DENSIFY(w), 1)", True),
        ("rule fold: ADD(x, w: const) => SUB(x, -w)", False),
        ("rule direct: ADD(x, DENSIFY(w)) => SUB(x, NEG(w))", False),
    ],
)
def test_sparse_constants(blocked, rules, stays_sparse, tmp_path):
    builder = models.Builder()
    builder.output(builder.op("ADD", [pair(builder, [2, 4]), builder.op("DENSIFY", [sparse(builder, blocked)])]))
    after = edited(tmp_path, builder.save(tmp_path), rules)
    assert any(tensor.sparsity for tensor in models.read(after).subgraphs[0].tensors) == stays_sparse


def test_blockwise_scales_stay_with_their_tensor(tmp_path):
    builder = models.Builder()
    x = pair(builder, [1, 32])
    scales = builder.constant([[0.5]] * 4, "float16", name="scales")
    w = builder.tensor([4, 32], "int4", buffer=builder.buffer(bytes(range(64))))
    details = filled(schema.BlockwiseQuantizationT(), scales=scales, zeroPoints=-1, blockSize=32)
    builder.graph.tensors[w].quantization = filled(
        schema.QuantizationParametersT(), details=details, detailsType=schema.QuantizationDetails.BlockwiseQuantization
    )
    builder.output(builder.op("FULLY_CONNECTED", [x, w, -1], options("FullyConnected"), [1, 4]))
    graph = models.read(edited(tmp_path, builder.save(tmp_path))).subgraphs[0]
    details = graph.tensors[graph.operators[0].inputs[1]].quantization.details
    assert (graph.tensors[details.scales].name, details.zeroPoints) == (b"scales", -1)


def data_positions(data):
    model = schema.Model.GetRootAs(data, 0)
    buffers = [model.Buffers(i) for i in range(model.BuffersLength())]
    return [b.Offset() or b._tab.Vector(b._tab.Offset(4)) for b in buffers if b.Size() or b.DataLength()]


def save_outside(builder, folder):
    """With the data of all buffers after the FlatBuffer."""
    data = b""
    for buffer in builder.model.buffers[1:]:
        own = buffer.data.tobytes()
        filled(buffer, data=None, offset=4096 + len(data), size=len(own))
        data += own + bytes(-len(own) % 4)
    path = builder.save(folder)
    path.write_bytes(path.read_bytes().ljust(4096, b"\0") + data)
    return path


@pytest.mark.parametrize("outside", [False, True])
def test_removed_weights_are_gone_and_the_rest_are_aligned(outside, tmp_path):
    builder = models.Builder()
    builder.metadata("odd", b"abc")
    x = builder.op("ADD", [builder.input([4]), builder.constant(WEIGHTS * 1e-30)])
    for factor in ([3.0], WEIGHTS, [5.0]):
        x = builder.op("MUL", [x, builder.constant(factor)])
    builder.output(x)
    before = save_outside(builder, tmp_path) if outside else builder.save(tmp_path)
    after = edited(tmp_path, before, "rule drop: ADD(x, _: const) => x")
    data = after.read_bytes()
    assert (WEIGHTS * 1e-30).tobytes() in before.read_bytes()
    assert (WEIGHTS * 1e-30).tobytes() not in data
    assert data.count(WEIGHTS.tobytes()) == 1
    assert [position % 16 for position in data_positions(data)] == [0] * 4
    assert [buffer.offset > 1 for buffer in models.read(after).buffers[1:]] == [outside] * 4


def test_a_shared_buffer_is_not_changed_in_place(tmp_path):
    builder = simple()
    twin = builder.tensor([4], buffer=1)
    builder.output(builder.op("ADD", [0, twin]))
    after = edited(tmp_path, builder.save(tmp_path), "rule flip: ADD(x, w: const) => SUB(x, -w)")
    assert after.read_bytes().count(WEIGHTS.tobytes()) == 1


def test_a_file_over_2_gib(tmp_path):
    rows, columns = 2**15 + 1, 2**14
    builder = models.Builder()
    x = pair(builder, [columns])
    builder.model.buffers.append(filled(schema.BufferT(), offset=4096, size=4 * rows * columns))
    table = builder.tensor([rows, columns], buffer=1)
    row = builder.op("EMBEDDING_LOOKUP", [builder.constant([rows - 1]), table], shape=[1, columns])
    before = builder.output(builder.op("ADD", [row, x])).save(tmp_path)
    try:
        with before.open("r+b") as file:
            file.seek(4096 + 4 * rows * columns - WEIGHTS.nbytes)
            file.write(WEIGHTS.tobytes())
        append_zip(before)
        after = rewrite(tmp_path, before, DROP_PAIR).path
        assert litert.outputs(after, [np.zeros(columns)])[0][0, -4:].tolist() == WEIGHTS.tolist()
        assert unzipped(after) == FILES
        with after.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            assert [position % 16 for position in data_positions(data)] == [0, 0]
    finally:
        for path in tmp_path.glob("*.tflite"):
            path.unlink()


FILES = {"labels.txt": b"cat\ndog\n", "vocabulary.txt": b"PK\5\6 is not the end"}


def append_zip(path, absolute=True, comment=b""):
    alone = io.BytesIO()
    with zipfile.ZipFile(path if absolute else alone, "a") as archive:
        archive.comment = comment
        for name, data in FILES.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    with path.open("ab") as file:
        file.write(alone.getvalue())
    return path


def unzipped(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize("absolute", [True, False])
@pytest.mark.parametrize("zip64", [False, True])
@pytest.mark.parametrize("outside", [False, True])
def test_an_appended_archive_still_opens(absolute, zip64, outside, tmp_path, monkeypatch):
    builder = simple().signature()
    before = save_outside(builder, tmp_path) if outside else builder.save(tmp_path)
    with monkeypatch.context() as patch:
        if zip64:
            patch.setattr(zipfile, "ZIP64_LIMIT", 0)
        append_zip(before, absolute, b"a comment")
    after = edited(tmp_path, before)
    assert unzipped(after) == FILES
    np.testing.assert_equal(litert.signature_outputs(after), litert.signature_outputs(before))
    # Python forgives offsets that are all off by the same amount, and other readers do not.
    data = after.read_bytes()
    stated = struct.unpack_from(*(("<Q", data, data.rfind(b"PK\6\6") + 48) if zip64 else ("<I", data, len(data) - 15)))
    assert stated[0] == data.find(b"PK\1\2") - (0 if absolute else data.find(b"PK\3\4"))


def test_other_appended_bytes_stay(tmp_path):
    before = simple().save(tmp_path)
    before.write_bytes(before.read_bytes() + b"\0\0signed by me")
    assert edited(tmp_path, before).read_bytes().endswith(b"\0\0signed by me")


@pytest.mark.parametrize("listed_too", [False, True])
def test_a_memory_plan_is_dropped_with_a_note(listed_too, tmp_path):
    builder = simple()
    builder.metadata("OfflineMemoryAllocation", np.int32([1, 1, 5, 0, 16, 0, -1, 16]).tobytes())
    builder.metadata("mine", b"stays")
    builder.model.metadataBuffer = [3] if listed_too else None
    result = rewrite(tmp_path, builder.save(tmp_path), DROP_PAIR)
    assert models.metadata(result.path) == {"mine": b"stays"}
    assert "OfflineMemoryAllocation" in result.stderr
    model = models.read(result.path)
    assert [bytes(model.buffers[i].data) for i in models.listed(model.metadataBuffer)] == [b"stays"] * listed_too
    assert litert.outputs(result.path)


def dependencies(*edges):
    return bytes([1, 1, len(edges), *(2 * op for edge in edges for op in edge)])


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (DROP_PAIR, ("SIN", "COS")),
        ("rule swap: SIN(x) => TANH(x)", ("TANH", "COS")),
        ("rule swap: COS(x) => TANH(x)", ("SIN", "TANH")),
    ],
)
def test_control_dependencies_follow_their_ops(rules, expected, tmp_path):
    builder = models.Builder()
    x = pair(builder)
    builder.output(builder.op("SIN", [x]), builder.op("COS", [x]))
    builder.metadata("model_control_dependencies", dependencies((2, 3)))
    after = rewrite(tmp_path, builder.save(tmp_path), rules).path
    edge = [models.ops(after).index(op) for op in expected]
    assert models.metadata(after)["model_control_dependencies"] == dependencies(edge)
    assert litert.outputs(after)


def compression(*entries):
    """TFLite Micro's table of (tensor, buffer of values, bits of an index), for one subgraph."""
    builder = flatbuffers.Builder(0)

    def holder(slot, tables):
        builder.StartVector(4, len(tables), 4)
        for table in reversed(tables):
            builder.PrependUOffsetTRelative(table)
        vector = builder.EndVector()
        builder.StartObject(2)
        builder.PrependUOffsetTRelativeSlot(slot, vector, 0)
        return builder.EndObject()

    tables = []
    for entry in entries:
        builder.StartObject(3)
        for slot, number in enumerate(entry):
            builder.PrependInt32Slot(slot, number, 0)
        tables.append(builder.EndObject())
    builder.Finish(holder(1, [holder(0, tables)]))
    return bytes(builder.Output())


def compressed(builder, name, values):
    tensor = builder.tensor([4], name=name, buffer=builder.buffer(b"\x50"))
    return tensor, builder.buffer(values.tobytes()), 1


def test_compression_metadata_is_renumbered(tmp_path):
    builder = models.Builder()
    x = pair(builder)
    gone, kept = compressed(builder, "gone", WEIGHTS[:2]), compressed(builder, "kept", WEIGHTS[2:])
    builder.output(builder.op("MUL", [builder.op("ADD", [x, gone[0]]), kept[0]]))
    builder.metadata("COMPRESSION_METADATA", compression(gone, kept))
    result = rewrite(tmp_path, builder.save(tmp_path), "rule drop: ADD(x, _) => x\nrule read: MUL(x, _: const) => x")
    assert result.counts == {"drop": 1, "read": 0}
    [subgraph] = models.tables(models.root(models.metadata(result.path)["COMPRESSION_METADATA"]), 1)
    [entry] = models.tables(subgraph, 0)
    tensor, values, bits = (entry.GetSlot(4 + 2 * slot, 0, flatbuffers.number_types.Uint8Flags) for slot in range(3))
    model = models.read(result.path)
    assert (model.subgraphs[0].tensors[tensor].name, bits) == (b"kept", 1)
    assert bytes(model.buffers[values].data) == WEIGHTS[2:].tobytes()
    assert WEIGHTS[:2].tobytes() not in result.path.read_bytes()


@pytest.mark.parametrize(
    ("stated", "op", "expected"),
    [("1.5.0", "GELU", "2.9.0"), ("2.10.0", "GELU", "2.10.0"), ("1.9.0", "COS", "1.14.0"), ("", "GELU", "")],
)
def test_min_runtime_version_only_rises(stated, op, expected, tmp_path):
    builder = simple()
    builder.metadata("min_runtime_version", stated.encode().ljust(16, b"\0"))
    # Writers may store equal bytes once.
    builder.model.metadata.append(filled(schema.MetadataT(), name="twin", buffer=builder.model.metadata[0].buffer))
    after = rewrite(tmp_path, builder.save(tmp_path), f"rule swap: NEG(x) => {op}(x)").path
    found = {name: data.rstrip(b"\0").decode() for name, data in models.metadata(after).items()}
    assert found == {"min_runtime_version": expected, "twin": stated}


def test_an_op_that_is_newer_than_this_program(tmp_path):
    builder = simple()
    builder.output(builder.op("SOFTMAX", [2], options("Softmax", beta=0.5), version=7))
    filled(builder.model.operatorCodes[-1], builtinCode=999, deprecatedBuiltinCode=127)
    before = builder.save(tmp_path)
    assert "BUILTIN_999(" in run("print", before).stdout
    again = 'rule again [shared]: $f(NEG(x), **attrs) => $f(x, **attrs) where $f.name == "BUILTIN_999"'
    for rules in (DROP_PAIR, again):
        model = models.read(edited(tmp_path, before, rules, runs=False))
        op = model.subgraphs[0].operators[-1]
        code = model.operatorCodes[op.opcodeIndex]
        assert (code.builtinCode, code.deprecatedBuiltinCode, code.version, op.builtinOptions.beta) == (
            999,
            127,
            7,
            0.5,
        )


NEW_SLOT = 20


def add_field(monkeypatch, table, write):
    """Makes the schema's classes write one more field in each such table."""
    monkeypatch.setattr(schema, f"{table}Start", lambda builder: (builder.StartObject(NEW_SLOT + 1), write(builder)))


@pytest.mark.parametrize(
    ("table", "find"),
    [
        ("Model", lambda model: model),
        ("SubGraph", lambda model: model.Subgraphs(0)),
        ("Tensor", lambda model: model.Subgraphs(0).Tensors(0)),
        ("Buffer", lambda model: model.Buffers(1)),
        ("OperatorCode", lambda model: model.OperatorCodes(0)),
        ("Operator", lambda model: model.Subgraphs(0).Operators(0)),
        ("MulOptions", lambda model: model.Subgraphs(0).Operators(0).BuiltinOptions()),
    ],
)
def test_a_newer_number_stays(table, find, tmp_path, monkeypatch):
    builder = simple()
    filled(
        builder.graph.operators[-1], builtinOptionsType=schema.BuiltinOptions.MulOptions, builtinOptions=options("Mul")
    )
    add_field(monkeypatch, table, lambda writer: writer.PrependInt32Slot(NEW_SLOT, 77, 0))
    before = builder.save(tmp_path)
    keep, remake = "NEG(NEG(x, **_), **_) => x", "MUL(NEG(NEG(x, **_), **_), w, **attrs) => MUL(x, w, **attrs)"
    # A new op gets an operator code of its own.
    for rule in [keep] if table == "OperatorCode" else [keep, remake]:
        found = find(schema.Model.GetRootAs(edited(tmp_path, before, f"rule edit: {rule}").read_bytes(), 0))
        assert getattr(found, "_tab", found).GetSlot(4 + 2 * NEW_SLOT, 0, flatbuffers.number_types.Int32Flags) == 77


def test_a_newer_option_is_not_dropped_unseen(tmp_path, monkeypatch):
    add_field(monkeypatch, "Operator", lambda writer: writer.PrependBoolSlot(NEW_SLOT, True, False))
    assert rewrite(tmp_path, simple().save(tmp_path), DROP_PAIR).counts == {"drop": 0}


def test_a_newer_offset_is_an_error(tmp_path, monkeypatch):
    # It points to the first thing that was written.
    add_field(monkeypatch, "Model", lambda writer: writer.PrependUOffsetTRelativeSlot(NEW_SLOT, 8, 0))
    result = run("-e", DROP_PAIR, simple().save(tmp_path), status=2)
    assert f"field {NEW_SLOT} of Model is newer" in result.stderr


def everything(folder):
    """A model with many of the parts above, as a start for damaged ones."""
    builder = control_flow()
    x = builder.op("ADD", [builder.op("DENSIFY", [sparse(builder, blocked=True)]), builder.constant(WEIGHTS)])
    builder.output(builder.op("custom.Op", [x], dtype="int8", scale=[0.5, 0.25]))
    builder.graph.operators[-1].customOptions = list(flexbuffers.Dumps({"a": [1, "b", {"c": 0.5}]}))
    builder.model.subgraphs[0].tensors.append(filled(schema.TensorT(), name="stray"))
    builder.metadata("min_runtime_version", b"1.5.0".ljust(16, b"\0"))
    builder.metadata("model_control_dependencies", dependencies((0, 2)))
    builder.metadata("COMPRESSION_METADATA", compression((3, builder.buffer(WEIGHTS.tobytes()), 1)))
    return append_zip(builder.save(folder))
