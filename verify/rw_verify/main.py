"""Answers `request.json` with `reply.json`, both in the folder that Python was told to run."""

import json
import os
import shutil
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from .isolation import isolated
from .protocol import Kind, Options, Pair, UsageError, Verdict
from .runtimes import load, runtimes_for


def judge(pair: Pair, by_path: dict[str, Any], options: Options) -> Verdict:
    runtimes = by_path[pair.before], by_path[pair.after]
    for missing in (runtime for runtime in runtimes if isinstance(runtime, UsageError)):
        # No one Python has all runtimes, so among the pairs of several formats some are passed over.
        if len(by_path) <= 2 or all(isinstance(runtime, UsageError) for runtime in by_path.values()):
            raise missing
        return Verdict(Kind.UNSUPPORTED, [missing.args[0]])
    return isolated(partial(load("trial", "numpy").judge, pair, runtimes, options), options.timeout)


def answer(request: dict[str, Any]) -> dict[str, Any]:
    options = Options(**request["options"])
    pairs = [Pair(**pair) for pair in request["pairs"]]
    try:
        # Imported before any fork, so only once for all pairs.
        runtimes = runtimes_for([path for pair in pairs for path in (pair.before, pair.after)])
        return {"verdicts": [asdict(judge(pair, runtimes, options)) for pair in pairs]}
    except UsageError as error:
        return dict(zip(("error", "hint"), error.args, strict=True))


def main() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read as ONNX Runtime is imported
    folder = Path(sys.argv[0])
    try:
        reply = answer(json.loads((folder / "request.json").read_bytes()))
    except KeyboardInterrupt:
        shutil.rmtree(folder)  # the command, interrupted too, no longer can
    else:
        (folder / "reply.json").write_text(json.dumps(reply, ensure_ascii=False), "utf-8", "replace")
