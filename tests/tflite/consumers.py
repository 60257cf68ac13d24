"""Hands models to TFLite Micro or to Vela. It runs in `.venv-targets`: `consumers.py micro|vela FOLDER`.

For each NAME.tflite in the folder it writes NAME.log, and a result unless the consumer refuses the model. Micro reads
its inputs from NAME.in.npz and writes NAME.out.npz; Vela writes NAME_vela.tflite.
"""

import os
import sys
from pathlib import Path

import numpy as np

ARENA_BYTES = 64 << 20


def micro():
    from tflite_micro.python.tflite_micro import runtime

    def run(model):
        interpreter = runtime.Interpreter.from_file(str(model), arena_size=ARENA_BYTES)
        for i, value in enumerate(np.load(model.with_suffix(".in.npz")).values()):
            interpreter.set_input(value, i)
        interpreter.invoke()
        count = runtime.schema_fb.Model.GetRootAsModel(model.read_bytes(), 0).Subgraphs(0).OutputsLength()
        np.savez(model.with_suffix(".out.npz"), *[interpreter.get_output(i) for i in range(count)])

    return run


def vela():
    from ethosu.vela.vela import main

    return lambda model: main([str(model), "--accelerator-config=ethos-u55-256", f"--output-dir={model.parent}"])


def run_apart(run, model):
    """Both consumers abort on some models, so each model gets a process."""
    if child := os.fork():
        os.waitpid(child, 0)
        return
    with model.with_suffix(".log").open("w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
        try:
            run(model)
        except Exception as error:
            print(error)
        finally:
            sys.stdout.flush()
            os._exit(0)


if __name__ == "__main__":
    consumer = {"micro": micro, "vela": vela}[sys.argv[1]]()
    for path in sorted(Path(sys.argv[2]).glob("*.tflite")):
        run_apart(consumer, path)
