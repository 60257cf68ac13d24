"""cut, join, fuse, expose, rename, reorder and shape, judged by LiteRT."""

import numpy as np
import pytest

from tests.command import run
from tests.tflite import litert, models
from tests.tflite.models import options
from tests.tflite.test_corpus import INPUTS, NAMES, NOT_RUNNABLE, appended_files
from tests.tflite.test_survival import WEIGHTS, control_flow, counter, sparse


def do(folder, name, *arguments):
    run(*arguments, "-o", folder / f"{name}.tflite")
    return folder / f"{name}.tflite"


def refusal(folder, *arguments):
    message = run(*arguments, "-o", folder / "refused.tflite", status=2).stderr
    assert not (folder / "refused.tflite").exists()
    return message


def each(option, names):
    return [word for name in names for word in (option, name)]


def names(path):
    inputs, outputs, _ = models.interface(path)
    return [entry[0].decode() for entry in inputs], [entry[0].decode() for entry in outputs]


def signature(path):
    return {name.decode(): tensor[0].decode() for name, tensor in models.interface(path)[2][b"serving_default"]}


@pytest.fixture
def residual(tmp_path):
    """y = tanh(b + a), z = -b, where a = sin(x) and b = a * WEIGHTS."""
    builder = models.Builder()
    a = builder.op("SIN", [builder.input([4], name="x")], name="a")
    b = builder.op("MUL", [a, builder.constant(WEIGHTS, name="weights")], name="b")
    y = builder.op("TANH", [builder.op("ADD", [b, a], name="sum")], name="y")
    return builder.output(y, builder.op("NEG", [b], name="z")).signature().save(tmp_path)


def unary(folder, op, source, target, shape=(4,), **fields):
    builder = models.Builder()
    builder.output(builder.op(op, [builder.input(shape, name=source, **fields)], name=target, **fields))
    return builder.save(folder, f"{source}_{target}.tflite")


def test_cut_drops_all_that_is_unused(residual, tmp_path):
    head = do(tmp_path, "head", "cut", residual, "--to", "a")
    model = models.read(head)
    assert (len(model.subgraphs[0].tensors), len(model.operatorCodes)) == (2, 1)
    assert WEIGHTS.tobytes() not in head.read_bytes()
    assert signature(head) == {"in0": "x", "a": "a"}
    np.testing.assert_allclose(litert.outputs(head, [WEIGHTS])[0], np.sin(WEIGHTS), atol=1e-6)


def test_cut_lists_what_it_also_needs(residual, tmp_path):
    assert 'the cut also needs "a"' in refusal(tmp_path, "cut", residual, "--from", "b")
    assert 'did you mean "sum"' in refusal(tmp_path, "cut", residual, "--to", "summ").replace("`", '"')


def test_a_signatures_name_is_a_name_too(residual, tmp_path):
    assert names(do(tmp_path, "cut", "cut", residual, "--to", "out1")) == (["x"], ["z"])


def test_a_name_that_two_values_have_needs_a_number(tmp_path):
    builder = models.Builder()
    twin = builder.op("COS", [builder.op("SIN", [builder.input([4])], name="twin")], name="twin")
    model = builder.output(builder.op("NEG", [twin])).save(tmp_path)
    assert '"twin#2" for that of COS' in refusal(tmp_path, "cut", model, "--to", "twin")
    assert models.ops(do(tmp_path, "cut", "cut", model, "--to", "twin#2")) == ["SIN", "COS"]


def test_cut_drops_subgraphs_with_their_caller(tmp_path):
    head = do(tmp_path, "head", "cut", control_flow().save(tmp_path), "--to", "t4")
    assert [models.ops(head, i)[-1] for i in range(len(models.read(head).subgraphs))] == ["IF", "SIN", "COS", "EXP"]


def test_cut_keeps_the_writes_that_its_reads_depend_on(tmp_path):
    builder = counter()
    before = builder.save(tmp_path)
    head = do(tmp_path, "head", "cut", before, "--to", "t4")
    assert {"CALL_ONCE", "ASSIGN_VARIABLE"} <= set(models.ops(head))
    first, second = litert.outputs(head, [np.ones(4)])
    np.testing.assert_array_equal([first, second], [WEIGHTS, WEIGHTS + 1])


@pytest.mark.parametrize("tail_first", [False, True])
def test_the_halves_join_in_either_order(tail_first, residual, tmp_path):
    halves = [
        do(tmp_path, "head", "cut", residual, "--to", "a", "--to", "b"),
        do(tmp_path, "tail", "cut", residual, "--from", "b", "--from", "a"),
    ]
    assert names(halves[1]) == (["b", "a"], ["y", "z"])
    whole = do(tmp_path, "whole", "join", *(halves[::-1] if tail_first else halves))
    assert models.interface(whole) == models.interface(residual)
    assert models.ops(whole) == models.ops(residual)
    litert.assert_same_outputs(residual, whole)


