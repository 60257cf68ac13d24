"""Steps that move elements. Each takes the graph and a value, adds ops, and gives a new value."""

import math

import numpy as np

from tests.tflite.steps.graph import following, is_free, need, product, signature


def replaced(shape, axis, *extents):
    return [*shape[:axis], *extents, *shape[axis + 1 :]]


def some_axis(g, x):
    need(x.rank > 0)
    return g.between(0, x.rank - 1)


def shape_of(g, x, dtype="int32"):
    return g.op("SHAPE", [x], [x.rank], dtype, outType=2 if dtype == "int32" else 4)


def item(g, vector, i):
    if g.chance(0.2):
        return g.op("GATHER", [vector, i], [])
    return g.op("STRIDED_SLICE", [vector, [i], [i + 1], [1]], [], shrinkAxisMask=1)


def stacked(g, items):
    items = [g.constant(v) if isinstance(v, int) else v for v in items]
    return g.op("PACK", items, [len(items), *items[0].shape], valuesCount=len(items))


def reshaped(g, x, shape):
    """In one of the forms that converters write."""
    target = [int(d) for d in shape]
    free = [i for i, d in enumerate(shape) if is_free(d)]
    if shape and (g.chance(0.9) if free else g.chance(0.25)):
        target[g.pick(*(free or range(len(shape))))] = -1
    if x.rank and shape and g.chance(0.4 if free else 0.06):
        measured = shape_of(g, x)
        target = [
            item(g, measured, x.shape.index(d)) if d in x.shape and g.chance(0.8 if is_free(d) else 0.2) else t
            for d, t in zip(shape, target, strict=True)
        ]
        return g.op("RESHAPE", [x, stacked(g, target)], shape)
    if shape and g.chance(0.12):
        return g.op("RESHAPE", [x], shape, newShape=target)
    return g.op("RESHAPE", [x, target], shape, **({"newShape": target} if g.chance(0.2) else {}))


def factors(g, size, rank):
    shape = [1] * rank
    for prime in (2, 3, 5, 7):
        while size % prime == 0:
            size //= prime
            shape[g.between(0, rank - 1)] *= prime
    shape[-1] *= size
    return shape


def at_rank(g, x, rank):
    if x.rank == rank:
        return x
    if rank > 1 and x.rank > 1 and g.chance(0.7):
        return reshaped(g, x, [x.shape[0], *factors(g, math.prod(x.shape[1:]), rank - 1)])
    return reshaped(g, x, factors(g, math.prod(x.shape), rank))


def reshape(g, x):
    if x.rank and g.chance(0.15):
        return g.op("RESHAPE", [x, shape_of(g, x)]) if g.chance(0.3) else reshaped(g, x, x.shape)
    if x.rank > 1 and g.chance(0.4):
        i = g.between(0, x.rank - 2)
        return reshaped(g, x, [*x.shape[:i], product(x.shape[i : i + 2]), *x.shape[i + 2 :]])
    return at_rank(g, x, g.pick(1, 2, 3, 4, 4, 5))


def expand(g, x, axis=None):
    axis = g.between(0, x.rank) if axis is None else axis
    shape, spelled = [*x.shape[:axis], 1, *x.shape[axis:]], g.spelled(axis, x.rank + 1)
    if g.chance(0.5):
        return g.op("EXPAND_DIMS", [x, g.indices(g.pick(spelled, [spelled]))], shape)
    if x.dtype != "bool" and g.chance(0.3):
        return g.op("PACK", [x], shape, valuesCount=1, axis=spelled)
    return reshaped(g, x, shape)


def squeeze(g, x, axes=None):
    units = [i for i, d in enumerate(x.shape) if d == 1]
    need(units)
    axes = axes or g.shuffled(units)[: g.between(1, len(units))]
    shape = [d for i, d in enumerate(x.shape) if i not in axes]
    if g.chance(0.3):
        return reshaped(g, x, shape)
    if len(axes) == 1 and x.dtype != "int64" and g.chance(0.2):
        return g.op("UNPACK", [x], shape, num=1, axis=g.spelled(axes[0], x.rank))
    listed = [] if len(axes) == len(units) and g.chance(0.4) else [g.spelled(a, x.rank) for a in axes]
    return g.op("SQUEEZE", [x], shape, squeezeDims=listed)


def transposed(g, x, order):
    spelled = [g.spelled(a, x.rank) for a in order] if g.chance(0.1) else order
    return g.op("TRANSPOSE", [x, spelled], [x.shape[a] for a in order])


def transpose(g, x):
    need(x.rank > 0)
    return transposed(g, x, g.shuffled(range(x.rank)))


def padded(g, x, amounts, op="PAD"):
    shape = [following(d + sum(p), d) for d, p in zip(x.shape, amounts, strict=True)]
    filler = [g.number(x, g.pick(0, 1), [], x.steps)] if op == "PADV2" else []
    options = {"mode": g.between(0, 1)} if op == "MIRROR_PAD" else {}
    return g.op(op, [x, g.indices(amounts), *filler], shape, **options)


