"""Ways in which editors save a text."""

FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace("  ", "\t").replace("rule ", "rule\t").replace("\n", "\t\n"),
    "no last newline": lambda text: text.rstrip("\n"),
}
