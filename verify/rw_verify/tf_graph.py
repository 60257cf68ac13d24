"""Finds what a TensorFlow graph does not declare: which tensors can be fetched, and which are its results."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from .tf_file import File, short

PLACEHOLDERS = {"Placeholder", "PlaceholderV2"}
VARIABLES = {"Variable", "VariableV2", "VarHandleOp"}
RESTORERS = {"Restore", "RestoreSlice", "RestoreV2"}
SAVERS = {"Save", "SaveSlices", "SaveV2", "MergeV2Checkpoints"}
# The ops that give out the state that they write, or tell whether there is any.
BOOKKEEPING = re.compile(
    r"Assign(Add|Sub)?|(Sparse)?Apply[A-Z]\w+|Scatter(Nd)?(Update|Add|Sub|Mul|Div|Min|Max)|(Resource)?CountUpTo"
    r"|IsVariableInitialized|VarIsInitializedOp"
)
ONE_RESULT = re.compile(r"_?FusedBatchNorm(V\d|Ex)?|(Ref)?Merge")  # the others are scratch space, or a race


@dataclass(frozen=True)
class Place:
    """Where in version-1 control flow a tensor lives."""

    loops: int = 0
    branches: frozenset[str] = frozenset()  # the results of Switch nodes that must be alive


class Graph:
    """Tensors go by their short names. A Placeholder with a `_tensor_name` goes by that."""

    def __init__(self, file: File) -> None:
        self.file, self.graph = file, tf.Graph()
        for node in file.nodes():
            node.device = ""
        with self.graph.as_default():
            tf.import_graph_def(file.meta.graph_def, name="")
        self.ops = self.graph.get_operations()  # in running order
        self.names = {tensor.name: short(tensor.name) for op in self.ops for tensor in op.outputs}
        placeholders = [op for op in self.ops if op.type in PLACEHOLDERS]
        for op in placeholders:
            if "_tensor_name" in op.node_def.attr:
                self.names[op.outputs[0].name] = short(op.get_attr("_tensor_name").decode())
        self.tensors = {self.name(tensor): tensor for op in self.ops for tensor in op.outputs}
        self.placeholders = [self.name(op.outputs[0]) for op in placeholders]
        self.variables = [op for op in self.ops if op.type in VARIABLES]
        self.restorers = self.running(RESTORERS)
        self.checkpointing = self.downstream(self.restorers + self.running(SAVERS))
        self.places = self.placed()
        self.values = [name for op in self.ops for name in self.results(op)]
        self.outputs = self.unread()

    def name(self, tensor: Any) -> str:
        return self.names[tensor.name]

    def running(self, types: Collection[str]) -> list[Any]:
        """The ops of these types, and the calls of functions that have one."""
        library = self.file.meta.graph_def.library
        functions = {f.signature.name for f in library.function if any(node.op in types for node in f.node_def)}
        calls = (op for op in self.ops if op.type.endswith("PartitionedCall") and op.get_attr("f").name in functions)
        return [*(op for op in self.ops if op.type in types or op.type in functions), *calls]

    def downstream(self, starts: Iterable[Any], fed: Collection[str] = ()) -> set[Any]:
        found = set(starts)
        for op in self.ops:
            if found.intersection(self.awaited(op, fed)):
                found.add(op)
        return found

    def awaited(self, op: Any, fed: Collection[str]) -> list[Any]:
        return [*(tensor.op for tensor in op.inputs if self.name(tensor) not in fed), *op.control_inputs]

    def upstream(self, outputs: Iterable[str], fed: Collection[str]) -> set[Any]:
        """The ops that run to compute `outputs`."""
        found = set()
        pending = [self.tensors[name].op for name in outputs if name not in fed]
        while pending:
            if (op := pending.pop()) not in found:
                found.add(op)
                pending += self.awaited(op, fed)
        return found

    def placed(self) -> dict[str, Place]:
        of_ops: dict[Any, Place] = {}
        places: dict[str, Place] = {}
        for op in self.ops:
            kind = op.type.removeprefix("Ref")
            known = [places[name] for name in map(self.name, op.inputs) if name in places]  # all but back edges
            known += [of_ops[source] for source in op.control_inputs]
            combine = frozenset.intersection if kind == "Merge" else frozenset.union
            loops = max((place.loops for place in known), default=0) + (kind == "Enter") - (kind == "Exit")
            of_ops[op] = place = Place(loops, combine(*(place.branches for place in known or [Place()])))
            is_fork = kind == "Switch" and op.inputs[1].op.type != "LoopCond"
            for name in map(self.name, op.outputs):
                places[name] = Place(loops, place.branches | {name}) if is_fork else place
        return places

    def results(self, op: Any) -> list[str]:
        """Those that mean something, and that can be fetched without a side effect while their branch is alive."""
        if op in self.checkpointing or BOOKKEEPING.fullmatch(op.type):
            return []
        tensors = op.outputs[:1] if ONE_RESULT.fullmatch(op.type) else op.outputs
        names = (self.name(tensor) for tensor in tensors if tensor.dtype.base_dtype not in (tf.resource, tf.variant))
        return [name for name in names if not self.places[name].loops]

    def unread(self) -> list[str]:
        """What only goes into state counts as unread, unless it is constant, as an initial value is."""
        varying = self.downstream(self.tensors[name].op for name in self.placeholders)
        savers = {source for op in self.checkpointing for source in self.awaited(op, ())}

        def is_result(op: Any) -> bool:
            readers = [reader for tensor in op.outputs for reader in tensor.consumers()]
            if op.type in PLACEHOLDERS | VARIABLES or op in savers:
                return False
            return not readers or (op in varying and all(map(is_writer, readers)))

        def is_writer(op: Any) -> bool:
            return bool(BOOKKEEPING.fullmatch(op.type)) or (not op.outputs and op.type != "Assert")

        names = (name for op in self.ops if is_result(op) for name in self.results(op))
        return sorted(name for name in names if not self.places[name].branches)

    def having(self, names: Iterable[str]) -> list[str]:
        """Those of the tensors that this graph always computes."""
        values = set(self.values)
        return [name for name in dict.fromkeys(names) if name in values and not self.places[name].branches]
