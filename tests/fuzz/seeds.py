"""`python -m tests.fuzz.seeds FILES SEEDS` makes first inputs of our rules and of the small models in FILES."""

import hashlib
import json
import re
import sys
from pathlib import Path

import onnx

from tests.command import ROOT

BETWEEN_PARTS = b"\n=next=\n"
LARGEST = 12_000


def parts_of(path):
    """The target that reads a file, and the files that go with it."""
    match path.suffix:
        case ".tflite":
            yield "tflite", [path]
        case ".onnx":
            yield "onnx", [path]
        case ".pb" | ".pbtxt" | ".meta":
            yield "tf", [path]
            if checkpoint := sorted(path.parent.glob("variables/variables.*"), reverse=True):
                yield "checkpoint", [path, *checkpoint]
        case ".json" if b"rewrite_graph" in path.read_bytes():
            yield "json", [path]
        case ".json" if b"arg_nodes" in path.read_bytes():
            yield "mxnet", [path, *sorted(path.parent.glob(path.name.replace("symbol.json", "*.params")))[:1]]
        case ".cfg":
            yield "darknet", [path, *path.parent.glob(f"{path.stem}.weights")]
        case ".raw" | ".mdl" | ".nnet" | ".config":
            yield "kaldi", [path]


def with_external_data():
    model, data = onnx.load(ROOT / "examples/model.onnx"), b""
    for tensor in (tensor for tensor in model.graph.initializer if tensor.raw_data):
        onnx.external_data_helper.set_external_data(tensor, "data", len(data), len(tensor.raw_data))
        data += tensor.raw_data
        tensor.ClearField("raw_data")
    return [model.SerializeToString(), data]


def rule_texts():
    """Whole files are slow to run, so also each paragraph with the one after it, which often holds its tests."""
    for path in [*ROOT.glob("rules/**/*.rw"), *ROOT.glob("tests/**/*.rw"), *ROOT.glob("examples/**/*.rw")]:
        text = path.read_text()
        dialect = re.search(r"^dialect \w+", text, re.MULTILINE)
        paragraphs = text.split("\n\n")
        for index in range(1, len(paragraphs), 2) if dialect and "/ops" not in str(path) else []:
            yield "\n".join([dialect[0], *paragraphs[index : index + 2]]).encode()
        yield text.encode()


def seeds(folder):
    for path in sorted([*folder.rglob("*"), *ROOT.glob("examples/*")]):
        if path.is_file() and path.stat().st_size < LARGEST:
            for target, files in parts_of(path):
                yield target, [file.read_bytes() for file in files]
    yield "onnx", with_external_data()
    span = {"start": {"line": 0, "character": 0}, "end": {"line": 1, "character": 2}}
    change = {"textDocument": {"uri": "untitled:a"}, "contentChanges": [{"range": span, "text": "run "}]}
    message = json.dumps({"method": "textDocument/didChange", "params": change}).encode()
    for index, text in enumerate(rule_texts()):
        yield "rules", [text]
        if index % 4 == 0:
            # Without op definitions to parse, an input runs many times as fast.
            text = re.sub(rb"^dialect \w+", b"dialect custom", text, flags=re.MULTILINE) if index % 8 else text
            yield "lsp", [text[: len(text) // 2], text[len(text) // 2 :], message, b"Content-Length: 2\r\n\r\n{}"]


if __name__ == "__main__":
    for name, parts in seeds(Path(sys.argv[1])):
        if len(seed := BETWEEN_PARTS.join(parts)) < (8 * LARGEST if name == "checkpoint" else LARGEST):
            Path(sys.argv[2], name).mkdir(parents=True, exist_ok=True)
            Path(sys.argv[2], name, hashlib.sha1(seed).hexdigest()).write_bytes(seed)
