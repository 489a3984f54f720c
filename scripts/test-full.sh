#!/usr/bin/env bash
# Runs every test: the quick set with and without sanitizers, every emulated target, the comparisons
# with transformers, llama.cpp and ONNX Runtime, both installations, and the inner loops' bounds. It
# needs Python 3.11, and downloads several gigabytes once.
set -euo pipefail
source "$(dirname "$0")/common.sh"

"$root/scripts/test.sh"
"$root/scripts/test.sh" sanitize

say "ThreadSanitizer"
configure thread-sanitize thread-sanitize
for test in platform/platform runtime/runtime runtime/decoder; do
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

say "A plain build and installation"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cmake -S "$root" -B "$scratch/build" >/dev/null
grep -q '^CMAKE_BUILD_TYPE:STRING=Release$' "$scratch/build/CMakeCache.txt" ||
  die "a plain build is not optimised"
cmake --build "$scratch/build"
cmake --install "$scratch/build" --prefix "$scratch/prefix"
rm -rf "$scratch/build" # The installed program must stand alone.
"$scratch/prefix/bin/idaten" cpu

say "pip install"
"$python" -m venv "$scratch/venv"
"$scratch/venv/bin/pip" install --quiet --constraint "$root/requirements/constraints.txt" "$root"
"$scratch/venv/bin/python" -I -c 'import idaten; print("idaten", idaten.__version__)'

say "Inner loops in llvm-mca"
install_packages mca
(cd "$root" && "$python" -m bench.mca)