def test_join_keeps_the_rest_of_both_interfaces_in_order(residual, tmp_path):
    builder = models.Builder()
    inputs = [builder.input([4], name=name) for name in ("gain", "y")]
    other = builder.output(builder.op("MUL", inputs, name="a")).save(tmp_path, "other.tflite")
    for pair in [(residual, other), (other, residual)]:
        whole = do(tmp_path, "whole", "join", *pair)
        assert names(whole) == (["x", "gain"], ["z", "a"])
        tensors = [tensor.name for tensor in models.read(whole).subgraphs[0].tensors]
        assert len(set(tensors)) == len(tensors)
        y, z = litert.outputs(residual, [WEIGHTS], steps=1)
        np.testing.assert_array_equal(litert.outputs(whole, [WEIGHTS, [2] * 4], steps=1), [z, 2 * y])


def test_a_model_joins_its_own_copy_with_state_apart(tmp_path):
    model = counter().save(tmp_path)
    (source,), (target,) = names(model)
    twice = do(tmp_path, "twice", "join", model, model, "--connect", f"{target}={source}")
    second = litert.interpreter(model)
    for between, actual in zip(litert.outputs(model, [WEIGHTS]), litert.outputs(twice, [WEIGHTS]), strict=True):
        second.set_tensor(second.get_input_details()[0]["index"], between)
        second.invoke()
        np.testing.assert_array_equal(actual, second.get_tensor(second.get_output_details()[0]["index"]))


def test_join_takes_in_subgraphs_and_sparse_weights(tmp_path):
    builder = control_flow()
    builder.model.subgraphs.pop()
    builder.model.signatureDefs.pop()
    flow = builder.save(tmp_path)
    whole = do(tmp_path, "whole", "join", unary(tmp_path, "ABS", "x", "t0"), flow)
    np.testing.assert_array_equal(litert.outputs(whole, [WEIGHTS]), litert.outputs(flow, [abs(WEIGHTS)]))
    builder = models.Builder()
    x = builder.input([2, 4], name="y")
    thin = builder.output(builder.op("ADD", [x, builder.op("DENSIFY", [sparse(builder)])])).save(tmp_path)
    whole = do(tmp_path, "whole", "join", unary(tmp_path, "ABS", "x", "y", [2, 4]), thin)
    np.testing.assert_array_equal(litert.outputs(whole, [-np.ones([2, 4])])[0], [[1, 1, 2, 3], [4, 5, 1, 1]])


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"source": "y", "target": "x"}, "would make a loop"),
        ({"source": "q", "target": "r"}, "--connect"),
        ({"source": "y", "target": "z", "shape": [5]}, '"y": the shapes differ'),
        ({"source": "y", "target": "z", "dtype": "uint8"}, '"y": the types differ'),
        ({"source": "y", "target": "z", "scale": 0.25}, '"y": the quantizations differ'),
    ],
)
def test_join_refuses(second, message, tmp_path):
    fields = {"dtype": "int8", "scale": 0.5}
    pair = unary(tmp_path, "RELU", "x", "y", **fields), unary(tmp_path, "RELU", **fields | second)
    assert message in refusal(tmp_path, "join", *pair)
    assert message in refusal(tmp_path, "join", *pair[::-1])


