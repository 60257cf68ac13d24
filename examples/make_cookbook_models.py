"""Makes the models that docs/cookbook.md works on, each with just the pattern of one recipe."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from numpy.typing import ArrayLike

Shape = Sequence[int]
Grid = tuple[float, int]  # a scale and a zero point
SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
IMAGE = (1, 8, 8, 4)


def table(kind: str, **fields: object) -> Any:
    made = getattr(schema, f"{kind}T")()
    for name, value in fields.items():
        assert hasattr(made, name), name
        setattr(made, name, value)
    return made


class Graph:
    """Tensors are named by their indices, and a dimension of -1 is dynamic."""

    def __init__(self) -> None:
        self.main = table("SubGraph", name="main", tensors=[], inputs=[], outputs=[], operators=[])
        self.model = table("Model", version=3, operatorCodes=[], subgraphs=[self.main], buffers=[table("Buffer")])
        self.codes: list[tuple[str, int]] = []
        self.random = np.random.default_rng(0)

    def tensor(self, name: str, shape: Shape, dtype: str = "float32", grid: Grid | None = None) -> int:
        tensor = table("Tensor", name=name, shape=[abs(d) for d in shape], shapeSignature=list(shape), hasRank=True)
        tensor.type = getattr(schema.TensorType, dtype.upper())
        if grid:
            tensor.quantization = table("QuantizationParameters", scale=[grid[0]], zeroPoint=[grid[1]])
        self.main.tensors.append(tensor)
        return len(self.main.tensors) - 1

    def input(self, name: str, shape: Shape, grid: Grid | None = None) -> int:
        index = self.tensor(name, shape, "int8" if grid else "float32", grid)
        self.main.inputs.append(index)
        return index

    def constant(self, values: ArrayLike, dtype: str = "int32", grid: Grid | None = None) -> int:
        array = np.asarray(values).astype(dtype)
        index = self.tensor(f"constant{len(self.model.buffers)}", array.shape, dtype, grid)
        self.main.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(table("Buffer", data=np.frombuffer(array.tobytes(), np.uint8)))
        return index

    def weights(self, *shape: int, dtype: str = "float32") -> int:
        return self.constant(self.random.uniform(-0.5, 0.5, shape), dtype)

    def operator(self, op: str, inputs: list[int], outputs: list[int], options: Any = None, version: int = 1) -> None:
        """An op whose options are bytes is a custom one."""
        is_custom = isinstance(options, bytes)
        if (op, version) not in self.codes:
            self.codes.append((op, version))
            code = getattr(schema.BuiltinOperator, "CUSTOM" if is_custom else op)
            entry = table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127), version=version)
            entry.customCode = op if is_custom else None
            self.model.operatorCodes.append(entry)
        made = table("Operator", opcodeIndex=self.codes.index((op, version)), inputs=inputs, outputs=outputs)
        if is_custom:
            made.customOptions = list(options)
        elif options is not None:
            made.builtinOptions = options
            made.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
        self.main.operators.append(made)

    def op(
        self,
        op: str,
        name: str,
        inputs: list[int],
        shape: Shape | None = None,
        options: Any = None,
        *,
        dtype: str = "float32",
        grid: Grid | None = None,
        version: int = 1,
    ) -> int:
        """An op with one result, by default of its first operand's shape, and of int8 if it has a grid."""
        shape = self.main.tensors[inputs[0]].shapeSignature if shape is None else shape
        result = self.tensor(name, shape, "int8" if grid else dtype, grid)
        self.operator(op, inputs, [result], options, version)
        return result

    def arithmetic(self, op: str, name: str, x: int, y: int) -> int:
        return self.op(op, name, [x, y], options=table(f"{op.capitalize()}Options"))

    def reshape(self, name: str, x: int, shape: Shape) -> int:
        return self.op("RESHAPE", name, [x, self.constant(shape)], shape)

    def transpose(self, name: str, x: int, order: Shape, version: int = 1) -> int:
        shape = [self.main.tensors[x].shapeSignature[axis] for axis in order]
        return self.op("TRANSPOSE", name, [x, self.constant(order)], shape, version=version)

    def conv(
        self, name: str, x: int, shape: Shape = IMAGE, padding: int = SAME, depth: int = 4, version: int = 1
    ) -> int:
        operands = [x, self.weights(shape[3], 3, 3, depth), self.weights(shape[3])]
        return self.op("CONV_2D", name, operands, shape, conv_options(padding), version=version)

    def int8_conv(self, name: str, x: int, grid: Grid) -> int:
        w = self.constant(self.random.integers(-127, 128, (4, 3, 3, 4)), "int8", (0.004, 0))
        bias_scale = self.main.tensors[x].quantization.scale[0] * 0.004
        b = self.constant(self.random.integers(-999, 999, 4), "int32", (bias_scale, 0))
        return self.op("CONV_2D", name, [x, w, b], IMAGE, conv_options(SAME), grid=grid, version=3)

    def packed(self, outputs: list[int]) -> bytes:
        def entries(indices: list[int]) -> list[Any]:
            return [table("TensorMap", name=self.main.tensors[i].name, tensorIndex=i) for i in indices]

        self.main.outputs = outputs
        signature = table("SignatureDef", inputs=entries(self.main.inputs), outputs=entries(outputs))
        signature.signatureKey = "serving_default"
        self.model.signatureDefs = [signature]
        builder = flatbuffers.Builder(0)
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def conv_options(padding: int) -> Any:
    return table("Conv2DOptions", padding=padding, strideW=1, strideH=1)


