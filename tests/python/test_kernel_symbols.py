"""Code compiled for one ISA must never run on a CPU that lacks it.

The linker keeps any one copy of an inline function, so a copy of std::clamp compiled with AVX2 can
end up serving the whole program. A static initialiser runs before any dispatch.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest

from commands import json_output

# A pointer to the exception runtime, which holds no code.
HARMLESS = {"DW.ref.__gxx_personality_v0"}
# With these, 32-bit x86 reads its program counter. Each is one move, whatever the ISA.
HARMLESS |= {f"__x86.get_pc_thunk.{name}" for name in ["ax", "bp", "bx", "cx", "di", "dx", "si"]}
# The IQ formats' codebooks are constant data, the same whatever the ISA.
CODEBOOKS = ["iq1", "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s"]
HARMLESS |= {f"_ZN6idaten5quant{len(name + '_codebook')}{name}_codebookE" for name in CODEBOOKS}


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def hazards(path, isa):
    # Mangled, a name starts with its namespace. Demangled, a template starts with its return type.
    inside = re.compile(rf"_Z(Z|T[VIS]|GR)*N[KRO]*6idaten7kernels{len(isa)}{isa}")
    table = output_of("nm", "--defined-only", "--extern-only", "--portability", path)
    names = {line.split()[0] for line in table.splitlines()} - HARMLESS
    found = [output_of("c++filt", name).strip() for name in sorted(names) if not inside.match(name)]
    if re.search(r"\.init_array|\.ctors", output_of("readelf", "--sections", "--wide", path)):
        found.append("a static initialiser")
    return found


def test_kernel_objects_keep_to_their_namespace(idaten, build_dir, is_sanitized):
    if is_sanitized:
        pytest.skip("sanitizers add initialisers of their own")
    isas = json_output(idaten, "cpu")["compiled_isas"]
    assert isas
    for name in isas:
        check_objects(build_dir, name.replace(".", "_"))


@pytest.mark.cross
def test_cross_compiled_objects_keep_to_their_namespace():
    if os.environ["IDATEN_CROSS_TARGET"] == "wasm":
        pytest.skip("a module holds one tier")
    build_dir = Path(os.environ["IDATEN_CROSS_BUILD_DIR"])
    tiers = (build_dir / "src/kernels/compiled_isas.cpp").read_text()
    isas = re.findall(r"namespace (\w+) \{\n", tiers)
    assert len(isas) > 1
    for isa in isas:
        check_objects(build_dir, isa)


def check_objects(build_dir, isa):
    folder = build_dir / f"src/kernels/CMakeFiles/idaten_kernels_{isa}.dir"
    objects = list(folder.rglob("*.o"))
    assert objects, f"{folder} has no objects"
    assert [(path.name, hazard) for path in objects for hazard in hazards(path, isa)] == []


def in_kernels(code, isa="avx2"):
    return f"namespace idaten::kernels::{isa} {{ {code} }}"


TWICE = "template <class T> T twice(T x) { return x + x; }"
USE = "int use(int x) { return twice(x); }"
USE_ON_OWN_TYPE = "struct V { V operator+(V) { return {}; } }; V use(V x) { return twice(x); }"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (in_kernels(TWICE + USE), []),
        (TWICE + in_kernels(USE), ["int twice<int>(int)"]),
        (
            TWICE + in_kernels(USE_ON_OWN_TYPE),
            ["idaten::kernels::avx2::V twice<idaten::kernels::avx2::V>(idaten::kernels::avx2::V)"],
        ),
        (in_kernels("int table = 1;", isa="scalar"), ["idaten::kernels::scalar::table"]),
        (in_kernels("int probe(); int table = probe();"), ["a static initialiser"]),
    ],
    ids=["clean", "shared template", "shared template of own type", "other ISA", "initialiser"],
)
def test_the_check_finds_each_hazard(tmp_path, code, expected):
    (tmp_path / "kernel.cpp").write_text(code)
    output_of("c++", "-c", tmp_path / "kernel.cpp", "-o", tmp_path / "kernel.o")
    assert hazards(tmp_path / "kernel.o", "avx2") == expected
