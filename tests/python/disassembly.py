"""The loops in an object file of any target, and what each target's hot ones must hold."""

import re
import subprocess

FLOAT = ["matmul/float", "convolution/product", "convolution/depthwise"]
BLOCKS = ["matmul/integer"]
LAYERS = ["integer_layers/product", "integer_layers/depthwise"]


def rows(tier, *groups):
    return [(tier, source, instruction) for sources, instruction in groups for source in sources]


def risc_v(tier):
    return rows(tier, (FLOAT, "vfmacc"), (BLOCKS, "vwmacc"), (LAYERS, "vmacc"))


NEON = rows("neon", (FLOAT, "vmla.f32\tq"), (BLOCKS, "vmlal.s8"), (LAYERS, "vmull.s16"))
HOT_LOOPS = {
    "arm64": [
        *rows("neon", (FLOAT, "fmla\tv"), (BLOCKS, "smlal2")),
        *rows("dotprod", (BLOCKS + LAYERS, "sdot")),
        *rows("i8mm", (BLOCKS, "smmla")),
    ],
    "armv7": NEON,
    "armv6": [*rows("scalar", (FLOAT, "vmla.f32\ts")), *NEON],
    "i386": rows("sse2", (FLOAT, "mulps"), (BLOCKS + LAYERS, "pmaddwd")),
    "riscv64": [*risc_v("rvv"), *risc_v("rvv256")],
    "wasm": [
        *rows("simd128", (FLOAT, "f32x4.mul"), (BLOCKS + LAYERS, "i32x4.dot_i16x8_s")),
        *rows("relaxed", (FLOAT, "f32x4.relaxed_madd"), (BLOCKS, "i16x8.dot_i8x16_i7x16")),
    ],
    "hexagon": rows("hvx", (LAYERS, "vrmpy")),
}


def nested_loops(lines, opens, closes):
    """Of WebAssembly's blocks, or Hexagon's hardware loops."""
    starts = []
    for index, line in enumerate(lines):
        if re.search(opens, line):
            starts.append(index)
        elif starts and re.search(closes, line):
            start = starts.pop()
            if "loop" in lines[start]:
                yield lines[start : index + 1]


def backward_branches(lines):
    places = {}
    for index, line in enumerate(lines):
        if match := re.match(r" *([0-9a-f]+):", line):
            places[int(match[1], 16)] = index
            target = re.search(r"\s0x([0-9a-f]+) <", line) or re.search(r"jump\S* 0x(\w+)", line)
            if target and not re.search(r"\s(blx?|call\w*|jal)\s", line):
                start = places.get(int(target[1], 16), index)
                if start < index:
                    yield lines[start:index]


def webassembly_of(path):
    """LLVM's disassembler does not know relaxed SIMD."""
    return subprocess.check_output(["wasm-objdump", "--disassemble", path], text=True)


def linked(path, folder):
    """RISC-V leaves every branch's target to the linker."""
    program = folder / "linked"
    options = ["--unresolved-symbols=ignore-all", "--entry=0", "-o", program]
    subprocess.run(["ld.lld-19", *options, path], check=True)
    return program


def loops_of(path):
    if path.read_bytes().startswith(b"\0asm"):
        lines = webassembly_of(path).splitlines()
        loops = nested_loops(lines, r"\| +(block|loop|if|try)\b", r"\| +(end|delegate)\b")
        yield from map("\n".join, loops)
        return
    command = ["llvm-objdump-19", "--disassemble", "--no-show-raw-insn", path]
    if "hvx" in str(path):
        command.append("--mattr=+hvxv66,+hvx-length128b")
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for function in text.split("\n\n"):
        lines = function.splitlines()
        loops = [*backward_branches(lines), *nested_loops(lines, r"loop[01]\(", "endloop")]
        yield from map("\n".join, loops)
