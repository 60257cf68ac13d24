"""`rewrite verify`, on TensorFlow graphs built here. Each command imports TensorFlow, so each covers several things."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tests.command import run

v1 = tf.compat.v1


@pytest.fixture
def verify(tmp_path):
    def compare(*arguments, status=0):
        result = run("verify", *arguments, status=status, cwd=tmp_path)
        assert result.stderr == ""
        return result.stdout

    return compare


def graph_def(build, *arguments):
    with tf.Graph().as_default() as graph:
        build(*arguments)
    return graph.as_graph_def()


def write(path, graph):
    text = "\ufeff" + str(graph).replace("\n", "\r\n")
    path.write_bytes(text.encode() if path.suffix == ".pbtxt" else graph.SerializeToString())
    return path


def test_names_the_first_value_and_saves_those_of_live_branches(verify, tmp_path):
    def build(op):
        x = v1.placeholder(tf.float32, None, "x")
        dead, live = tf.raw_ops.Switch(data=op(x, name="a"), pred=True)
        merged = tf.raw_ops.Merge(inputs=[tf.negative(dead, "dead"), tf.square(live, "live")])
        tf.exp(merged.output, "y")

    before = write(tmp_path / "a.pb", graph_def(build, tf.nn.relu))
    after = write(tmp_path / "b.pbtxt", graph_def(build, tf.abs))
    assert 'the first value that differs is "a"' in verify(before, after, "--save", "all.npz", status=1)
    with np.load(tmp_path / "all.npz") as saved:
        np.testing.assert_allclose(saved["after/live"], saved["x"] ** 2)
        assert "after/dead" not in saved


def test_seeds_variables_and_random_ops_and_runs_tables_and_nchw(verify, tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [None, 2, 4, 4], "x")
        weights = v1.get_variable("w", [1, 1, 2, 2], use_resource=False)
        y = tf.nn.conv2d(x, weights, 1, "SAME", "NCHW") + v1.get_variable("b", [], use_resource=True)
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [2.0]), 1.0)
        tf.add(y * table.lookup(v1.placeholder(tf.string, [], "word")), tf.random.uniform([4]), "y")
        v1.train.Saver()

    path = write(tmp_path / "a.pb", graph_def(build))
    assert verify(path, path).startswith("same: ")


def test_cut_graph(verify, tmp_path):
    def whole():
        halves = tf.split(v1.placeholder(tf.float32, [4], "x"), 2, name="split")
        tf.exp(tf.negative(halves[1], "a"), "y")

    part = graph_def(lambda: tf.negative(v1.placeholder(tf.float32, [2], "split_1"), "a"))
    part.node[0].attr["_tensor_name"].s = b"split:1"
    text = verify(write(tmp_path / "a.pb", graph_def(whole)), write(tmp_path / "b.pb", part))
    assert text.startswith("same: 1 output in 3 runs")


def test_checkpoints_and_signatures(verify, tmp_path):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x, text = v1.placeholder(tf.float32, [2], "x"), v1.placeholder(tf.string, [], "text")
        y = tf.multiply(x, v1.get_variable("w", initializer=[2.0, 3.0]), "y")
        write(tmp_path / "bare.pb", graph.as_graph_def())
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(tmp_path / "model"))
        frozen = v1.graph_util.convert_variables_to_constants(session, graph.as_graph_def(), ["y"])
        signature = v1.saved_model.predict_signature_def
        signatures = {
            "scale": signature({"in": x}, {"out": y}),
            "decode": signature({"in": text}, {"out": tf.audio.decode_wav(text).audio}),
        }
        builder = v1.saved_model.Builder(str(tmp_path / "saved"))
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.save()
    write(tmp_path / "frozen.pb", frozen)
    verify("model.meta", "frozen.pb")
    verify("bare.pb", "frozen.pb", "--weights", "model")
    assert 'to run them: "decode"' in verify("saved", "saved/saved_model.pb")


def test_object_graph_must_still_load(verify, tmp_path):
    module = tf.Module()
    module.w = tf.Variable([2.0, 3.0])
    module.f = tf.function(lambda x: x * module.w, input_signature=[tf.TensorSpec([2])])
    for name in "ab":
        tf.saved_model.save(module, str(tmp_path / name), module.f)
    path = tmp_path / "b/saved_model.pb"
    saved = SavedModel.FromString(path.read_bytes())
    for node in saved.meta_graphs[0].object_graph_def.nodes:
        if node.HasField("function"):
            node.function.concrete_functions[:] = ["missing"]
    path.write_bytes(saved.SerializeToString())
    assert "only the second model fails tf.saved_model.load" in verify("a", "b", status=1)
