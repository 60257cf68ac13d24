import os

import pytest

from tests.command import CORPUS, ROOT

os.environ["PATH"] += f"{os.pathsep}{ROOT / '.kaldi/bin'}"


def pytest_addoption(parser):
    parser.addoption("--update", action="store_true", help="rewrite the expected output in tests/messages and docs")


@pytest.fixture
def corpus():
    if not CORPUS.is_dir():
        pytest.skip("the corpus of real models is absent")
    return lambda name, folder="tflite": CORPUS / folder / f"{name}.{folder}"


@pytest.hookimpl(trylast=True)
def pytest_unconfigure(config):
    if hasattr(config, "workerinput"):
        return
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, failed, errors, skipped = (len(stats.get(kind, [])) for kind in ("passed", "failed", "error", "skipped"))
    print(f"{passed} passed, {failed + errors} failed, {skipped} skipped")
