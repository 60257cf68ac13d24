"""Builds NodeDefs directly, which is many times quicker than TensorFlow's Python API."""

import functools
import itertools
from dataclasses import dataclass, replace

import numpy as np

from tests.tf.runtime import function_pb2, op_def_registry, tf

LISTS = {"float32": "float_val", "float64": "double_val", "float16": "half_val", "int64": "int64_val"}
LISTS |= {"bool": "bool_val", "object": "string_val"}
FIELDS = {"int": "i", "float": "f", "bool": "b", "string": "s", "type": "type"}

definition = functools.cache(op_def_registry.get)


class Unfit(ValueError):
    """A step cannot follow this value. NumPy says the same of shapes with a ValueError or an IndexError."""


def need(condition):
    if not condition:
        raise Unfit


@functools.cache
def code(dtype):
    return tf.as_dtype("string" if dtype == "object" else dtype).as_datatype_enum


@dataclass(frozen=True)
class Value:
    name: str  # as an input names it
    dtype: object
    shapes: tuple  # in each of the two runs
    exact: bool = True  # no rule may change how it is rounded
    gated: bool = False  # it exists only in the version-1 branch that is being built

    @property
    def node(self):
        return self.name.split(":")[0]

    @property
    def shape(self):
        return [a if a == b else -1 for a, b in zip(*self.shapes, strict=True)]

    @property
    def rank(self):
        return len(self.shapes[0])

    @property
    def is_float(self):
        return self.dtype in ("float16", "float32", "float64")

    @property
    def is_number(self):
        return self.dtype not in ("bool", "object")


def set_shape(proto, shape):
    proto.SetInParent()
    proto.unknown_rank = shape is None
    for extent in shape or []:
        proto.dim.add(size=extent)


def set_attribute(proto, kind, value):
    if kind == "shape":
        set_shape(proto.shape, value)
    elif kind == "func":
        proto.func.name = value
    elif kind == "list(func)":
        for name in value:
            proto.list.func.add(name=name)
    elif kind.startswith("list"):
        proto.list.SetInParent()
        getattr(proto.list, FIELDS[kind[5:-1]]).extend(map(code, value) if kind == "list(type)" else value)
    else:
        stored = code(value) if kind == "type" else value.encode() if isinstance(value, str) else value
        setattr(proto, FIELDS[kind], stored)


def restated(op, inputs):
    """The attributes that follow from the inputs."""
    found, rest = {}, list(inputs)
    for argument in op.input_arg:
        count = len(inputs) - len(op.input_arg) + 1 if argument.number_attr or argument.type_list_attr else 1
        items, rest = rest[:count], rest[count:]
        found[argument.number_attr] = count
        found[argument.type_list_attr] = [item.dtype for item in items]
        if argument.type_attr:
            need(all(item.dtype == found.setdefault(argument.type_attr, item.dtype) for item in items))
    return found


def ports(op, attributes):
    """Each result's name within a function, and its type."""
    for argument in op.output_arg:
        if argument.type_list_attr:
            dtypes = attributes[argument.type_list_attr]
        else:
            dtype = attributes[argument.type_attr] if argument.type_attr else tf.as_dtype(argument.type).name
            dtypes = [dtype] * (attributes[argument.number_attr] if argument.number_attr else 1)
        yield from ((f"{argument.name}:{index}", dtype) for index, dtype in enumerate(dtypes))


