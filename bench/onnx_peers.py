"""Runs std/optimize and other ONNX optimizers as whole processes, and prints the ops that each leaves and its time."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import onnx

from bench import timing
from bench.exports import EXPORTS, export
from bench.timing import REWRITE

WORK = timing.WORK / "onnx"
CORPUS = timing.CORPUS / "onnx"
TIME_LIMIT = 900

# Each reads the file `a` and writes `b`, with its defaults.
PEERS = {
    "onnxslim": "import onnxslim; onnxslim.slim(a, b)",
    "onnxsim": "import onnx, onnxsim; onnx.save(onnxsim.simplify(onnx.load(a))[0], b)",
    "onnxoptimizer": "import onnx, onnxoptimizer as o; onnx.save(o.optimize(onnx.load(a)), b)",
    "onnxscript": "import onnx, onnxscript.optimizer as o; onnx.save(o.optimize(onnx.load(a)), b)",
    "ONNX Runtime": "import onnxruntime as r; s = r.SessionOptions(); s.optimized_model_filepath = b; "
    "s.graph_optimization_level = r.GraphOptimizationLevel.ORT_ENABLE_BASIC; r.InferenceSession(a, s)",
}
US = "rewrite"
TOOLS = [US, *PEERS]

Port = tuple[str, int, list[int | None] | None]  # a name, an element type, and the sizes that are fixed


@dataclass
class Facts:
    ops: int
    size: int
    inputs: list[Port]
    defaults: set[str]  # the inputs that a caller may leave out
    outputs: list[Port]
    calls: int


@dataclass
class Result:
    seconds: float
    ops: int | None = None
    flaws: list[str] = field(default_factory=list)
    is_verified: bool = True

    @property
    def is_fair(self) -> bool:
        return not self.flaws

    def __str__(self) -> str:
        if self.ops is None:
            return "*failed*"
        marks = self.flaws + ([] if self.is_verified else ["unverified"])
        return f"{self.ops}, {self.seconds:.3f} s" + (f" *{', '.join(marks)}*" if marks else "")


Row = dict[str, Result]


def nested(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            for graph in [attribute.g, *attribute.graphs]:
                yield from nested(graph.node)


def port(value: onnx.ValueInfoProto) -> Port:
    tensor = value.type.tensor_type
    sizes = [d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else None for d in tensor.shape.dim]
    return value.name, tensor.elem_type, sizes if tensor.HasField("shape") else None


def facts(path: Path) -> Facts:
    model = onnx.load(path, load_external_data=False)
    nodes = [*nested(model.graph.node), *(node for function in model.functions for node in nested(function.node))]
    attributes = [attribute for node in nodes for attribute in node.attribute]
    graphs = [model.graph, *(graph for a in attributes for graph in [a.g, *a.graphs])]
    tensors = [*(tensor for graph in graphs for tensor in graph.initializer), *(a.t for a in attributes)]
    side_files = {path.parent / e.value for tensor in tensors for e in tensor.external_data if e.key == "location"}
    functions = {(function.domain, function.name) for function in model.functions}
    stored = {tensor.name for tensor in model.graph.initializer}
    return Facts(
        ops=sum(node.op_type != "Constant" for node in nodes),
        size=sum(file.stat().st_size for file in {path, *side_files} if file.exists()),
        inputs=[port(value) for value in model.graph.input if value.name not in stored],
        defaults={value.name for value in model.graph.input if value.name in stored and model.ir_version >= 4},
        outputs=[port(value) for value in model.graph.output],
        calls=sum((node.domain, node.op_type) in functions for node in nodes),
    )


def keeps_interface(before: Facts, after: Facts) -> bool:
    """An output's shape may come to be stated better."""
    same_outputs = [output[:2] for output in before.outputs] == [output[:2] for output in after.outputs]
    return same_outputs and before.inputs == after.inputs and before.defaults <= after.defaults


def is_valid(path: Path) -> bool:
    try:
        onnx.checker.check_model(path)
    except onnx.checker.ValidationError:
        return False
    return True


def status_of(command: list[str | Path]) -> int:
    environment = os.environ | {"REWRITE_PYTHON": sys.executable}
    try:
        return subprocess.run(command, capture_output=True, env=environment, timeout=TIME_LIMIT).returncode
    except subprocess.TimeoutExpired:
        return -1


