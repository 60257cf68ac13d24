"""Makes and runs models with Kaldi's own programs."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest

from tests.command import run

needs_kaldi = pytest.mark.skipif(not shutil.which("nnet3-compute"), reason="Kaldi's programs are absent")
each_encoding = pytest.mark.parametrize("binary", [False, True], ids=["text", "binary"])


def kaldi(*arguments, **options):
    result = subprocess.run(list(map(str, arguments)), capture_output=True, timeout=60, **options)
    assert result.returncode == 0, result.stderr.decode(errors="replace")[-2000:]
    return result.stdout.decode(errors="replace")


def text_of(data):
    rows = np.atleast_2d(data)
    return "[ " + "\n".join(" ".join(f"{number:.8g}" for number in row) for row in rows) + " ]\n"


def layer(name, kind, source):
    return f"component name={name} type={kind}\ncomponent-node name={name} component={name} input={source}\n"


def config(dim, *layers, output=None):
    """Each layer is a line, or a name, a type with its options, and what it reads if that is not the layer before."""
    text, last = f"input-node name=input dim={dim}\n", "input"
    for item in layers:
        text += item + "\n" if isinstance(item, str) else layer(*(*item, last)[:3])
        last = last if isinstance(item, str) else item[0]
    return text + f"output-node name=output input={output or last}\n"


def trained(text):
    """Gives batch norms their statistics, and vectors of ones and zeros other numbers."""
    random = np.random.default_rng(0)

    def drawn(match):
        return f"{match[1]} " + text_of(random.uniform(0.5, 1.5, len(match[2].split())))

    text = re.sub(r"(<StatsMean>|<StatsVar>|<Scales>|<Offsets>|<Params>)  \[ ([01 ]+)\]\n", drawn, text)
    return text.replace("<Count> 0 <StatsMean>", "<Count> 100 <StatsMean>")


def nnet3(folder, text, binary=False, name="model"):
    (folder / f"{name}.config").write_text(text)
    path = folder / f"{name}.raw"
    initial = kaldi("nnet3-init", "--binary=false", "--srand=1", f"{name}.config", "-", cwd=folder)
    kaldi("nnet3-copy", f"--binary={str(binary).lower()}", "-", path, input=trained(initial).encode())
    return path


def acoustic_model(raw, binary=False):
    """With priors. The network must have two outputs."""
    folder = raw.parent
    states = "<State> 0 <PdfClass> 0 <Transition> 0 0.5 <Transition> 1 0.5 </State> <State> 1 </State>"
    (folder / "topo").write_text(
        f"<Topology> <TopologyEntry> <ForPhones> 1 2 </ForPhones> {states} </TopologyEntry> </Topology>"
    )
    (folder / "counts").write_text("[ 1 3 ]")
    kaldi("gmm-init-mono", "topo", 2, "gmm.mdl", "tree", cwd=folder)
    kaldi("nnet3-am-init", "gmm.mdl", raw, "bare.mdl", cwd=folder)
    kaldi("nnet3-am-adjust-priors", f"--binary={str(binary).lower()}", "bare.mdl", "counts", "final.mdl", cwd=folder)
    return folder / "final.mdl"


def nnet1(folder, *components, binary=False, name="model"):
    """Each component is a type, its two widths, and perhaps more of its prototype."""
    lines = (f"<{kind}> <InputDim> {n} <OutputDim> {m} {' '.join(more)}\n" for kind, n, m, *more in components)
    (folder / f"{name}.proto").write_text("".join(lines))
    kaldi("nnet-initialize", f"--binary={str(binary).lower()}", f"{name}.proto", f"{name}.nnet", cwd=folder)
    return folder / f"{name}.nnet"


def features(dim):
    return np.random.default_rng(1).normal(size=(12, dim))


def compute(model, data, *options):
    program = ["nnet-forward"] if b"<Nnet>" in model.read_bytes() else ["nnet3-compute", "--use-gpu=no"]
    output = kaldi(*program, *options, model, "ark:-", "ark,t:-", input=f"u {text_of(data)}".encode())
    return np.array([line.split() for line in output.partition("[")[2].strip(" ]\n").splitlines()], float)


def info(model):
    return json.loads(run("info", "--json", model).stdout)


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4)


def assert_same(before, after, *options):
    data = features(info(before)["inputs"][0]["shape"][1])
    assert_close(compute(after, data, *options), compute(before, data, *options))


def written(*arguments, like, name="out"):
    """Runs the command, and gives the file that it wrote."""
    output = like.with_name(name + like.suffix)
    run(*arguments, "-o", output)
    return output


def edited(model, *statements, name="out"):
    return written(*(word for statement in statements for word in ("-e", statement)), model, like=model, name=name)


def refusal(*arguments):
    return run(*arguments, status=2).stderr


TDNN = config(
    4,
    (
        "tdnn1.affine",
        "NaturalGradientAffineComponent input-dim=12 output-dim=6 max-change=0.75",
        "Append(Offset(input, -1), input, Offset(input, 1))",
    ),
    ("tdnn1.relu", "RectifiedLinearComponent dim=6 self-repair-scale=1e-05"),
    ("tdnn1.batchnorm", "BatchNormComponent dim=6 target-rms=0.5"),
    ("tdnn1.dropout", "GeneralDropoutComponent dim=6 continuous=true"),
    (
        "tdnn2.affine",
        "AffineComponent input-dim=12 output-dim=3 learning-rate=0.125",
        "Append(Offset(tdnn1.dropout, -2), tdnn1.dropout)",
    ),
    ("tdnn2.relu", "RectifiedLinearComponent dim=3"),
    ("tdnn2.noop", "NoOpComponent dim=3"),
    ("output.affine", "NaturalGradientAffineComponent input-dim=3 output-dim=2"),
    ("output.log-softmax", "LogSoftmaxComponent dim=2"),
)

LSTM = config(
    4,
    (
        "lstm.W_all",
        "NaturalGradientAffineComponent input-dim=6 output-dim=12",
        "Append(input, IfDefined(Offset(lstm.r_trunc, -1)))",
    ),
    ("lstm.mask", "DropoutMaskComponent output-dim=3 dropout-proportion=0.25", "lstm.mask"),
    (
        "lstm.nonlin",
        "LstmNonlinearityComponent cell-dim=3 use-dropout=true",
        "Append(lstm.W_all, IfDefined(Offset(lstm.c_trunc, -1)), lstm.mask)",
    ),
    "dim-range-node name=lstm.c input-node=lstm.nonlin dim-offset=0 dim=3",
    "dim-range-node name=lstm.m input-node=lstm.nonlin dim-offset=3 dim=3",
    ("lstm.rp", "NaturalGradientAffineComponent input-dim=3 output-dim=4", "lstm.m"),
    "dim-range-node name=lstm.r input-node=lstm.rp dim-offset=0 dim=2",
    ("lstm.cr_trunc", "BackpropTruncationComponent dim=5 scale=0.85", "Append(lstm.c, lstm.r)"),
    "dim-range-node name=lstm.c_trunc input-node=lstm.cr_trunc dim-offset=0 dim=3",
    "dim-range-node name=lstm.r_trunc input-node=lstm.cr_trunc dim-offset=3 dim=2",
    ("lstm.batchnorm", "BatchNormComponent dim=4", "lstm.rp"),
    ("final", "AffineComponent input-dim=4 output-dim=2"),
)