def quantized(g: Graph) -> list[int]:
    x = g.op("QUANTIZE", "image_int8", [g.input("image", IMAGE)], grid=(1 / 255, -128))
    return [g.op("DEQUANTIZE", "features", [g.int8_conv("features_int8", x, (0.03, 5))], version=2)]


def int8(g: Graph) -> list[int]:
    return [g.int8_conv("features", g.input("image", IMAGE, (1 / 255, -128)), (0.03, 5))]


def classifier(g: Graph) -> list[int]:
    x = g.arithmetic("MUL", "normalized", g.input("image", IMAGE), g.constant(1 / 255, "float32"))
    x = g.op("MEAN", "embedding", [g.conv("features", x), g.constant([1, 2])], [1, 4], table("ReducerOptions"))
    x = g.op("FULLY_CONNECTED", "logits", [x, g.weights(3, 4), g.weights(3)], [1, 3], table("FullyConnectedOptions"))
    return [g.op("SOFTMAX", "scores", [x], options=table("SoftmaxOptions", beta=1.0))]


def shapes(g: Graph) -> list[int]:
    x = g.conv("features", g.input("image", [-1, 5, 5, 4]), [-1, 5, 5, 4])
    shape = g.op("SHAPE", "shape", [x], [4], table("ShapeOptions", outType=schema.TensorType.INT32), dtype="int32")
    first = [shape, g.constant([0]), g.constant([1]), g.constant([1])]
    batch = g.op("STRIDED_SLICE", "batch", first, [], table("StridedSliceOptions", shrinkAxisMask=1), dtype="int32")
    sizes = [batch, g.constant(50), g.constant(2)]
    target = g.op("PACK", "target", sizes, [3], table("PackOptions", valuesCount=3), dtype="int32")
    return [g.op("RESHAPE", "points", [x, target], [-1, 50, 2])]


def unnamed(g: Graph) -> list[int]:
    x = g.input("image", IMAGE)
    scores = g.reshape("StatefulPartitionedCall:1", g.conv("class_head", x, [1, 8, 8, 1]), [1, 64])
    return [scores, g.reshape("StatefulPartitionedCall:0", g.conv("box_head", x), [1, 64, 4])]


