"""`rewrite diff`, and the page that it and the main command write."""

import random
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema

from tests.author.graphs import chain, disguised, save, weights
from tests.command import BUILD, EXAMPLE, ROOT, rewrite, run
from tests.onnx.runtime import build
from tests.tflite.models import Builder, options


def same(before, after):
    assert run("diff", before, after).stdout.startswith("same: ")


def titles(before, after):
    text = run("diff", before, after, status=1).stdout
    return [" ".join(title) for title in re.findall(r"^(\d+) \N{MULTIPLICATION SIGN} (.*)", text, re.MULTILINE)]


def changed_lines(before, after):
    return re.findall(r"^[-+] .*", run("diff", before, after, "--all", status=1).stdout, re.MULTILINE)


@pytest.fixture
def a(tmp_path):
    return tmp_path / "a.onnx"


@pytest.fixture
def b(tmp_path):
    return tmp_path / "b.onnx"


def random_nodes(seed, count):
    """Few ops and no constants, so that many places look alike."""
    chance = random.Random(seed)
    names, nodes = ["x"], []
    for i in range(count):
        op = chance.choice(["Relu", "Neg", "Add", "Add", "Sub"])
        reads = chance.choices(names[-6:], k=1 if op in ("Relu", "Neg") else 2)
        nodes.append((op, " ".join(reads), "y" if i == count - 1 else f"v{i}"))
        names.append(f"v{i}")
    return nodes


@pytest.mark.parametrize("seed", range(20))
def test_names_and_order_are_no_difference_and_one_op_is_one_region(a, b, seed):
    nodes = random_nodes(seed, 120)
    save(a, nodes)
    turned = [(op, " ".join(reads.split()[:: -1 if op == "Add" else 1]), makes) for op, reads, makes in nodes]
    same(a, disguised(save(b, turned), b, seed))
    place = random.Random(seed).choice([i for i, node in enumerate(nodes) if node[0] == "Relu"])
    nodes[place] = ("Tanh", *nodes[place][1:])
    assert titles(a, disguised(save(b, nodes), b, seed)) == ["1 Relu → Tanh"]


def test_symmetric_branches_are_paired_consistently(a, b):
    rows = [("Relu", "x", f"r{i}") for i in range(40)] + [("Neg", "x", f"c{i}") for i in range(40)]
    save(a, [*rows, *[("Add", f"r{i} c{k}", f"s{i}_{k}") for i in range(40) for k in range(40)], ("Abs", "x", "y")])
    same(a, disguised(a, b))


@pytest.mark.parametrize("name", ["light_densenet121", "bert_toy", "silero_vad_op15", "llama_functions", "scan_lstm"])
def test_a_disguised_corpus_model_is_the_same(corpus, b, name):
    same(corpus(name, "onnx"), disguised(corpus(name, "onnx"), b))


def test_a_weight_at_the_start_is_one_region_with_its_largest_change(a, b):
    ops = [("MatMul", "first"), *["Relu", ("MatMul", "w")] * 50]
    first = np.ones((4, 4), "float32")
    chain(a, ops, first=first, w=weights(4, 4))
    first[1, 2], first[3, 0] = 1.5, 0.75
    text = run("diff", a, chain(b, ops, first=first, w=weights(4, 4)), status=1).stdout
    assert '"first": largest change 0.5, from 1 to 1.5 at [1, 2]; 2 of 16 elements changed' in text
    assert text.endswith("1 changed region, 1 kind; 101 → 101 ops\n")


def test_each_changed_constant_is_reported_though_the_ops_touch(a, b):
    ops = [("MatMul", f"w{i}") for i in range(12)]
    chain(a, ops, **{f"w{i}": np.full((4, 4), i, "float32") for i in range(12)})
    chain(b, ops, **{f"w{i}": np.full((4, 4), i + 100 * (i + 1), "float32") for i in range(12)})
    assert titles(a, disguised(b, b)) == ["12 MatMul: constants"]
    found = re.findall(r'"w(\d+)": largest change (\d+)', run("diff", a, b, status=1).stdout)
    assert found == [(str(i), str(100 * (i + 1))) for i in range(12)]


