"""TensorFlow, the judge of written graphs, and ways to build and read them that do not lean on our own code."""

import os

os.environ |= {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "1"}

import numpy as np
import tensorflow.compat.v1 as tf
from google.protobuf import text_format

CONFIG = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1, allow_soft_placement=True)
CONFIG.graph_options.rewrite_options.disable_meta_optimizer = True
CONFIG.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0


def build(folder, make, name="model.pb", control_flow_v1=False):
    """Saves the graph that `make` builds."""
    (tf.disable_control_flow_v2 if control_flow_v1 else tf.enable_control_flow_v2)()
    with tf.Graph().as_default() as graph:
        make()
    tf.enable_control_flow_v2()
    return save(folder / name, graph.as_graph_def())


def save(path, graph_def):
    path.write_bytes(str(graph_def).encode() if path.suffix == ".pbtxt" else graph_def.SerializeToString())
    return path


def read(path):
    if path.suffix == ".pbtxt":
        return text_format.Parse(path.read_text(), tf.GraphDef())
    return tf.GraphDef.FromString(path.read_bytes())


def ops(path):
    """Of the main graph, without constants and inputs."""
    return [node.op for node in read(path).node if node.op not in ("Const", "Placeholder")]


def outputs(path, fetches, **feeds):
    """Takes a GraphDef, a MetaGraphDef beside its checkpoint, or a SavedModel's folder. Names need no `:0`."""
    with tf.Graph().as_default(), tf.Session(config=CONFIG) as session:
        if path.is_dir():
            tf.saved_model.load(session, ["serve"], str(path))
        elif path.suffix != ".meta":
            tf.import_graph_def(read(path), name="")
        elif saver := tf.train.import_meta_graph(str(path)):
            saver.restore(session, str(path.with_suffix("")))
        tensor = lambda name: name if ":" in name else f"{name}:0"  # noqa: E731
        return session.run([tensor(name) for name in fetches], {tensor(name): value for name, value in feeds.items()})


def assert_same_outputs(before, after, fetches, tolerance=1e-5, **feeds):
    for expected, actual in zip(outputs(before, fetches, **feeds), outputs(after, fetches, **feeds), strict=True):
        assert (np.asarray(actual).dtype, np.shape(actual)) == (np.asarray(expected).dtype, np.shape(expected))
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