def nchw(g: Graph) -> list[int]:
    x = g.conv("conv1", g.transpose("nhwc1", g.input("image", [1, 3, 8, 8]), [0, 2, 3, 1]), depth=3)
    x = g.op("TANH", "activated", [g.transpose("nchw1", x, [0, 3, 1, 2])])
    return [g.conv("features", g.transpose("nhwc2", x, [0, 2, 3, 1]))]


def dilated(g: Graph) -> list[int]:
    operands = [g.input("image", IMAGE), g.constant([2, 2]), g.constant([[2, 2], [2, 2]])]
    x = g.conv("conv", g.op("SPACE_TO_BATCH_ND", "blocks", operands, [4, 6, 6, 4]), [4, 4, 4, 4], VALID)
    return [g.op("BATCH_TO_SPACE_ND", "features", [x, g.constant([2, 2]), g.constant([[0, 0], [0, 0]])], IMAGE)]


def activations(g: Graph) -> list[int]:
    x = g.int8_conv("conv1", g.input("image", IMAGE, (1 / 255, -128)), (0.03, 5))
    x = g.op("LEAKY_RELU", "leaky", [x], options=table("LeakyReluOptions", alpha=0.1), grid=(0.016, -103))
    return [g.op("HARD_SWISH", "features", [g.int8_conv("conv2", x, (0.04, 0))], grid=(0.022, -110))]


def gather(g: Graph) -> list[int]:
    operands = [g.input("image", [1, 8, 8, 3]), g.constant([2, 1, 0])]
    x = g.op("GATHER", "bgr", operands, options=table("GatherOptions", axis=3))
    gain = g.op(
        "BROADCAST_TO", "gains", [g.input("gain", [1, 1, 1, 3]), g.constant([1, 8, 8, 3])], [1, 8, 8, 3], version=2
    )
    return [g.arithmetic("MUL", "balanced", x, gain)]


def rank5(g: Graph) -> list[int]:
    x = g.reshape("groups", g.conv("conv", g.input("image", IMAGE)), [1, 8, 8, 2, 2])
    return [g.reshape("shuffled", g.transpose("swapped", x, [0, 1, 2, 4, 3], version=4), IMAGE)]


def int64(g: Graph) -> list[int]:
    operands = [g.conv("logits", g.input("image", IMAGE)), g.constant(3)]
    options = table("ArgMaxOptions", outputType=schema.TensorType.INT64)
    x = g.op("ARG_MAX", "best", operands, [1, 8, 8], options, dtype="int64")
    x = g.op("RESHAPE", "flat", [x, g.constant([1, 64])], [1, 64], dtype="int64")
    return [g.op("CAST", "classes", [x], dtype="int32")]


def float16(g: Graph) -> list[int]:
    x = g.input("image", IMAGE)
    w = g.op("DEQUANTIZE", "weights", [g.weights(4, 3, 3, 4, dtype="float16")], version=3)
    b = g.op("DEQUANTIZE", "bias", [g.weights(4, dtype="float16")], version=3)
    return [g.op("CONV_2D", "features", [x, w, b], IMAGE, conv_options(SAME))]


def mediapipe(g: Graph) -> list[int]:
    operands = [g.input("image", IMAGE), g.weights(1, 2, 2, 4), g.weights(1)]
    same_with_stride_2 = np.array([1, 2, 2], "<i4").tobytes()
    x = g.op("Convolution2DTransposeBias", "logits", operands, [1, 16, 16, 1], same_with_stride_2)
    return [g.op("LOGISTIC", "mask", [x])]


