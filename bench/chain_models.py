"""The chain and its rules, for us and for MLIR."""

import itertools
from pathlib import Path

import onnx
from onnx import helper

from bench.timing import ROOT, generated, output_of

RULES = ROOT / "bench/chain.rw"
MLIR_OPT = "mlir-opt-19"
BLOCK = ["Neg", "Neg", "Transpose", "Transpose", "Relu", "Relu", "Identity", "Sigmoid", "Add", "Tanh"]
PERMUTATIONS = {2: [1, 2, 0], 3: [2, 0, 1]}  # by their places in the block

# Ops that both have. The rules that never match are made of them.
TOSA = {"Neg": "negate", "Sigmoid": "sigmoid", "Tanh": "tanh", "Identity": "identity", "Abs": "abs", "Ceil": "ceil"}
TOSA |= {"Floor": "floor", "Exp": "exp", "Log": "log", "Erf": "erf", "Sin": "sin", "Cos": "cos"}
TOSA |= {"Reciprocal": "reciprocal"}


def onnx_chain(nodes: int) -> Path:
    def make(path: Path) -> None:
        ends = [helper.make_tensor_value_info(f"v{i}", onnx.TensorProto.FLOAT, [2, 3, 4]) for i in (0, nodes)]
        graph = helper.make_graph([], "chain", ends[:1], ends[1:])
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        for index, op in zip(range(nodes), itertools.cycle(BLOCK)):
            place = index % len(BLOCK)
            operands = [f"v{index}", f"v{index - place}"] if op == "Add" else [f"v{index}"]
            node = model.graph.node.add(op_type=op, input=operands, output=[f"v{index + 1}"])
            if op == "Transpose":
                node.attribute.add(name="perm", type=onnx.AttributeProto.INTS, ints=PERMUTATIONS[place])
        onnx.save(model, path)

    return generated(f"chain_{nodes}.onnx", make)


def tosa_function(nodes: int) -> str:
    usual, turned = "tensor<2x3x4xf32>", "tensor<3x4x2xf32>"
    relu = "{min_int = 0 : i64, max_int = 2147483647 : i64, min_fp = 0.0 : f32, max_fp = 3.40282347E+38 : f32}"
    lines = [f"func.func @chain(%v0: {usual}) -> {usual} {{"]
    for place, order in PERMUTATIONS.items():
        lines.append(f'%p{place} = "tosa.const"() {{value = dense<{order}> : tensor<3xi32>}} : () -> tensor<3xi32>')
    for index, op in zip(range(nodes), itertools.cycle(BLOCK)):
        place = index % len(BLOCK)
        if op == "Transpose":
            before, after = (usual, turned) if place == 2 else (turned, usual)
            call = f"transpose %v{index}, %p{place} : ({before}, tensor<3xi32>) -> {after}"
        elif op == "Add":
            call = f"add %v{index}, %v{index - place} : ({usual}, {usual}) -> {usual}"
        else:
            call = f"{TOSA.get(op, 'clamp')} %v{index} {relu if op == 'Relu' else ''} : ({usual}) -> {usual}"
        lines.append(f"%v{index + 1} = tosa.{call}")
    return "\n".join([*lines, f"return %v{nodes} : {usual}", "}"])


def idle_patterns(count: int) -> list[tuple[str, ...]]:
    """Three ops each, the root first. Most share their root with nodes of the chain, and none matches."""
    absent = [op for op in TOSA if op not in BLOCK]
    return list(itertools.islice(itertools.product(TOSA, TOSA, absent), count))


def our_rules(count: int) -> Path:
    idle = "".join(f"rule r{i}: {a}({b}({c}(x))) => x\n" for i, (a, b, c) in enumerate(idle_patterns(count - 4)))
    return generated(f"chain_{count}.rw", lambda path: path.write_text(idle + RULES.read_text()))


def pdl_pattern(ops: tuple[str, ...], replacement: str = "%v0") -> str:
    """`ops` are TOSA's, the root first."""
    lines = ["pdl.pattern : benefit(1) {", "%v0 = pdl.operand"]
    for i, op in enumerate(reversed(ops)):
        operands = f"%v{i}, %p{i} : !pdl.value, !pdl.value" if op == "transpose" else f"%v{i} : !pdl.value"
        lines += [f"%p{i} = pdl.operand"] if op == "transpose" else []
        lines += [f"%t{i} = pdl.type", f'%op{i} = pdl.operation "tosa.{op}"({operands}) -> (%t{i} : !pdl.type)']
        lines += [f"%v{i + 1} = pdl.result 0 of %op{i}"] if i + 1 < len(ops) else []
    root = f"%op{len(ops) - 1}"
    return "\n".join([*lines, f"pdl.rewrite {root} {{ pdl.replace {root} with ({replacement} : !pdl.value) }}", "}"])


def mlir_chain(nodes: int, pdl_rules: int = 0) -> Path:
    """As bytecode. PDL does not even check that the transposes are inverse."""
    text = tosa_function(nodes)
    if pdl_rules:
        patterns = [pdl_pattern(("negate", "negate")), pdl_pattern(("transpose", "transpose"))]
        patterns += [pdl_pattern(("clamp", "clamp"), "%v1"), pdl_pattern(("identity",))]
        patterns += [pdl_pattern(tuple(TOSA[op] for op in ops)) for ops in idle_patterns(pdl_rules - 4)]
        text = "module @patterns {\n" + "\n".join(patterns) + f"\n}}\nmodule @ir {{\n{text}\n}}"

    def make(path: Path) -> None:
        source = generated(f"{path.stem}.mlir", lambda file: file.write_text(text))
        output_of([MLIR_OPT, source, "--emit-bytecode", "-o", path])
        source.unlink()

    return generated(f"chain_{nodes}_{pdl_rules}.mlirbc", make)
