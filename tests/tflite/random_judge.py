"""Runs a graph and its rewritten forms on LiteRT, and holds each pack to what it promises."""

import functools
import math

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tests.tflite.steps.arithmetic import COMPARISONS

# By how many steps a pack may move a quantized result of these ops. All others must stay exact.
CLAMPS = {"RELU_N1_TO_1": 1, "RELU_0_TO_1": 1}
ACTIVATIONS = CLAMPS | {"HARD_SWISH": 2, "GELU": 2, "LEAKY_RELU": 1}
SUMS = {"MEAN": 1, "SUM": 1}
STEPS_OFF = {
    "std/simple_activations": ACTIVATIONS,
    "std/target/edgetpu": ACTIVATIONS | SUMS,
    "std/target/ethos_u": {"MEAN": 1},
    "std/target/gpu": SUMS | {"RELU_0_TO_1": 1},
    "std/target/micro": SUMS | CLAMPS | dict.fromkeys(["GELU", "EXP", "LOG", "SQRT"], 1),
    "std/rank4": SUMS,
    "std/nhwc_input": {"QUANTIZE": 1},
}
TAKE_INTEGERS = ("std/integer_io", "std/int8_io", "std/uint8_io")
# These pass an error on as it is.
MOVES = {"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "PAD", "PADV2", "MIRROR_PAD", "SLICE", "STRIDED_SLICE"}
MOVES |= {"PACK", "UNPACK", "SPLIT", "SPLIT_V", "TILE", "BROADCAST_TO", "GATHER_ND", "REVERSE_V2", "DEPTH_TO_SPACE"}
MOVES |= {"SPACE_TO_DEPTH", "RESIZE_NEAREST_NEIGHBOR", "MAX_POOL_2D", "REDUCE_MAX", "REDUCE_MIN", "MAXIMUM", "MINIMUM"}
MOVES |= {"PASSED", "READ_VARIABLE", "IF", "STABLEHLO_COMPOSITE"}
# These can make much of a float's last bit.
JUMPS = (*COMPARISONS, "FLOOR", "CEIL", "ROUND", "CAST", "ARG_MAX", "ARG_MIN", "L2_NORMALIZATION")
LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL")
OWN, REFERENCE = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES, OpResolverType.BUILTIN_REF
XNNPACK = OpResolverType.AUTO
# These change which kernel convolves, and only the reference kernels all round alike.
CHANGE_GROUPS = ("std/split_groups", "std/merge_groups", "std/target/edgetpu")
ROUNDED = 1e-3  # as an error, less than any step


def error_bounds(pack, quantizes_once):
    """Gives a function that tells by how many steps a value may be off: 0, `ROUNDED`, a few, or any number."""

    def requantizes(y):
        """Whether the pack may compute this QUANTIZE of floats from integers."""
        x = y.operands[0]
        return pack in TAKE_INTEGERS and (x.op == "DEQUANTIZE" or not quantizes_once)

    @functools.cache
    def bound(y):
        if y.op in (None, "SHAPE"):
            return 0
        x, given = y.operands[0], max(map(bound, y.operands))
        if y.op in MOVES or (y.op == "CONCATENATION" and y.dtype != "uint8"):
            return given
        if y.op == "WHILE":  # whose results also pass through its body again
            return given and (ROUNDED if given == ROUNDED and not has_jump(y) else math.inf)
        if pack == "std/no_requantize" and given < 1 and y.op == "QUANTIZE" and x.dtype == y.dtype:
            # The first rounding, which is spared, was worth half a step of its own.
            return 1 + math.ceil(x.steps[0] / y.steps[0])
        if pack.endswith("_io") and y.op == "DEQUANTIZE" and x.op in (None, "QUANTIZE") and not given:
            return ROUNDED  # the caller computes it now, or the kernel for the other sign
        is_hybrid = y.op in LAYERS and x.is_float and y.operands[1].steps
        if given >= 1 or (given and y.op in JUMPS) or (is_hybrid and (given or pack == "std/target/micro")):
            return math.inf
        if y.op == "QUANTIZE" and x.is_float:
            if pack == "std/optimize":
                return 0
            return 1 if given or requantizes(y) or pack == "std/nhwc_input" else 0
        if y.steps:
            return STEPS_OFF.get(pack, {}).get(y.op, 0)
        return ROUNDED if y.is_float and y.op not in JUMPS[:-1] and y.op != "DEQUANTIZE" else 0

    return bound


@functools.lru_cache(256)
def has_jump(y):
    return y.op in (*JUMPS, *LAYERS, "QUANTIZE") or any(map(has_jump, y.operands))


class Run:
    def __init__(self, model, kernels=OWN, keeps_all=False):
        self.model = Interpreter(
            model_content=model, experimental_op_resolver_type=kernels, experimental_preserve_all_tensors=keeps_all
        )
        self.inputs, self.outputs = self.model.get_input_details(), self.model.get_output_details()

    def results(self, inputs):
        for detail, value in zip(self.inputs, inputs, strict=True):
            self.model.resize_tensor_input(detail["index"], value.shape)
        self.model.allocate_tensors()
        for detail, value in zip(self.inputs, inputs, strict=True):
            self.model.set_tensor(detail["index"], value)
        self.model.invoke()
        return [self.model.get_tensor(detail["index"]) for detail in self.outputs]

    def checked_results(self, inputs):
        """LiteRT works out all shapes anew, but other runtimes rely on those that the file states."""
        stated = self.model.get_tensor_details()
        results = self.results(inputs)
        actual = {detail["index"]: detail["shape"].tolist() for detail in self.model.get_tensor_details()}
        for detail in stated:
            signature, shape = detail["shape_signature"].tolist(), actual[detail["index"]]
            fits = len(signature) == len(shape) and all(d in (-1, n) for d, n in zip(signature, shape, strict=True))
            assert fits or not signature, f"{detail['name']} states the shape {signature}, and has {shape}"
        return results


def real(value, detail):
    scale, zero_point = detail["quantization"]
    return (value.astype("float32") - zero_point) * np.float32(scale) if scale else value


def stored(value, detail):
    scale, zero_point = detail["quantization"]
    if scale:
        limits = np.iinfo(detail["dtype"])
        value = np.clip(np.round(value / scale) + zero_point, limits.min, limits.max)
    return np.asarray(value, detail["dtype"])


def kind(detail):
    return detail["dtype"], detail["quantization"]


class Judge:
    """Raises RuntimeError or ValueError if LiteRT does not take the graph. `shapes` may resize its inputs."""

    def __init__(self, g, outputs, model, shapes=None, kernels=OWN):
        self.outputs, self.model, self.is_resized, self.kernels = outputs, model, bool(shapes), kernels
        self.quantizes_once = sum(y.op == "QUANTIZE" and y.operands[0].is_float for y in g.values) == 1
        shapes = shapes or [x.shape for x in g.inputs]
        self.inputs = [g.samples(shape, x.dtype, x.steps) for x, shape in zip(g.inputs, shapes, strict=True)]
        self.original = Run(model, keeps_all=True)
        self.expected = self.original.results(self.inputs)
        # Errors in floats grow with the largest of them.
        self.peak = 1.0
        for y in g.values:
            if y.op:
                value = self.original.model.get_tensor(y.index)
                if y.op in ("WHILE", "READ_VARIABLE", "SELECT", "SELECT_V2") and list(value.shape) != y.shape:
                    raise ValueError("LiteRT loses the shapes of some values that it only passes on")
                if self.is_resized and value.ndim != y.rank:
                    raise ValueError("the rules trust the ranks that the file states")
                assert self.is_resized or list(value.shape) == y.shape, f"{y.op} gives {value.shape}, not {y.shape}"
                self.peak = np.maximum(self.peak, np.abs(value).max(initial=0) if y.is_float else 0)
        if not self.peak < 1e3:
            raise ValueError("its floats get out of hand")
        if kernels != OWN:
            own, self.expected = self.expected, Run(model, kernels).results(self.inputs)
            if not all(
                np.allclose(*pair, rtol=0, atol=self.peak * 1e-3) for pair in zip(own, self.expected, strict=True)
            ):
                raise ValueError("the delegate gets the original wrong")

    def adapted(self, pack, run, kernels):
        """The inputs for a model whose interface may have changed, and what the original gives for the same numbers."""
        new, old = [], []
        for value, was, now in zip(self.inputs, self.original.inputs, run.inputs, strict=True):
            assert now["name"] == was["name"], f"{was['name']} is now {now['name']}"
            if kind(now) != kind(was):
                assert pack.endswith("_io"), "an input has another type"
                value = stored(real(value, was), now)
            old.append(value if kind(now) == kind(was) else stored(real(value, now), was))
            is_turned = pack == "std/nhwc_input" and list(now["shape_signature"]) != list(was["shape_signature"])
            new.append(value.transpose(0, 2, 3, 1) if is_turned else value)
        is_known = pack not in TAKE_INTEGERS and kernels == self.kernels
        return new, self.expected if is_known else Run(self.model, kernels, keeps_all=True).results(old)

    def __call__(self, pack, model):
        try:
            self.compare(pack, model, keeps_all=False)
        except AssertionError as failure:
            self.compare(pack, model, keeps_all=True)
            failure.add_note("only where LiteRT computes in place")
            raise

    def compare(self, pack, model, keeps_all):
        kernels = REFERENCE if pack in CHANGE_GROUPS else self.kernels
        run, bound = Run(model, kernels, keeps_all), error_bounds(pack, self.quantizes_once)
        assert run.model.get_signature_list() == self.original.model.get_signature_list(), "the signature differs"
        inputs, expected = self.adapted(pack, run, kernels)
        actual = run.results(inputs) if self.is_resized or kernels == XNNPACK else run.checked_results(inputs)
        pairs = zip(self.outputs, expected, actual, self.original.outputs, run.outputs, strict=True)
        for y, want, got, was, now in pairs:
            narrows = y.dtype == "int64" and pack in ("std/no_int64", "std/target/gpu", "std/target/micro")
            where = f"{was['name']} from {y.op}"
            # A tensor that had two places in the interface becomes two.
            is_twin = pack.endswith(("_io", "_input")) or narrows
            is_twin = is_twin and (not y.op or self.outputs.count(y) > 1)
            assert now["name"] == was["name"] or is_twin, f"{where} is now {now['name']}"
            assert got.shape == want.shape, f"{where} has the shape {got.shape}, not {want.shape}"
            assert kind(now) == kind(was) or narrows or pack.endswith("_io"), f"{where} has another type"
            if bound(y) == math.inf:
                continue
            allowed = (bound(y) + 0.01) * y.steps[0] if y.steps else 0
            if y.is_float:
                # A spelled-out GELU is a fit.
                allowed = self.peak * (1e-4 if "GELU" in STEPS_OFF.get(pack, ()) else 1e-5)
            error = np.abs(real(got, now) * 1.0 - real(want, was)).max(initial=0)
            assert error <= allowed, f"{where} is off by {error:.3g}, and may be by {allowed:.3g}"