def pad(g, x):
    need(0 < x.rank <= 5 and x.dtype != "bool")
    op, some = g.pick("PAD", "PAD", "PADV2", "MIRROR_PAD"), g.pick(0, 0.3, 0.3, 0.7)
    most = [min(d - 1, 2) if op == "MIRROR_PAD" else 2 for d in x.shape]
    return padded(g, x, [[g.between(0, m), g.between(0, m)] if g.chance(some) else [0, 0] for m in most], op)


def slice_(g, x):
    need(0 < x.rank <= 5)
    some = g.pick(0, 0.3, 0.6)
    begin = [g.between(0, d - 1) if g.chance(some) else 0 for d in x.shape]
    rest = [following(d - b, d) for d, b in zip(x.shape, begin, strict=True)]
    size = [g.between(1, n) if g.chance(some) else -1 if is_free(n) else g.pick(n, -1) for n in rest]
    dtype = g.mostly("int32", "int64")
    shape = [n if s < 0 else s for n, s in zip(rest, size, strict=True)]
    return g.op("SLICE", [x, g.constant(begin, dtype), g.constant(size, dtype)], shape)


def strided_slice(g, x):
    need(0 < x.rank <= 5)
    rows, shape, some = [], [], g.pick(0, 0.3, 0.6)
    masks = dict.fromkeys(["beginMask", "endMask", "shrinkAxisMask", "newAxisMask", "ellipsisMask"], 0)
    count, skipped = g.mostly(x.rank, g.between(1, x.rank)), 0
    if count < x.rank and g.chance(0.5):
        masks["ellipsisMask"], skipped = 1, x.rank - count
        rows, shape = [[0, 0, 1]], x.shape[:skipped]
    for d in x.shape[skipped : skipped + count]:
        if x.rank < 4 and len(rows) < 2 and g.chance(0.04):
            masks["newAxisMask"] |= 1 << len(rows)
            rows, shape = [*rows, [0, 0, 1]], [*shape, 1]
        bit, first, last, step = 1 << len(rows), 0, g.pick(int(d), int(d), 99), 1
        if g.chance(some / 2):
            first = g.between(-d, d - 1)
            masks["shrinkAxisMask"] |= bit
            masks["beginMask"] |= bit * (first == 0 and g.chance(0.3))
            rows.append([first, first + 1, 1])
            continue
        if g.chance(some):
            step = g.mostly(1, 2, -1, -2)
            first, last = sorted([g.between(0, d - 1), g.between(1, d + 1)], reverse=step < 0)
            first = g.mostly(first, first - d, -99)
            last = g.mostly(last, last - d)
        opens, closes = g.chance(0.3), g.chance(0.9 if is_free(d) else 0.3)
        masks["beginMask"] |= bit * opens
        masks["endMask"] |= bit * closes
        rows.append([first, last, step])
        shape.append(following(len(range(d)[None if opens else first : None if closes else last : step]), d))
    return g.op("STRIDED_SLICE", [x, *np.transpose(rows)], shape + x.shape[skipped + count :], **masks)


def joined(g, parts, axis):
    extents = [part.shape[axis] for part in parts]
    shape = replaced(parts[0].shape, axis, following(sum(extents), *extents))
    # Only the uint8 kernel can rescale.
    steps = g.rescaled(parts[0]) if parts[0].dtype == "uint8" and g.chance(0.3) else None
    return g.op("CONCATENATION", parts, shape, steps=steps, axis=g.spelled(axis, len(shape)))


def concatenate(g, x):
    axis = some_axis(g, x)
    shapes = [replaced(x.shape, axis, g.pick(x.shape[axis], 1, 2)) for _ in range(g.pick(0, 1, 1, 2))]
    parts = [x, *[g.partner(x, shape, x.steps) for shape in shapes]]
    return joined(g, g.shuffled(parts * g.mostly(1, 1, 6)), axis)


def packed(g, parts, axis):
    x = parts[0]
    need(x.dtype != "bool")
    shape = [*x.shape[:axis], len(parts), *x.shape[axis:]]
    return g.op("PACK", parts, shape, valuesCount=len(parts), axis=g.spelled(axis, x.rank + 1))


def unpacked(g, x, axis):
    need(x.shape[axis] <= 4 and x.dtype != "int64")
    types = [(replaced(x.shape, axis), x.dtype, x.steps)] * x.shape[axis]
    return g.ops("UNPACK", [x], types, num=len(types), axis=g.spelled(axis, x.rank))


def pack(g, x):
    axis = g.between(0, x.rank)
    y = packed(g, [x, *[g.partner(x, x.shape, x.steps) for _ in range(g.between(1, 2))]], axis)
    return g.pick(*unpacked(g, y, g.mostly(axis, some_axis(g, y)))) if g.chance(0.5) else y


