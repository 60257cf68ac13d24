"""Past each limit the refusal is quick and names it, under a cap on memory and time."""

import resource

import onnx
import pytest

from tests.command import EXAMPLE, run


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def refusal(*arguments):
    result = run("--dry-run", *arguments, status=None, validate=False, preexec_fn=capped)
    assert result.returncode == 2 or (result.returncode == 0 and "refused" in result.stdout)
    return result.stdout + result.stderr


def doubling(body, condition):
    return f"def f(s, n) = s if n == 0 else {body}\nABS(x) => x where {condition}"


RULES = {
    "brackets": ("param p = " + "[" * 100_000, "at most 200 deep"),
    "blocks": ("repeat {\n" * 100_000, "at most 200 deep"),
    "a chain": ("param p = 1" + " + 1" * 100_000, "at most 1000 operations"),
    "signs": ("param p = " + "-" * 100_000 + "1", "at most"),
    "calls": ("def f(n) = f(n + 1)\nABS(x) => x where f(0)", "more than 200 deep"),
    "a constant": ("ABS(x) => ADD(x, zeros([100000, 100000]))", "at most 2147483648 elements"),
    "a rank": ("ABS(x) => ADD(x, zeros([1 for _ in range(65)]))", "rank 64"),
    "a list": ("ABS(x) => ADD(x, len(range(100000000)))", "at most 16777216 items"),
    "a tree of calls": (doubling("f(s, n - 1) + f(s, n - 1)", "f(1, 100) == 0"), "steps"),
    "a doubled string": (doubling("f(s + s, n - 1)", "f('a', 100) == ''"), "512 MiB"),
    "a doubled list": (doubling("f([*s, *s], n - 1)", "f([1], 100) == []"), "512 MiB"),
    "a list within itself": (doubling("f([s, s], n - 1)", "f([1], 100) == f([1], 100)"), "steps"),
    "loops in loops": ("ABS(x) => x where any(a < 0 for a in range(10**6) for _ in range(10**6) if a < 0)", "at most"),
    "a tree of ops": ("def f(x, n) = x if n == 0 else ADD(f(x, n - 1), f(x, n - 1))\nABS(x) => f(x, 60)", "steps"),
    "backtracking": ("pattern p(x) = p(x) | x\nABS(p(x)) => x", "limit on steps"),
    "a loop": ("SUB(a, b) => SUB(b, a)", "loops"),
    "a loop that doubles": ("ABS(x) => ADD(ABS(NEG(x)), ABS(TANH(x)))", "loops"),
}


@pytest.mark.parametrize(("text", "limit"), RULES.values(), ids=RULES)
def test_rules(tmp_path, text, limit):
    lines = [f"rule r: {line}" if " => " in line else line for line in text.split("\n")]
    (tmp_path / "a.rw").write_text("\n".join(["dialect tflite", *lines]))
    assert limit in refusal("--rules", tmp_path / "a.rw", EXAMPLE)


def test_imports(tmp_path):
    for depth in range(100):
        (tmp_path / f"{depth}.rw").write_text(f'dialect tflite\nimport "{depth + 1}.rw"')
    assert "at most 64 deep" in refusal("--rules", tmp_path / "0.rw", EXAMPLE)


def field(number, payload):
    size, length = len(payload), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


def nested_onnx(depth):
    """By hand, since protobuf itself refuses the depth."""
    graph = b""
    for _ in range(depth):
        graph = field(1, field(4, b"Nest") + field(5, field(1, b"body") + field(6, graph)))
    return onnx.ModelProto(ir_version=8, opset_import=[{"version": 17}]).SerializeToString() + field(7, graph)


MODELS = {
    "deep.onnx": (nested_onnx(5000), "100"),
    "deep.pbtxt": (b'node { name: "a" op: "A" ' + b'attr { key: "a" value { func { ' * 100_000, "deep"),
    "deep.json": (b'{"rewrite_graph": 1, "nodes": ' + b"[" * 100_000, "nest at most"),
    "deep.config": (b"input-node name=a dim=1\noutput-node name=output input=" + b"IfDefined(" * 100_000, "200 deep"),
}


@pytest.mark.parametrize("name", MODELS)
def test_models(tmp_path, name):
    data, limit = MODELS[name]
    (tmp_path / name).write_bytes(data)
    assert limit in refusal(tmp_path / name)
