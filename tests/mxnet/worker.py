"""Runs in MXNet's own environment. Evaluates the expressions that `judge.py` sends, one after another."""

import os
import pickle
import sys
import zlib

os.environ |= {"MXNET_ENGINE_TYPE": "NaiveEngine", "MXNET_SUBGRAPH_BACKEND": "NONE"}

import mxnet as mx
import numpy as np

S = mx.sym


def seeded(name, shape, dtype="float32"):
    numbers = np.random.default_rng(zlib.crc32(name.encode())).uniform(-0.5, 0.5, shape)
    numbers *= 3 / np.sqrt(np.prod(shape[1:])) if name.endswith("weight") else 1
    return mx.nd.array(numbers + name.endswith(("var", "gamma")), dtype=dtype)


def all_shapes(symbol, shapes):
    arguments, _, states = symbol.infer_shape_partial(**shapes)  # that of a branch is not known before it runs
    return dict(zip(symbol.list_arguments() + symbol.list_auxiliary_states(), arguments + states, strict=True))


def save(prefix, outputs, shapes, epoch=0, dtype="float32"):
    """Every variable without a shape in `shapes` is a weight, but for labels."""
    symbol = S.Group(outputs) if isinstance(outputs, list | tuple) else outputs
    weights = {n: seeded(n, s, dtype) for n, s in all_shapes(symbol, shapes).items() if n not in shapes}
    sides = symbol.list_arguments(), symbol.list_auxiliary_states()
    arguments, states = ({n: weights[n] for n in side if n in weights and "label" not in n} for side in sides)
    mx.model.save_checkpoint(prefix, epoch, symbol, arguments, states)


def run(path, params, shapes):
    """Each array must lie under the prefix that MXNet expects. Without a file, weights are seeded like inputs."""
    symbol = S.load(path)
    arrays = (mx.nd.load(params) if params else None) or {}
    shapes = {name: shape for name, shape in shapes.items() if name in symbol.list_inputs()}
    dtype = next((a.dtype for a in arrays.values()), "float32")
    inferred = all_shapes(symbol, shapes)

    def array(prefix, name):
        if params and name not in shapes and "label" not in name:
            assert arrays[prefix + name].shape == inferred[name], name
            return arrays[prefix + name]
        return seeded(name, inferred[name], dtype)

    arguments = [array("arg:", name) for name in symbol.list_arguments()]
    states = [array("aux:", name) for name in symbol.list_auxiliary_states()]
    results = symbol.bind(mx.cpu(), arguments, grad_req="null", aux_states=states).forward()
    return [(name, result.asnumpy()) for name, result in zip(symbol.list_outputs(), results, strict=True)]


def main():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while sys.stdin.buffer.peek():
        code, names = pickle.load(sys.stdin.buffer)
        *statements, last = code.strip().split("\n")
        scope = globals() | {name: S.var(name) for name in ("x", "y", "data")} | names
        try:
            with mx.name.NameManager():
                exec("\n".join(statements), scope)
                reply = True, eval(last, scope)
        except Exception as error:
            reply = False, repr(error)
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    main()
