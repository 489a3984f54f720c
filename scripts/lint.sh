#!/usr/bin/env bash
# Usage: scripts/lint.sh [--every-tier]
# Checks the format, lint and types of all C++, Python and shell code. It changes no source file.
# clang-tidy sees each kernel and each ISA tier once, or with the option all their combinations.
set -euo pipefail
source "$(dirname "$0")/common.sh"
cd "$root"

install_packages build test lint arm64 microbenchmarks mpi
use_python lint

failed=()
check() {
  say "$1"
  "${@:2}" || failed+=("$1")
}

mapfile -t sources < <(find src include apps bench examples integrations js python tests \
  -name '*.[ch]pp' -o -name '*.[ch]')
check clang-format clang-format-19 --dry-run --Werror "${sources[@]}"
check "ruff check" "$python" -m ruff check --quiet
check "ruff format" "$python" -m ruff format --check --quiet
check mypy "$python" -m mypy
check shellcheck shellcheck --external-sources --source-path=scripts scripts/*.sh bench/*.sh .ci/run

provider=ON
find_onnxruntime_headers || {
  provider=OFF
  say "Without ONNX Runtime's headers, clang-tidy leaves out integrations/onnxruntime"
}
backend=ON
find_executorch_headers || {
  backend=OFF
  say "Without ExecuTorch's wheel, clang-tidy leaves out integrations/executorch and its front end"
}
# File by file, which also shows that each includes what it needs.
configure release lint -DIDATEN_JOIN_SOURCES=OFF -DIDATEN_BUILD_MICROBENCHMARKS=ON \
  -DIDATEN_BUILD_FUZZERS=ON \
  -DIDATEN_BUILD_LITERT=ON -DIDATEN_BUILD_ONNXRUNTIME=$provider -DIDATEN_BUILD_EXECUTORCH=$backend
configure_with_package release lint
check clang-tidy "$python" scripts/tidy.py build/lint "$cache_dir/clang-tidy" "$@"

check "clang-tidy for C" clang-tidy-22 --quiet examples/*.c bench/{graphs,interfaces}/*.c -- -Iinclude
check "clang-tidy for the example in C++" clang-tidy-22 --quiet examples/*.cpp -- -Iinclude -std=c++17

# Between them these include every header, and every branch, that only Arm64 compiles.
configure cross lint-arm64 --toolchain "$root/cmake/toolchains/arm64.cmake" \
  -DIDATEN_JOIN_SOURCES=OFF -DIDATEN_BUILD_TESTS=OFF -DIDATEN_BLOCK_FORMATS=ON
check "clang-tidy for Arm64" "$python" scripts/tidy.py build/lint-arm64 "$cache_dir/clang-tidy" \
  src/kernels/matmul/{bf16_dot,integer}.cpp src/platform/{core_types,cpu_features}.cpp "$@"

# tidy_tier TIER SOURCE... -- FLAG... needs no library of the target: the kernels use next to none.
tidy_tier() {
  check "clang-tidy for $1" clang-tidy-22 --quiet src/kernels/integer_layers/product.cpp "${@:2}" \
    -std=c++20 -w -Isrc -ffreestanding -nostdlibinc -isystem src/kernels/hexagon/include \
    -DIDATEN_ISA="$1" -DIDATEN_ISA_HEADER="\"kernels/simd/$1.h\""
}
tidy_tier neon -- --target=armv7a-linux-gnueabihf -mfpu=neon
tidy_tier rvv256 -- --target=riscv64 -march=rv64gcv_zvl256b
tidy_tier simd128 -- --target=wasm32 -msimd128
tidy_tier relaxed -- --target=wasm32 -mrelaxed-simd
tidy_tier hvx src/kernels/hexagon/table.cpp tests/targets/h*.cpp -- --target=hexagon -mv66 -mhvx

if (use_emscripten); then
  use_emscripten
  read -ra web < <(em++ -msimd128 -pthread -fwasm-exceptions --cflags)
  check "clang-tidy for WebAssembly" clang-tidy-22 --quiet js/native/*.cpp src/platform/system_web.cpp \
    -- "${web[@]}" -std=c++20 -w -Iinclude -Isrc -Ijs -idirafter /usr/include
  check "clang-tidy for its C" clang-tidy-22 --quiet bench/wasm/peak.c -- "${web[@]}" -w
else
  say "Without Emscripten, clang-tidy leaves out js/native"
fi

((${#failed[@]} == 0)) || die "these checks failed: ${failed[*]}"
