"""`rewrite lsp`, through pytest-lsp's client; and in raw bytes, what no client would send."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import pytest_lsp
from lsprotocol import types
from pygls.uris import to_fs_path

from tests.command import BUILD, ROOT

COMMAND = [str(BUILD / "rewrite"), "lsp"]
CURSOR = "‸"
asynchronous = pytest.mark.asyncio


def position(before):
    lines = re.split(r"\r\n|\n|\r", before)
    return types.Position(len(lines) - 1, len(lines[-1].encode("utf-16-le")) // 2)


def offset(text, place):
    lines = text.splitlines(keepends=True)
    line = "".join(lines[place.line : place.line + 1]).encode("utf-16-le")[: 2 * place.character]
    return len("".join(lines[: place.line]) + line.decode("utf-16-le"))


def covered(text, span):
    return text[offset(text, span.start) : offset(text, span.end)]


class Editor:
    def __init__(self, client, folder):
        self.client, self.folder, self.texts = client, folder, {}

    def uri(self, name):
        return (self.folder / name).as_uri()

    def save(self, name, text):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_bytes(text.encode())

    def type(self, text, name="main.rw"):
        """Opens or changes a document, and gives the parameters of a request at its cursor."""
        uri, plain = self.uri(name), text.replace(CURSOR, "")
        if name in self.texts:
            document = types.VersionedTextDocumentIdentifier(uri=uri, version=2)
            change = types.TextDocumentContentChangeWholeDocument(plain)
            self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))
        else:
            item = types.TextDocumentItem(uri, "rw", 1, plain)
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        self.texts[name] = plain
        return {"text_document": types.TextDocumentIdentifier(uri), "position": position(text.split(CURSOR)[0])}

    async def formatting(self, name="main.rw"):
        document, options = types.TextDocumentIdentifier(self.uri(name)), types.FormattingOptions(8, False)
        return await self.client.text_document_formatting_async(types.DocumentFormattingParams(document, options))

    async def problems(self, name="main.rw"):
        await self.formatting(name)  # whose answer follows all diagnostics
        return [(covered(self.texts[name], d.range), d.message) for d in self.client.diagnostics[self.uri(name)]]

    async def completions(self, text, name="main.rw", **more):
        result = await self.client.text_document_completion_async(
            types.CompletionParams(**self.type(text, name), **more)
        )
        return {item.label: item for item in reversed(result.items)}

    async def hover(self, text):
        result = await self.client.text_document_hover_async(types.HoverParams(**self.type(text)))
        return result and result.contents.value

    async def definition(self, text, name="main.rw"):
        """The file, and the line with the cursor at the place."""
        result = await self.client.text_document_definition_async(types.DefinitionParams(**self.type(text, name)))
        if result is None:
            return None
        path = Path(to_fs_path(result.uri))
        content = self.texts[name] if result.uri == self.uri(name) else path.read_text("utf-8-sig")
        start = offset(content, result.range.start)
        return path, (content[:start] + CURSOR + content[start:]).splitlines()[result.range.start.line]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest_lsp.fixture(config=pytest_lsp.ClientServerConfig(server_command=COMMAND))
async def client(lsp_client: pytest_lsp.LanguageClient):
    await lsp_client.initialize_session(types.InitializeParams(pytest_lsp.client_capabilities("visual-studio-code")))
    yield
    await lsp_client.shutdown_session()


@pytest.fixture
def editor(client, tmp_path):
    folder = tmp_path / "my rüles #1 100%"
    folder.mkdir()
    return Editor(client, folder)


# Diagnostics


@asynchronous
@pytest.mark.parametrize("form", ["\n", "\r\n", "\r", "\ufeff"])
async def test_an_error_comes_and_goes(editor, form):
    text = 'dialect tflite\n\ntest "😀é"(x: f32[2]): SQAURE(x) => x\n'
    text = form + text if form == "\ufeff" else text.replace("\n", form)
    editor.type(text)
    assert await editor.problems() == [("SQAURE", "tflite has no op `SQAURE`\ndid you mean `SQUARE`?")]
    editor.type(text.replace("SQAURE", "SQUARE"))
    assert await editor.problems() == []
    editor.type(text.replace("tflite", "tflite )"))
    assert await editor.problems() == [(")", "expected the end of the line, but found `)`")]


@asynchronous
async def test_the_findings_of_check_are_warnings(editor):
    editor.type("dialect tflite\nrule first: RELU(x) => RELU6(x)\nrule second: RELU(x) => TANH(x)\n")
    [(place, message)] = await editor.problems()
    assert "second" in place and "first" in message
    assert editor.client.diagnostics[editor.uri("main.rw")][0].severity == types.DiagnosticSeverity.Warning


@asynchronous
async def test_each_section_and_each_rule_is_checked(editor):
    editor.type("""rule shared: x => y
