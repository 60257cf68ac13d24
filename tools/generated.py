"""What the scripts that generate tables share."""

import re
import sys
import textwrap
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


def constant(name: str) -> str:
    return "k" + name.title().replace("_", "")


def wrapped(start: str, items: list[str], end: str) -> str:
    """Breaks lines only between items. A rule file's bracket ends its line, so that `rewrite fmt` agrees."""
    wrapper = textwrap.TextWrapper(120, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    body = ", ".join(item.replace(" ", "\0") for item in items)
    if start.endswith(("(", "[")) and len(start + body + end) > wrapper.width:
        wrapper.initial_indent = wrapper.subsequent_indent = start.removesuffix(start.lstrip()) + "  "
        lines = [start, *wrapper.wrap(body + end.replace(" ", "\0"))]
    else:
        lines = wrapper.wrap(start + body + end)
    return "\n".join(lines).replace("\0", " ")


def field_numbers(name: str, descriptor: Any) -> str:
    """A C++ struct with the numbers of a protobuf message's fields."""
    fields = [f"{constant(field.name)} = {field.number}" for field in descriptor.fields]
    return wrapped(f"struct {constant(name)[1:]}Fields {{ enum : uint32_t {{ ", fields, " }; };")


def element_type_table(names: list[str]) -> str:
    """A C++ array of the element types that `.rw` spells so."""
    members = ["DType::" + (name.upper() if re.search(r"\d", name) else name.title()) for name in names]
    return wrapped("inline constexpr std::array kElementTypes = {", members, "};")


def cpp_header(notice: str, include: str, namespace: str, lines: list[str]) -> str:
    start = [f"// {notice}", "// clang-format off", "#pragma once", "", f"#include {include}", ""]
    return "\n".join([*start, f"namespace {namespace} {{", "", *lines, "", f"}}  // namespace {namespace}", ""])


def write_or_check(files: dict[str, str]) -> int:
    """With `--check`, fails if a file is out of date, and writes nothing."""
    stale = [path for path, text in files.items() if not (ROOT / path).exists() or (ROOT / path).read_text() != text]
    for path in stale:
        if "--check" in sys.argv:
            print(f"{path} is out of date")
        else:
            (ROOT / path).write_text(files[path])
    return 1 if stale and "--check" in sys.argv else 0
