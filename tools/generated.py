"""What the scripts that generate tables share."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def write_or_check(files: dict[str, str]) -> int:
    """With `--check`, fails if a file is out of date, and writes nothing."""
    stale = [path for path, text in files.items() if not (ROOT / path).exists() or (ROOT / path).read_text() != text]
    for path in stale:
        if "--check" in sys.argv:
            print(f"{path} is out of date")
        else:
            (ROOT / path).write_text(files[path])
    return 1 if stale and "--check" in sys.argv else 0