@pytest.mark.parametrize("width", [1, 100])
def test_changes_at_both_ends_leave_the_middle(a, b, width):
    middle = ["Relu"] * 300
    chain(a, ["Neg"] * width + middle + ["Abs"] * width)
    chain(b, ["Exp"] * width + middle + ["Tanh"] * width)
    assert titles(a, disguised(b, b)) == [f"{width} Neg → Exp", f"{width} Abs → Tanh"]


def test_repeated_blocks_make_one_group(a, b):
    chain(a, ["Relu", "Neg", "Neg", "Tanh"] * 40)
    assert titles(a, chain(b, ["Relu", "Tanh"] * 40)) == ["40 2 Neg removed"]
    assert titles(b, a) == ["40 2 Neg inserted after Relu"]


def test_the_order_of_operands_counts_unless_the_op_commutes(a, b):
    def model(path, op, reads):
        return save(path, [("Relu", "x", "p"), ("Neg", "x", "q"), (op, reads, "r"), ("Abs", "r", "y")])

    same(model(a, "Add", "p q"), model(b, "Add", "q p"))
    lines = changed_lines(model(a, "Sub", "p q"), model(b, "Sub", "q p"))
    assert lines == ["- r: f32[2, 4] = Sub(p, q)", "+ r: f32[2, 4] = Sub(q, p)"]


def test_shared_work_differs_from_repeated_work(a, b):
    save(a, [("Relu", "x", "p"), ("Relu", "x", "q"), ("Sub", "p q", "y")])
    assert titles(a, save(b, [("Relu", "x", "p"), ("Sub", "p p", "y")])) == ["1 Relu removed"]


def test_the_shapes_that_follow_an_attribute_are_only_counted(a, b):
    def model(path, stride):
        pool = ("MaxPool", "", {"kernel_shape": [2], "strides": [stride]})
        return chain(path, [pool, *["Relu"] * 20], shape=(1, 2, 8))

    assert titles(model(a, 1), model(b, 2))[0] == "1 MaxPool: shape, strides"
    assert "the types of 20 other ops follow" in run("diff", a, b, status=1).stdout


def test_an_op_that_moves_is_one_region(a, b):
    turn = ("Transpose", "", {"perm": [1, 0]})
    for shape in [(2, 4), (4, 4)]:
        chain(a, ["Abs", turn, "Relu", "Neg"], shape=shape)
        assert len(titles(a, chain(b, ["Abs", "Relu", turn, "Neg"], shape=shape))) == 1


def test_two_opsets_and_two_spellings_of_an_axis_compare_equal(a, b):
    chain(a, [("Unsqueeze", "", {"axes": [2]}), ("Clip", "", {"min": 0.0, "max": 6.0})], opset=10)
    limits = {"low": np.float32(0), "high": np.float32(6)}
    same(a, chain(b, [("Unsqueeze", "axes"), ("Clip", "low high")], axes=[-1], **limits))
    assert titles(a, chain(b, [("Unsqueeze", "axes"), ("Clip", "low high")], axes=[0], **limits))


def test_the_interface_counts(a, b):
    def model(path, x="x", y="y", order=1, **more):
        nodes = [("Sub", f"{x} k", "t"), ("Relu", "t", y), ("Neg", "t", "z")]
        return save(path, nodes, **{"inputs": [x, "k"], "outputs": [y, "z"][::order]} | more)

    model(a)
    assert titles(a, model(b, x="image")) == ["1 Input: name"]
    assert titles(a, model(b, y="scores")) == ["1 Output: name"]
    assert titles(a, model(b, order=-1)) == ["1 Output: place"] * 2
    assert titles(a, model(b, outputs=["y", "z", "t"])) == ["1 Output added"]
    assert titles(model(a, shape=("n", 4)), model(b, shape=("batch", 4))) == ["1 Input: shape"] * 2


