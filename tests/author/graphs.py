"""Models for the tests of `diff` and `learn`, made with the `onnx` package."""

import random

import numpy as np
import onnx
from onnx import helper, numpy_helper


def save(path, nodes, inputs=("x",), outputs=("y",), shape=(2, 4), opset=17, **constants):
    """Each node is `(op, operands, results)`, with its attributes if it has any. Names are split at blanks."""
    graph = helper.make_graph(
        [
            helper.make_node(op, reads.split(), makes.split(), **(rest[0] if rest else {}))
            for op, reads, makes, *rest in nodes
        ],
        "main",
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name in inputs],
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8), path)
    return path


def chain(path, ops, **options):
    """Each op is a name, or a name and what it reads besides, or those and its attributes. Values are numbered."""
    names = ["x", *(f"v{i}" for i in range(1, len(ops))), "y"]
    steps = [(op, "") if isinstance(op, str) else op for op in ops]
    nodes = [(op, f"{names[i]} {more}", names[i + 1], *rest) for i, (op, more, *rest) in enumerate(steps)]
    return save(path, nodes, **options)


def weights(*shape, seed=0):
    return np.random.default_rng(seed).uniform(0.5, 1.5, shape).astype("float32")


def bodies(node):
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def disguised(source, path, seed=0):
    """The same model, with its inner names swapped among each other and its nodes in another order."""
    model = onnx.load(source)
    shuffler = random.Random(seed)
    graphs = [model.graph]
    for graph in graphs:
        graphs += [body for node in graph.node for body in bodies(node)]
    inner = {name for graph in graphs for node in graph.node for name in node.output}
    inner = sorted(inner - {"", *(value.name for value in [*model.graph.input, *model.graph.output])})
    renamed = dict(zip(inner, shuffler.sample(inner, len(inner)), strict=True))
    for graph in reversed(graphs):
        del graph.value_info[:]
        for value in graph.output:
            value.name = renamed.get(value.name, value.name)
        for node in graph.node:
            node.name = ""
            node.input[:] = [renamed.get(name, name) for name in node.input]
            node.output[:] = [renamed.get(name, name) for name in node.output]
    if len(graphs) == 1:
        ranks = {}
        for node in model.graph.node:
            rank = max((ranks.get(name, 0) for name in node.input), default=0) + 0.01 + shuffler.random()
            ranks |= dict.fromkeys(filter(None, node.output), rank)
        model.graph.node.sort(key=lambda node: ranks[node.output[0]])
    onnx.save(model, path)
    return path
