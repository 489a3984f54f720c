#!/usr/bin/env bash
# Usage: scripts/test-full.sh [PART...]
# Runs every test, or the named parts. On a new machine all of them take up to five hours of two
# cores, so a failed part does not stop the rest. It needs Python 3.11, and downloads several
# gigabytes once.
set -euo pipefail
source "$(dirname "$0")/common.sh"

parts=(quick lint sanitize threads numa hosts windows bochs i386 arm64 arm64_program armv7 armv6
  riscv64 hexagon wasm peers plugins executorch soak fuzz packages inner_loops)

part_quick() { install_packages mpi proxy && "$root/scripts/test.sh"; }
part_lint() { "$root/scripts/lint.sh" --every-tier; }
part_sanitize() { "$root/scripts/test.sh" sanitize; }
part_numa() { "$root/scripts/test-numa.sh"; }
part_hosts() { "$root/scripts/test-hosts.sh"; }
part_windows() { "$root/scripts/test-windows.sh"; }
part_bochs() { "$root/scripts/test-bochs.sh"; }
part_i386() { "$root/scripts/test-cross.sh" i386 all; }
part_arm64() { "$root/scripts/test-cross.sh" arm64 all; }
# Beside whole models, these try the code that is these targets' own. The rest are slow to emulate.
own_tests=(platform kernels integer_layers convolution elementwise)
part_armv7() { "$root/scripts/test-cross.sh" armv7 "${own_tests[@]}"; }
part_armv6() { "$root/scripts/test-cross.sh" armv6 "${own_tests[@]}"; }
part_riscv64() { "$root/scripts/test-cross.sh" riscv64 "${own_tests[@]}"; }
part_hexagon() { "$root/scripts/test-cross.sh" hexagon; }
part_wasm() { "$root/scripts/test-cross.sh" wasm all; }
# A minute for each target. scripts/fuzz.sh alone takes ten.
part_fuzz() { "$root/scripts/fuzz.sh" 60; }
part_plugins() { "$root/scripts/test-plugins.sh"; }
part_executorch() { "$root/scripts/test-executorch.sh"; }

build_release() {
  install_packages build test
  use_python test package
  configure_with_package release release
  cmake --build "$root/build/release"
}

part_threads() {
  install_packages build test
  configure thread-sanitize thread-sanitize
  for test in platform/platform runtime/runtime runtime/{decoder,experts,ranks} llm/llm api/api; do
    cmake --build "$root/build/thread-sanitize" --target "${test#*/}_test"
    # GCC 12's ThreadSanitizer cannot start under the address randomisation of recent kernels.
    setarch --addr-no-randomize "$root/build/thread-sanitize/tests/${test}_test" --gtest_brief=1
  done
}

part_arm64_program() {
  "$root/scripts/build-arm64.sh" -DIDATEN_WARNINGS_AS_ERRORS=ON
  build_release
  run_pytest release -m arm64
}

# Comparisons with transformers, llama.cpp and ONNX Runtime.
part_peers() {
  build_release
  install_packages peers
  use_python test package bench full graphs
  # On a busy machine, the peers' spinning threads would take most of the time.
  OMP_WAIT_POLICY=passive run_pytest release -m full
}

part_soak() {
  build_release
  run_pytest release -m soak -s
}

# A plain build, the wheel, the sdist, pip with git, add_subdirectory and the core-only build.
part_packages() {
  build_release
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  cmake -S "$root" -B "$scratch" >/dev/null
  grep -q '^CMAKE_BUILD_TYPE:STRING=Release$' "$scratch/CMakeCache.txt" ||
    die "a plain build is not optimised"
  use_python test package wheel
  run_pytest release -m packages
}

part_inner_loops() {
  install_packages build mca
  use_python test package
  cd "$root" && "$python" -m bench.mca
}

use_ccache
(($#)) || set -- "${parts[@]}"
for part in "$@"; do
  [[ " ${parts[*]} " == *" $part "* ]] || die "there is no part \"$part\"; there are ${parts[*]}"
done
if (($# == 1)); then
  "part_$1"
  exit
fi

failed=()
for part in "$@"; do
  say "Part $part"
  # A process of its own, since a function whose status is tested goes on after an error.
  "$root/scripts/test-full.sh" "$part" || failed+=("$part")
done
((${#failed[@]} == 0)) || die "these parts failed: ${failed[*]}"
