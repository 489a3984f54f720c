"""Each way to get Idaten from its sources, outside the checkout. They build what is committed."""

import os
import sys
import tarfile
from pathlib import Path

import pytest

from examples import check_chat, check_classify, check_cnn, check_programs, output_of

pytestmark = pytest.mark.packages
ROOT = Path(__file__).resolve().parents[2]
CONSTRAINTS = ["--constraint", ROOT / "requirements/constraints.txt"]
# These are part of the C and C++ toolchains.
RUNTIME = ("ld-linux", "libc.", "libm.", "libstdc++.", "libgcc_s.", "linux-vdso.")

BLOCK_FORMAT_PROGRAM = """
#include <cstdio>
#include <idaten/idaten.hpp>
int main() try {
  idt::Graph graph;
  idt::Value w = {graph.get()};
  const idt_shape shape = {2, {1, 32}};
  const char block[34] = {};
  idt::check(idt_graph_add_weights(graph.get(), "Q8_0", &shape, block, sizeof block, &w.id));
  graph.output("y", idt::linear(graph.input("x", {1, 32}), w));
  const idt::Program program(graph);
} catch (const idt::Error& error) {
  std::puts(error.what());
}
"""


@pytest.fixture(autouse=True)
def cached_objects(monkeypatch, tmp_path_factory):
    """The same flags and relative paths as the release build's, so ccache has its objects."""
    base = tmp_path_factory.getbasetemp()
    options = "-DIDATEN_WARNINGS_AS_ERRORS=ON -DCMAKE_CXX_COMPILER_LAUNCHER=ccache"
    settings = {
        "TMPDIR": base,
        "CCACHE_BASEDIR": base,
        "CCACHE_NOHASHDIR": 1,
        "CMAKE_ARGS": options,
    }
    for name, value in (settings | {"SKBUILD_BUILD_DIR": "build/wheel", "CXX": "c++"}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(base)


@pytest.fixture
def clone(tmp_path):
    output_of("git", "clone", "--quiet", ROOT, tmp_path / "idaten")
    return tmp_path / "idaten"


def build(source, folder, *options):
    common = ["-GNinja", "-DCMAKE_BUILD_TYPE=Release", *os.environ["CMAKE_ARGS"].split()]
    output_of("cmake", "-S", source, "-B", folder, *common, *options)
    output_of("cmake", "--build", folder)


def foreign_libraries(binary, home):
    lines = output_of("ldd", binary).splitlines()
    return [
        line
        for line in lines
        if not Path(line.split()[0]).name.startswith(RUNTIME) and str(home) not in line
    ]


def install_and_use(requirement, folder):
    venv = folder / "venv"
    output_of(sys.executable, "-m", "venv", venv)
    output_of(venv / "bin/pip", "install", "--no-cache-dir", *CONSTRAINTS, requirement)
    check_chat(venv / "bin/python", "-I", ROOT / "examples/chat.py", folder=folder)
    assert output_of(venv / "bin/idaten", "run", folder / "model", "-p", "Hi") == "Sûre!\n"
    package = next(venv.rglob("site-packages/idaten"))
    assert (package / "py.typed").is_file() and (package / "_native.pyi").is_file()
    return package


def test_the_wheel_holds_every_library_that_it_needs(clone, tmp_path):
    output_of(clone / "scripts/build-wheel.sh", tmp_path / "dist")
    (wheel,) = (tmp_path / "dist").glob("*manylinux*.whl")
    site = install_and_use(wheel, tmp_path).parent
    for binary in (next(site.glob("idaten/_native*.so")), site / "idaten.scripts/idaten"):
        # Every manylinux system has these two as well.
        others = foreign_libraries(binary, site)
        assert [
            line for line in others if not line.split()[0].startswith(("libz.", "libresolv."))
        ] == []


def test_the_sdist_installs(clone, tmp_path):
    output_of(sys.executable, "-m", "build", "--sdist", "--outdir", tmp_path / "dist", clone)
    (sdist,) = (tmp_path / "dist").iterdir()
    with tarfile.open(sdist) as archive:
        assert any(name.endswith("/LICENSE") for name in archive.getnames())
    install_and_use(sdist, tmp_path)


def test_pip_installs_from_git(tmp_path):
    install_and_use(f"git+{ROOT.as_uri()}", tmp_path)


def test_a_project_adds_it_as_a_subdirectory(clone, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\n"
        "project(user C)\n"
        f"add_subdirectory(idaten {clone}/build/within)\n"
        "add_subdirectory(idaten/examples examples)\n"
    )
    build(tmp_path, clone / "build/outer")
    check_programs(clone / "build/outer/examples", tmp_path)
    assert not (clone / "build/within/idaten").exists()  # The program is not built.


def test_the_core_is_small_and_stands_alone(clone, tmp_path):
    prefix = tmp_path / "prefix"
    build(clone, clone / "build/core", "-DIDATEN_CORE_ONLY=ON", "-DCMAKE_INSTALL_LIBDIR=lib")
    output_of("cmake", "--install", clone / "build/core", "--prefix", prefix, "--strip")
    library = prefix / "lib/libidaten.so"
    assert foreign_libraries(library, prefix) == []
    assert library.stat().st_size < 5_000_000
    output_of("cmake", "-S", clone / "examples", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", tmp_path, "--target", "cnn", "classify")
    check_cnn(tmp_path / "cnn")
    check_classify(tmp_path / "classify", tmp_path)
    (tmp_path / "blocks.cpp").write_text(BLOCK_FORMAT_PROGRAM)
    flags = [f"-I{prefix}/include", library, f"-Wl,-rpath,{library.parent}"]
    output_of("c++", "-std=c++17", tmp_path / "blocks.cpp", "-o", tmp_path / "blocks", *flags)
    assert "no kernel for Q8_0" in output_of(tmp_path / "blocks")
