"""A call of each builtin op that LiteRT can run alone, and the means to make it on any element type."""

import re

import numpy as np

from tests.command import rewrite
from tests.tflite import litert, models

# `x[2,3]` is an input of the type under test, and `x:int32[2,3]` one of a fixed type.
UNARY = """NEG ABS SIGN SQUARE SQRT RSQRT EXP LOG SIN COS FLOOR CEIL ROUND REAL IMAG COMPLEX_ABS LOGICAL_NOT WHERE RELU
RELU6 RELU_N1_TO_1 RELU_0_TO_1 ELU GELU HARD_SWISH LOGISTIC TANH SOFTMAX LOG_SOFTMAX L2_NORMALIZATION DEQUANTIZE SHAPE
RANK ZEROS_LIKE MATRIX_DIAG"""
BINARY = """ADD SUB MUL DIV FLOOR_DIV FLOOR_MOD POW SQUARED_DIFFERENCE MAXIMUM MINIMUM BITWISE_XOR RIGHT_SHIFT EQUAL
NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL LOGICAL_AND LOGICAL_OR"""
SAME_SHAPE = """ATAN2 ADD_N STABLEHLO_ADD STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_AND
STABLEHLO_SHIFT_LEFT"""
REDUCTIONS = "MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL"
CALLS = [
    *[f"{op}(x[2,3])" for op in UNARY.split()],
    *[f"{op}(x[2,1,3], y[4,1])" for op in BINARY.split()],
    *[f"{op}(x[2,3], y[2,3])" for op in SAME_SHAPE.split()],
    *[f"{op}(x[2,3,2], [-1])" for op in REDUCTIONS.split()],
    *[f"UNSORTED_SEGMENT_{op}(x[3,2], [1, 0, 1], 2)" for op in ("SUM", "PROD", "MAX", "MIN")],
    *[
        f"{op}_POOL_2D(x[1,7,6,2], filter_height=3, filter_width=2, stride_h=2, padding=VALID)"
        for op in ("AVERAGE", "MAX", "L2")
    ],
    *"""
SELECT(c:bool[2,3], x[2,3], y[2,3])
SELECT_V2(c:bool[4,1,1], x[2,1], y[3])
PRELU(x[2,4,3], y[4,1])
LEAKY_RELU(x[2,3], alpha=0.25)
LOCAL_RESPONSE_NORMALIZATION(x[1,2,2,4], radius=1, bias=1, alpha=1, beta=0.5)
CAST(x[2,3], out_data_type=f32)
FAKE_QUANT(x[2,3], min=-1, max=1)
CONV_2D(x[1,7,6,2], full([3, 3, 2, 2], 0.125), stride_w=2, dilation_h_factor=2, padding=VALID)
DEPTHWISE_CONV_2D(x[1,7,6,2], full([1, 2, 2, 4], 0.25), stride_h=2)
TRANSPOSE_CONV([1, 4, 6, 3], full([3, 2, 2, 2], 0.25), x[1,2,3,2], stride_w=2, stride_h=2)
CONV_3D(x[1,4,5,6,2], ones([2, 3, 1, 2, 3]), stride_d=2, dilation_h_factor=2, padding=VALID)
CONV_3D_TRANSPOSE([1, 4, 2, 2, 3], ones([2, 1, 1, 3, 2]), x[1,2,2,2,2], stride_d=2)
FULLY_CONNECTED(x[2,3,4], full([5, 4], 0.25))
BATCH_MATMUL(x[2,1,2,3], y[5,2,4], adj_x=true)
ARG_MAX(x[2,3,4], 1)
ARG_MIN(x[2,3,4], -1, output_type=i64)
CUMSUM(x[2,3], 1, reverse=true)
TOPK_V2(x[2,5], 3)
SEGMENT_SUM(x[3,2], [0, 0, 1])
RESHAPE(x[2,3,4], [4, -1])
SQUEEZE(x[1,3,1], squeeze_dims=[-1])
EXPAND_DIMS(x[2,3], -2)
TRANSPOSE(x[2,3,4], [2, 0, 1])
REVERSE_V2(x[2,3], [1])
REVERSE_SEQUENCE(x[2,3], [2, 3], seq_dim=1)
BROADCAST_TO(x[2,1], [3, 2, 4])
TILE(x[2,3], [2, 3])
CONCATENATION(x[2,3], y[2,1], axis=-1)
PACK(x[2,3], y[2,3], axis=-1)
UNPACK(x[2,3], axis=-1)
SPLIT(1, x[2,6], num_splits=3)
SPLIT_V(x[2,6], [1, -1, 2], -1)
SLICE(x[4,5], [1, 2], [2, -1])
STRIDED_SLICE(x[4,5], [3, 1], [0, 5], [-2, 3])
GATHER(x[2,3,4], [[2], [0]], axis=1)
GATHER_ND(x[2,3,4], [[1, 2], [0, 0]])
SCATTER_ND([[2], [0]], x[2,3], [4, 3])
DYNAMIC_UPDATE_SLICE(x[3,4], y[2,2], [1, 1])
PAD(x[2,3], [[1, 0], [2, 3]])
PADV2(x[2,3], [[1, 0], [2, 3]], 1)
MIRROR_PAD(x[2,3], [[1, 0], [2, 1]])
DILATE(x[2,3], [2, 3], 1)
SPACE_TO_BATCH_ND(x[1,3,4,2], [2, 2], [[1, 0], [0, 2]])
BATCH_TO_SPACE_ND(x[4,2,3,2], [2, 2], [[1, 0], [0, 2]])
SPACE_TO_DEPTH(x[1,4,6,2], block_size=2)
DEPTH_TO_SPACE(x[1,2,3,8], block_size=2)
RESIZE_BILINEAR(x[1,2,3,2], [4, 5])
RESIZE_NEAREST_NEIGHBOR(x[1,2,3,2], [4, 5])
MATRIX_SET_DIAG(x[2,3,3], y[2,3])
BROADCAST_ARGS([2, 1], [4, 1, 3])
FILL([2, 3], x[])
RANGE(1.0, 8.0, 3.0)
ONE_HOT([0, 2], 3, x[], y[], axis=0)
SPARSE_TO_DENSE([[0, 1], [1, 2]], [2, 3], x[2], y[])
UNIQUE(x[6])
BUCKETIZE(x[2,3], boundaries=[0.5, 1.5])
RFFT2D(x[2,3,4], [4, 8])
NON_MAX_SUPPRESSION_V4(x[5,4], y[5], 3, 0.5, 0.0)
NON_MAX_SUPPRESSION_V5(x[5,4], y[5], 3, 0.5, 0.0, 0.5)
RANDOM_UNIFORM([2, 3], seed=1)
RANDOM_STANDARD_NORMAL([2, 3], seed=1)
MULTINOMIAL(x[2,3], 4, seed=1)
EMBEDDING_LOOKUP([2, 0], x[3,4])
HASHTABLE_LOOKUP([7, 5], [5, 6, 7], x[3,2])
""".strip().splitlines(),
]
# `q` marks a quantized type, and leads to its scale and zero point.
QUANTIZED = {"qint8": (1 / 16, -8), "quint8": (1 / 16, 120), "qint16": (1 / 4096, 0)}
PLAIN = "float32 float16 float64 int8 uint8 int16 uint16 int32 uint32 int64 bool complex64"
TYPES = [*PLAIN.split(), *QUANTIZED]
QUANTIZED |= {"qint8_symmetric": (1 / 16, 0), "qint8_coarse": (1, 0)}
INPUT = re.compile(r"\b([a-z])(?::(\w+))?\[([\d,]*)\]")
# What a definition leaves open: a scale, which is made unlike the operands', or the whole type.
SETTLED = """
def settled(y) = (
  like(y, dtype=f32) if not known(y.dtype)
  else like(y, scale=1 / 2048, zero_point=0) if y.dtype == i16
  else like(y, scale=1 / 8, zero_point=3 if y.dtype == i8 else 131))
"""


