"""The C++ package as a converter gets it."""

import re
import shutil

import pytest

from tests.command import BUILD, ROOT, call

EXAMPLE = ROOT / "examples/converter"


def build(source, folder, *options, target="all"):
    call("cmake", "-S", source, "-B", folder, "-G", "Ninja", "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache", *options)
    call("cmake", "--build", folder, "--target", target)


def project(folder, lines):
    (folder / "CMakeLists.txt").write_text(f"cmake_minimum_required(VERSION 3.22)\nproject(user CXX)\n{lines}")
    return folder


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after it is installed, so that it can hold no path of its own."""
    folder = tmp_path_factory.mktemp("package")
    call("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "prefix")


def test_the_example_converter(prefix, tmp_path):
    build(shutil.copytree(EXAMPLE, tmp_path / "converter"), tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    assert "100% tests passed" in call("ctest", "--test-dir", tmp_path / "build")
    assert call(prefix / "bin/rewrite", "--version").startswith("rewrite ")


def test_nothing_of_ours_or_of_our_libraries_shows(prefix):
    for header in prefix.glob("include/rewrite/*.h"):
        assert all(
            re.fullmatch(r'<\w+>|"rewrite/\w+\.h"', name) for name in re.findall(r"#include (\S+)", header.read_text())
        )
    library = next(prefix.glob("lib*/librewrite.*"))
    symbols = call("nm", "--defined-only", "--extern-only", "--demangle", "--format=just-symbols", library)
    assert [name for name in symbols.splitlines() if not re.match(r"(\w+ (name )?for )?rewrite::|$|\S+:$", name)] == []


def test_the_examples_in_the_docs(prefix, tmp_path):
    programs = re.findall(r"^```cpp\n(.*?)^```$", (ROOT / "docs/cpp.md").read_text(), re.MULTILINE | re.DOTALL)
    lines = "find_package(rewrite 0.2 REQUIRED)\nlink_libraries(rewrite::rewrite)\n"
    for index, program in enumerate(programs):
        (tmp_path / f"p{index}.cpp").write_text(program)
        lines += f"add_executable(p{index} p{index}.cpp)\n"
    build(project(tmp_path, lines), tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    shutil.copy(ROOT / "examples/model.onnx", tmp_path)
    for index in range(len(programs)):
        assert call(tmp_path / f"build/p{index}", cwd=tmp_path) == ""
    assert (tmp_path / "smaller.onnx").exists()


def test_add_subdirectory_with_a_shared_library(tmp_path):
    lines = f"add_subdirectory({ROOT} rewrite EXCLUDE_FROM_ALL)\nadd_subdirectory({EXAMPLE} converter)\n"
    build(project(tmp_path, lines), tmp_path / "build", "-DBUILD_SHARED_LIBS=ON", "-DCMAKE_BUILD_TYPE=Release")
    assert "pack 1" in call(tmp_path / "build/converter/converter", EXAMPLE / "lower.rw")


def test_a_missing_library_is_named(tmp_path):
    with pytest.raises(AssertionError, match=r"apt-get install libeigen3-dev\s+conda install -c conda-forge eigen"):
        build(ROOT, tmp_path, "-DCMAKE_DISABLE_FIND_PACKAGE_Eigen3=ON")
