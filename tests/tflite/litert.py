"""LiteRT, the judge of written models."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def interpreter(path, delegates=False):
    resolver = OpResolverType.AUTO if delegates else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    loaded = Interpreter(model_path=str(path), experimental_op_resolver_type=resolver)
    loaded.allocate_tensors()
    return loaded


def sample(detail, random):
    dtype, shape = np.dtype(detail["dtype"]), detail["shape"]
    if dtype.kind == "f":
        return random.uniform(-1, 1, shape).astype(dtype)
    if detail["quantization"][0]:
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return (
        random.integers(0, 2, shape).astype(dtype) if dtype.kind == "b" else random.integers(1, 3, shape).astype(dtype)
    )


def outputs(path, inputs=None, delegates=False, steps=2):
    """The outputs of each of several invocations in a row, so that state shows."""
    model = interpreter(path, delegates)
    random = np.random.default_rng(0)
    if inputs is not None:
        for detail, value in zip(model.get_input_details(), inputs, strict=True):
            model.resize_tensor_input(detail["index"], np.shape(value))
        model.allocate_tensors()
    results = []
    for _ in range(steps):
        for i, detail in enumerate(model.get_input_details()):
            model.set_tensor(
                detail["index"], sample(detail, random) if inputs is None else np.asarray(inputs[i], detail["dtype"])
            )
        model.invoke()
        results += [model.get_tensor(detail["index"]) for detail in model.get_output_details()]
    return results


def signature_outputs(path):
    model = interpreter(path)
    random = np.random.default_rng(0)
    results = {}
    for key in model.get_signature_list():
        runner = model.get_signature_runner(key)
        inputs = {name: sample(detail, random) for name, detail in sorted(runner.get_input_details().items())}
        results |= {(key, name): value for name, value in runner(**inputs).items()}
    return results


def assert_same_outputs(before, after, tolerance=0, **options):
    for expected, actual in zip(outputs(before, **options), outputs(after, **options), strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if tolerance:
            np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(actual, expected)