dialect tflite
rule a: Relu(x) => x
rule b: RELU(x) => RELU(x, x)
dialect onnx
rule a: RELU(x) => x
""")
    assert [place for place, _ in await editor.problems()] == ["y", "Relu", "RELU(x, x)", "RELU"]


@asynchronous
@pytest.mark.parametrize("fault", ["rule r: NOPE(x) => x", "rule r: ) => x"])
async def test_a_fault_in_an_imported_file(editor, fault):
    editor.save("sound.rw", "")
    editor.save("lib/middle.rw", 'import "../deep"')
    editor.save("deep.rw", f"\n{fault}")
    editor.type('dialect tflite\nimport "sound"\nimport "lib/middle.rw"\n')
    [(place, message)] = await editor.problems()
    assert place == '"lib/middle.rw"'
    assert "deep.rw:2:9: " in message
    editor.type(fault, "deep.rw")
    assert [place for place, _ in await editor.problems("deep.rw")] in (["NOPE"], [")"])
    editor.type("# mended, though not saved", "deep.rw")
    assert (await editor.problems(), await editor.problems("deep.rw")) == ([], [])
    closed = types.TextDocumentIdentifier(editor.uri("deep.rw"))
    editor.client.text_document_did_close(types.DidCloseTextDocumentParams(closed))
    assert len(await editor.problems()) == 1


@asynchronous
@pytest.mark.parametrize(
    ("text", "place", "message"),
    [
        ('dialect tflite\nimport "absent"', '"absent"', "cannot read"),
        ('dialect tflite\nimport "std/optimise"', '"std/optimise"', "did you mean `std/optimize`?"),
        ("dialect tflight", "tflight", "unknown dialect"),
        ("# \0", "", "is not UTF-8 text"),
    ],
)
async def test_other_faults(editor, text, place, message):
    editor.type(text)
    [problem] = await editor.problems()
    assert problem[0] == place
    assert message in problem[1]


# Completion

HEAD = """dialect tflite
param limit = 4
## Twice as much, as <b>`a<b`</b>.
def doubled(v, by=2) = v * by
pattern rectified(x) = RELU(x)
enum Rounding(NEAREST, DOWN)
attributes Rounded(rounding: Rounding = NEAREST)
## Mixes two values.
## It rounds.
op custom.Blend(a, b?, **Rounded, weight: float = 0.5) [elementwise] -> like(a)
"""
TAIL = "\nrule later: NEG(other) => other\ndef below() = 1\n"


@asynchronous
@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("rule r: CONV_2D(x, w, b, padding=‸", {"SAME", "VALID"}),
        ("rule r: CONV_2D(RELU(x), w,  # (\n  padding = VA‸) => x", {"SAME", "VALID"}),
        ('rule r: (MAX_POOL_2D | AVERAGE_POOL_2D)?(x, padding="‸', {"SAME", "VALID"}),
        ("rule r: custom.Blend(x, rounding=‸", {"NEAREST", "DOWN"}),
        ("rule r: custom.B‸", {"Blend"}),
        ("rule r: x => x where graph.‸", {"inputs", "outputs", "value", "name"}),
        ("# RELU(‸", set()),
        ('test "RE‸', set()),
        ("rule r: MUL(x, 1.‸", set()),
        ("rule ‸", set()),
    ],
)
async def test_just_these_complete(editor, typed, expected):
    assert set(await editor.completions(HEAD + typed + TAIL)) == expected


@asynchronous
@pytest.mark.parametrize(
    ("typed", "offered", "left_out"),
    [
        ("rule r: RELU(CON‸", "CONV_2D CONCATENATION custom.Blend rectified", "Conv Inline"),
        ("dialect onnx\nrule r: Relu(Co‸", "Conv Concat", "CONV_2D"),
        ("dialect tf\nrule r: ‸", "Conv2D Acosh", "CONV_2D"),
        ("dialect darknet\nrule r: darknet.‸", "route shortcut", "CONV_2D"),
        ("dialect mxnet\nrule r: ‸", "Convolution mxnet.relu", "CONV_2D"),
        ("dialect kaldi\nrule r: ‸", "AffineComponent Append", "CONV_2D"),
        ("rule r: onnx.‸", "Conv", "CONV_2D shape"),
        ("rule r: tflite.‸", "CONV_2D", "Conv"),
        ("rule r: CONV_2D(x, w, stride_w=1, ‸", "padding stride_h", "stride_w keep_dims"),
        ("rule r: CONV_2D(RELU(x, ‸", "x", "padding"),
        ("rule r: RELU(x) => x where x.‸", "shape dtype users", "RELU"),
        ("rule r: y := RELU(x) => x where y.users[0].attrs.‸", "padding", "users"),
        ("rule r: $f(x) => x where $f.‸", "name elementwise", "shape"),
        ("rule r: $f(x: [n], **attrs) => ADD(x, dou‸", "x n attrs $f doubled below limit reshape f32", "other v dou"),
        ("rule r {\n  match { y = NEG(x) }\n  let k = 2\n  replace {\n    y = ‸", "x y k", "other"),
        ("def f(op) = (\n  op if ‸", "op", "other"),
        ("rule r: x => doubled(x, ‸", "by", "padding"),
        ('import "std/‸', "std/optimize std/target/micro", "std/ops std/nhwc"),
        ("run ‸", "fold cse", "RELU"),
        ("repeat {\n  run fo‸\n}", "fold", "RELU"),
        ("run cut(‸", "inputs outputs", "by"),
        ("dialect ‸", "onnx tf", "RELU"),
        ("ru‸", "rule run", "RELU"),
        ('import "absent"\ndef limit() = 1\nrule broken: A(\nrule r: ‸', "doubled RELU", "broken"),
    ],
)
async def test_completion(editor, typed, offered, left_out):
    labels = set(await editor.completions(HEAD + typed + TAIL))
    assert set(offered.split()) - labels == set()
    assert set(left_out.split()) & labels == set()


@asynchronous
async def test_what_completion_inserts(editor):
    async def completed(typed, label):
        edit = (await editor.completions(f"dialect tflite\r\n{typed}"))[label].text_edit
        text = editor.texts["main.rw"]
        return (text[: offset(text, edit.range.start)] + edit.new_text + text[offset(text, edit.range.end) :])[16:]

    editor.save("lib/helpers.rw", "")
    assert await completed('forbid "😀": CONV_2D(x, pad‸)', "padding") == 'forbid "😀": CONV_2D(x, padding=)'
    assert await completed('import "std/op‸"', "std/optimize") == 'import "std/optimize"'
    assert await completed('import "‸"', "lib/") == 'import "lib/"'
    assert await completed('import "lib/h‸', "lib/helpers.rw") == 'import "lib/helpers.rw'


@asynchronous
async def test_a_typed_equals_sign_offers_only_an_attribute_value(editor):
    context = types.CompletionContext(types.CompletionTriggerKind.TriggerCharacter, "=")
    assert await editor.completions(HEAD + "def f() =‸", context=context) == {}
    assert "SAME" in await editor.completions(HEAD + "rule r: CONV_2D(x, padding=‸", context=context)


@asynchronous
async def test_a_file_without_a_dialect_takes_that_of_its_importer(editor):
    editor.type('dialect onnx\nimport "helpers"')
    assert "Conv" in await editor.completions("def f(x) = ‸", "helpers.rw")


# Hover, definition and formatting


@asynchronous
@pytest.mark.parametrize(
    ("typed", "parts"),
    [
        ("rule r: CONV‸_2D(x, ", ["op CONV_2D(", "padding: Padding = SAME", "stride_w: int32 = 1", "refuses a conv"]),
        ("rule r: cus‸tom.Blend(x) => x", ["(a, b?, rounding: Rounding = NEAREST, weight: float = 0.5)"]),
        ("rule r: custom.‸Blend(x) => x", ["[elementwise]\n  -> like(a)\n```\n\nMixes two values.\nIt rounds."]),
        ("rule r: x => doubled‸(x)", ["def doubled(v, by=2) = v * by", "Twice as much, as \\<b>`a<b`\\</b>."]),
        ("rule r: recti‸fied(x) => x", ["pattern rectified(x) = RELU(x)"]),
        ("rule r: CONV_2D(x, pad‸ding=SAME)", ["padding: Padding = SAME"]),
        ("rule r: ADD(x, fused_activation_function=RE‸LU)", ["enum ActivationFunctionType(NONE, RELU"]),
        ("rule r: x => resh‸ape(x)", ["reshape(a, shape)"]),
        ("rule r: onnx.Co‸nv(x)", ["op Conv(", "group: int = 1"]),
        ("op custom.B‸ad(x, **Absent)", ["op custom.Bad(x, **Absent)"]),
    ],
)
async def test_hover(editor, typed, parts):
    text = await editor.hover((HEAD + typed + TAIL).replace("\n", "\r\n"))
    assert [part for part in parts if part not in text] == [], text


@asynchronous
@pytest.mark.parametrize("typed", ["# RE‸LU", "rule r: NO‸PE(x) => x", "rule r: x =‸> x", 'test "RE‸LU"', "‸"])
async def test_nothing_to_show(editor, typed):
    assert (await editor.hover(HEAD + typed), await editor.definition(HEAD + typed)) == (None, None)


@asynchronous
@pytest.mark.parametrize(
    ("typed", "file", "line"),
    [
        ("rule r: x => dou‸bled(x", "main.rw", "def ‸doubled("),
        ("rule r: x => x where lim‸it", "main.rw", "param ‸limit"),
        ("def f(limit) = lim‸it", "main.rw", "def f(‸limit)"),
        ("rule r: custom.Blend(x, round‸ing=DOWN)", "main.rw", "attributes Rounded(‸rounding"),
        ("rule r: custom.Blend(x, rounding=DO‸WN)", "main.rw", "enum Rounding(NEAREST, ‸DOWN)"),
        ("rule r: NEG(x) => ‸x", "main.rw", "rule r: NEG(‸x)"),
        ("rule r: x => k‸ let k = 2", "main.rw", "rule r: x => k let ‸k"),
        ("def f(s) = [d for d in s] + [d‸ for d in s]", "main.rw", "def f(s) = [d for d in s] + [d for ‸d"),
        ('import "lib/helpers"\nrule r: x => hal‸ved(x)', "lib/helpers.rw", "def ‸halved("),
        ('import "lib/hel‸pers"', "lib/helpers.rw", "‸def halved("),
        ("rule r: CONV‸_2D(x", "tflite/ops.rw", "op ‸CONV_2D("),
        ("rule r: onnx.Re‸lu(x", "onnx/ops.rw", "op ‸Relu("),
        ("dialect tf\nrule r: Aco‸sh(x)", "tf/ops/registry.rw", "op ‸Acosh("),
        ('import "std/opt‸imize"', "tflite/optimize.rw", "‸#"),
    ],
)
async def test_definition(editor, typed, file, line):
    editor.save("lib/helpers.rw", "\ufeffdef halved(v) = v / 2")
    path, found = await editor.definition(HEAD + typed + TAIL)
    assert path.match(file)
    assert found.startswith(line)


@asynchronous
async def test_a_standard_file_can_be_browsed(editor, cache):
    path, _ = await editor.definition("dialect tflite\nrule r: AD‸D(x, y) => x")
    assert path.is_relative_to(cache)
    assert path.read_text() == (ROOT / "rules/tflite/ops.rw").read_text()
    options, line = await editor.definition(path.read_text().replace("**AddOptions", "**Add‸Options"), path)
    assert (options, line.split("(")[0]) == (path.parent / "ops/options.rw", "attributes ‸AddOptions")
    assert await editor.problems(path) == []


@asynchronous
async def test_formatting(editor):
    text = "dialect  tflite\r\nrule a :NEG( x )=>x # 😀"
    editor.type(text)
    [edit] = await editor.formatting()
    assert (covered(text, edit.range), edit.new_text) == (text, "dialect tflite\nrule a: NEG(x) => x  # 😀\n")
    editor.type(edit.new_text)
    assert len(await editor.formatting()) == 0
    editor.type("rule a :NEG(")
    assert await editor.formatting() is None


# The protocol itself


def framed(body):
    body = body if isinstance(body, bytes) else json.dumps({"jsonrpc": "2.0"} | body).encode()
    return b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


def request(method, params=None, number=1):
    return framed({"id": number, "method": method, "params": params})


def opening(text, uri="untitled:Untitled-1"):
    return framed({"method": "textDocument/didOpen", "params": {"textDocument": {"uri": uri, "text": text}}})


def at(method, line, character):
    place = {"textDocument": {"uri": "untitled:Untitled-1"}, "position": {"line": line, "character": character}}
    return request(f"textDocument/{method}", place)


START, SHUTDOWN, EXIT = request("initialize", {"capabilities": {}}), request("shutdown"), framed({"method": "exit"})


def session(*parts, **environment):
    """The exit status, and for each answer its result or its error's code."""
    result = subprocess.run(
        [*COMMAND, "--stdio"], input=b"".join(parts), capture_output=True, timeout=60, env=os.environ | environment
    )
    messages = [json.loads(body) for body in re.split(rb"Content-Length: \d+\r\n\r\n", result.stdout)[1:]]
    return result.returncode, [m["error"]["code"] if "error" in m else m["result"] for m in messages if "id" in m]


