"""Seeded random TFLite graphs, float and quantized, for tests/trust/random_check.py.

Each graph goes through `std/optimize` and one pack, toward whose rules its steps lean.
"""

import contextlib
from collections import Counter

from tests.tflite import models
from tests.tflite.random_judge import XNNPACK, Judge
from tests.tflite.steps import arithmetic, layout, motifs
from tests.tflite.steps.graph import Graph, Unfit, signature
from tests.trust.random_check import Case, compiled, length_factor, noted, rewritten, rw

OPTIMIZE = "std/optimize"
SECOND_NAME = "y := RESHAPE(x, *_) where y in graph.outputs and (x in graph.inputs or x in graph.outputs)"
STEPS = [*layout.STEPS, *arithmetic.STEPS, *motifs.STEPS, *motifs.STEPS]
GATHERS = [layout.gather, layout.gather_nd, layout.tile, layout.broadcast_to, motifs.spread]
INTEGERS = [arithmetic.integers, arithmetic.integers, arithmetic.arg_extreme, arithmetic.cast, arithmetic.select]
MOVES = [layout.reverse, layout.blocks, layout.resize, layout.split, layout.unpack, layout.squeeze, layout.gather]
CONVERSIONS = [arithmetic.convert, arithmetic.convert, *layout.RESHAPES]
SLICES = [layout.strided_slice, layout.slice_, layout.pad]
ACTIVATIONS = [arithmetic.one_of("HARD_SWISH", "GELU", "GELU", "LEAKY_RELU", "RELU_0_TO_1", "RELU_N1_TO_1", "SQUARE")]
ROWS = [arithmetic.one_of("SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION", "RELU_0_TO_1")] * 3
CHANNELS = [motifs.shuffled_channels, motifs.pixel_shuffle]
FLOAT, QUANTIZED = ["float32"], ["int8"] * 6 + ["uint8", "int16"]
ANY = FLOAT * 10 + QUANTIZED
# For each pack, the types of the first input and the steps that it cares about.
PACKS = {
    "std/simple_activations": (ANY, [*ACTIVATIONS, *ACTIVATIONS, arithmetic.convert]),
    "std/no_gather": (ANY, GATHERS),
    "std/no_int64": (ANY + ["int32"] * 9, INTEGERS),
    "std/no_requantize": (QUANTIZED, [motifs.requantize]),
    "std/rank4": (ANY, [motifs.high_rank]),
    "std/split_groups": (ANY, [arithmetic.convolution]),
    "std/merge_groups": (ANY, [motifs.groups]),
    "std/plain_weights": (FLOAT, [motifs.layer]),
    "std/nhwc_input": (ANY, [motifs.image]),
    "std/float_io": (QUANTIZED, CONVERSIONS),
    "std/integer_io": (FLOAT, CONVERSIONS),
    "std/int8_io": ([*FLOAT, "uint8"], CONVERSIONS),
    "std/uint8_io": ([*FLOAT, "int8"], CONVERSIONS),
    "std/target/micro": (ANY, [*ACTIVATIONS, arithmetic.root, layout.concatenate, motifs.composite, *INTEGERS]),
    "std/target/gpu": (ANY, [*ROWS, arithmetic.binary, arithmetic.add_n, motifs.high_rank, *SLICES, *MOVES]),
    "std/target/ethos_u": (QUANTIZED, [arithmetic.convert, arithmetic.reduce, motifs.spread, *MOVES, *CHANNELS]),
    "std/target/edgetpu": (QUANTIZED, [*ACTIVATIONS, arithmetic.pool, motifs.high_rank, *MOVES, *GATHERS, *CHANNELS]),
}


def grown(g, dtypes, favourites, factor):
    """Gives the outputs."""
    dtype, shape = g.pick(*dtypes), g.extents(g.pick(1, 2, 3, 3, 4, 4, 4, 4))
    x = g.input(shape, dtype, g.steps_for(dtype) if dtype in QUANTIZED else None)
    # Rules trust the sizes that a reshape states, but not those of an input.
    x = layout.reshaped(g, x, x.shape) if g.chance(0.2) else x
    size = g.between(3, 14) * factor
    for _ in range(30 * factor):
        with contextlib.suppress(Unfit):
            step = g.pick(*(favourites if g.chance(0.4) else STEPS))
            x = step(g, x if g.chance(0.7) and not x.is_constant else g.pick(*g.values))
        if len(g.values) > size:
            break
    outputs = [y for y in g.values if y is x or g.chance(0.9 if y.op and not y.is_read else 0.05)] or [x]
    return g.shuffled(outputs + outputs[: g.chance(0.03)])


