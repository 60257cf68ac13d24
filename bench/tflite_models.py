"""Generates the models that are timed, with the FlatBuffers builder and LiteRT's schema, as a converter would."""

from pathlib import Path

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

Op = schema.BuiltinOperator
BLOCK = (Op.NEG, Op.NEG, Op.ADD, Op.RELU, Op.LOGISTIC, Op.MUL)


class Writer:
    """A single subgraph, from the first tensor to the last."""

    def __init__(self, room: int = 1 << 20) -> None:
        self.builder = flatbuffers.Builder(room)
        self.codes: list[int] = []
        self.tensors: list[int] = []
        self.operators: list[int] = []
        self.buffers: list[int] = []
        self.buffer(b"")

    def vector(self, items: list[int], of_tables: bool = False) -> int:
        self.builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            (self.builder.PrependUOffsetTRelative if of_tables else self.builder.PrependInt32)(item)
        return int(self.builder.EndVector())

    def buffer(self, data: bytes) -> int:
        self.builder.Prep(16 if data else 1, len(data))
        stored = self.builder.CreateByteVector(data) if data else 0
        schema.BufferStart(self.builder)
        schema.BufferAddData(self.builder, stored)
        self.buffers.append(schema.BufferEnd(self.builder))
        return len(self.buffers) - 1

    def tensor(self, shape: list[int], data: bytes = b"", dtype: int = schema.TensorType.FLOAT32) -> int:
        name = self.builder.CreateString(f"block/tensor_{len(self.tensors)}")
        extents, buffer = self.vector(shape), self.buffer(data)
        schema.TensorStart(self.builder)
        schema.TensorAddShape(self.builder, extents)
        schema.TensorAddBuffer(self.builder, buffer)
        schema.TensorAddName(self.builder, name)
        schema.TensorAddType(self.builder, dtype)
        self.tensors.append(schema.TensorEnd(self.builder))
        return len(self.tensors) - 1

    def op(self, code: int, operands: list[int], shape: list[int]) -> int:
        if code not in self.codes:
            self.codes.append(code)
        result = self.tensor(shape)
        inputs, outputs = self.vector(operands), self.vector([result])
        kind = {Op.ADD: schema.BuiltinOptions.AddOptions, Op.MUL: schema.BuiltinOptions.MulOptions}.get(code, 0)
        options = 0
        if kind:
            self.builder.StartObject(0)
            options = self.builder.EndObject()
        schema.OperatorStart(self.builder)
        schema.OperatorAddOpcodeIndex(self.builder, self.codes.index(code))
        schema.OperatorAddInputs(self.builder, inputs)
        schema.OperatorAddOutputs(self.builder, outputs)
        schema.OperatorAddBuiltinOptionsType(self.builder, kind)
        schema.OperatorAddBuiltinOptions(self.builder, options)
        self.operators.append(schema.OperatorEnd(self.builder))
        return result

    def save(self, path: Path) -> None:
        builder = self.builder
        tensors, operators = self.vector(self.tensors, True), self.vector(self.operators, True)
        inputs, outputs = self.vector([0]), self.vector([len(self.tensors) - 1])
        schema.SubGraphStart(builder)
        schema.SubGraphAddTensors(builder, tensors)
        schema.SubGraphAddInputs(builder, inputs)
        schema.SubGraphAddOutputs(builder, outputs)
        schema.SubGraphAddOperators(builder, operators)
        subgraphs = self.vector([schema.SubGraphEnd(builder)], True)
        opcodes = [schema.OperatorCodeT() for _ in self.codes]
        for opcode, code in zip(opcodes, self.codes, strict=True):
            opcode.builtinCode = opcode.deprecatedBuiltinCode = code
        codes, buffers = self.vector([c.Pack(builder) for c in opcodes], True), self.vector(self.buffers, True)
        schema.ModelStart(builder)
        schema.ModelAddVersion(builder, 3)
        schema.ModelAddOperatorCodes(builder, codes)
        schema.ModelAddSubgraphs(builder, subgraphs)
        schema.ModelAddBuffers(builder, buffers)
        builder.Finish(schema.ModelEnd(builder), b"TFL3")
        path.write_bytes(memoryview(builder.Bytes)[builder.Head() :])


def chain(path: Path, ops: int) -> None:
    """Blocks of six ops, whose binary ops also read the block's input."""
    shape = [2, 3, 4]
    writer = Writer()
    value = writer.tensor(shape)
    for _ in range(ops // len(BLOCK)):
        start = value
        for code in BLOCK:
            value = writer.op(code, [value, start] if code in (Op.ADD, Op.MUL) else [value], shape)
    writer.save(path)
