"""Whatever goes wrong, and whenever, the old files stay whole and no half-written output gets a name."""

import os
import re
import resource
import shutil
import signal
import subprocess
from collections import Counter
from functools import partial

import numpy as np
import onnx
import pytest

from tests.command import BUILD, ROOT, call, run

# The files of a model, and an edit that changes all of them.
MODELS = {
    "one file": (["model.tflite"], ["-e", "SQUARE(x) => MUL(x, x)"]),
    "darknet": (["model.cfg", "model.weights"], []),
    "mxnet": (["ssd-symbol.json", "ssd-0000.params"], []),
}
CALLS = "write,fsync,linkat,mkdir,mkdirat,rename,renameat,renameat2,unlink,unlinkat,rmdir"


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class Job:
    """Rewrites a model over itself, in a folder that is laid out afresh each time."""

    def __init__(self, tmp_path, kind):
        self.names, self.edit = MODELS[kind]
        self.folder, self.log = tmp_path / "models", tmp_path / "calls"
        self.old = {name: (ROOT / "examples" / name).read_bytes() for name in self.names}
        if self.traced().returncode != 0:
            pytest.skip("strace may not trace here")
        self.new = files(self.folder)
        self.calls = re.findall(r"^(\w+)\(", self.log.read_text(), re.MULTILINE)
        assert all(self.new[name] != self.old[name] for name in self.names)

    def traced(self, *options):
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        for name, data in self.old.items():
            (self.folder / name).write_bytes(data)
        command = [BUILD / "rewrite", "--quiet", *self.edit, self.names[0], "-o", self.names[0]]
        tracer = ["strace", "-o", self.log, "-e", f"trace={CALLS.replace(',', ',?')}", *options]
        heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a job in the background ignores it
        return subprocess.run([*tracer, *command], cwd=self.folder, capture_output=True, text=True, preexec_fn=heed)

    def at_each_call(self, fault):
        for name, count in Counter(self.calls).items():
            for number in range(1, count + 1):
                yield self.traced("-e", f"inject={name}:{fault}:when={number}"), files(self.folder)


@pytest.fixture(params=MODELS)
def job(request, tmp_path):
    return Job(tmp_path, request.param)


def named(found):
    return {name: data for name, data in found.items() if "/" not in name and not name.startswith(".")}


def test_data_reaches_the_disk_before_any_file_is_replaced(job):
    first = next(index for index, name in enumerate(job.calls) if name.startswith("rename"))
    assert job.calls[:first].count("fsync") == len(job.names)
    assert "write" not in job.calls[first:]


@pytest.mark.parametrize(("error", "cause"), [("ENOSPC", "No space left"), ("EROFS", "Read-only file system")])
def test_a_failing_disk(job, error, cause):
    failures = 0
    for result, found in job.at_each_call(f"error={error}"):
        if result.returncode == 0:  # it could only not clear away
            assert named(found) == job.new
        else:
            assert (result.returncode, found) == (2, job.old)
            assert cause in result.stderr
            failures += 1
    assert failures >= 4 * len(job.names)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_an_interrupt(job, name):
    outcomes = [found for _, found in job.at_each_call(f"signal={name}")]
    assert all(found in (job.old, job.new) for found in outcomes)
    assert job.old in outcomes


def test_a_kill(job):
    for result, found in job.at_each_call("signal=SIGKILL"):
        assert result.returncode != 0
        if job.names[0] in found:
            assert named(found) in (job.old, job.new)
        else:  # between two renames
            moved = {name.split("/")[1]: data for name, data in found.items() if name.startswith("before-rewrite-")}
            assert named(found) | moved == job.old


@pytest.fixture
def model(tmp_path):
    for name in ("model.cfg", "model.weights", "model.onnx"):
        shutil.copy(ROOT / "examples" / name, tmp_path)
    return tmp_path / "model.cfg"


def test_a_read_only_folder(model, tmp_path):
    before = files(tmp_path)
    tmp_path.chmod(0o555)
    as_any_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    result = subprocess.run([*as_any_user, BUILD / "rewrite", model, "-o", model], capture_output=True, text=True)
    tmp_path.chmod(0o755)
    assert (result.returncode, result.stderr) == (2, f"error: cannot write {model}: Permission denied\n")
    assert files(tmp_path) == before


