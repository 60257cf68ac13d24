"""Symbol files and their weights: where they lie, how they are spelled, and what is wrong with them."""

import json
import shutil
import struct

import pytest

from tests.command import run
from tests.mxnet.judge import (
    SSD,
    TOUCH,
    arrays,
    ask,
    assert_same,
    build,
    info,
    nodes,
    params_of,
    python,
    results,
    rewritten,
    written,
)

TWO_LAYERS = """
    t = S.BatchNorm(S.Convolution(x, kernel=(3, 3), num_filter=5, name="conv1"), name="bn1", fix_gamma=False)
    S.BatchNorm(S.relu(S.Convolution(t, kernel=(1, 1), num_filter=3, name="conv2")), name="bn2")
"""
SMALL = [
    ("null", "x", [], {}),
    ("Dropout", "drop", [0], {"p": "0.5"}),
    ("Activation", "act", [1], {"act_type": "tanh"}),
]
NESTED = '[{"heads": [], "nodes": [{"op": "a", "name": "", "subgraphs": '
CORPUS = {
    "densenet121": (1, 3, 32, 32),
    "dnnl_model1": (1, 3, 32, 32),
    "legacy_v080": (2, 20),
    "lffd_plate": (1, 3, 128, 128),
    "mtcnn_det1": (1, 3, 16, 16),
    "mtcnn_det4": (1, 15, 24, 24),
    "vgg16_finetuned": (1, 3, 32, 32),
}


def edit_arrays(model, change):
    ask(f"a = mx.nd.load(params)\n{change}\nmx.nd.save(params, a)", params=params_of(model))


def error(*arguments):
    return run(*arguments, status=2).stderr


