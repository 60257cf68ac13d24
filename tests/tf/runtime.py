"""TensorFlow, the judge of written graphs, and ways to build and read them that do not lean on our own code."""

import os

os.environ |= {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "1"}

import numpy as np
import tensorflow.compat.v1 as tf
from google.protobuf import text_format
from tensorflow.core.framework import function_pb2 as function_pb2
from tensorflow.python.client import pywrap_tf_session as c_api
from tensorflow.python.framework import c_api_util
from tensorflow.python.framework import op_def_registry as op_def_registry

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


def quick_outputs(graph_def, fetches, runs):
    """What a serialized GraphDef gives for each dict of feeds. The C API spares a Python object for each node."""
    graph = tf.Graph()
    with graph._c_graph.get() as handle, c_api_util.tf_buffer(graph_def) as buffer:
        importing = c_api_util.ScopedTFImportGraphDefOptions()
        c_api.TF_DeleteImportGraphDefResults(c_api.TF_GraphImportGraphDefWithResults(handle, buffer, importing.options))
    operations = {c_api.TF_OperationName(operation): operation for operation in graph.new_operations()}

    def tensor(name):
        node, port = name.split(":")
        assert node in operations and int(port) < c_api.TF_OperationNumOutputs(operations[node]), f"{name} is gone"
        return c_api_util.tf_output(operations[node], int(port))

    with tf.Session(graph=graph, config=CONFIG) as session:
        wanted = list(map(tensor, fetches))
        fed = [{tensor(name): value for name, value in feeds.items()} for feeds in runs]
        return [c_api.TF_SessionRun_wrapper(session._session, None, feeds, wanted, [], None) for feeds in fed]


def assert_same_outputs(before, after, fetches, tolerance=1e-5, **feeds):
    for expected, actual in zip(outputs(before, fetches, **feeds), outputs(after, fetches, **feeds), strict=True):
        assert (np.asarray(actual).dtype, np.shape(actual)) == (np.asarray(expected).dtype, np.shape(expected))
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