def unpack(g, x):
    axis = some_axis(g, x)
    parts = unpacked(g, x, axis)
    if g.chance(0.4):
        return g.pick(*parts)
    return packed(g, g.mostly(parts, parts[::-1], parts[1:] or parts), g.mostly(axis, some_axis(g, x)))


def parted(g, x, axis, sizes):
    need(x.dtype != "bool")
    types = [(replaced(x.shape, axis, following(n, x.shape[axis])), x.dtype, x.steps) for n in sizes]
    if len(set(sizes)) == 1 and g.chance(0.6):
        return g.ops("SPLIT", [g.spelled(axis, x.rank), x], types, numSplits=len(sizes))
    sizes = replaced(sizes, g.between(0, len(sizes) - 1), -1) if g.chance(0.3) else sizes
    return g.ops("SPLIT_V", [x, g.indices(sizes), g.spelled(axis, x.rank)], types, numSplits=len(sizes))


def split(g, x):
    axis = some_axis(g, x)
    cuts = sorted({0, int(x.shape[axis]), *[g.between(1, x.shape[axis]) for _ in range(2)]})
    parts = parted(g, x, axis, np.diff(cuts).tolist())
    if g.chance(0.5):
        return g.pick(*parts)
    axis = g.mostly(axis, some_axis(g, x)) if all(part.shape == parts[0].shape for part in parts) else axis
    return joined(g, g.mostly(parts, parts[::-1], parts[1:] or parts), axis)


def tile(g, x):
    need(x.rank > 0)
    repeats = [g.mostly(1, 2, 2, 3, 9) if g.chance(0.7) else 2 for _ in x.shape]
    return g.op("TILE", [x, g.indices(repeats)], [following(d * n, d) for d, n in zip(x.shape, repeats, strict=True)])


def broadcast_to(g, x):
    shape = [*g.extents(g.pick(0, 0, 1)), *[g.pick(1, 2, 3) if d == 1 else int(d) for d in x.shape]]
    need(shape)
    return g.op("BROADCAST_TO", [x, g.indices(shape)], shape)


def gather(g, x):
    axis = some_axis(g, x)
    batch = g.mostly(0, g.between(0, axis))
    shape = [*map(int, x.shape[:batch]), *g.pick([], [1], [3], [4], [2, 2], [g.pick(2, 50)])]
    indices = g.numpy.integers(0, x.shape[axis], shape)
    indices = np.arange(indices.size).reshape(shape) % x.shape[axis] if g.chance(0.3) else indices
    result = replaced(x.shape, axis, *shape[batch:])
    return g.op("GATHER", [x, g.indices(indices)], result, axis=g.spelled(axis, x.rank), batchDims=batch)


def gather_nd(g, x):
    count, shape = some_axis(g, x) + 1, g.pick([], [2], [3], [2, 2])
    coordinates = g.numpy.integers(0, x.shape[:count], [*shape, count])
    return g.op("GATHER_ND", [x, g.indices(coordinates)], [*shape, *x.shape[count:]])


def reverse(g, x):
    return g.op("REVERSE_V2", [x, [g.spelled(some_axis(g, x), x.rank)]])


def blocks(g, x):
    need(x.dtype not in ("int16", "bool"))
    x = at_rank(g, x, 4)
    n, h, w, c = x.shape
    if c % 4 == 0:
        return g.op("DEPTH_TO_SPACE", [x], [n, following(h * 2, h), following(w * 2, w), c // 4], blockSize=2)
    x = padded(g, x, [[0, 0], [0, h % 2], [w % 2, 0], [0, 0]]) if h % 2 or w % 2 else x
    shape = [n, following((h + 1) // 2, h), following((w + 1) // 2, w), following(c * 4, c)]
    return g.op("SPACE_TO_DEPTH", [x], shape, blockSize=2)


def resize(g, x):
    need(x.is_real)
    x = at_rank(g, x, 4)
    size = [d * g.pick(1, 2, 3, 3, 5, 7) + g.mostly(0, 1) for d in x.shape[1:3]]
    options = g.pick({}, {"halfPixelCenters": True}, {"alignCorners": True})
    op = g.mostly("RESIZE_NEAREST_NEIGHBOR", "RESIZE_BILINEAR")
    return g.op(op, [x, size], [x.shape[0], *size, x.shape[3]], **options)


def filled(g, x):
    need(x.rank > 0 and not x.steps and x.dtype != "bool")
    if g.chance(0.4):
        return g.op("ZEROS_LIKE", [x])
    shape = shape_of(g, x) if -1 in signature(x.shape) or g.chance(0.5) else g.indices(x.shape)
    return g.op("FILL", [shape, g.constant(g.between(0, 2), x.dtype)], x.shape, x.dtype)


RESHAPES = [reshape, expand, squeeze]
STEPS = [*RESHAPES, transpose, pad, slice_, strided_slice, concatenate, pack, unpack, split, tile, broadcast_to]
STEPS += [gather, gather_nd, reverse, blocks, resize, filled]
