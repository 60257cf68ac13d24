"""A wheel, built here and installed into a clean environment outside the checkout."""

import itertools
import os
import re
import subprocess
import sys
import sysconfig

import pytest

from tests.command import BUILD, ROOT, call

MAIN_JOB = """
import nnrewrite as rw
model = rw.load(EXAMPLES + "/model.tflite")
assert rw.Rules.load(EXAMPLES + "/opt.rw").apply(model).counts["no_square"] == 1
assert rw.load(EXAMPLES + "/model.onnx").find("MatMul(x, w) where matches(w.name, 'w.*')")[0]["w"].numpy().shape == (64, 5)
assert "Const" in rw.load(b'node { name: "c" op: "Const" attr { key: "value" value { tensor { dtype: DT_FLOAT } } } }').to_bytes().decode()
""".replace("EXAMPLES", repr(str(ROOT / "examples")))  # noqa: E501


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call(sys.executable, "-m", "venv", folder / "venv")
    pip = folder / "venv/bin/pip"
    # The cache serves only a compiler of the same name.
    compiler = re.search(r"^CMAKE_CXX_COMPILER:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)[1]
    cached = {"CMAKE_CXX_COMPILER_LAUNCHER": "ccache", "CXX": compiler}
    call(pip, "wheel", "--no-deps", ROOT, "-w", folder, env=os.environ | cached)
    call(pip, "install", *folder.glob("*.whl"))
    return folder / "venv"


def test_the_main_job(venv):
    call(venv / "bin/python", "-c", MAIN_JOB, cwd=venv)
    summary = call(
        venv / "bin/rewrite", "--rules", ROOT / "examples/opt.rw", ROOT / "examples/model.tflite", "-o", venv
    )
    assert "8 → 6 ops" in summary
    assert len(list(venv.glob("lib/*/site-packages/nnrewrite/py.typed"))) == 1


def test_it_needs_only_the_runtimes_of_c_and_cpp(venv):
    for binary in [venv / "bin/rewrite", *venv.glob("lib/*/site-packages/nnrewrite/_core*.so")]:
        outside = {
            name for name, path in re.findall(r"(\S+)\.so\S* => (\S+)", call("ldd", binary)) if str(venv) not in path
        }
        assert outside <= {"libc", "libm", "libgcc_s", "libstdc++"}


def test_verify_uses_the_python_beside_the_command(venv):
    environment = {name: value for name, value in os.environ.items() if name != "REWRITE_PYTHON"}
    command = [venv / "bin/rewrite", "verify", *[ROOT / "examples/model.onnx"] * 2]
    assert (
        f"{venv}/bin/python3 -m pip install"
        in subprocess.run(command, capture_output=True, text=True, env=environment).stderr
    )


USES = {
    "nnrewrite": MAIN_JOB,
    "onnx": f"import onnx; onnx.checker.check_model('{ROOT}/examples/model.onnx')",
    "onnxruntime": f"import onnxruntime; onnxruntime.InferenceSession('{ROOT}/examples/model.onnx')",
    "tensorflow": "import tensorflow as tf; assert tf.strings.regex_full_match('a', 'a+')",
}


@pytest.mark.parametrize("place", range(len(USES)))
def test_one_process_with_the_frameworks(venv, place):
    order = list(itertools.islice(itertools.cycle(USES), place, place + len(USES)))
    code = [f"import sys; sys.path.append({sysconfig.get_path('purelib')!r})", f"import {', '.join(order)}"]
    call(venv / "bin/python", "-c", "\n".join([*code, *USES.values()]), cwd=venv)