class Builder:
    """One graph, function, branch or loop body."""

    def __init__(self, random, graph, nodes, in_function=False):
        self.random, self.graph, self.nodes, self.in_function = random, graph, nodes, in_function
        self.numbers = itertools.count()
        self.values = []  # those that steps may read
        self.flags = []  # predicates, each with what it is in the two runs
        self.pivot = None  # the node that constants wait for
        self.in_loop = False
        self.depth = 0

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *options):
        return self.random.choice(options)

    def results(self, op, *inputs, shape=None, exact=True, after=(), **attributes):
        """`shape` maps arrays like the inputs to an array or a shape, or to a list of one for each result."""
        op = definition(op)
        attributes = restated(op, inputs) | attributes
        runs = []
        for run in (0, 1):
            made = shape(*(np.empty(x.shapes[run], bool) for x in inputs)) if shape else inputs[0].shapes[run]
            runs.append([getattr(item, "shape", item) for item in (made if isinstance(made, list) else [made])])
            need(all(len(item) <= 5 and np.prod(item) <= 3000 for item in runs[-1]))
        node = self.nodes.add(name=f"n{next(self.numbers)}", op=op.name)
        node.input.extend([*(x.name for x in inputs), *(f"^{name}" for name in after)])
        strips_defaults = self.chance(0.5)
        for attribute in op.attr:
            if attribute.name in attributes:
                value, allowed = attributes[attribute.name], attribute.allowed_values.list.type
                need(attribute.type != "type" or not allowed or code(value) in allowed)
                set_attribute(node.attr[attribute.name], attribute.type, value)
            elif attribute.HasField("default_value"):
                node.attr[attribute.name].CopyFrom(attribute.default_value)
            if strips_defaults and node.attr.get(attribute.name) == attribute.default_value:
                del node.attr[attribute.name]
        exact = exact and all(x.exact for x in inputs)
        gated = self.pivot in after or any(x.gated for x in inputs)
        values = []
        for index, (port, dtype) in enumerate(ports(op, attributes)):
            name = f"{node.name}:{port if self.in_function else index}"
            shapes = tuple(tuple(map(int, run[min(index, len(run) - 1)])) for run in runs)
            values.append(Value(name, dtype, shapes, exact, gated))
        return values

    def op(self, op, *inputs, **options):
        return self.results(op, *inputs, **options)[0]

    def constant(self, items, dtype="int32"):
        """Stored in any of the ways that TensorFlow reads."""
        array = np.array(items, dtype)
        waits = self.pivot and (self.in_loop or self.chance(0.7))
        value = self.op("Const", shape=lambda: array, dtype=dtype, after=[self.pivot] if waits else [])
        tensor = self.nodes[-1].attr["value"].tensor
        tensor.dtype = code(dtype)
        set_shape(tensor.tensor_shape, array.shape)
        if dtype != "object" and self.chance(0.5):
            tensor.tensor_content = array.tobytes()
        else:
            listed = (array.view("uint16") if dtype == "float16" else array).ravel().tolist()
            while len(listed) > 1 and listed[-1] == listed[-2]:
                listed.pop()
            getattr(tensor, LISTS.get(dtype, "int_val")).extend([] if listed == [0] else listed)
        return self.op("Identity", value) if self.chance(0.05) else value

    def indices(self, items):
        return self.constant(items, self.pick("int32", "int32", "int64"))

    def array(self, shape, dtype):
        """Quarters, so that ties and zeros occur."""
        steps = np.frombuffer(self.random.randbytes(int(np.prod(shape))), "uint8").reshape(shape).astype(int)
        if dtype == "object":
            return np.array([b"", b"a", b"bc"], object)[steps % 3, ...]
        if dtype in ("int8", "uint8"):
            return np.where(steps < 32, 128, steps).astype(dtype)
        return np.array(steps % 2 if dtype == "bool" else (steps % 17 - 8) / (4 if "float" in dtype else 1), dtype)

    def seeded(self, shape, dtype):
        return self.constant(self.array(shape, dtype), dtype)

    def function(self, arguments, make):
        """Adds a function whose results `make` builds from a new builder and its inputs. Gives its name and results."""
        proto = function_pb2.FunctionDef()
        inner = Builder(self.random, self.graph, proto.node_def, in_function=True)
        inner.depth = self.depth + 1
        inner.values = [replace(x, name=f"a{i}", gated=False) for i, x in enumerate(arguments)]
        for x in inner.values:
            proto.signature.input_arg.add(name=x.name, type=code(x.dtype))
        for x in arguments if self.chance(0.7) else []:
            set_shape(proto.attr["_input_shapes"].list.shape.add(), x.shape)
        results = make(inner, *inner.values)
        for i, y in enumerate(results):
            proto.signature.output_arg.add(name=f"r{i}", type=code(y.dtype))
            proto.ret[f"r{i}"] = y.name
        proto.signature.name = f"f{len(self.graph.library.function)}"
        self.graph.library.function.append(proto)
        return proto.signature.name, results