def test_life_cycle():
    status, answers = session(SHUTDOWN, opening(""), START, START, at("hover", 0, 0), SHUTDOWN, SHUTDOWN, EXIT, START)
    assert answers[1]["capabilities"]["textDocumentSync"]["change"] == 1
    assert (status, answers[0], answers[2:]) == (0, -32002, [-32600, -32602, None, -32600])
    assert session(EXIT) == (1, [])
    assert [session(START, ending)[0] for ending in (EXIT, b"", SHUTDOWN[:-5])] == [1, 1, 1]


MALFORMED = {
    "no JSON": (framed(b"{nope"), [-32700]),
    "no UTF-8": (framed(b'"\xff"'), [-32700]),
    "deep": (framed(b"[" * 100_000 + b"]" * 100_000), [-32700]),
    "no object": (framed(b"[1]"), [-32600]),
    "no method": (framed({"id": 1, "method": 5}), [-32600]),
    "odd id": (request("shutdown", number=[]), [-32600]),
    "no length": (b"Content-Type: text\r\n\r\n{}", [-32700]),
    "huge length": (b"Content-Length: 99999999999999\r\n\r\n", [-32700]),
    "short length": (b"content-length: 2\r\n\r\n{  }", [-32700]),
    "unknown method": (request("textDocument/rename") + request("$/nope"), [-32601, -32601]),
    "unknown notification": (framed({"method": "$/cancelRequest", "params": {"id": 7}}), []),
    "a response": (framed({"id": 7, "result": None}), []),
    "no parameters": (request("textDocument/hover") + framed({"method": "textDocument/didOpen"}), [-32602]),
    "odd positions": (
        opening("a") + at("hover", 9, 9) + at("hover", -1, -1) + at("hover", "", 0),
        [None, None, -32602],
    ),
    "an import of the input": (opening('dialect tflite\nimport "/dev/stdin"') + opening("#" * 100_000), []),
}


