"""Times the whole `rewrite` process beside TensorFlow, in one run, and prints the ratios."""

import argparse
import sys
from pathlib import Path

from tensorflow.core.framework import graph_pb2, types_pb2
from tensorflow.lite.python import op_hint

from bench.timing import CORPUS, OUTPUTS, WORK, Row, rewriting, seconds, show, timed

STACK_SIZE = 4
TARGET_GROUPS = 1000
TARGET_RATIO = 1000


def stacks(groups: int) -> graph_pb2.GraphDef:
    """A chain in which each group unstacks a value, passes the items through Identity ops, and stacks them again."""
    graph = graph_pb2.GraphDef()

    def add(op: str, name: str, inputs: list[str], **numbers: int) -> str:
        node = graph.node.add(op=op, name=name, input=inputs)
        node.attr["dtype" if op == "Placeholder" else "T"].type = types_pb2.DT_FLOAT
        for key, number in numbers.items():
            node.attr[key].i = number
        return name

    value = add("Placeholder", "x", [])
    for group in range(groups):
        unpack = add("Unpack", f"unpack{group}", [value], num=STACK_SIZE, axis=0)
        items = [add("Identity", f"item{group}_{i}", [f"{unpack}:{i}"]) for i in range(STACK_SIZE)]
        value = add("Tanh", f"tanh{group}", [add("Pack", f"pack{group}", items, N=STACK_SIZE, axis=0)])
    return graph


def stack_count(graph: graph_pb2.GraphDef) -> int:
    return sum(node.op in ("Pack", "Unpack") for node in graph.node)


def optimize(model: Path, runs: int) -> float:
    return seconds(rewriting(model, "std/optimize"), runs)


def remove_stacks(groups: int, runs: int) -> Row:
    """The peer's time leaves out its import, and reading and writing the file."""
    graph = stacks(groups)
    model = WORK / "stacks.pb"
    model.write_bytes(graph.SerializeToString())
    ours = optimize(model, runs)
    we_leave = stack_count(graph_pb2.GraphDef.FromString((OUTPUTS / model.name).read_bytes()))
    results = []
    theirs = timed(lambda: results.append(op_hint._remove_redundant_stack_unstack(graph)))
    if we_leave != stack_count(results[0]):
        sys.exit(f"We leave {we_leave} Pack and Unpack ops, and TensorFlow leaves {stack_count(results[0])}.")
    target = 1 / TARGET_RATIO if groups == TARGET_GROUPS else None
    return Row(f"TensorFlow, {groups:,} stack groups", ours, "the remover in `op_hint.py`", theirs, target)


def optimize_saved_model(model: Path, runs: int) -> Row:
    ours = optimize(model, runs)
    theirs = seconds([sys.executable, "-c", "import tensorflow"], min(runs, 3))
    return Row("`std/optimize` on a SavedModel of 20,000 nodes", ours, "`import tensorflow`", theirs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", type=int, default=TARGET_GROUPS, help="how many stack and unstack pairs to remove")
    parser.add_argument("--runs", type=int, default=9, help="how many timed runs each median is taken of")
    arguments = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    rows = [remove_stacks(arguments.groups, arguments.runs)]
    if (model := CORPUS / "tf/dtln_saved_model").is_dir():
        rows.append(optimize_saved_model(model, arguments.runs))
    else:
        print(f"Skipping {model}, which is absent; set REWRITE_CORPUS", file=sys.stderr)
    return show(rows)


if __name__ == "__main__":
    sys.exit(main())
