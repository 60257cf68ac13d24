"""Builds and reads models with LiteRT's own schema classes, so that no test leans on our reader or writer."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

OP_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if not name.startswith("_")}


def tensor_type(dtype):
    return getattr(schema.TensorType, dtype.upper() if dtype in ("resource", "int4") else np.dtype(dtype).name.upper())


def filled(table, **fields):
    for name, value in fields.items():
        assert hasattr(table, name), name
        setattr(table, name, value)
    return table


def options(kind, **fields):
    return filled(getattr(schema, f"{kind}OptionsT")(), **fields)


class Builder:
    """Tensors are named by their indices in the subgraph in hand."""

    def __init__(self):
        self.model = filled(schema.ModelT(), version=3, operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()])
        self.subgraph()

    def subgraph(self):
        self.graph = filled(schema.SubGraphT(), tensors=[], inputs=[], outputs=[], operators=[])
        self.model.subgraphs.append(self.graph)
        return len(self.model.subgraphs) - 1

    def buffer(self, data):
        self.model.buffers.append(filled(schema.BufferT(), data=np.frombuffer(data, np.uint8)))
        return len(self.model.buffers) - 1

    def tensor(self, shape, dtype="float32", name=None, scale=None, zero_point=0, axis=0, **fields):
        """A dimension of -1 is dynamic."""
        tensor = filled(
            schema.TensorT(), shape=[abs(d) for d in shape], type=tensor_type(dtype), hasRank=True, **fields
        )
        tensor.name = f"t{len(self.graph.tensors)}" if name is None else name
        tensor.shapeSignature = list(shape) if -1 in shape else None
        if scale is not None:
            scales = np.atleast_1d(scale).tolist()
            tensor.quantization = filled(
                schema.QuantizationParametersT(),
                scale=scales,
                zeroPoint=[zero_point] * len(scales),
                quantizedDimension=axis,
            )
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, shape, **fields):
        self.graph.inputs.append(self.tensor(shape, **fields))
        return self.graph.inputs[-1]

    def constant(self, values, dtype=None, **fields):
        array = np.asarray(values)
        array = array.astype(dtype or {"f": "float32", "i": "int32"}.get(array.dtype.kind, array.dtype))
        return self.tensor(array.shape, array.dtype, buffer=self.buffer(array.tobytes()), **fields)

    def opcode(self, name, version=1):
        custom = name.removeprefix("custom.") if name.startswith("custom.") else None
        code = getattr(schema.BuiltinOperator, "CUSTOM" if custom else name)
        key = (code, custom, version)
        known = [(c.builtinCode, c.customCode, c.version) for c in self.model.operatorCodes]
        if key not in known:
            fields = {
                "builtinCode": code,
                "deprecatedBuiltinCode": min(code, 127),
                "customCode": custom,
                "version": version,
            }
            self.model.operatorCodes.append(filled(schema.OperatorCodeT(), **fields))
        return [*known, key].index(key)

    def operator(self, name, inputs, outputs, builtin=None, version=1, **fields):
        op = filled(
            schema.OperatorT(), opcodeIndex=self.opcode(name, version), inputs=inputs, outputs=outputs, **fields
        )
        kind = type(builtin).__name__.removesuffix("T")
        if hasattr(schema.BuiltinOptions, kind):
            filled(op, builtinOptionsType=getattr(schema.BuiltinOptions, kind), builtinOptions=builtin)
        elif builtin is not None:
            filled(op, builtinOptions2Type=getattr(schema.BuiltinOptions2, kind), builtinOptions2=builtin)
        self.graph.operators.append(op)

    def op(self, op, inputs, builtin=None, shape=None, version=1, **fields):
        """An op with one result, by default of its first operand's shape."""
        first = self.graph.tensors[inputs[0]] if inputs else None
        result = self.tensor((first.shapeSignature or first.shape) if shape is None else shape, **fields)
        self.operator(op, inputs, [result], builtin, version)
        return result

    def output(self, *tensors):
        self.graph.outputs += tensors
        return self

    def metadata(self, name, data):
        entry = filled(schema.MetadataT(), name=name, buffer=self.buffer(data))
        self.model.metadata = [*(self.model.metadata or []), entry]

    def signature(self, key="serving_default"):
        def entries(prefix, tensors):
            return [filled(schema.TensorMapT(), name=f"{prefix}{i}", tensorIndex=t) for i, t in enumerate(tensors)]

        signature = filled(schema.SignatureDefT(), signatureKey=key, subgraphIndex=len(self.model.subgraphs) - 1)
        filled(signature, inputs=entries("in", self.graph.inputs), outputs=entries("out", self.graph.outputs))
        self.model.signatureDefs = [*(self.model.signatureDefs or []), signature]
        return self

    def save(self, folder, name="model.tflite"):
        (folder / name).write_bytes(packed(self.model))
        return folder / name


def packed(model):
    builder = flatbuffers.Builder(0)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def read(path):
    return schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)


def listed(items):
    return [] if items is None else list(items)


def op_name(model, op):
    code = model.operatorCodes[op.opcodeIndex]
    return (
        f"custom.{code.customCode.decode()}"
        if code.customCode
        else OP_NAMES[max(code.builtinCode, code.deprecatedBuiltinCode)]
    )


def ops(path, subgraph=0):
    model = read(path)
    return [op_name(model, op) for op in listed(model.subgraphs[subgraph].operators)]


def metadata(path):
    model = read(path)
    return {entry.name.decode(): bytes(listed(model.buffers[entry.buffer].data)) for entry in listed(model.metadata)}


def interface(path):
    """The names and types of the main graph's inputs and outputs, and what each signature calls them."""
    model = read(path)

    def described(graph, index):
        tensor = model.subgraphs[graph].tensors[index]
        scale = listed(tensor.quantization.scale) if tensor.quantization else []
        return tensor.name or b"", tensor.type, listed(tensor.shape), scale

    main = model.subgraphs[0]
    signatures = {
        s.signatureKey: [
            (e.name, described(s.subgraphIndex, e.tensorIndex)) for e in listed(s.inputs) + listed(s.outputs)
        ]
        for s in listed(model.signatureDefs)
    }
    return [described(0, i) for i in listed(main.inputs)], [described(0, i) for i in listed(main.outputs)], signatures


def root(data):
    return flatbuffers.Table(data, int.from_bytes(data[:4], "little"))


def tables(table, slot):
    field = table.Offset(4 + 2 * slot)
    starts = [table.Indirect(table.Vector(field) + 4 * i) for i in range(table.VectorLen(field))]
    return [flatbuffers.Table(table.Bytes, start) for start in starts]


def described_outputs(data):
    """The names in the output entries of a TFLITE_METADATA buffer."""
    [subgraph] = tables(root(data), 3)
    return [entry.String(entry.Pos + entry.Offset(4)) for entry in tables(subgraph, 3)]