def frontier(path):
    """The values that cross the middle of the schedule, by name."""
    model = models.read(path)
    graph = model.subgraphs[0]
    ops = models.listed(graph.operators)
    varying = set(graph.inputs)
    for op in ops[: len(ops) // 2]:
        if varying & set(models.listed(op.inputs)):
            varying |= set(models.listed(op.outputs))
    later = {tensor for op in ops[len(ops) // 2 :] for tensor in models.listed(op.inputs)} | set(graph.outputs)
    all_names = [tensor.name or b"" for tensor in graph.tensors]
    crossing = [all_names[tensor] for tensor in sorted(varying & later)]
    return [name.decode() for name in crossing] if all(name and all_names.count(name) == 1 for name in crossing) else []


@pytest.mark.parametrize("name", [name for name in NAMES if name not in NOT_RUNNABLE])
def test_a_real_model_survives_cut_and_join(name, corpus, tmp_path):
    before = corpus(name)
    crossing = frontier(before)
    if len(models.ops(before)) < 2 or not crossing or len(models.interface(before)[2]) > 1:
        pytest.skip("it has no middle with names of its own, or several signatures")
    head = do(tmp_path, "head", "cut", before, *each("--to", crossing))
    tail = do(tmp_path, "tail", "cut", before, *each("--from", crossing))
    for pair in [(head, tail), (tail, head)]:
        whole = do(tmp_path, "whole", "join", *pair)
        assert models.interface(whole)[:2] == models.interface(before)[:2]
        assert appended_files(whole) == appended_files(before)
        litert.assert_same_outputs(before, whole, inputs=INPUTS.get(name))


def test_metadata_describes_the_joined_interface(corpus, tmp_path):
    before = corpus("ssd_mobilenet_v1_uint8")
    head = do(tmp_path, "head", "cut", before, *each("--to", frontier(before)))
    tail = do(tmp_path, "tail", "cut", before, *each("--from", frontier(before)))
    whole = do(tmp_path, "whole", "join", head, tail)
    described = [models.described_outputs(models.metadata(path)["TFLITE_METADATA"]) for path in (before, whole)]
    assert described[0] == described[1]


def test_fuse_into_a_custom_op(residual, tmp_path):
    region = ["--from", "a", "--to", "y", "--to", "b", "--op", "custom.Block"]
    for flags, operands in [([], [b"a", b"weights"]), (["--no-constants"], [b"a"])]:
        fused = do(tmp_path, "fused", "fuse", residual, *region, *flags)
        assert models.ops(fused) == ["SIN", "custom.Block", "NEG"]
        assert models.interface(fused) == models.interface(residual)
        graph = models.read(fused).subgraphs[0]
        assert [graph.tensors[i].name for i in graph.operators[1].inputs] == operands
        assert [list(graph.tensors[i].shape) for i in graph.operators[1].outputs] == [[4], [4]]


def test_fuse_into_a_function(residual, tmp_path):
    fused = do(tmp_path, "fused", "fuse", residual, "--from", "a", "--to", "y", "--to", "b", "--function", "block")
    assert (models.ops(fused), models.ops(fused, 1)) == (["SIN", "STABLEHLO_COMPOSITE", "NEG"], ["MUL", "ADD", "TANH"])
    litert.assert_same_outputs(residual, fused)


@pytest.mark.parametrize(
    ("region", "message"),
    [
        (["--from", "a", "--to", "y"], '"b" is also used outside it'),
        (["--from", "b", "--to", "y"], 'it also reads "a"'),
        (["--from", "x", "--from", "b", "--to", "a", "--to", "sum"], 'cycle: the input "b"'),
    ],
)
def test_fuse_refuses(region, message, residual, tmp_path):
    assert message in refusal(tmp_path, "fuse", residual, *region, "--op", "custom.Block")


def test_expose(residual, tmp_path):
    after = do(tmp_path, "after", "expose", residual, "b", "y")
    assert names(after) == (["x"], ["y", "z", "b"])
    results = litert.signature_outputs(after)
    np.testing.assert_array_equal(results["serving_default", "b"], -results["serving_default", "out1"])


def test_rename_swaps_and_moves_inner_names_aside(residual, tmp_path):
    after = do(tmp_path, "after", "rename", residual, "y=z", "z=y", "in0=a")
    assert names(after) == (["a"], ["z", "y"])
    assert signature(after) == {"a": "a", "z": "z", "y": "y"}
    litert.assert_same_outputs(residual, after)
    assert 'already has a value named "z"' in refusal(tmp_path, "rename", residual, "y=z")


def test_reorder(corpus, tmp_path):
    before = corpus("ssd_mobilenet_v1_uint8")
    after = do(tmp_path, "after", "reorder", before, names(before)[1][2])
    order = [2, 0, 1, 3]
    described = models.described_outputs(models.metadata(before)["TFLITE_METADATA"])
    assert models.described_outputs(models.metadata(after)["TFLITE_METADATA"]) == [described[i] for i in order]
    np.testing.assert_equal(litert.outputs(after, steps=1), [litert.outputs(before, steps=1)[i] for i in order])


def test_reorder_keeps_signatures(residual, tmp_path):
    after = do(tmp_path, "after", "reorder", residual, "z")
    assert names(after) == (["x"], ["z", "y"])
    np.testing.assert_equal(litert.signature_outputs(after), litert.signature_outputs(residual))
    assert '"a" is not an output' in refusal(tmp_path, "reorder", residual, "a")


@pytest.mark.parametrize(("batch", "stated"), [("3", None), ("batch", [-1, 2])])
def test_shape_reaches_through_a_constant_reshape(batch, stated, tmp_path):
    builder = models.Builder()
    flat = builder.op("RESHAPE", [builder.input([1, 2, 2], name="x"), builder.constant([1, 4])], shape=[1, 4])
    weights = builder.constant([WEIGHTS, -WEIGHTS])
    y = builder.op("FULLY_CONNECTED", [flat, weights, -1], options("FullyConnected"), [1, 2])
    after = do(tmp_path, "after", "shape", builder.output(y).save(tmp_path), f"x={batch},2,2")
    graph = models.read(after).subgraphs[0]
    assert (models.listed(graph.tensors[graph.outputs[0]].shapeSignature) or None) == stated
    x = np.arange(12.0).reshape(3, 2, 2)
    np.testing.assert_array_equal(litert.outputs(after, [x])[0], x.reshape(3, 4) @ np.transpose([WEIGHTS, -WEIGHTS]))


def test_lower_versions(tmp_path):
    builder = models.Builder()
    x = builder.input([4])
    before = builder.output(builder.op("ADD", [x, x], version=4)).save(tmp_path)
    after = do(tmp_path, "after", "-e", "run lower_versions", before)
    assert [code.version for code in models.read(after).operatorCodes] == [1]
    litert.assert_same_outputs(before, after)
