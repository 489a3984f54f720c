"""The installed library, used from outside the checkout, and the examples."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from examples import check_chat, check_cnn, check_programs, output_of

ROOT = Path(__file__).resolve().parents[2]
STRICT = "-Wall -Wextra -Wshadow -pedantic -Werror"


@pytest.fixture(scope="module")
def prefix(build_dir, is_sanitized, tmp_path_factory):
    if is_sanitized:
        pytest.skip("a program that links a sanitized library needs the sanitizer's flags")
    folder = tmp_path_factory.mktemp("installed")
    output_of("cmake", "--install", build_dir, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def examples(tmp_path):
    return shutil.copytree(ROOT / "examples", tmp_path / "examples")


def library_folder(prefix):
    return next(prefix.rglob("libidaten.a")).parent


def pkg_config(prefix, *options):
    environment = os.environ | {"PKG_CONFIG_PATH": str(library_folder(prefix) / "pkgconfig")}
    return shlex.split(output_of("pkg-config", *options, "idaten", env=environment))


def test_cmake_finds_it_and_every_example_runs(prefix, examples, tmp_path):
    flags = [f"-DCMAKE_{language}_FLAGS={STRICT}" for language in ("C", "CXX")]
    output_of("cmake", "-S", examples, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}", *flags)
    output_of("cmake", "--build", tmp_path)
    check_programs(tmp_path, tmp_path)
    assert "isa" in output_of(prefix / "bin/idaten", "cpu", "--json")


def test_a_project_in_c_alone_links_the_static_library(prefix, examples, tmp_path):
    (examples / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\n"
        "project(user C)\n"
        "find_package(idaten REQUIRED)\n"
        "add_executable(chat chat.c)\n"
        "target_link_libraries(chat idaten::static)\n"
    )
    output_of("cmake", "-S", examples, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", tmp_path)
    assert "libidaten" not in output_of("readelf", "--dynamic", tmp_path / "chat")
    check_chat(tmp_path / "chat", folder=tmp_path)


def test_pkg_config_serves_a_c_compiler(prefix, examples, tmp_path):
    command = ["cc", "-std=c99", *STRICT.split(), examples / "cnn.c", "-o", tmp_path / "cnn"]
    command += pkg_config(prefix, "--cflags")
    output_of(*command, *pkg_config(prefix, "--libs"))
    check_cnn(tmp_path / "cnn", env={"LD_LIBRARY_PATH": library_folder(prefix)})
    static = pkg_config(prefix, "--libs", "--static")
    output_of(*command, *[flag.replace("-lidaten", "-l:libidaten.a") for flag in static])
    check_cnn(tmp_path / "cnn", env={})


def test_the_exports_are_the_headers_functions(prefix):
    listing = output_of(
        "nm", "--dynamic", "--defined-only", library_folder(prefix) / "libidaten.so"
    )
    header = (prefix / "include/idaten/idaten.h").read_text()
    declared = re.findall(r"^IDT_API [^(]*\b(idt_\w+)\(", header, re.MULTILINE)
    assert sorted(line.split()[-1] for line in listing.splitlines()) == sorted(declared)
    page = (ROOT / "docs/c.md").read_text()
    assert [name for name in declared if name not in page and not name.endswith("_release")] == []


def test_the_python_chat_example_runs(build_dir, tmp_path):
    environment = os.environ | {"PYTHONPATH": str(build_dir / "python")}
    check_chat(sys.executable, ROOT / "examples/chat.py", folder=tmp_path, env=environment)


def test_the_program_does_not_look_for_libraries_in_the_current_folder(idaten_path):
    paths = re.findall(r"R(?:UN)?PATH.*\[(.*)\]", output_of("readelf", "--dynamic", idaten_path))
    assert all(folder.startswith("/") for path in paths for folder in path.split(":"))