def fill(folder, model, hole, call):
    """Puts `call` in the place of the pattern `hole`, and makes its results the outputs."""
    for body in (
        f"*made = {call}\n [Output(v, name=str(i)) for i, v in enumerate(made)]",
        f"probe = {call}\n made: settled(probe) = {call}\n Output(made)",
    ):
        result = rewrite(folder, model, f"{SETTLED}rule make {{ match {{ Output({hole}) }}\n replace {{ {body} }} }}")
        if "of its result is not known" not in result.stdout:
            break
    return result


def made(folder, call, kind="float32"):
    """Makes a model of `call` alone."""
    builder = models.Builder()
    inputs = INPUT.findall(call)
    for name, fixed, shape in inputs:
        scale, zero_point = QUANTIZED.get(fixed or kind, (None, 0))
        extents = [int(d) for d in shape.split(",") if d]
        dtype = (fixed or kind).lstrip("q").split("_")[0]
        builder.input(extents, dtype=dtype, name=name, scale=scale, zero_point=zero_point)
    builder.output(builder.op("custom.Hole", builder.graph.inputs, shape=[1]))
    hole = f"custom.Hole({', '.join(name for name, _, _ in inputs)})"
    return fill(folder, builder.save(folder), hole, INPUT.sub(r"\1", call))


def real_outputs(path):
    """Runs on ones, twos and threes, which all types but bool hold, and checks the types that the file states."""
    model = litert.interpreter(path)
    random = np.random.default_rng(1)
    for detail in model.get_input_details():
        scale, zero_point = detail["quantization"]
        values = random.integers(1, 4, detail["shape"])
        values = values > 1 if detail["dtype"] is np.bool_ else values / (scale or 1) + zero_point
        model.set_tensor(detail["index"], np.asarray(values, detail["dtype"]))
    model.invoke()
    results = []
    tensors = models.read(path).subgraphs[0].tensors
    for detail in model.get_output_details():
        value, stated = model.get_tensor(detail["index"]), tensors[detail["index"]]
        shape = models.listed(stated.shape if stated.shapeSignature is None else stated.shapeSignature)
        assert models.tensor_type(value.dtype) == stated.type
        assert [got if want == -1 else want for want, got in zip(shape, value.shape, strict=True)] == list(value.shape)
        scale, zero_point = detail["quantization"]
        results.append((value.astype(float) - zero_point) * scale if scale else value)
    return results
