"""The C++ tests, built again with the sanitizers."""

import pytest

from tests.command import BUILD, ROOT, call, llvm


@pytest.mark.parametrize(
    ("sanitizers", "programs"), [("address,undefined", ["unit_tests", "api_tests"]), ("thread", ["api_tests"])]
)
def test_under(sanitizers, programs):
    folder = BUILD / sanitizers.split(",")[0]
    options = [f"-DCMAKE_CXX_COMPILER={llvm('clang++')}", f"-DREWRITE_SANITIZE={sanitizers}", "-DREWRITE_TESTS=ON"]
    call("cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", "-DCMAKE_BUILD_TYPE=None", *options)
    call("cmake", "--build", folder, "--target", *programs)
    for program in programs:
        assert "Status: SUCCESS" in call(folder / program)