def measure(tool: str, model: Path, before: Facts, runs: int) -> Result:
    output = WORK / "out/model.onnx"
    command: list[str | Path] = [REWRITE, model, "-o", output]
    if tool != US:
        command = [sys.executable, "-c", f"import sys; a, b = sys.argv[1:]; {PEERS[tool]}", model, output]
    times = []
    for _ in range(runs):
        shutil.rmtree(output.parent, ignore_errors=True)
        output.parent.mkdir(parents=True)
        start = time.perf_counter()
        status = status_of(command)
        times.append(time.perf_counter() - start)
        if status != 0 or not output.exists():
            return Result(times[-1], flaws=["failed"])
    # A peer may go on referring to the model's own side files.
    for file in model.parent.iterdir():
        if file != model and not (output.parent / file.name).exists():
            shutil.copyfile(file, output.parent / file.name)
    after = facts(output)
    verdict = status_of([REWRITE, "verify", model, output])
    flaws = {
        "differs" if is_valid(output) or not is_valid(model) else "invalid": verdict == 1,
        "inflated": after.size > 1.2 * before.size and after.size > before.size + 1000,
        "interface": not keeps_interface(before, after),
        "inlined": before.calls > 0 and after.calls == 0,
    }
    found = [name for name, holds in flaws.items() if holds]
    return Result(statistics.median(times), after.ops, found, is_verified=verdict in (0, 1))


def staged(name: str) -> Path:
    """A plain copy with its side files, which also fills the page cache."""
    folder = WORK / "in"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    if name in EXPORTS:
        source = export(name)
    else:
        source = CORPUS / f"{name}.onnx"
        model_bytes = source.read_bytes()
        for file in CORPUS.iterdir():
            if file.suffix != ".onnx" and file.name.encode() in model_bytes:
                shutil.copyfile(file, folder / file.name)
    return shutil.copyfile(source, folder / f"{name}.onnx")


def table_line(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def summary(rows: dict[str, Row]) -> Iterator[str]:
    yield "Totals, over the models on which both the peer's result and ours are fair:\n"
    yield table_line("Peer", "Models", "Its ops", "Ours", "Its seconds", "Ours")
    yield table_line(*["---"] * 6)
    for peer in PEERS:
        fair = [row for row in rows.values() if row[peer].is_fair and row[US].is_fair]
        ops = (sum(row[tool].ops or 0 for row in fair) for tool in (peer, US))
        seconds = (f"{sum(row[tool].seconds for row in fair):.2f}" for tool in (peer, US))
        yield table_line(peer, len(fair), *ops, *seconds)
    fewer = [
        f"{peer} on {name} ({theirs} to our {ours})"
        for name, row in rows.items()
        for peer in PEERS
        if row[peer].is_fair and (theirs := row[peer].ops or 0) < (ours := row[US].ops or 0)
    ]
    yield "\n" + (
        f"Fair peers that leave fewer ops: {'; '.join(fewer)}." if fewer else "No fair peer leaves fewer ops."
    )
    if flawed := [name for name, row in rows.items() if not row[US].is_fair]:
        yield f"Our own result is not fair on: {', '.join(flawed)}."
    both = [row for row in rows.values() if row["onnxslim"].ops is not None and row[US].ops is not None]
    if ratios := [row["onnxslim"].seconds / row[US].seconds for row in both]:
        yield f"Speed ratio to onnxslim: lowest {min(ratios):.1f}x, median {statistics.median(ratios):.1f}x."
    fastest = [min(row[peer].seconds for peer in PEERS if row[peer].ops is not None) / row[US].seconds for row in both]
    if fastest:
        yield f"Speed ratio to the fastest peer: lowest {min(fastest):.1f}x, median {statistics.median(fastest):.1f}x."


def main() -> int:
    known = [*sorted(path.stem for path in CORPUS.glob("*.onnx")), *EXPORTS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="names of corpus models or of exports; by default all")
    parser.add_argument("--runs", type=int, default=3, help="how many timed runs each median is taken of")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.models if name not in known]:
        parser.error(f"there is no model {', '.join(unknown)}; there are {', '.join(known)}")
    if arguments.runs < 1:
        parser.error("--runs takes a number from 1 up")

    print(table_line("Model", "Ops", *TOOLS), table_line(*["---"] * (len(TOOLS) + 2)), sep="\n")
    rows: dict[str, Row] = {}
    for name in arguments.models or known:
        model = staged(name)
        before = facts(model)
        rows[name] = {tool: measure(tool, model, before, arguments.runs) for tool in TOOLS}
        print(table_line(name, before.ops, *rows[name].values()), flush=True)
    shutil.rmtree(WORK)
    print("\nA result is fair unless it *failed*, *differs* by `rewrite verify`, *inflated* the files, changed the")
    print("*interface* or *inlined* functions. It is *unverified* where the original gives nothing to compare with.")
    print("It is *invalid* if onnx.checker refuses it, but not the original.\n")
    print(*summary(rows), sep="\n")
    return 0 if all(row[US].is_fair for row in rows.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
