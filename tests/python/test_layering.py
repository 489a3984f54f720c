"""Each folder includes only the layers under it."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

# A layer may include those it names, and those that they name in turn.
LAYERS = {
    "base": [],
    "platform": ["base"],
    "quant": ["base"],
    "kernels": ["quant"],
    "ir": ["quant"],
    "reference": ["ir"],
    "passes": ["ir", "reference"],
    "lowering": ["ir", "kernels", "platform", "reference"],
    "runtime": ["passes", "lowering"],
    "json": ["base"],
    "containers": ["json", "quant"],
    "frontends": ["ir"],
    "text": ["json"],
    "models": ["ir", "containers"],
    "llm": ["runtime", "models", "text"],
    "api": ["llm", "frontends"],
}
# The core must embed and cross-compile, so it keeps to the C++ library, fmt and intrinsics.
PORTABLE = re.compile(r"\w+|fmt/.+|\w+intrin\.h|(arm|wasm|hexagon|hvx)_\w+\.h")
# What a port rewrites. Even here, the libraries of the upper layers have no place.
SYSTEM_FILES = re.compile(r"platform/.+|base/(mapped_)?file\w*\.cpp")
HEAVY_LIBRARIES = re.compile(r"(nlohmann|curl|openssl|CLI|boost|editline)/|pcre2|utf8proc|histedit")
INCLUDE = re.compile(r'^\s*#\s*include\s*["<](.+?)[">]', re.MULTILINE)


def reachable(layer):
    return {layer}.union(*map(reachable, LAYERS[layer]))


def may_include(source, name, tree):
    layer = source.relative_to(tree).parts[0]
    for folder in (source.parent, tree):
        if (header := (folder / name).resolve()).is_file():
            return any(header.is_relative_to(tree / lower) for lower in reachable(layer))
    if SYSTEM_FILES.fullmatch(source.relative_to(tree).as_posix()):
        return not HEAVY_LIBRARIES.match(name)
    return layer not in reachable("runtime") or bool(PORTABLE.fullmatch(name))


def violations(tree):
    sources = [path for path in tree.rglob("*") if path.suffix in (".h", ".cpp", ".inc")]
    assert sources
    return [
        f"{source.relative_to(tree)} includes {name}"
        for source in sources
        for name in INCLUDE.findall(source.read_text(encoding="utf-8"))
        if not may_include(source, name, tree)
    ]


def test_every_folder_is_a_known_layer():
    assert {path.name for path in (ROOT / "src").iterdir() if path.is_dir()} <= set(LAYERS)


def test_includes_point_down():
    assert violations(ROOT / "src") == []


def test_a_plug_in_includes_only_the_core_and_what_all_plug_ins_share():
    tree = ROOT / "integrations"
    hosts = {path.name for path in tree.iterdir() if path.is_dir()} - {"common"}
    forbidden = hosts | set(LAYERS) - reachable("runtime") - {"frontends"}
    pairs = [
        (source.relative_to(tree).parts[0], name)
        for pattern in ("*.h", "*.cpp")
        for source in tree.rglob(pattern)
        for name in INCLUDE.findall(source.read_text(encoding="utf-8"))
    ]
    assert ("litert", "common/partitioner.h") in pairs
    assert [(own, name) for own, name in pairs if name.split("/")[0] in forbidden - {own}] == []


def test_the_transport_and_the_apis_meet_only_at_the_exchange():
    server = ROOT / "apps/server"
    pairs = [
        (source.relative_to(server).as_posix(), name)
        for pattern in ("*.h", "*.cpp")
        for source in server.rglob(pattern)
        for name in INCLUDE.findall(source.read_text(encoding="utf-8"))
    ]

    def includes(folder, *others):
        return {
            name for source, name in pairs if source.startswith(folder) and name.startswith(others)
        }

    assert includes("", "api/", "frontends/") == set()
    assert includes("apis/", "http/") == {"http/exchange.h"}
    assert includes("http/", "apis/", "page/", "llm/", "nlohmann/") == set()
    assert {source for source, name in pairs if name.startswith("boost/")} == {
        "http/request_parser.cpp"
    }


@pytest.mark.parametrize(
    ("source", "include", "allowed"),
    [
        ("runtime/a.cpp", '"platform/b.h"', True),
        ("text/chat/a.cpp", '"text/tokenizer/b.h"', True),
        ("containers/a.cpp", "<nlohmann/json.hpp>", True),
        ("kernels/a.cpp", '"platform/b.h"', False),
        ("kernels/a.cpp", "<platform/b.h>", False),
        ("kernels/a.cpp", '"../platform/b.h"', False),
        ("models/a.cpp", '"text/tokenizer/b.h"', False),
        ("ir/a.cpp", "<nlohmann/json.hpp>", False),
        ("platform/a.cpp", "<nlohmann/json.hpp>", False),
        ("platform/a.cpp", "<sys/mman.h>", True),
        ("base/file_windows.cpp", "<windows.h>", True),
        ("kernels/a.cpp", "<immintrin.h>", True),
        ("runtime/a.cpp", "<string_view>", True),
        ("runtime/a.cpp", "<unistd.h>", False),
        ("lowering/a.cpp", "<sys/mman.h>", False),
        ("base/shape.cpp", "<windows.h>", False),
        ("base/file.h", "<windows.h>", False),
    ],
)
def test_the_check_tells_good_includes_from_bad(tmp_path, source, include, allowed):
    files = {"platform/b.h": "", "text/tokenizer/b.h": "", source: f"#include {include}\n"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert len(violations(tmp_path)) == (0 if allowed else 1)
