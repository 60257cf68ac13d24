"""Ten times the input may cost at most fifteen times the time and the memory.

A case is SHAPE/FORMAT/COMMAND, and the arguments are regular expressions, of which a case must match one. Every format
gets every command on the chain, and std/optimize on every shape that it can hold. The commands that a shape is hard on
go to one of its formats each; with --all, every command goes to every shape in every format.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bench import shapes
from bench.emitters import FORMATS, Format
from bench.shapes import Builder, Net, built
from bench.timing import OUTPUTS, REWRITE, WORK, Command, clear_outputs, generated, output_of

SIZES = (10_000, 100_000)
MOST_GROWTH = 15
CPU_SECONDS = 30
ADDRESS_SPACE = 8 << 30
TRIES = 3  # a case that misses is run again, and the best of each figure counts


@dataclass
class Subject:
    shape: str
    size: int
    net: Net
    format: Format

    @property
    def model(self) -> Path:
        name = f"shape_{self.shape}_{self.size}{self.format.suffix}"
        return generated(name, lambda path: path.write_bytes(self.format.emit(self.net, self.format.ops)))

    @property
    def output(self) -> Path:
        return OUTPUTS / f"out{self.format.suffix}"

    def names(self, values: Iterable[int]) -> str:
        return json.dumps(list(map(self.net.name, values)))

    def inner(self, kind: str = "tanh") -> list[int]:
        return [op.results[0] for op in self.net.ops if op.kind == kind]

    def spelled(self, text: str) -> str:
        """With the format's own op for each `<kind>`."""
        return re.sub(r"<(\w+)>", lambda found: self.format.ops[found[1]], text)

    def rule_file(self, text: str) -> Path:
        """Lists of names go into a file too, since a command line cannot hold so many."""
        path = WORK / f"scaling_{self.size}.rw"
        path.write_text(f"dialect {self.format.dialect}\n{self.spelled(text)}\n")
        return path

    def apply(self, text: str) -> Command:
        return [REWRITE, "--rules", self.rule_file(text), self.model, "-o", self.output]

    def each(self, statement: str, values: Iterable[int]) -> Command:
        return self.apply("\n".join(statement.format(self.net.name(value)) for value in values))


RULES = "rule twice: <relu>(<relu>(x)) => <relu>(x)\nrule swap: <tanh>(x) => <relu>(x) where x.op != <tanh>"
BYPASS = "rule bypass: <identity>(x, *_) => x where x is not (_: const)"
ROOTS = "rule roots {{\n match {{\n a = <tanh>(x)\n b = {}(x)\n }}\n replace {{ b = a }}\n}}"
CONSTANT_ROOTS = """rule roots {
  match {
    a = <add>(x, k: const)
    b = <add>(y, k)
  }
  replace { a, b = [<tanh>(x), <tanh>(y)] }
}"""
REFUSED = "rule refused: y := <tanh>(x) => custom.Wrong(x)\nop custom.Wrong(x) -> i8[7]"
IN_PYTHON = (
    "import sys, nnrewrite as rw; m = rw.load(sys.argv[2]); rw.Rules.load(sys.argv[1]).apply(m); m.save(sys.argv[3])"
)


