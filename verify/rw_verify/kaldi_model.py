"""Kaldi models, on Kaldi's own programs."""

import math
import os
import re
import shutil
import signal
import struct
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from .model import Array, Call, Entry, Port, Runtime, Value, Values
from .protocol import Options, UsageError

FRAMES = 64
NAME = r"[A-Za-z_][\w.-]*"


def archive(data: Array) -> bytes:
    """One utterance, with a vector or a matrix."""
    sizes = b"".join(struct.pack("<bi", 4, size) for size in data.shape)
    return b"u \0B" + (b"FM " if data.ndim == 2 else b"FV ") + sizes + data.astype("<f4").tobytes()


def matrix_in(output: bytes) -> Array:
    start = output.index(b"FM ") + 3
    _, rows, _, columns = struct.unpack_from("<bibi", output, start)
    return np.frombuffer(output, "<f4", rows * columns, start + 10).reshape(rows, columns)


def with_new_names(line: str) -> str:
    """Puts `_` before each node's name, which frees those that nnet3-compute looks for."""

    def renamed(option: re.Match[str]) -> str:
        is_index = r"(?<=, )[tx], -?\d+\)"  # as in ReplaceIndex(a, t, 0)
        return option[1] + re.sub(rf"(?<![\w.-])(?!{is_index}|ivector(?![\w.-]))({NAME})(?![\w.(-])", r"_\1", option[2])

    return re.sub(r"( (?:name|input|input-node)=)(.*?)(?= [\w-]+=|$)", renamed, line)


class Model(Runtime):
    def __init__(self, path: str, other: str, options: Options) -> None:
        self.timeout = options.timeout
        content = Path(path).read_bytes().removeprefix(b"\xef\xbb\xbf")
        start = content.removeprefix(b"\0B").lstrip()
        self.is_nnet1 = start.startswith(b"<") and not start.startswith((b"<Nnet3>", b"<TransitionModel>"))
        if self.is_nnet1:
            self.load_nnet1(content)
            return
        if not start.startswith(b"<"):
            if re.search(rb"(?m)^[^#\n]*\|", content.replace(b"\r", b"\n")):
                raise ValueError("it has a `|`, which Kaldi would take for a command to run")
            content = self.kaldi("nnet3-init", f"--srand={options.seed}", b"\n".join(content.splitlines()), "-")
        self.load_nnet3(content)

    def kaldi(self, program: str, *arguments: str | bytes | tuple[str, bytes]) -> bytes:
        """Bytes are passed as a file, perhaps after a prefix, so Kaldi never interprets a user's path."""
        if not shutil.which(program):
            raise UsageError(
                f"the runtime is missing: {program} is not on the PATH",
                "`conda install -c conda-forge kaldi` installs Kaldi's programs",
            )
        words, descriptors = [program], []
        with ExitStack() as files:
            for argument in arguments:
                if isinstance(argument, str):
                    words.append(argument)
                    continue
                prefix, content = argument if isinstance(argument, tuple) else ("", argument)
                file = files.enter_context(open(os.memfd_create("kaldi"), "wb"))
                file.write(content)
                file.flush()
                descriptors.append(file.fileno())
                words.append(f"{prefix}/dev/fd/{file.fileno()}")
            # The alarm outlives this process, if that is ended for taking too long.
            limit = math.ceil(self.timeout) + 1 if self.timeout else 0
            done = subprocess.run(
                words, capture_output=True, pass_fds=descriptors, preexec_fn=lambda: signal.alarm(limit)
            )
        if done.returncode:
            log = done.stderr.decode(errors="replace")
            cause = re.search(r"(?m)^(?:ERROR|ASSERTION_FAILED) \(\S+\) (.*)", log)
            raise RuntimeError(f"{program}: {cause[1] if cause else log[-300:]}")
        return done.stdout

    def load_nnet1(self, content: bytes) -> None:
        # nnet-forward turns dropout off, but overlooks nested networks.
        binary = self.kaldi("nnet-copy", content, "-")
        self.content = re.sub(rb"(?s)(<DropoutRate> \x04)....", rb"\1" + bytes(4), binary)
        info = self.kaldi("nnet-info", self.content).decode(errors="replace")
        ports = [
            Port(name, np.dtype("f4"), [FRAMES, int(re.findall(rf"{name}-dim (\d+)", info)[0])])
            for name in ("input", "output")
        ]
        self.entries = [Entry("", ports[:1], ports[1:])]

    def load_nnet3(self, content: bytes) -> None:
        self.content = content
        head, _, self.components = self.kaldi("nnet3-copy", content, "-").partition(b"\n\n")
        self.lines = head.decode().splitlines()[1:]
        inputs = [
            Port(name, np.dtype("f4"), [int(dim)] if name == "ivector" else [FRAMES, int(dim)])
            for name, dim in re.findall(r"input-node name=(\S+) dim=(\d+)", head.decode())
        ]
        self.entries = [Entry("", inputs, [Port(name, np.dtype("f4"), ["", ""]) for name in self.named("output-node")])]

    def named(self, keyword: str) -> list[str]:
        return [line.split()[1].removeprefix("name=") for line in self.lines if line.startswith(keyword)]

    def adapted(self, features: dict[str, Array], output: str) -> bytes:
        """The network with one input, of which its own are ranges, and with the given node as its output."""
        ends = np.cumsum([0, *(data.shape[1] for data in features.values())])
        offsets = {f"_{name}": int(offset) for name, offset in zip(features, ends, strict=False)}
        lines = [f"input-node name=input dim={ends[-1]}"]
        descriptor = f"_{output}"
        for line in map(with_new_names, self.lines):
            options = dict(re.findall(r"([\w-]+)=(.*?)(?= [\w-]+=|$)", line))
            source = options.get("input-node", options["name"])
            if line.startswith("output-node"):
                descriptor = options["input"] if options["name"] == f"_{output}" else descriptor
            elif source in offsets:
                offset = offsets[source] + int(options.get("dim-offset", 0))
                lines.append(
                    f"dim-range-node name={options['name']} input-node=input dim-offset={offset} dim={options['dim']}"
                )
            else:
                lines.append(line)
        lines.append(f"output-node name=output input={descriptor}")
        return "\n".join(["\0B<Nnet3> ", *lines, "", ""]).encode() + self.components

    def compute(self, inputs: Values, output: str) -> Value:
        features = {name: value.data for name, value in inputs.items() if name != "ivector"}
        frames = ("ark:", archive(np.hstack(list(features.values()))))
        if self.is_nnet1:
            return Value(matrix_in(self.kaldi("nnet-forward", self.content, frames, "ark:-")))
        is_usual = list(features) == ["input"] and output == "output"
        ivectors = [("--ivectors=ark:", archive(inputs["ivector"].data))] if "ivector" in inputs else []
        content = self.content if is_usual else self.adapted(features, output)
        return Value(matrix_in(self.kaldi("nnet3-compute", "--use-gpu=no", *ivectors, content, frames, "ark:-")))

    def run(self, calls: list[Call]) -> list[Values]:
        return [{port.name: self.compute(inputs, port.name) for port in entry.outputs} for entry, inputs in calls]

    def trace(self, calls: list[Call]) -> Values:
        """nnet1 has no names by which to compare its inner values."""
        values = {}
        for name in [] if self.is_nnet1 else self.named("component-node"):
            with suppress(RuntimeError):  # it may not exist at each frame
                values[name] = self.compute(calls[-1][1], name)
        return values | self.run(calls[-1:])[0]
