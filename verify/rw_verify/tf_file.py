"""Reads any of TensorFlow's containers as a meta graph."""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from google.protobuf import text_format
from google.protobuf.message import DecodeError
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.protobuf.meta_graph_pb2 import AssetFileDef, MetaGraphDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.framework import op_def_registry

from .tf_location import checkpoint_at, model_file

INIT_SIGNATURE = "__saved_model_init_op"
INIT_COLLECTIONS = "saved_model_main_op", "legacy_init_op", "table_initializer"


def short(tensor: str) -> str:
    return tensor.removesuffix(":0")


def meta_graph_of(message: Any) -> Any:
    if isinstance(message, SavedModel):
        return min(message.meta_graphs, key=lambda m: "serve" not in m.meta_info_def.tags, default=MetaGraphDef())
    return MetaGraphDef(graph_def=message) if isinstance(message, GraphDef) else message


def readings(content: bytes) -> Iterator[Any]:
    """Each message that the content parses as."""
    kinds = GraphDef, MetaGraphDef, SavedModel
    for kind in kinds:
        with suppress(DecodeError):
            yield kind.FromString(content)
    for kind in kinds:
        with suppress(text_format.ParseError, UnicodeDecodeError):
            yield text_format.Parse(content.decode("utf-8-sig"), kind())


def tensors_of(infos: Any) -> dict[str, str]:
    """The key of each tensor on one side of a signature."""

    def parts(info: Any) -> list[str]:
        sparse = info.coo_sparse
        names = [info.name, sparse.indices_tensor_name, sparse.values_tensor_name, sparse.dense_shape_tensor_name]
        return [name for name in names if name] + [n for part in info.composite_tensor.components for n in parts(part)]

    return {short(name): key if info.name else name for key, info in sorted(infos.items()) for name in parts(info)}


class File:
    def __init__(self, path: str) -> None:
        self.path = model_file(path)
        for message in readings(self.path.read_bytes()):
            self.meta = meta_graph_of(message)
            nodes = self.meta.graph_def.node
            # One container may parse as another, but then its ops are no names.
            if nodes and all(node.op and node.op.isprintable() for node in nodes):
                break
        else:
            raise ValueError("it is no GraphDef, MetaGraphDef or SavedModel with nodes")
        self.is_saved_model = isinstance(message, SavedModel)
        self.signatures = {
            key: (tensors_of(signature.inputs), tensors_of(signature.outputs))
            for key, signature in sorted(self.meta.signature_def.items())
            if not key.startswith("__saved_model_")
        }

    def checkpoint(self) -> str:
        """The prefix of the one that belongs to the file, or nothing."""
        prefix = self.path.parent / "variables/variables" if self.is_saved_model else self.path.with_suffix("")
        is_owner = self.is_saved_model or self.meta.HasField("saver_def") or self.path.suffix.lower() == ".meta"
        return checkpoint_at(prefix) if is_owner else ""

    def initializers(self) -> list[str]:
        if INIT_SIGNATURE in self.meta.signature_def:
            return [info.name for info in self.meta.signature_def[INIT_SIGNATURE].outputs.values()]
        collections = self.meta.collection_def
        return next((list(collections[key].node_list.value) for key in INIT_COLLECTIONS if key in collections), [])

    def assets(self) -> dict[str, str]:
        """The path to feed to each tensor."""
        packed = self.meta.collection_def.get("saved_model_assets")
        assets = self.meta.asset_file_def or [
            AssetFileDef.FromString(item.value) for item in (packed.any_list.value if packed else [])
        ]
        return {short(asset.tensor_info.name): str(self.path.parent / "assets" / asset.filename) for asset in assets}

    def nodes(self) -> Iterator[Any]:
        yield from self.meta.graph_def.node
        for function in self.meta.graph_def.library.function:
            yield from function.node_def

    def unseeded(self) -> list[Any]:
        definitions = filter(None, map(op_def_registry.get, {node.op for node in self.nodes()}))
        random = {op.name for op in definitions if any(attribute.name == "seed2" for attribute in op.attr)}
        return [
            node
            for node in self.nodes()
            if node.op in random and not any(key in node.attr and node.attr[key].i for key in ("seed", "seed2"))
        ]

    def seed(self, seed: int, other: "File") -> None:
        """By name. Renamed nodes share one seed."""
        shared = {node.name for node in other.unseeded()}
        for node in self.unseeded():
            node.attr["seed"].i = seed + 1  # zero asks for a random one
            node.attr["seed2"].i = zlib.crc32(node.name.encode()) if node.name in shared else 0