def test_a_change_in_a_branch_stays_there(tmp_path):
    def model(name, first, second):
        text = f"""(bool c, float[2] x) => (float[2] y) {{
            t = If(c) <then_branch = yes () => (float[2] p) {{ r = Abs(x) p = {first}(r) }},
                       else_branch = no () => (float[2] q) {{ s = Abs(x) q = {second}(s) }}>
            y = Neg(t) }}"""
        return build(tmp_path, text, name=name)

    assert titles(model("a.onnx", "Relu", "Tanh"), model("b.onnx", "Relu", "Exp")) == ["1 Tanh → Exp"]
    assert titles(model("a.onnx", "Relu", "Tanh"), model("b.onnx", "Tanh", "Relu"))


def test_a_change_in_a_function_stays_there(corpus, tmp_path):
    model = corpus("llama_functions", "onnx")
    changed = rewrite(tmp_path, model, "rule r: Neg(x) => Abs(x)")
    assert titles(model, changed.path) == [f"{changed.counts['r']} Neg → Abs"]


def loop(path, step="Square", waits="", order=1, prefix="n"):
    def node(name, op, *reads, more=""):
        inputs = " ".join(f'input: "{read}"' for read in reads if read)
        return f'node {{ name: "{name}" op: "{op}" {inputs} attr {{ key: "T" value {{ type: DT_FLOAT }} }} {more} }}'

    nodes = [
        'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }',
        node("@enter", "Enter", "x", more='attr { key: "frame_name" value { s: "f" } }'),
        node("@merge", "Merge", "@enter", "@next", more='attr { key: "N" value { i: 2 } }'),
        node("@test", "IsFinite", "@merge"),
        'node { name: "@cond" op: "LoopCond" input: "@test" }',
        node("@switch", "Switch", "@merge", "@cond"),
        node("@body", "Identity", "@switch:1"),
        node("@step", step, "@body", waits),
        node("@next", "NextIteration", "@step"),
        node("y", "Exit", "@switch"),
    ]
    path.write_text("\n".join(nodes[::order]).replace("@", prefix))
    return path


def test_cycles_and_control_edges(tmp_path):
    before = loop(tmp_path / "a.pbtxt")
    same(before, loop(tmp_path / "b.pbtxt", order=-1, prefix="other/"))
    assert titles(before, loop(tmp_path / "b.pbtxt", step="Exp", order=-1, prefix="m")) == ["1 Square → Exp"]
    gone, come = changed_lines(before, loop(tmp_path / "b.pbtxt", waits="^@test"))
    assert come == "+" + gone[1:] + '  # waits for "ntest"'


def test_quantization_and_fused_activations(tmp_path):
    def model(name, scale=0.5, activation=0):
        builder = Builder()
        value = builder.input([4], dtype="int8", scale=0.5)
        for i in range(6):
            fused = options("Add", fusedActivationFunction=activation if i == 4 else 0)
            value = builder.op("ADD", [value, value], fused, dtype="int8", scale=scale if i == 1 else 0.5)
        return builder.output(value).save(tmp_path, name)

    assert titles(model("a.tflite"), model("b.tflite", scale=0.25)) == ["1 ADD: quantization"]
    assert titles(model("a.tflite"), model("b.tflite", activation=1)) == ["1 ADD: fused_activation_function"]


