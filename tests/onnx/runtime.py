"""ONNX Runtime, the judge of written models, and ways to build and read them that do not lean on our own code."""

import numpy as np
import onnx
import onnxruntime

onnxruntime.set_default_logger_severity(4)


def session(model, shares_buffers=True):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.enable_mem_reuse = shares_buffers
    source = model.SerializeToString() if hasattr(model, "graph") else model
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"], enable_fallback=False)


def outputs(model, feeds):
    return session(model).run(None, feeds)


def dtype_of(value):
    return {"float": "float32", "double": "float64"}.get(value.type[7:-1], value.type[7:-1])


def sample(path, size=3, **given):
    """Seeded inputs, with each dynamic dimension of that size."""
    random = np.random.default_rng(size)
    feeds = {}
    for value in session(path).get_inputs():
        dtype = dtype_of(value)
        shape = [extent if isinstance(extent, int) else size for extent in value.shape]
        low, high = (-2, 2) if "float" in dtype else (0, 2)
        feeds[value.name] = np.asarray(
            random.uniform(low, high, shape) if dtype != "bool" else random.random(shape) < 0.5, dtype
        )
    return feeds | {name: np.asarray(value, feeds[name].dtype) for name, value in given.items()}


def assert_same_outputs(before, after, tolerance=1e-5, sizes=(1, 3), **given):
    onnx.checker.check_model(after, full_check=True)
    for size in sizes:
        feeds = sample(before, size, **given)
        for expected, actual in zip(outputs(before, feeds), outputs(after, feeds), strict=True):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def build(folder, text, opset=17, ir_version=8, name="model.onnx", **constants):
    """Saves the graph that `text` states in ONNX's own notation. A tuple gives a seeded f32 constant of that shape."""
    imports = f'"": {opset}, "custom": 1, "local": 1' if "custom." in text or "local." in text else f'"": {opset}'
    model = onnx.parser.parse_model(f"<ir_version: {ir_version}, opset_import: [{imports}]> main {text}")
    random = np.random.default_rng(0)
    for key, value in constants.items():
        array = random.uniform(0.5, 1.5, value).astype("float32") if isinstance(value, tuple) else np.asarray(value)
        is_literal = not isinstance(value, np.ndarray | np.generic) and array.dtype == "float64"
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(array.astype("float32") if is_literal else array, key)
        )
    onnx.save(model, folder / name)
    return folder / name


def nodes(graph):
    """Nested ones too, and without constants."""
    for node in graph.node:
        if node.op_type != "Constant":
            yield node
        for attribute in node.attribute:
            if attribute.type == attribute.GRAPH:
                yield from nodes(attribute.g)


def ops(source):
    model = source if hasattr(source, "graph") else onnx.load(source, load_external_data=False)
    return [node.op_type for body in [model.graph, *model.functions] for node in nodes(body)]


def interface(path):
    model = onnx.load(path, load_external_data=False)
    constants = {tensor.name for tensor in model.graph.initializer if model.ir_version < 4}
    return [value for value in model.graph.input if value.name not in constants], list(model.graph.output)
