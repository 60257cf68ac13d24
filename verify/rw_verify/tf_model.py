"""TensorFlow models, in a version-1 session."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from .inputs import STYLES, draw, generator
from .model import Call, Entry, Port, Runtime, Value, Values
from .protocol import Options, UsageError
from .tf_file import File, short
from .tf_graph import Graph
from .tf_location import checkpoint_at

TABLE_INITIALIZERS = {
    f"{op}{version}"
    for op in ("InitializeTable", "InitializeTableFromTextFile", "LookupTableImport")
    for version in ("", "V2")
}
Step = tuple[list[Any], dict[Any, Any]]  # what to run, and what to feed
Keys = dict[str, str]  # the signature's key for each tensor


def dtype_of(dtype: Any) -> np.dtype[Any] | None:
    dtype = dtype.base_dtype
    if dtype in (tf.resource, tf.variant):
        return None
    found: np.dtype[Any] = np.dtype(dtype.as_numpy_dtype)
    return found[0] if dtype.is_quantized else np.dtype(np.float32) if found.kind == "V" else found


def configuration() -> Any:
    config = tf.compat.v1.ConfigProto(allow_soft_placement=True, inter_op_parallelism_threads=1)
    config.device_count["GPU"] = 0
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    return config


@lru_cache(maxsize=2)
def graph_of(path: str, other: str, seed: int) -> Graph:
    """Cached, since each model of a pair looks at both graphs."""
    file = File(path)
    if file.unseeded():
        try:
            file.seed(seed, File(other))
        except ValueError:
            file.seed(seed, file)
    return Graph(file)


class Model(Runtime):
    has_optional_entries = True

    def __init__(self, path: str, other: str, options: Options) -> None:
        self.graph = self.other = graph_of(path, other, options.seed)
        with suppress(Exception):  # it is of another format, or will fail in its own turn
            self.other = graph_of(other, path, options.seed)
        self.file, self.seed = self.graph.file, options.seed
        self.invocations = 2 if self.graph.variables else 1
        named = checkpoint_at(Path(options.weights)) if options.weights else ""
        if options.weights and not named:
            raise UsageError(f"there is no checkpoint {options.weights}", "name its .index file without the extension")
        self.checkpoint = self.file.checkpoint()
        if not self.file.is_saved_model:
            self.checkpoint = named or self.checkpoint or self.other.file.checkpoint()
        self.entries = [self.entry(key, *sides) for key, sides in self.signatures().items()]
        self.setup = [self.restoring() or self.assigning(), self.initializing()]

    def signatures(self) -> dict[str, tuple[Keys, Keys]]:
        """The file's own, and what else of the other model's outputs this graph has."""
        graph, other = self.graph, self.other
        own, foreign = self.file.signatures, other.file.signatures
        if own and foreign:
            return own
        found = dict(own)
        for key, (inputs, outputs) in foreign.items():
            if shared := graph.having(outputs):
                found[key] = inputs, {name: outputs[name] for name in shared}
        if own or foreign:
            plain, signed = (other, graph) if own else (graph, other)
            declared = {name for _, outputs in (own or foreign).values() for name in outputs}
            rest = [name for name in signed.having(plain.outputs) if name not in declared]
        else:
            rest = graph.having(sorted(graph.outputs + other.outputs))
        if rest or not found:
            found[""] = {}, {name: name for name in rest or graph.outputs}
        return found

    def entry(self, key: str, inputs: Keys, outputs: Keys) -> Entry:
        graph = self.graph
        # Where the other model was cut, this one is fed as well. An input that became a constant is a real change.
        cuts = [name for name in graph.having(self.other.placeholders) if graph.tensors[name].op.type != "Const"]
        declared = [name for name in inputs if name in graph.tensors] if key in self.file.signatures else []
        shared = [name for name in graph.having(inputs) if graph.tensors[name].op.type != "Const"]
        feedable = dict.fromkeys([*declared, *shared, *graph.placeholders, *cuts])
        running = graph.upstream(outputs, feedable)
        read = {*declared, *outputs, *(graph.name(tensor) for op in running for tensor in op.inputs)}
        read |= {graph.name(tensor) for op in running for tensor in op.outputs}  # awaited by a control edge
        fed = [name for name in feedable if name in read and name not in self.file.assets()]
        return Entry(
            key,
            [self.port(name, inputs.get(name, name)) for name in fed],
            [self.port(name, alias) for name, alias in outputs.items()],
        )

    def port(self, name: str, key: str) -> Port:
        tensor = self.graph.tensors[name]
        has_rank = tensor.shape.rank is not None
        shape = ["" if size is None else size for size in tensor.shape.as_list()] if has_rank else []
        aliases = (name if ":" in name else f"{name}:0"), key, name
        return Port(name, dtype_of(tensor.dtype), shape, aliases=aliases, has_rank=has_rank)

    def restoring(self) -> Step | None:
        """Has the graph's own saver read the checkpoint."""
        graph, saver = self.graph, self.file.meta.saver_def
        if self.checkpoint and saver.restore_op_name:
            return [saver.restore_op_name], {graph.tensors[short(saver.filename_tensor_name)]: self.checkpoint}
        if self.checkpoint and graph.restorers:
            return list(graph.downstream(graph.restorers)), {op.inputs[0]: self.checkpoint for op in graph.restorers}
        return None

    def assigning(self) -> Step:
        """Sets the variables by name: from the checkpoint, or else to seeded values."""
        if not self.graph.variables:
            return [], {}
        if self.file.is_saved_model and not self.checkpoint and self.other.file.checkpoint():
            raise ValueError("it has variables, but no checkpoint")
        reader = tf.train.load_checkpoint(self.checkpoint) if self.checkpoint else None
        ops, feeds = [], {}
        for op in self.graph.variables:
            dtype = op.get_attr("dtype")
            if reader and not reader.has_tensor(op.name):
                continue  # an error only if it is read
            with self.graph.graph.as_default():
                value = tf.compat.v1.placeholder(dtype)
                if op.type == "VarHandleOp":
                    ops.append(tf.raw_ops.AssignVariableOp(resource=op.outputs[0], value=value))
                else:
                    ops.append(tf.raw_ops.Assign(ref=op.outputs[0], value=value, validate_shape=False).op)
            feeds[value] = reader.get_tensor(op.name) if reader else self.seeded(op)
        return ops, feeds

    def seeded(self, variable: Any) -> Any:
        shape = tuple(abs(dimension.size) for dimension in variable.get_attr("shape").dim)
        port = Port(variable.name, dtype_of(variable.get_attr("dtype")), [])
        random = generator(self.seed, variable.name)
        signed, positive, _ = STYLES
        data = draw(port, (np.prod(shape, dtype=int) + 1,), positive if "variance" in port.name else signed, random)
        return data[1:].reshape(shape)  # the first that is drawn is the same for every name

    def initializing(self) -> Step:
        graph = self.graph
        tables = [op for op in graph.running(TABLE_INITIALIZERS) if op not in graph.checkpointing]
        return self.file.initializers() or tables, {}

    @contextmanager
    def session(self) -> Iterator[Any]:
        """A new one has the initial state, and starts its random ops again."""
        try:
            with tf.compat.v1.Session(graph=self.graph.graph, config=configuration()) as session:
                for ops, feeds in self.setup:
                    session.run(ops, self.feeds({}) | feeds)
                yield session
        except tf.errors.OpError as error:
            # The session wraps the cause in a Python stack trace.
            raise RuntimeError(getattr(error.__context__, "message", error.message)) from error

    def feeds(self, inputs: Values) -> dict[Any, Any]:
        given = self.file.assets() | {name: value.data for name, value in inputs.items()}
        return {self.graph.tensors[name]: data for name, data in given.items()}

    def fetch(self, session: Any, names: list[str], inputs: Values) -> Values:
        tensors = {name: self.graph.tensors[name] for name in names}
        results = session.run(tensors, self.feeds(inputs))
        return {name: Value(np.asarray(results[name], dtype_of(tensor.dtype))) for name, tensor in tensors.items()}

    def call(self, session: Any, entry: Entry, inputs: Values) -> Values:
        return self.fetch(session, [port.name for port in entry.outputs], inputs)

    def run(self, calls: list[Call]) -> list[Values]:
        with self.session() as session:
            return [self.call(session, *call) for call in calls]

    def trace(self, calls: list[Call]) -> Values:
        graph = self.graph
        *earlier, (entry, inputs) = calls
        outputs = [port.name for port in entry.outputs]
        running = graph.upstream(outputs, inputs)
        unfed = graph.downstream((graph.tensors[name].op for name in graph.placeholders if name not in inputs), inputs)
        # A dead branch, or an op that the outputs do not need, may fail without taking the rest with it.
        groups = defaultdict(list)
        for name in graph.values:
            tensor = graph.tensors[name]
            if name not in outputs and tensor.dtype.base_dtype != tf.string and tensor.op not in unfed:
                groups[tensor.op in running, graph.places[name].branches].append(name)
        with self.session() as session:
            for call in earlier:
                self.call(session, *call)
            values = self.fetch(session, outputs + groups.pop((True, frozenset()), []), inputs)
            for names in groups.values():
                with suppress(tf.errors.OpError):
                    values |= self.fetch(session, names, inputs)
        return {name: values[name] for name in graph.tensors if name in values}

    def lacks_kernel(self, cause: str) -> bool:
        return bool(re.search(r"only supports? (the )?NHWC", cause))

    def flaws(self) -> dict[str, str]:
        files = self.file, self.other.file
        if all(file.is_saved_model and file.meta.HasField("object_graph_def") for file in files):
            try:
                tf.saved_model.load(str(self.file.path.parent), list(self.file.meta.meta_info_def.tags))
            except Exception as error:
                return {"tf.saved_model.load": str(error).strip().partition("\n")[0]}
        return {}
