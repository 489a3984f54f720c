"""The CPUs, the loops, and the vector instructions that each loop cannot do without.

The lists follow from the arithmetic and the instruction set, not from any compiler's output. They
have register operands only: loads, broadcasts, moves, zeroing and loop control are all overhead.
"""

from dataclasses import dataclass

Mix = dict[str, float]  # How many of each instruction.


@dataclass(frozen=True)
class Architecture:
    name: str
    triple: str
    comment: str
    branch: str  # This and the next are patterns for a whole instruction.
    vector_store: str
    toolchain: str | None = None


X86 = Architecture(
    "x86_64", "x86_64-linux-gnu", "#", r"j\w+ .*", r"v?mov\w+ %[xyz]mm\d+, ?[^%]*\(.*"
)
ARM = Architecture(
    "aarch64",
    "aarch64-linux-gnu",
    "//",
    r"(b|b\.?(eq|ne|cs|hs|cc|lo|mi|pl|hi|ls|ge|lt|gt|le)|[ct]bn?z) .*",
    r"(stu?r|stp|st1) (\{ ?v|q)\d.*",
    "cmake/toolchains/arm64.cmake",
)


@dataclass(frozen=True)
class InstructionSet:
    multiply_add: str
    dot: str
    dots_per_block: int  # For one vector of sums, over 32 steps of the depth.
    scaling: Mix  # Likewise: integers to floats, the product of two scales, and the sum.
    widen_scales: Mix  # For one block of a panel, from f16.
    unpack_nibbles: Mix  # Likewise: four vectors become eight.


AVX512_VNNI = InstructionSet(
    multiply_add="vfmadd231ps %zmm0, %zmm1, %zmm2",
    dot="vpdpbusd %zmm0, %zmm1, %zmm2",
    dots_per_block=8,
    scaling={
        "vcvtdq2ps %zmm0, %zmm2": 1,
        "vmulps %zmm0, %zmm1, %zmm2": 1,
        "vfmadd231ps %zmm0, %zmm1, %zmm2": 1,
    },
    widen_scales={"vcvtph2ps %ymm0, %zmm2": 1},
    unpack_nibbles={"vpandd %zmm0, %zmm1, %zmm2": 8, "vpsrld $4, %zmm0, %zmm2": 4},
)


def neon(dot: str, dots_per_block: int) -> InstructionSet:
    return InstructionSet(
        multiply_add="fmla v2.4s, v0.4s, v1.s[0]",
        dot=dot,
        dots_per_block=dots_per_block,
        scaling={
            "scvtf v2.4s, v0.4s": 1,
            "fmul v2.4s, v0.4s, v1.s[0]": 1,
            "fmla v2.4s, v0.4s, v1.4s": 1,
        },
        widen_scales={"fcvtl v2.4s, v0.4h": 1},
        unpack_nibbles={"and v2.16b, v0.16b, v1.16b": 4, "ushr v2.16b, v0.16b, #4": 4},
    )


@dataclass(frozen=True)
class Cpu:
    name: str  # As llvm-mca spells it.
    architecture: Architecture
    instructions: InstructionSet
    tiers: tuple[str, ...]  # A source is taken from the first of these that compiles it.
    corrections: tuple[tuple[str, str], ...] = ()  # Rewrites of a loop, as re.sub takes them.


X86_TIERS = ("avx512vnni", "avx512")
# llvm-mca 19 charges Zen 4 less for a dot product from memory than from a register, which would put
# loops above their bound. It gets the register form and a load instead.
DOT_FROM_MEMORY = (
    r"vpdpbusd (\S*\(.*\))(?:\{1to16\})?, ?(%\w+), ?(%\w+)",
    r"prefetcht0 \1\nvpdpbusd \2, \2, \3",
)
CPUS = [
    Cpu("sapphirerapids", X86, AVX512_VNNI, X86_TIERS),
    Cpu("znver4", X86, AVX512_VNNI, X86_TIERS, (DOT_FROM_MEMORY,)),
    Cpu("neoverse-v2", ARM, neon("smmla v2.4s, v0.16b, v1.16b", 4), ("i8mm", "dotprod", "neon")),
]


@dataclass(frozen=True)
class Kernel:
    name: str
    source: str  # Under src/kernels.
    function: str  # A pattern for demangled names, without namespaces or spaces.
    # It gives the rows, and the vectors unless they are a pair.
    weights: str  # "f32", "8-bit", "4-bit", or "decoded" for bytes with f32 scales.


def matmul(name: str, product: str, weights: str) -> Kernel:
    pattern = rf"multiply_tile<{product}.*>,(?P<rows>\d+)ul,(?P<vectors>\d+)ul>\("
    source = "matmul/float.cpp" if weights == "f32" else "matmul/integer.cpp"
    return Kernel(name, source, pattern, weights)


KERNELS = [
    Kernel(
        "f32 convolution",
        "convolution/product.cpp",
        r"multiply_tiles<(?P<rows>\d+)ul,(?P<vectors>4)ul,Floats,float>\(",  # For a full panel.
        "f32",
    ),
    matmul("f32 matmul", r"\w+<float,", "f32"),
    # A name has a format's number in quant::Format.
    matmul("Q4_0 matmul", r"\w+<\w+<\(Format\)4,", "4-bit"),
    Kernel(
        "Q4_0 matmul, decoded",
        "matmul/integer.cpp",
        r"multiply_chunk<DecodedProduct<Arithmetic<4,\w+,1ul,false>>,(?P<rows>\d+)ul>\(",
        "decoded",
    ),
    matmul("Q8_0 matmul", r"\w+<\w+<\(Format\)3,", "8-bit"),
]


def product_of(kernel: Kernel, instructions: InstructionSet) -> str:
    return instructions.multiply_add if kernel.weights == "f32" else instructions.dot


def essential_mix(kernel: Kernel, instructions: InstructionSet, rows: int, vectors: int) -> Mix:
    """For a tile: one step of the depth with f32 weights, and one block with the others."""
    sums = rows * vectors
    if kernel.weights == "f32":
        return {instructions.multiply_add: sums}
    parts = [({instructions.dot: float(instructions.dots_per_block)}, sums)]
    parts.append((instructions.scaling, sums))
    if kernel.weights != "decoded":
        parts.append((instructions.widen_scales, vectors))
    if kernel.weights == "4-bit":
        parts.append((instructions.unpack_nibbles, vectors))
    return {name: count * times for part, times in parts for name, count in part.items()}