def test_the_values_in_a_checkpoint_count(corpus, tmp_path):
    model = corpus("any").parent.parent / "tf/half_plus_two_saved_model"
    same(model, shutil.copytree(model, tmp_path / "copy", copy_function=shutil.copyfile))
    # The checkpoint has checksums, so TensorFlow writes the other one.
    from tests.tf.runtime import tf

    reader = tf.train.load_checkpoint(str(model / "variables/variables"))
    names = sorted(reader.get_variable_to_shape_map())
    values = [np.float32(1.5) if name.startswith("a/") else reader.get_tensor(name) for name in names]
    with tf.Graph().as_default(), tf.Session() as session:
        prefix = str(tmp_path / "copy/variables/variables")
        session.run(
            tf.raw_ops.SaveV2(prefix=prefix, tensor_names=names, shape_and_slices=[""] * len(names), tensors=values)
        )
    assert "largest change 1, from 0.5 to 1.5" in run("diff", model, tmp_path / "copy", status=1).stdout


def test_blockwise_scales_count(corpus, tmp_path):
    model = corpus("qwen_fc_blockwise_int4")
    data = bytearray(model.read_bytes())
    stored = schema.Model.GetRootAs(data)
    graph = stored.Subgraphs(0)
    scales = next(t for t in map(graph.Tensors, range(graph.TensorsLength())) if t.Type() == schema.TensorType.FLOAT16)
    stored.Buffers(scales.Buffer()).DataAsNumpy()[0] ^= 1
    (tmp_path / "b.tflite").write_bytes(data)
    assert titles(model, tmp_path / "b.tflite") == ["1 FULLY_CONNECTED: constants"]


def test_two_dialects_are_an_error():
    message = run("diff", EXAMPLE, ROOT / "examples/model.onnx", status=2).stderr
    assert "is in the dialect tflite" in message
    assert "in onnx" in message


def test_a_deep_model_and_a_wide_one(a, b):
    chain(a, ["Relu", "Neg", "Abs", "Tanh"] * 10_000)
    assert titles(a, chain(b, ["Relu", "Exp", "Abs", "Tanh"] * 10_000)) == ["10000 Neg → Exp"]

    def wide(path, op):
        branches = [[("Relu", "x", f"r{i}"), (op if i % 2 else "Abs", f"r{i}", f"s{i}")] for i in range(10_000)]
        total = ("Sum", " ".join(f"s{i}" for i in range(10_000)), "y")
        return save(path, [*(node for branch in branches for node in branch), total])

    assert titles(wide(a, "Neg"), wide(b, "Exp")) == ["5000 Neg → Exp"]


def test_weights_are_not_held_in_memory(a, b):
    count = 16 << 20
    for path in (a, b):
        model = onnx.load(chain(path, [("Add", "w")], shape=(count,)))
        tensor = model.graph.initializer.add(name="w", data_type=1, dims=[count], data_location=1)
        tensor.external_data.add(key="location", value=f"{path.stem}.bin")
        path.write_bytes(model.SerializeToString())
        with path.with_suffix(".bin").open("wb") as data:
            data.seek(4 * count - 4)
            data.write(np.float32(path == b).tobytes())
    measure = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:]); print(r.getrusage(-1).ru_maxrss)"
    text = subprocess.check_output([sys.executable, "-c", measure, BUILD / "rewrite", "diff", a, b], text=True)
    assert f"largest change 1, from 0 to 1 at [{count - 1}]" in text
    assert int(text.split()[-1]) < 40_000  # kB, against 131,072 of weights


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text())
        self.groups = dict(re.findall(r'class="group".*?<summary>(.*?)<span>(\d+)', path.read_text()))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.text += data


def test_text_from_models_stays_text(a, b, tmp_path):
    name = "<script>alert(1)</script>\"'onload=&lt;\x1b[2J"
    save(a, [("Relu", "x", name), ("Neg", name, "y")])
    model = onnx.load(a)
    model.graph.node[0].CopyFrom(onnx.helper.make_node("<img>", ["x"], [name], domain="custom", **{"<b>": "<iframe>"}))
    model.opset_import.add(domain="custom", version=1)
    onnx.save(model, tmp_path / "<object>.onnx")
    result = run("diff", a, tmp_path / "<object>.onnx", "--html", tmp_path / "page.html", status=1)
    page = Page(tmp_path / "page.html")
    assert "\x1b" not in result.stdout + page.text
    assert "<script>alert(1)</script>" in page.text
    assert "<iframe>" in page.text
    assert page.tags.count("svg") == 2
    assert not {"script", "img", "iframe", "object", "link"} & set(page.tags)
    assert not {"src", "onload"} & page.attributes


