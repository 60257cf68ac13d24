"""Seeded random TFLite graphs, float and quantized, for tests/trust/random_check.py.

Each graph goes through `std/optimize` and one pack, toward whose rules its steps lean.
"""

import contextlib

from tests.tflite import models
from tests.tflite.random_parts import arithmetic, layout, motifs
from tests.tflite.random_parts.graph import Graph, Unfit, signature
from tests.tflite.random_parts.judge import Judge
from tests.trust.random_check import Case

STEPS = [*layout.STEPS, *arithmetic.STEPS, *motifs.STEPS, *motifs.STEPS]
GATHERS = [layout.gather, layout.gather_nd, layout.tile, layout.broadcast_to, motifs.spread]
INTEGERS = [arithmetic.integers, arithmetic.integers, arithmetic.arg_extreme, arithmetic.cast, arithmetic.select]
MOVES = [layout.reverse, layout.blocks, layout.resize, layout.split, layout.unpack, layout.squeeze, layout.gather]
CONVERSIONS = [arithmetic.convert, arithmetic.convert, *layout.RESHAPES]
SLICES = [layout.strided_slice, layout.slice_, layout.pad]
FLOAT, QUANTIZED = ["float32"], ["int8"] * 6 + ["uint8", "int16"]
ANY = FLOAT * 10 + QUANTIZED
# For each pack, the types of the first input and the steps that it cares about.
PACKS = {
    "std/simple_activations": (ANY, [arithmetic.unary, arithmetic.unary, arithmetic.convert]),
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
    "std/int8_io": (FLOAT + ["uint8"], CONVERSIONS),
    "std/uint8_io": (FLOAT + ["int8"], CONVERSIONS),
    "std/target/micro": (ANY, [arithmetic.unary, arithmetic.root, layout.concatenate, motifs.composite, *INTEGERS]),
    "std/target/gpu": (ANY, [arithmetic.unary, arithmetic.binary, arithmetic.add_n, motifs.high_rank, *SLICES, *MOVES]),
    "std/target/ethos_u": (QUANTIZED, [arithmetic.convert, arithmetic.reduce, motifs.spread, *MOVES]),
    "std/target/edgetpu": (QUANTIZED, [arithmetic.unary, arithmetic.pool, motifs.high_rank, *MOVES, *GATHERS]),
}


def grown(g, dtypes, favourites):
    """Gives the outputs."""
    dtype, shape = g.pick(*dtypes), g.extents(g.pick(1, 2, 3, 3, 4, 4, 4, 4))
    x = g.input(shape, dtype, g.steps_for(dtype) if dtype in QUANTIZED else None)
    # Rules trust the sizes that a reshape states, but not those of an input.
    x = layout.reshaped(g, x, x.shape) if g.chance(0.2) else x
    size = g.between(3, 14)
    for _ in range(30):
        with contextlib.suppress(Unfit):
            step = g.pick(*(favourites if g.chance(0.4) else STEPS))
            x = step(g, x if g.chance(0.7) and not x.is_constant else g.pick(*g.values))
        if len(g.values) > size:
            break
    made = [y for y in g.values if y.op]
    return g.shuffled([y for y in made if y is x or g.chance(0.05 if y.is_read else 0.9)]) or [g.values[-1]]


def case(seed):
    g = Graph(seed)
    pack = g.pick(*PACKS)
    outputs = grown(g, *PACKS[pack])
    g.builder.output(*[y.index for y in outputs])
    model = models.packed(g.builder.model)
    try:
        judge = Judge(g, outputs, model)
    except (RuntimeError, ValueError):
        return None
    if not judge.peak < 1e3:
        return None
    # The judge could not tell whether such an input has been turned.
    if pack == "std/nhwc_input" and any(x.rank == 4 and len(set(signature(x.shape[1:]))) == 1 for x in g.inputs):
        return Case(model, ".tflite", ["std/optimize"], judge)
    return Case(model, ".tflite", ["std/optimize", pack], judge)
