#!/usr/bin/env bash
# Usage: scripts/lint.sh [--every-tier]
# Checks the format, lint and types of all C++, Python and shell code. It changes no source file.
# clang-tidy sees each kernel and each ISA tier once, or with the option all their combinations.
set -euo pipefail
source "$(dirname "$0")/common.sh"
cd "$root"

install_packages build test lint arm64 microbenchmarks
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
  -DIDATEN_BUILD_LITERT=ON -DIDATEN_BUILD_ONNXRUNTIME=$provider -DIDATEN_BUILD_EXECUTORCH=$backend
configure_with_package release lint
check clang-tidy "$python" scripts/tidy.py build/lint "$cache_dir/clang-tidy" "$@"

check "clang-tidy for C" clang-tidy-22 --quiet examples/*.c bench/*/*.c -- -Iinclude
check "clang-tidy for the example in C++" clang-tidy-22 --quiet examples/*.cpp -- -Iinclude -std=c++17

# Between them these include every header, and every branch, that only Arm64 compiles.
configure cross lint-arm64 --toolchain "$root/cmake/toolchains/arm64.cmake" \
  -DIDATEN_JOIN_SOURCES=OFF -DIDATEN_BUILD_TESTS=OFF -DIDATEN_BLOCK_FORMATS=ON
check "clang-tidy for Arm64" "$python" scripts/tidy.py build/lint-arm64 "$cache_dir/clang-tidy" \
  src/kernels/matmul/{bf16_dot,integer}.cpp src/platform/{core_types,cpu_features}.cpp "$@"

((${#failed[@]} == 0)) || die "these checks failed: ${failed[*]}"