def test_the_page_of_a_large_model_is_small(a, b, tmp_path):
    chain(a, ["Relu", "Neg"] * 5000 + ["Sin", "Cos", "Cos"] * 100 + ["Sin"])
    chain(b, ["Relu", "Exp"] * 5000 + ["Tan"])
    run("diff", a, disguised(b, b), "--html", tmp_path / "page.html", "-q", status=1)
    page = Page(tmp_path / "page.html")
    assert sum(map(int, page.groups.values())) in (5000, 5001)
    assert page.tags.count("svg") == 6
    assert page.tags.count("del") > 300  # the huge region, as text
    assert (tmp_path / "page.html").stat().st_size < 100_000


def test_the_main_command_groups_by_rule(tmp_path):
    builder = Builder()
    value = builder.input([4], name="")
    for op in ["NEG", "NEG", "ABS", "SQUARE", "ABS", "SQUARE", "ABS", "NEG", "NEG", "ABS"]:
        value = builder.op(op, [value], name="")
    model = builder.output(value).save(tmp_path)
    rules = "rule cancel: NEG(NEG(x)) => x\nrule product: SQUARE(x) => MUL(x, x)\nrule idle: EXP(x) => x"
    plain = rewrite(tmp_path, model, rules).path.read_bytes()
    assert rewrite(tmp_path, model, rules, "--html", tmp_path / "page.html").path.read_bytes() == plain
    assert Page(tmp_path / "page.html").groups == {"cancel": "2", "product": "2"}


def test_surgery_and_a_dry_run_draw_too(tmp_path):
    run("cut", EXAMPLE, "--to", "gap", "-n", "-o", tmp_path / "out.tflite", "--html", tmp_path / "page.html")
    assert list(Page(tmp_path / "page.html").groups) == ["cut"]
    assert not (tmp_path / "out.tflite").exists()


def test_the_page_never_overwrites_a_model(a, b, tmp_path):
    third = chain(tmp_path / "third.onnx", ["Abs"])
    files = {path: path.read_bytes() for path in (chain(a, ["Relu"]), chain(b, ["Neg"]), third)}
    (tmp_path / "link.html").symlink_to(b)
    for target in (a, tmp_path / "link.html", third):
        assert "would overwrite a model" in run("diff", a, b, "--html", target, status=2).stderr
        assert "would overwrite a model" in run(a, "--html", target, status=2).stderr
    assert "would overwrite" in run(a, "-o", tmp_path / "new.onnx", "--html", tmp_path / "new.onnx", status=2).stderr
    run(a, "-o", tmp_path / "new.onnx", "--html", tmp_path / "absent/page.html", status=2)
    run(a, "-e", "Relu(x) => Nope(x)", "--html", tmp_path / "page.html", status=2)
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if not path.is_symlink()} == files


@pytest.mark.parametrize("name", ["onnx/ultraface_rfb_320.onnx", "tflite/dilated_conv.tflite", "tf/kws_ds_cnn.pb"])
def test_each_rule_that_optimizes_a_corpus_model_is_known_by_name(corpus, tmp_path, name):
    model = corpus("any").parent.parent / name
    output = tmp_path / f"out{model.suffix}"
    fired = re.findall(r"^  (\w+) +\d+$", run(model, "-o", output, "--html", tmp_path / "p.html").stdout, re.MULTILINE)
    assert set() < set(Page(tmp_path / "p.html").groups) <= set(fired)
    assert titles(model, output)
    same(output, output)
