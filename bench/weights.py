"""Models that are nearly all weights, beside `cp`: bench/run weights [MEBIBYTES [PART OF A MODEL'S TITLE]]."""

import json
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bench import weights_models as models
from bench.timing import OUTPUTS, REPORT, REWRITE, WORK, Command, Row, clear_outputs, mebibytes, show, timed
from bench.weights_models import Layers

MODELS = WORK / "weights"  # holds one model at a time, since each is made in a second
MEMORY = 64  # MiB


@dataclass
class Format:
    title: str
    file: str
    make: Callable[[Path, Layers], None]
    small_edit: str
    folds: tuple[str, ...]  # the standard rules that change the weights
    transpose: str = ""
    widening: tuple[str, ...] = ()


ONNX = Format(
    "ONNX",
    "model.onnx",
    models.onnx,
    "Neg(Neg(x)) => x",
    ("fold_into_conv",),
    "Conv(x, w: const) => ConvTranspose(x, transpose(w, [1, 0, 2, 3]))",
    ("-e", "Cast(w: const, to=_) => cast(w, f32)"),
)
TFLITE = Format(
    "TFLite",
    "model.tflite",
    models.tflite,
    "NEG(NEG(x)) => x",
    ("scale_into_layer",),
    "FULLY_CONNECTED(x, w: const) => BATCH_MATMUL(x, transpose(w))",
    ("--rules", "std/plain_weights"),
)
GRAPH_DEF = Format(
    "GraphDef",
    "model.pb",
    models.graph_def,
    "Neg(Neg(x)) => x",
    ("scale_into_layer",),
    "MatMul(x, w: const, transpose_b=false) => MatMul(x, transpose(w), transpose_b=true)",
    ("-e", "Cast(w: const, **_) => cast(w, f32)"),
)
MXNET = Format("MXNet", "model.json", models.mxnet, "mxnet.negative(mxnet.negative(x)) => x", ("fold_batch_norm",))
DARKNET = Format("Darknet", "model.cfg", models.darknet, "darknet.maxpool(x, **_) => x", ("fold_batch_norm",))
KALDI = Format("Kaldi", "model.raw", models.kaldi, "FixedBiasComponent(x, _) => x", ("fold_backwards", "fold_forwards"))
EXTERNAL = replace(ONNX, title="ONNX, external data", make=partial(models.onnx, storage="external"))
NODES = replace(ONNX, title="ONNX, `float_data` in nodes", make=partial(models.onnx, storage="nodes"))


@dataclass
class Job:
    """It may take `target` times as long as `cp`, and its rules must fire at least `rewrites` times."""

    title: str
    arguments: Command
    target: float = 1.5
    rewrites: int = 0

    @property
    def is_rewrite(self) -> bool:
        return not self.arguments or str(self.arguments[0]).startswith("-")


def edits(form: Format, layers: Layers) -> list[Job]:
    skipped = [word for rule in form.folds for word in ("--skip", rule)]
    return [Job("one small edit", ["-e", form.small_edit], rewrites=1), Job("`std/optimize`, no fold", skipped)]


def folds(form: Format, layers: Layers) -> list[Job]:
    return [Job("all scales folded", [], 4, layers.count)]


def usual_jobs(form: Format, layers: Layers) -> list[Job]:
    transposes = [Job("all transposed", ["-e", form.transpose], 4, layers.count)] if form.transpose else []
    return edits(form, layers) + folds(form, layers) + transposes


def all_jobs(form: Format, layers: Layers) -> list[Job]:
    checked = "Relu(y := BatchNormalization(Conv(_, w: const), *_)) => y where all(abs(w) < 100)"
    return [
        *usual_jobs(form, layers),
        Job("a condition reads all", ["-e", checked], 4, layers.count),
        Job("`info`", ["info"]),
        Job("`print`", ["print"]),
        Job("`find`", ["find", "Conv(x, w: const)"]),
        Job("`cut`", ["cut", "--from", "start", "-o", OUTPUTS / form.file]),
    ]


def widening(form: Format, layers: Layers) -> list[Job]:
    return [Job("all to f32", form.widening, 4, layers.count)]


Jobs = Callable[[Format, Layers], list[Job]]


def cases(mebibytes: int) -> Iterator[tuple[str, Format, Layers, Jobs]]:
    large, small = Layers(mebibytes), Layers(mebibytes, 128, are_bare=True)
    for form in (ONNX, TFLITE, GRAPH_DEF, MXNET, DARKNET, KALDI):
        yield form.title, form, large, all_jobs if form is ONNX else usual_jobs
    for form in (EXTERNAL, NODES):
        yield form.title, form, large, edits
    for form in (ONNX, TFLITE, GRAPH_DEF):
        yield f"{form.title}, {small.count:,} matrices", form, small, edits
        yield f"{form.title}, f16", form, replace(large, are_halves=True), widening
    yield "ONNX, equal matrices", ONNX, replace(large, are_equal=True), edits


def measured(command: Command) -> tuple[float, float]:
    """The seconds and the peak of resident mebibytes, of two runs: the shorter and the higher."""
    times: list[float] = []
    peaks: list[float] = []
    for _ in range(2):
        clear_outputs()
        times.append(timed(lambda: peaks.append(mebibytes(command))))
    return min(times), max(peaks)


def rows_of(title: str, form: Format, layers: Layers, jobs: Jobs) -> Iterator[Row]:
    shutil.rmtree(MODELS, ignore_errors=True)
    MODELS.mkdir(parents=True)
    model = MODELS / form.file
    form.make(model, layers)
    copying, _ = measured(["cp", "--reflink=never", *MODELS.iterdir(), OUTPUTS])
    for job in jobs(form, layers):
        outputs: Command = ["-o", OUTPUTS / form.file, "--report", REPORT] if job.is_rewrite else []
        seconds, peak = measured([REWRITE, *job.arguments, model, *outputs])
        if job.is_rewrite and (count := sum(json.loads(REPORT.read_text())["rules"].values())) < job.rewrites:
            sys.exit(f"{title}, {job.title}: {count} rewrites, not {job.rewrites}.")
        yield Row(f"{title}: {job.title}", seconds, "`cp`", copying, job.target)
        yield Row("its memory", peak, "the target", MEMORY, 1, "MiB")
    shutil.rmtree(MODELS)


def rows(mebibytes: str = "1024", wanted: str = "") -> Iterator[Row]:
    for case in cases(int(mebibytes)):
        if wanted in case[0]:
            yield from rows_of(*case)


if __name__ == "__main__":
    sys.exit(show(rows(*sys.argv[1:])))
