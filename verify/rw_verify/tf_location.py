"""What must be known of a TensorFlow model before TensorFlow is imported."""

import os
import re
import tempfile
from pathlib import Path

# These messages have no magic number. They start with a node or meta info, a SavedModel's version, a message in a field
# where ONNX has a name, or as text.
START = (
    rb"\n|\x08\x01\x12|[\x12\x22][\x80-\xff]*[\x00-\x7f][\x08\n\x12\x1a\x22\x2a\x3a]|(\xef\xbb\xbf)?\s*"
    rb"(#|(node|library|versions?|meta_info_def|graph_def|saved_model_schema_version|meta_graphs)\s*[:{<])"
)
CHANNELS_FIRST = rb"""data_format(\x12.\x12.|["'][\s,]*value[\s:]*[{<]\s*s\s*:\s*["'])NC"""


def model_file(path: str) -> Path:
    """The path itself, unless it is a SavedModel's folder."""
    inside = (Path(path, f"saved_model.{extension}") for extension in ("pb", "pbtxt"))
    return next((file for file in inside if file.is_file()), Path(path))


def checkpoint_at(prefix: Path) -> str:
    """A prefix under which TensorFlow finds the checkpoint, or nothing. It looks only for lower-case extensions."""
    parts = {file.suffix: file for file in prefix.parent.glob("*") if file.stem == prefix.name}
    parts = {suffix: file for suffix, file in parts.items() if suffix.lower().startswith((".index", ".data-"))}
    if ".index" not in map(str.lower, parts):
        return ""
    if all(map(str.islower, parts)):
        return str(prefix)
    links = Path(tempfile.mkdtemp(), "checkpoint")
    for suffix, file in parts.items():
        links.with_suffix(suffix.lower()).symlink_to(file.absolute())
    return str(links)


def configure(paths: list[str], more_follow: bool) -> None:
    """Only oneDNN has NCHW kernels for the CPU. It also fuses ops, so it stays off unless a model may need it."""
    is_needed = more_follow or any(re.search(CHANNELS_FIRST, model_file(path).read_bytes()) for path in paths)
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = str(int(is_needed))
