"""The chain beside MLIR and onnxscript, and a small model beside the start of Python."""

import re
import sys
from collections.abc import Iterator

from bench.chain_models import MLIR_OPT, RULES, mlir_chain, onnx_chain, our_rules
from bench.timing import (
    OUTPUTS,
    REWRITE,
    ROOT,
    Command,
    Row,
    mebibytes,
    median_of,
    output_of,
    phase,
    require_ops_left,
    rewriting,
    seconds,
    show,
)

ONNXSCRIPT = """
import sys
import onnx
from onnx_ir.passes.common import IdentityEliminationPass
from onnxscript import ir, rewriter
from onnxscript.rewriter.pattern import RewriteRule as Rule

def transposes(op, x, p, q):
    return op.Transpose(op.Transpose(x, perm=p), perm=q)

def inverse(context, x, p, q):
    return [p.value[i] for i in q.value] == list(range(len(q.value)))

rules = [
    Rule(lambda op, x: op.Neg(op.Neg(x)), lambda op, x: op.Identity(x)),
    Rule(transposes, lambda op, x, **_: op.Identity(x), inverse),
    Rule(lambda op, x: op.Relu(op.Relu(x)), lambda op, x: op.Relu(x)),
]
model = onnx.load(sys.argv[1])
model = IdentityEliminationPass()(rewriter.rewrite(ir.from_proto(model), rules)).model
assert len(model.graph) == int(sys.argv[3]), len(model.graph)
onnx.save(ir.to_proto(model), sys.argv[2])
"""


def mlir(nodes: int, pdl_rules: int = 0) -> Command:
    rewrite = "--test-pdl-bytecode-pass" if pdl_rules else "--canonicalize"
    return [MLIR_OPT, mlir_chain(nodes, pdl_rules), rewrite, "--emit-bytecode", "-o", OUTPUTS / "out.mlirbc"]


def mlir_pass(command: Command, runs: int) -> float:
    """The wall time of the pass alone."""
    line = r"([\d.]+) \( *[\d.]+%\) +(?:Canonicalizer|.*TestPDLByteCodePass)"
    return median_of(lambda: float(re.findall(line, output_of([*command, "--mlir-timing"]))[0]), runs)


def beside_mlir(nodes: int, runs: int) -> Iterator[Row]:
    ours, work = rewriting(onnx_chain(nodes), RULES), f"chain of {nodes:,}"
    alone = phase(ours, "rewrite", 3 * runs)
    require_ops_left(nodes * 4 // 10)
    peers = {"MLIR `--canonicalize`": mlir(nodes), "MLIR PDL": mlir(nodes, 4)}
    times = {name: mlir_pass(command, runs) for name, command in peers.items()}
    best = min(times, key=times.__getitem__)
    yield Row(f"{work}, rewriting alone", alone, best, times[best], 1 / 5)
    yield Row(f"{work}, whole process", seconds(ours, 3 * runs), best, seconds(peers[best], runs), 1 / 5)
    yield Row(f"{work}, memory", mebibytes(ours), best, mebibytes(peers[best]), 1 / 2, "MiB")


def rows() -> Iterator[Row]:
    yield from beside_mlir(100_000, 3)
    yield from beside_mlir(1_000_000, 1)
    model = onnx_chain(100_000)
    usual, many = (seconds(rewriting(model, rules), 15) for rules in (RULES, our_rules(1000)))
    peer = seconds([sys.executable, "-c", ONNXSCRIPT, model, OUTPUTS / model.name, "40000"], 1)
    yield Row("chain of 100,000, whole process", usual, "onnxscript", peer, 1 / 50)
    yield Row("the same with 1,000 rules", many, "4 rules", usual, 1.5)
    compiling = phase(rewriting(onnx_chain(10), our_rules(1000)), "compile", 15)
    yield Row("compiling 1,000 rules", compiling, "MLIR PDL", mlir_pass(mlir(10, 1000), 3), 1 / 5)
    python = seconds([sys.executable, "-c", "pass"], 51)
    for name in ("model.onnx", "model.tflite"):
        small = seconds([REWRITE, ROOT / "examples" / name, "-o", OUTPUTS], 51)
        yield Row(f"`std/optimize` on examples/{name}", small, "`python3 -c pass`", python, 1)


if __name__ == "__main__":
    sys.exit(show(rows()))
