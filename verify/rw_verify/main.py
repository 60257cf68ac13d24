"""Answers each `request.json` with a `reply.json`, both in the folder that Python was told to run.

A byte in the pipe `asked` announces a request, and one in `answered` its reply. The command closes `asked` at its end.
"""

import json
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from .isolation import Worker
from .protocol import Kind, Options, Pair, UsageError, Verdict
from .runtimes import load, runtimes_for


def judge(pair: Pair, by_path: dict[str, Any], options: Options, worker: Worker, compare: Any) -> Verdict:
    runtimes = by_path[pair.before], by_path[pair.after]
    for missing in (runtime for runtime in runtimes if isinstance(runtime, UsageError)):
        # No one Python has all runtimes, so among the pairs of several formats some are passed over.
        if len(by_path) <= 2 or all(isinstance(runtime, UsageError) for runtime in by_path.values()):
            raise missing
        return Verdict(Kind.UNSUPPORTED, [missing.args[0]])
    return worker.verdict(partial(compare, pair, runtimes, options), options.timeout)


def answer(request: dict[str, Any], worker: Worker) -> dict[str, Any]:
    options = Options(**request["options"])
    pairs = [Pair(**pair) for pair in request["pairs"]]
    try:
        # Imported before any fork, so only once for all pairs.
        modules = len(sys.modules)
        runtimes = runtimes_for([path for pair in pairs for path in (pair.before, pair.after)], options.probes)
        compare = load("probe" if options.probes else "trial", "numpy").judge
        verdicts = []
        for pair in pairs:
            if request["afresh"] or len(sys.modules) > modules:
                worker.stop()
            verdicts.append(asdict(judge(pair, runtimes, options, worker, compare)))
        return {"verdicts": verdicts}
    except UsageError as error:
        return dict(zip(("error", "hint"), error.args, strict=True))


def main() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read as ONNX Runtime is imported
    folder = Path(sys.argv[0])
    tempfile.tempdir = str(folder)  # which goes in the end, even if a runtime crashes
    asked = os.open(folder / "asked", os.O_RDONLY | os.O_NONBLOCK)  # the command may be gone already
    os.set_blocking(asked, True)
    answered = os.open(folder / "answered", os.O_RDWR)
    worker = Worker()
    with suppress(KeyboardInterrupt):
        while os.read(asked, 1):
            reply = answer(json.loads((folder / "request.json").read_bytes()), worker)
            (folder / "reply.json").write_text(json.dumps(reply, ensure_ascii=False), "utf-8", "replace")
            os.write(answered, b".")
    worker.stop()
    shutil.rmtree(folder, ignore_errors=True)  # a command that was interrupted no longer can
    os._exit(0)  # runtimes are slow to unload