def grown_shapes(g):
    """The inputs' shapes with one axis longer, whatever the file says of it."""
    first = g.inputs[0].shape
    axis, more = g.between(-len(first), -1), g.between(1, 3)
    return [[d + more * (i == axis and d == first[axis]) for i, d in enumerate(x.shape, -x.rank)] for x in g.inputs]


class Trial:
    """Judges what the driver hands over, and with that tries what the driver cannot.

    That is other params, other ways to run, and the packs in which a second run may find more to do: a target lowers
    what `std/optimize` has left, and an image that is now NHWC may be transposed as if it were not.
    """

    def __init__(self, g, outputs, model, unsettled):
        self.g, self.outputs, self.model, self.unsettled = g, outputs, model, unsettled
        self.judge, self.fired = Judge(g, outputs, model), Counter()
        self.variant = g.pick(self.with_params, self.with_params, self.resized, self.resized, self.delegated)

    def __call__(self, pack, result):
        self.judge(pack, result)
        if pack != OPTIMIZE:
            return
        # Any edit aligns each constant to 16 bytes, and a second name takes a RESHAPE.
        room = 16 * len(self.g.builder.model.buffers) + 200 * len(self.outputs)
        assert len(result) <= len(self.model) + room, "the file has grown"
        with noted(self.variant.__name__):
            self.variant(result)
        if self.unsettled:
            with noted(self.unsettled):
                lowered, counts = rewritten(self.unsettled, self.model)
                self.fired.update(counts)
                self.judge(self.unsettled, lowered)
                assert rewritten(self.unsettled, self.model)[0] == lowered, "the same input gives other bytes"

    def with_params(self, _):
        model = rw.load(self.model)
        compiled(OPTIMIZE).apply(model, {name: self.g.chance(0.5) for name in ("fixed_shapes", "exact", "all_dense")})
        self.judge(OPTIMIZE, model.to_bytes())

    def resized(self, result):
        """With the exceptions that docs/optimize_tflite.md names."""
        is_flat = len(self.g.builder.model.subgraphs) == 1
        if is_flat and all(y.op != "SHAPE" for y in self.g.values) and not rw.load(result).find(SECOND_NAME):
            self.otherwise(result, shapes=grown_shapes(self.g))

    def delegated(self, result):
        """XNNPACK rounds quantized values in its own way, and a rewrite may change which ops it takes."""
        # It may reorder the ops of a variable, and never writes an output that is a constant of halves.
        is_at_risk = self.g.variables or any(y.is_constant for y in self.outputs)
        if not is_at_risk and not any(tensor.quantization for tensor in self.g.tensors()):
            self.otherwise(result, kernels=XNNPACK)

    def otherwise(self, result, **how):
        try:
            judge = Judge(self.g, self.outputs, self.model, **how)
        except (RuntimeError, ValueError):
            return
        judge(OPTIMIZE, result)


def case(seed):
    g = Graph(seed)
    pack = g.pick(*PACKS)
    outputs = grown(g, *PACKS[pack], length_factor(seed))
    settles = not pack.startswith(("std/target/", "std/nhwc_input"))
    if not settles:
        g.op("RANK", g.inputs[:1], [], "int32")  # to be pruned, since the driver hands over only what has changed
    g.builder.output(*[y.index for y in outputs])
    if g.chance(0.3) and len(g.builder.model.subgraphs) == 1:
        g.builder.signature()
    if g.chance(0.1):  # an old file
        for tensor in g.tensors():
            tensor.hasRank = False
    model = models.packed(g.builder.model)
    # The judge could not tell whether such an input has been turned.
    is_cube = any(x.rank == 4 and len(set(signature(x.shape[1:]))) == 1 for x in g.inputs)
    try:
        trial = Trial(g, outputs, model, None if settles or (pack == "std/nhwc_input" and is_cube) else pack)
    except (RuntimeError, ValueError):
        return None
    return Case(model, ".tflite", [OPTIMIZE, pack] if settles else [OPTIMIZE], trial, fired=trial.fired)
