#!/usr/bin/env bash
# Runs every test: the quick set with and without sanitizers, every emulated target, the comparisons
# with transformers, llama.cpp and ONNX Runtime, every package, and the inner loops' bounds. It
# needs Python 3.11, and downloads several gigabytes once.
set -euo pipefail
source "$(dirname "$0")/common.sh"

"$root/scripts/test.sh"
"$root/scripts/lint.sh" --every-tier
"$root/scripts/test.sh" sanitize

say "ThreadSanitizer"
configure thread-sanitize thread-sanitize
for test in platform/platform runtime/runtime runtime/decoder llm/llm api/api; do
  cmake --build "$root/build/thread-sanitize" --target "${test#*/}_test"
  # GCC 12's ThreadSanitizer cannot start under the address randomisation of recent kernels.
  setarch --addr-no-randomize "$root/build/thread-sanitize/tests/${test}_test" --gtest_brief=1
done

"$root/scripts/test-numa.sh"
"$root/scripts/test-windows.sh"
"$root/scripts/test-bochs.sh"
"$root/scripts/test-cross.sh" i386 all

say "Arm64: every test of the core, and the static program"
"$root/scripts/test-cross.sh" arm64 all
"$root/scripts/build-arm64.sh" -DIDATEN_WARNINGS_AS_ERRORS=ON
use_python test package
run_pytest release -m arm64

say "Comparisons with transformers, llama.cpp and ONNX Runtime"
install_packages peers
use_python test package bench full graphs
run_pytest release -m full

"$root/scripts/test-plugins.sh"
"$root/scripts/test-executorch.sh"

say "Ten minutes of load on the server"
run_pytest release -m soak -s

say "A plain build is optimised"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cmake -S "$root" -B "$scratch" >/dev/null
grep -q '^CMAKE_BUILD_TYPE:STRING=Release$' "$scratch/CMakeCache.txt" ||
  die "a plain build is not optimised"

say "The wheel, the sdist, pip with git, add_subdirectory and the core-only build"
install_packages ci
use_python test package wheel
run_pytest release -m packages

say "Inner loops in llvm-mca"
install_packages mca
(cd "$root" && "$python" -m bench.mca)