def listing(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("name", CORPUS)
def test_corpus(name, corpus, tmp_path):
    model = corpus(name, "mxnet").with_name(f"{name}-symbol.json")
    copy = rewritten(model, "-e", "mxnet.erfinv(x) => x", folder=tmp_path, name="copy")
    assert copy.read_bytes() == model.read_bytes()
    assert not params_of(model) or params_of(copy).read_bytes() == params_of(model).read_bytes()
    assert run("print", model).stdout.count("\n") > info(model)["nodes"]

    touched = rewritten(model, *TOUCH, folder=tmp_path, name="touched")
    old, new = (json.loads(path.read_text())["nodes"] for path in (model, touched))
    head = old[json.loads(model.read_text())["heads"][0][0]]["name"]
    kept = [{node["name"]: {**node, "inputs": len(node["inputs"])} for node in side} for side in (old, new)]
    assert [name for name, node in kept[0].items() if kept[1][name] != node] == [head]
    assert_same(model, rewritten(touched), {"data": CORPUS[name]})


def test_where_the_output_goes(tmp_path):
    model = build(tmp_path, TWO_LAYERS, epoch=7)
    run(model)
    run(model, "-o", tmp_path / "out-symbol.json")
    run(model, "-o", tmp_path / "net.json")
    run(model, "-n")
    outputs = ["net.json", "net.params", "net.rewritten-0007.params", "net.rewritten-symbol.json"]
    assert listing(tmp_path) == ["net-0007.params", "net-symbol.json", *outputs, "out-0007.params", "out-symbol.json"]
    assert info(tmp_path / "net.json")["constants"] == 8
    run(model, "-o", model)
    assert params_of(model).read_bytes() == (tmp_path / "out-0007.params").read_bytes()


def test_weights_are_never_overwritten_apart_from_their_model(tmp_path):
    model = build(tmp_path, TWO_LAYERS)
    weights = params_of(model).rename(tmp_path / "out-0000.params")
    assert "would be overwritten" in error(model, "--weights", weights, "-o", tmp_path / "out-symbol.json")
    assert listing(tmp_path) == ["net-symbol.json", "out-0000.params"]


def test_the_last_epoch_is_taken(tmp_path):
    model = build(tmp_path, TWO_LAYERS, epoch=10000)
    for name in "net-9999.params", "net-0002.params", "net-a-20000.params":
        (tmp_path / name).write_text("")
    assert "net-10000.params, the last of 3" in run("info", model).stdout
    assert "net-10000.params, the last of 3" in run(model).stderr
    assert "cut short" in error("info", model, "--weights", tmp_path / "net-0002.params")


def test_without_weights(tmp_path):
    model = build(tmp_path, TWO_LAYERS.replace("S.relu", "S.Dropout"))
    weights = params_of(model).rename(tmp_path / "aside")
    assert "weights    none" in run("info", model).stdout
    output = rewritten(model)
    assert (info(output)["ops"], params_of(output)) == ({"BatchNorm": 2, "Convolution": 2}, None)
    assert_same(model, output)
    assert info(rewritten(model, "--weights", weights, name="folded"))["ops"] == {"Convolution": 2}
    scaled = rewritten(model, "-e", "Dropout(x) => mxnet.broadcast_mul(x, 2)", name="scaled")
    assert ([array.tolist() for array in arrays(scaled).values()], info(scaled)["constants"]) == ([[2]], 1)


def test_a_pipe_has_no_files_beside_it():
    assert "weights    none" in run("info", "/dev/stdin", input=SSD.read_text()).stdout


def test_arrays_that_the_graph_never_named_survive(tmp_path):
    model = build(tmp_path, TWO_LAYERS)
    edit_arrays(model, "a['aux:step'] = mx.nd.array([7], dtype='int64'); a['arg:bn1_bias'] = mx.nd.ones(1)")
    output = rewritten(model)
    kept = arrays(output)
    assert (kept["aux:step"].tolist(), kept["arg:bn1_bias"].tolist()) == ([7], [1])
    assert [key for key in kept if "conv1" in key or "bn1_moving" in key] == []
    assert_same(model, output)


def test_a_state_that_an_ordinary_op_reads_is_an_argument(tmp_path):
    model = build(tmp_path, "S.BatchNorm(x, name='bn')", {"x": (3, 4)})
    rule = """BatchNorm(x, _, b, m, v) => mxnet.broadcast_add(mxnet.broadcast_mul(mxnet.broadcast_sub(x, m),
              mxnet.rsqrt(mxnet._plus_scalar(v, scalar=0.001))), b)"""
    output = rewritten(model, "-e", rule)
    assert list(arrays(output)) == ["arg:bn_beta", "arg:bn_moving_mean", "arg:bn_moving_var"]
    assert_same(model, output, {"x": (3, 4)})


def test_new_statistics_are_states(tmp_path):
    model = build(tmp_path, "S.relu(x, name='a')")
    norm = "BatchNorm(mxnet.relu(x), ones([4]), zeros([4]), zeros([4]), ones([4]), eps=0)"
    output = rewritten(model, "-e", f"rule r [once]: mxnet.relu(x) => {norm}")
    assert list(arrays(output)) == ["arg:a_gamma", "arg:a_beta", "aux:a_moving_mean", "aux:a_moving_var"]
    assert_same(model, output)


def test_arrays_without_prefixes(tmp_path):
    model = build(tmp_path, TWO_LAYERS)
    edit_arrays(model, "a = {key[4:]: array for key, array in a.items()}")
    assert list(arrays(rewritten(model)))[-2:] == ["bn1_weight", "bn1_bias"]


@pytest.mark.parametrize("storage", ["row_sparse", "csr"])
def test_sparse_arrays(storage, tmp_path):
    shapes = {"x": (2, 6)}
    model = build(tmp_path, "S.BatchNorm(S.FullyConnected(x, num_hidden=4, name='fc'))", shapes)
    edit_arrays(model, f"w = a['arg:fc_weight']; w[1] = 0; w[2, 3] = 0; a['arg:fc_weight'] = w.tostype('{storage}')")
    assert params_of(rewritten(model, *TOUCH)).read_bytes() == params_of(model).read_bytes()
    output = rewritten(model)
    edit_arrays(model, "a['arg:fc_weight'] = a['arg:fc_weight'].tostype('default')")
    assert info(output)["ops"] == {"FullyConnected": 1}
    assert_same(model, output, shapes)


@pytest.mark.parametrize("magic", [b"", b"\xc8\xfa\x93\xf9"], ids=["oldest", "v1"])
def test_old_forms_of_arrays(magic, tmp_path):
    model = build(tmp_path, TWO_LAYERS)
    old = arrays(model)
    records = [
        magic + struct.pack(f"<I{a.ndim}{'q' if magic else 'I'}3i", a.ndim, *a.shape, 1, 0, 0) + a.tobytes()
        for a in old.values()
    ]
    names = b"".join(struct.pack("<Q", len(key)) + key.encode() for key in old)
    count = struct.pack("<Q", len(old))
    params_of(model).write_bytes(struct.pack("<QQ", 0x112, 0) + count + b"".join(records) + count + names)
    output = rewritten(model)
    assert b"\xc9\xfa\x93\xf9" not in params_of(output).read_bytes()
    assert_same(model, output)


def test_numpy_shapes(tmp_path):
    code = "mx.use_np_shape(save)(to, S.BatchNorm(S.FullyConnected(x, num_hidden=2)) * 2, {'x': (2, 3)})"
    ask(code, to=tmp_path / "net")
    model = tmp_path / "net-symbol.json"
    output = rewritten(
        model, "--rules", "std/optimize", "-e", "mxnet._mul_scalar(x, scalar=k) => mxnet.broadcast_mul(x, k)"
    )
    assert info(output)["ops"] == {"FullyConnected": 1, "broadcast_mul": 1}
    assert "same: " in run("verify", model, output, python=python()).stdout


def test_an_input_has_the_type_of_its_weights(tmp_path):
    model = build(tmp_path, "S.BatchNorm(S.FullyConnected(x, num_hidden=2))", dtype="float64")
    output = rewritten(model)
    assert (info(output)["inputs"][0]["dtype"], info(output)["nodes"]) == ("f64", 1)
    assert_same(model, output)


def respell(model, key, version):
    graph = json.loads(model.read_text())
    for node in graph["nodes"]:
        node |= {key: node.pop("attrs", {})} if "attrs" in node or key == "param" else {}
    graph["attrs"] = {"mxnet_version": ["int", version]}
    if key == "param":
        kept = [i for i, node in enumerate(graph["nodes"]) if "moving" not in node["name"]]
        graph["nodes"] = [graph["nodes"][i] | {"attr": {"lr_mult": "2"}, "backward_source_id": -1} for i in kept]
        for node in graph["nodes"]:
            node["inputs"] = [[kept.index(i), 0] for i, *_ in node["inputs"] if i in kept]
        variables = [i for i, node in enumerate(graph["nodes"]) if node["op"] == "null"]
        graph = {"nodes": graph["nodes"], "arg_nodes": variables, "heads": [[len(kept) - 1, 0]]}
    model.write_text(json.dumps(graph))


@pytest.mark.parametrize(("key", "version"), [("param", None), ("attr", 1101), ("attrs", 10200)])
def test_each_spelling_is_kept(key, version, tmp_path):
    model = build(tmp_path, TWO_LAYERS)
    respell(model, key, version)
    output = rewritten(model)
    old, new = nodes(model), nodes(output)
    assert new["bn1"][key] == {"kernel": "(3, 3)", "num_filter": "5"}
    assert new["bn2"] | {"inputs": len(new["bn2"]["inputs"])} == old["bn2"] | {"inputs": 3 if key == "param" else 5}
    assert [entry[2:] for entry in new["bn2"]["inputs"]] == [entry[2:] for entry in old["bn2"]["inputs"]]
    assert json.loads(output.read_text()).get("attrs") == json.loads(model.read_text()).get("attrs")
    assert_same(model, output)
    # Statistics that the loader would now name otherwise are listed.
    assert_same(model, rewritten(model, *TOUCH))


def test_a_node_is_written_as_mxnet_writes_it(tmp_path):
    output = rewritten(SSD, "-e", 'run rename("relu1", "relu9")', folder=tmp_path)
    assert output.read_text() == SSD.read_text().replace("relu1", "relu9")


def test_the_last_axis_of_an_old_argmax(tmp_path):
    model = written(tmp_path, [("null", "x", [], {}), ("argmax", "a", [0], {"axis": "-1"})])
    assert run("find", "--count", "mxnet.argmax(_, axis=none)", model).stdout == "1\n"
    output = rewritten(model, "-e", "mxnet.argmax(x) => mxnet.argmin(x, axis=-1)")
    assert results(output)[0][1].shape == (2, 4, 6)


def test_an_old_file_implies_any_missing_weights(tmp_path):
    model = build(tmp_path, "S.BatchNorm(S.FullyConnected(x, num_hidden=2, name='fc'), name='bn')")
    written(
        tmp_path,
        [("null", "x", [], {}), ("FullyConnected", "fc", [0], {"num_hidden": "2"}), ("BatchNorm", "bn", [1], {})],
    )
    output = rewritten(model)
    assert info(output)["ops"] == {"FullyConnected": 1}
    assert_same(model, output)


FORMS = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "crlf and tabs": lambda text: "\r\n" + text.replace("\n", "\r\n").replace("  ", "\t") + "\r\n\r\n",
    "blank lines first": lambda text: "\n" + text,
    "one line": lambda text: " " + json.dumps(json.loads(text), separators=(",", ":")),
    "sorted keys": lambda text: json.dumps(json.loads(text), sort_keys=True),
    "no arg_nodes": lambda text: json.dumps({k: v for k, v in json.loads(text).items() if k != "arg_nodes"}),
    "a bare number": lambda text: text.replace('"0.5"', "0.5"),
    "comments": lambda text: "// A test\n/* of two */" + text.replace('"heads"', '// the outputs\n"heads"'),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_files_as_people_save_them(form, tmp_path):
    clean, model = written(tmp_path, SMALL), tmp_path / "typed.JSON"
    model.write_bytes(form(clean.read_text()).encode())
    assert rewritten(model, name="a").read_bytes() == rewritten(clean).read_bytes()
    assert rewritten(model, "-e", "mxnet.sin(x) => x", name="b").read_bytes() == model.read_bytes()
    assert_same(clean, tmp_path / "a-symbol.json")


def test_nodes_in_any_order_with_stale_counts(tmp_path):
    listed = [("tanh", "act", [1], {}), ("Dropout", "drop", [2], {}), ("null", "x", [], {}), ("sin", "unused", [2], {})]
    model = written(tmp_path, listed, heads=[[0, 0]], node_row_ptr=[0, 1, 9])
    output = rewritten(model)
    assert (list(nodes(output)), json.loads(output.read_text())["node_row_ptr"]) == (
        ["x", "act", "unused"],
        [0, 1, 2, 3],
    )
    assert_same(model, output)


def test_control_dependencies_are_renumbered(tmp_path):
    model = written(tmp_path, [*SMALL, ("null", "y", [], {"__shape__": "(1,)"}), ("sin", "last", [0], {})])
    graph = json.loads(model.read_text())
    graph["nodes"][-1]["control_deps"] = [2, 3]
    model.write_text(json.dumps(graph))
    output = rewritten(model)
    assert [list(nodes(output))[i] for i in nodes(output)["last"]["control_deps"]] == ["act", "y"]
    assert_same(model, output)


def test_unknown_ops_pass_through(tmp_path):
    attributes = {"sizes": "[1,2]", "on": "true", "rate": "1.10", "bound": "None", "text": 'é "a"\n'}
    model = written(tmp_path, [*SMALL, ("_contrib_Mine", "mine", [2], attributes)], heads=[[3, 2]], extra={"a": [1]})
    assert info(model)["ops"]["custom._contrib_Mine"] == 1
    rule = "rule r { match { *ys = $f(Activation(x, **_), **a) }\n replace { *ys = $f(x, **a) } }"
    for output in rewritten(model), rewritten(model, "-e", rule, name="made"):
        graph = json.loads(output.read_text())
        assert graph["nodes"][-1] | {"inputs": 0} == nodes(model)["mine"] | {"inputs": 0}
        assert (graph["heads"], graph["extra"]) == ([[2, 2]], {"a": [1]})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"drop",', '"drop"', "line 12, column 14"),
        ('"nodes"', "nodes", "line 2, column 4"),
        ('"heads"', '"tails"', 'it has no "heads"'),
        ('"op": "Dropout"', '"op": 3', 'node 1, "drop": it needs "op", a string'),
        ('"0.5"', '"half"', 'Dropout "drop": `p` must be a number, not "half"'),
        ("          1,\n", "          7,\n", 'node 2, "act": there is no node 7'),
        ("          1,\n", "          2,\n", 'Activation "act" depends on itself'),
        ("          1,\n          0", "1, 5", 'Dropout "drop" has no result 5'),
        ("          1,\n          0", "1, -1", "lists entries such as"),
        ('"Dropout"', '"_foreach"', "needs 1 subgraph"),
        ('"0.5"', "[" * 5000 + "]" * 5000, "nest at most"),
        ('"inputs": []', f'"subgraphs": {NESTED * 200}[]' + "}]}]" * 200, "nest at most"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_damaged_symbol(old, new, message, tmp_path):
    model = written(tmp_path, SMALL)
    model.write_text(model.read_text().replace(old, new))
    assert message in error(model)
    assert listing(tmp_path) == [model.name]


def test_other_text(tmp_path):
    model = written(tmp_path, [("null", "x", [], {}), ("SliceChannel", "a", [0], {"num_outputs": "2000000000"})])
    assert "too many for a file of this size" in error(model)
    model.write_text(model.read_text(), "utf-16")
    assert "UTF-16" in error(model)
    model.write_text("[1, 2]")
    assert "does not start as one" in error(model)


def test_truncated_weights_name_the_layer(tmp_path):
    model = build(tmp_path, TWO_LAYERS)
    whole = params_of(model).read_bytes()
    for key, array in arrays(model).items():
        name = key[4:]
        layer = f'{"Convolution" if "conv" in name else "BatchNorm"} "{name.split("_")[0]}" lacks "{name}"'
        for end in whole.index(array.tobytes()) + 2, whole.index(array.tobytes()) - 20, whole.index(key.encode()) + 2:
            params_of(model).write_bytes(whole[:end])
            assert "net-0000.params is cut short" in (message := error(model))
            assert layer in message
    assert len(listing(tmp_path)) == 2


def test_truncated_weights_in_another_order(tmp_path):
    model = build(tmp_path, TWO_LAYERS)
    edit_arrays(model, "a = {key: a[key] for key in ['arg:bn2_beta', 'arg:conv2_weight', *a]}")
    whole = params_of(model).read_bytes()
    params_of(model).write_bytes(whole[: whole.index(arrays(model)["arg:conv2_weight"].tobytes()) + 2])
    assert 'in array 2 of 12, so Convolution "conv2", or a layer like it, lacks' in error(model)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("del a['arg:conv2_bias']", 'does not fit Convolution "conv2": it lacks "conv2_bias"'),
        ("del a['aux:bn2_moving_var']", 'does not fit BatchNorm "bn2": it lacks "bn2_moving_var"'),
        ("a = {'arg:other': a['arg:conv2_bias']}", 'does not fit Convolution "conv1"'),
        ("a['arg:conv1_weight'] = mx.nd.ones((6, 4, 3, 3))", "is f32[6, 4, 3, 3], and the layer needs f32[5, _, 3, 3]"),
        ("a['arg:conv2_weight'] = mx.nd.ones((3, 7, 1, 1))", '"conv2": its weights do not fit the input\'s channels'),
        ("a['arg:bn1_beta'] = mx.nd.ones(4)", 'does not fit BatchNorm "bn1"'),
        ("a = list(a.values())", "its arrays have no names"),
    ],
)
def test_weights_that_do_not_fit(change, message, tmp_path):
    model = build(tmp_path, TWO_LAYERS)
    edit_arrays(model, change)
    assert message in error(model)


def test_damaged_weights_never_crash(tmp_path):
    model = tmp_path / "net-symbol.json"
    shutil.copy(SSD, model)
    whole = params_of(SSD).read_bytes()
    for place in range(0, 84, 4):
        for word in b"\xff\xff\xff\x7f", b"\xff\xff\xff\xff":
            (tmp_path / "net-0000.params").write_bytes(whole[:place] + word + whole[place + 4 :])
            result = run(model, "-n", status=None)
            assert result.returncode == 0 or (result.returncode == 2 and "net-0000.params" in result.stderr)
    assert "holds the weights of a MXNet model" in error(params_of(SSD))