def detector(g: Graph) -> list[int]:
    x = g.input("image", [1, 4, 4, 4])
    boxes = g.reshape("encodings", g.conv("box_head", x, [1, 4, 4, 4]), [1, 16, 4])
    scores = g.op("LOGISTIC", "chances", [g.reshape("logits", g.conv("class_head", x, [1, 4, 4, 3]), [1, 16, 3])])
    anchors = g.constant([[(i // 4 + 0.5) / 4, (i % 4 + 0.5) / 4, 0.4, 0.4] for i in range(16)], "float32")
    options = {"max_detections": 10, "max_classes_per_detection": 1, "num_classes": 2}
    scales = {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    thresholds = {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.6}
    results = {"boxes": [1, 10, 4], "classes": [1, 10], "scores": [1, 10], "count": [1]}
    outputs = [g.tensor(name, shape) for name, shape in results.items()]
    data = bytes(flexbuffers.Dumps(options | scales | thresholds))
    g.operator("TFLite_Detection_PostProcess", [boxes, scores, anchors], outputs, data)
    return outputs


def scaled(g: Graph) -> list[int]:
    x = g.arithmetic("MUL", "scaled", g.conv("conv", g.input("image", IMAGE)), g.weights(4))
    return [g.arithmetic("ADD", "features", x, g.weights(4))]


def spelled_out(g: Graph) -> list[int]:
    x = g.conv("conv", g.input("image", IMAGE))
    gate = g.op("RELU6", "gate", [g.arithmetic("ADD", "shifted", x, g.constant(3, "float32"))])
    return [g.arithmetic("MUL", "features", g.arithmetic("MUL", "gated", x, gate), g.constant(1 / 6, "float32"))]


def grouped(g: Graph) -> list[int]:
    return [g.conv("features", g.input("image", IMAGE), depth=2, version=6)]


def split(g: Graph) -> list[int]:
    half = [1, 8, 8, 2]
    parts = [g.tensor(f"part{i}", half) for i in range(2)]
    g.operator("SPLIT", [g.constant(3), g.input("image", IMAGE)], parts, table("SplitOptions", numSplits=2))
    convs = [g.conv(f"conv{i}", part, half, depth=2) for i, part in enumerate(parts)]
    return [g.op("CONCATENATION", "features", convs, IMAGE, table("ConcatenationOptions", axis=3))]


def requantized(g: Graph) -> list[int]:
    x, wide = g.input("image", IMAGE, (0.02, 0)), (0.06, -10)
    left = g.op("QUANTIZE", "left_wide", [g.int8_conv("left", x, (6 / 255, -128))], grid=wide)
    operands, options = [left, g.int8_conv("right", x, wide)], table("ConcatenationOptions", axis=3)
    return [g.op("CONCATENATION", "features", operands, [1, 8, 8, 8], options, grid=wide, version=2)]


def versions(g: Graph) -> list[int]:
    operands = [g.conv("conv", g.input("image", IMAGE)), g.constant([16, 16])]
    return [g.op("RESIZE_BILINEAR", "enlarged", operands, [1, 16, 16, 4], table("ResizeBilinearOptions"), version=3)]


def untidy(g: Graph) -> list[int]:
    x = g.op("PAD", "padded", [g.input("image", IMAGE), g.constant([[0, 0], [1, 1], [1, 1], [0, 0]])], [1, 10, 10, 4])
    x = g.op("MEAN", "mean", [g.conv("conv", x, padding=VALID), g.constant([1, 2])], [1, 4], table("ReducerOptions"))
    x = g.reshape("pooled", g.reshape("row", x, [1, 1, 4]), [1, 1, 1, 4])
    return [g.op("BATCH_MATMUL", "logits", [x, g.weights(4, 3)], [1, 1, 1, 3], table("BatchMatMulOptions"))]


MODELS: list[Callable[[Graph], list[int]]] = [
    *(quantized, int8, classifier, shapes, unnamed, nchw, dilated, activations, gather, rank5, int64, float16),
    *(mediapipe, detector, scaled, spelled_out, grouped, split, requantized, versions, untidy),
]


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("cookbook")
    folder.mkdir(exist_ok=True)
    for build in MODELS:
        graph = Graph()
        (folder / f"{build.__name__}.tflite").write_bytes(graph.packed(build(graph)))


if __name__ == "__main__":
    main()