def test_a_limit_on_file_size(model, tmp_path):
    before = files(tmp_path)
    result = run(model, "-o", model, status=2, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)))
    assert "too large" in result.stderr
    assert files(tmp_path) == before


@pytest.mark.parametrize(
    "arguments",
    [
        "model.cfg -o model.weights",
        "model.cfg -o link",
        "other.cfg --weights model.weights -o model.cfg",
        "model.cfg --report model.weights",
        "model.cfg --report model.cfg",
        "model.cfg --report out.cfg -o out.cfg",
        "model.cfg --html model.weights",
        "model.onnx --verify --save model.onnx",
        "verify model.cfg model.cfg --save model.weights",
        "join model.onnx other.onnx --report other.onnx",
    ],
)
def test_an_output_may_not_be_a_file_that_is_needed(model, tmp_path, arguments):
    shutil.copy(model, tmp_path / "other.cfg")
    (tmp_path / "link").symlink_to("model.weights")
    run("cut", "model.onnx", "--from", "features", "-o", "other.onnx", cwd=tmp_path)
    if arguments.startswith("join"):
        run("cut", "model.onnx", "--to", "features", "-o", "model.onnx", cwd=tmp_path)
    before = files(tmp_path)
    assert re.search("overwrit|name the .cfg", run(*arguments.split(), status=2, cwd=tmp_path).stderr)
    assert files(tmp_path) == before


def sums(weights, first="x", last="y"):
    names = [first, *(f"{first}{index}" for index in range(1, len(weights))), last]
    nodes = [onnx.helper.make_node("Add", [names[i], f"w{names[i]}"], [names[i + 1]]) for i in range(len(weights))]
    ends = [[onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n"])] for name in (first, last)]
    stored = [onnx.numpy_helper.from_array(array, f"w{name}") for name, array in zip(names, weights, strict=False)]
    return onnx.helper.make_model(onnx.helper.make_graph(nodes, "sums", *ends, stored))


def shrink(path):
    os.truncate(path, 100)


def overwrite(path):
    with path.open("r+b") as file:
        file.seek(1 << 20)
        file.write(b"changed!")


@pytest.mark.parametrize("change", [shrink, overwrite])
@pytest.mark.parametrize("victim", ["model.onnx", "data"])
@pytest.mark.parametrize("rule", ["Add(x, w: const) => Sub(x, -w) where all(w < 9)", "Add(x, w) => Sum(x, w)"])
def test_an_input_that_changes_while_it_is_mapped(tmp_path, change, victim, rule):
    path, pipe = tmp_path / "model.onnx", tmp_path / "pipe"
    onnx.save(sums([np.ones(1 << 21, "float32")]), path, save_as_external_data=victim == "data", location="data")
    os.utime(tmp_path / victim, (0, 0))
    os.mkfifo(pipe)
    command = [BUILD / "rewrite", path, "-e", f'run join("{pipe}")', "-e", rule, "-o", tmp_path / "out.onnx"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as process:
        with pipe.open("wb") as second:  # which opens once the rules are running
            change(tmp_path / victim)
            second.write(sums([np.ones(1, "float32")], "y", "z").SerializeToString())
        assert re.search("while (it|the model) was in use|has it changed", process.stderr.read())
    assert process.returncode == 2
    assert not list(tmp_path.glob("out*"))


def test_a_file_for_each_of_many_tensors(tmp_path):
    weights = [np.full(1, index, "float32") for index in range(300)]
    (tmp_path / "out").mkdir()
    options = {"save_as_external_data": True, "all_tensors_to_one_file": False, "size_threshold": 0}
    onnx.save(sums(weights), tmp_path / "model.onnx", **options)
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    call(
        *[BUILD / "rewrite", "-e", "Neg(x) => x", tmp_path / "model.onnx", "-o", tmp_path / "out/model.onnx"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, hard)),
    )
    stored = onnx.load(tmp_path / "out/model.onnx").graph.initializer
    assert [onnx.numpy_helper.to_array(tensor) for tensor in stored] == weights


def test_a_closed_pipe_ends_it_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [BUILD / "rewrite", "print", ROOT / "examples/model.onnx"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (-signal.SIGPIPE, b"")