def idle_rules(s: Subject) -> Command:
    """A tenth as many rules as ops, each explained by its closest miss."""
    rules = (f"rule r{i}: <tanh>(custom.Absent{i}(x)) => x" for i in range(s.size // 10))
    return s.apply("\n".join(rules))


def join(s: Subject) -> Command:
    """To a copy of itself."""
    pairs = [[s.net.name(y), s.net.name(x)] for y, x in zip(s.net.outputs, s.net.inputs, strict=False)]
    return s.apply(f"run join({json.dumps(str(s.model))}, connect={json.dumps(pairs)})")


def fuse(s: Subject, into: str) -> Command:
    return s.apply(f"run fuse(inputs={s.names(s.net.inputs)}, outputs={s.names(s.net.outputs)}, {into})")


def compare(s: Subject, command: str) -> Command:
    """With what the usual rules make of it."""
    after = WORK / f"after_{s.size}{s.format.suffix}"
    output_of([*s.apply(RULES)[:-1], after])
    return [REWRITE, command, s.model, after]


def shape(s: Subject) -> Command:
    extents = {"darknet": '["batch", 2, 4, 4]', "kaldi": '["n", 2]'}.get(s.format.name)
    return s.each('run shape("{}", ' + (extents or str([3, *s.net.extents[s.net.inputs[0]][1:]])) + ")", s.net.inputs)


COMMANDS: dict[str, Callable[[Subject], Command]] = {
    "optimize": lambda s: [REWRITE, s.model, "-o", s.output],
    "rules": lambda s: s.apply(RULES),
    "bypass": lambda s: s.apply(BYPASS),
    "roots": lambda s: s.apply(ROOTS.format("<tanh>")),
    "lonely_roots": lambda s: s.apply(ROOTS.format("custom.Absent")),
    "constant_roots": lambda s: s.apply(CONSTANT_ROOTS),
    "boundary": lambda s: s.apply("rule bare: Output(<relu>(x)) => Output(x)"),
    "refused": lambda s: s.apply(REFUSED),
    "idle": idle_rules,
    "explain": lambda s: [*s.apply(f"{RULES}\n{REFUSED}"), "--explain", "refused", "--explain", "twice"],
    "html": lambda s: [*s.apply(RULES), "--html", OUTPUTS / "page.html"],
    "diff": lambda s: compare(s, "diff"),
    "learn": lambda s: compare(s, "learn"),
    "fold": lambda s: s.apply("run fold"),
    "cse": lambda s: s.apply("run cse"),
    "prune": lambda s: s.apply("run prune"),
    "freeze": lambda s: s.apply("run freeze"),
    "opset": lambda s: s.apply("run opset(21)"),
    "print": lambda s: [REWRITE, "print", s.model],
    "info": lambda s: [REWRITE, "info", s.model],
    "find": lambda s: [REWRITE, "find", s.spelled("<tanh>(x) | <add>(_, x) | _: const"), s.model],
    "cut": lambda s: s.apply(f"run cut(outputs={s.names(s.inner()[-len(s.net.outputs) :: 2])})"),
    "cut_inputs": lambda s: s.apply(f"run cut(inputs={s.names(s.inner()[: len(s.net.inputs)])})"),
    "join": join,
    "fuse": lambda s: fuse(s, "op=custom.Block"),
    "function": lambda s: fuse(s, 'function="Block"'),
    "expose": lambda s: s.apply(f"run expose({s.names(s.inner()[::2])})"),
    "rename": lambda s: s.each('run rename("{0}", "{0}_new")', s.inner()[::4]),
    "reorder": lambda s: s.apply(f"run reorder({s.names(s.net.inputs[::-1])}, {s.names(s.net.outputs[::-1])})"),
    "shape": shape,
    "c++": lambda s: [WORK / "bench_interfaces", "std/optimize", s.model, s.output],
    "python": lambda s: [sys.executable, "-c", IN_PYTHON, "std/optimize", s.model, s.output],
}

# The formats that a command is for, where not all.
ONLY = {"opset": "onnx json", "function": "onnx tflite tf", "fuse": "onnx tflite tf mxnet json"}

# The commands that each shape is hard on.
SHAPES: dict[Builder, str] = {
    shapes.chain: " ".join(COMMANDS),
    shapes.unsorted: "rules info",
    shapes.one_name: "rules print join",
    shapes.long_names: "rules print refused join rename",
    shapes.users: "rules roots lonely_roots cse refused find cut fuse shape idle explain diff learn c++ python",
    shapes.chain_to_users: "rules bypass",
    shapes.operands: "rules bypass print shape function opset diff learn",
    shapes.transposed_operands: "",
    shapes.operands_and_users: "rules cse find",
    shapes.growing_concats: "",
    shapes.results: "rules cut find print shape boundary opset",
    shapes.constant_results: "fold prune",
    shapes.shared_constant: "rules constant_roots cse fold function find diff",
    shapes.weights: "constant_roots cse",
    shapes.defaults: "freeze",
    shapes.diamonds: "rules roots lonely_roots cut fuse diff learn html",
    shapes.transposes: "",
    shapes.transposed_diamonds: "",
    shapes.identities: "bypass fold find",
    shapes.tapped_identities: "bypass find",
    shapes.interface: "rules boundary print info cut cut_inputs join fuse function expose rename reorder shape diff",
    shapes.outputs: "boundary cut expose reorder fuse",
    shapes.dynamic: "rules shape print",
    shapes.shape_arithmetic: "fold cse shape",
    shapes.control_edges: "rules cut prune function join",
    shapes.subgraphs: "rules cse print info cut join shape diff",
}


def cases(shape: Builder, takes_all: bool) -> Iterator[tuple[Format, str]]:
    sample = built(shape, 100)
    for command in COMMANDS:
        formats = [f for f in FORMATS if f.holds(sample) and f.name in ONLY.get(command, f.name).split()]
        if takes_all or shape is shapes.chain or command == "optimize":
            yield from ((format, command) for format in formats)
        elif command in SHAPES[shape].split():
            yield formats[zlib.crc32(f"{shape.__name__}/{command}".encode()) % len(formats)], command


@dataclass
class Cost:
    seconds: float
    mebibytes: float
    failure: str = ""


def cost_of(command: Command) -> Cost:
    """CPU time, which a busy machine changes least. GNU time is the parent, as in `timing.mebibytes`."""
    clear_outputs()
    limits = ["prlimit", f"--cpu={CPU_SECONDS}", f"--as={ADDRESS_SPACE}", "--core=0"]
    with (OUTPUTS / "messages").open("w+") as messages:
        child = subprocess.Popen(["time", "-f", "%M", *limits, *command], stdout=subprocess.DEVNULL, stderr=messages)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        messages.seek(0)
        lines = messages.read().splitlines()
    seconds = usage.ru_utime + usage.ru_stime
    failure = (
        ""
        if child.returncode in (0, 1)
        else "out of time"
        if child.returncode == 128 + signal.SIGKILL
        else lines[0][:200]
    )
    return Cost(seconds, int(lines[-1]) / 1024, failure)


@dataclass
class Result:
    case: str
    small: Cost
    large: Cost

    @property
    def time_growth(self) -> float:
        return self.large.seconds / self.small.seconds

    @property
    def memory_growth(self) -> float:
        return self.large.mebibytes / self.small.mebibytes

    @property
    def is_missed(self) -> bool:
        return bool(self.large.failure) or max(self.time_growth, self.memory_growth) > MOST_GROWTH

    def __str__(self) -> str:
        times = f"{self.small.seconds * 1000:,.0f} ms | {self.large.seconds * 1000:,.0f} ms | {self.time_growth:.1f}x"
        memory = f"{self.large.mebibytes:,.0f} MiB | {self.memory_growth:.1f}x"
        return f"| {self.case} | {times} | {memory} | {self.large.failure} |"


def measure(case: str, commands: list[Command]) -> Result:
    runs: list[tuple[Cost, Cost]] = []
    for _ in range(TRIES):
        small = cost_of(commands[0])
        runs.append((small, small if small.failure else cost_of(commands[1])))
        result = Result(case, *(min(costs, key=lambda cost: cost.seconds) for costs in zip(*runs, strict=True)))
        if not result.is_missed or result.large.failure or result.time_growth > 2 * MOST_GROWTH:
            break
    return result


def results(filters: list[str], takes_all: bool) -> Iterator[Result]:
    for shape in SHAPES:
        nets: list[Net] = []
        for format, command in cases(shape, takes_all):
            case = f"{shape.__name__}/{format.name}/{command}"
            if any(re.search(wanted, case) for wanted in filters):
                nets = nets or [built(shape, size) for size in SIZES]
                subjects = [Subject(shape.__name__, size, net, format) for size, net in zip(SIZES, nets, strict=True)]
                yield measure(case, [COMMANDS[command](subject) for subject in subjects])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filters", nargs="*", default=[""])
    parser.add_argument("--all", action="store_true", help="every command on every shape in every format")
    parser.add_argument("--slowest", type=int, default=10, help="how many of the other cases to list")
    options = parser.parse_args()
    heading = f"| {SIZES[0]:,} | {SIZES[1]:,} | Time | Memory | | |\n| --- | ---: | ---: | ---: | ---: | ---: | --- |"
    print(f"| Missed {heading}")
    done = []
    for result in results(options.filters, options.all):
        done.append(result)
        if result.is_missed:
            print(result, flush=True)
    if not done:
        parser.error("no case matches")
    passed = sorted((r for r in done if not r.is_missed), key=lambda r: -r.large.seconds)
    print(f"\n| Slowest {heading}", *passed[: options.slowest], sep="\n")
    time, memory = max(r.time_growth for r in done), max(r.memory_growth for r in done)
    missed = len(done) - len(passed)
    print(f"\n{len(done)} cases, {missed} missed; at worst {time:.1f}x the time and {memory:.1f}x the memory")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