@pytest.mark.parametrize(("message", "expected"), MALFORMED.values(), ids=MALFORMED)
def test_the_server_goes_on(message, expected):
    status, answers = session(START, message, SHUTDOWN, EXIT)
    assert (status, answers[1:]) == (0, [*expected, None])


def test_each_state_of_a_text_that_is_being_typed():
    line = 'repeat { rule r [once]: y := (A | custom."b")?($f(x.rank, k="é")) => [d for d in x] } ) ] } op a.b(**G)'
    parts = [
        opening(f"dialect custom\n{text}") + b"".join(at(method, 1, column) for method in ("completion", "definition"))
        for cut in range(len(line) + 1)
        for text, column in [(line[:cut], cut), (line[cut:], 3), (line, cut)]
    ]
    status, answers = session(START, *parts, SHUTDOWN, EXIT)
    assert (status, len(answers)) == (0, 2 * len(parts) + 2)
    assert not any(isinstance(answer, int) for answer in answers)


def test_a_change_of_a_range_and_a_hover_in_plain_text():
    place = {"line": 0, "character": 8}
    change = {"range": {"start": place, "end": place}, "text": "g"}
    params = {"textDocument": {"uri": "untitled:Untitled-1"}, "contentChanges": [change]}
    edit = framed({"method": "textDocument/didChange", "params": params})
    _, answers = session(START, opening("def long() = 1"), edit, at("hover", 0, 5))
    assert answers[1]["contents"] == {"kind": "plaintext", "value": "def longg() = 1"}


def test_standard_files_need_no_cache(cache):
    cache.write_text("a file, in which no folder can be made")
    _, answers = session(START, opening("dialect tflite\nrule r: RELU(x) => x"), at("definition", 1, 9))
    assert answers[1]["uri"].endswith("/tflite/ops.rw")
