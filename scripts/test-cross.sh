#!/usr/bin/env bash
# Usage: scripts/test-cross.sh TARGET [quick | all | TEST...]
# Builds the core and its tests for another system, and runs them under its emulator. A TEST is a
# test program's name without "_test". The default is the quick set.
set -euo pipefail
source "$(dirname "$0")/common.sh"

quick=(kernels mixed_cores decoder graphs)
# These run no kernel, so one CPU will do.
portable=(base quant ir reference passes)
all=("${quick[@]}" "${portable[@]}" platform runtime convolution elementwise integer_layers experts
  delta_net api)

# A target has a row here, a file in cmake/toolchains and a group in apt-packages.txt. Each of its
# machines is CPU:CHOSEN:FIRST: a CPU for qemu, the tier that must be chosen on it if that is known,
# and the first tier to test there, which is the first that the machines before it lack.
target=${1:-}
case $target in
  arm64) machines=(cortex-a53:neon_in_order neoverse-n1:dotprod:dotprod max:bf16:fp16) ;;
  i386) machines=(native) ;;
  *) die "the target is \"$target\"; the choices are the files in cmake/toolchains" ;;
esac

case ${2:-quick} in
  quick)
    tests=("${quick[@]}")
    # These are about scheduling and passes, which no ISA changes, and take minutes to emulate.
    export GTEST_FILTER='-Shards*:*.LogitsDoNotDepend*:OptimisedNetworks.*'
    ;;
  all)
    tests=("${all[@]}")
    # qemu itself aborts when a forked child starts a thread.
    [[ ${machines[0]} == native ]] || export GTEST_FILTER='-*AForkedChildHasWorkersOfItsOwn'
    ;;
  *) tests=("${@:2}") ;;
esac

install_packages build cross "$target"
say "Building for $target: ${tests[*]}"
build=$root/build/cross-$target
use_ccache
configure cross "cross-$target" --toolchain "$root/cmake/toolchains/$target.cmake" \
  -DIDATEN_WARNINGS_AS_ERRORS=ON
cmake --build "$build" --target "${tests[@]/%/_test}"

say "The kernel objects' symbols"
use_python test package
(cd "$root" && IDATEN_CROSS_BUILD_DIR=$build "$python" -m pytest -q \
  tests/python/test_kernel_symbols.py::test_cross_compiled_objects_keep_to_their_namespace)

# run_test MACHINE TEST. CTest would start the emulator, and translate the code, for every case.
run_test() {
  local cpu chosen first emulator program output
  IFS=: read -r cpu chosen first <<<"$1"
  IFS=';' read -ra emulator < <(sed -n 's/^CMAKE_CROSSCOMPILING_EMULATOR:[A-Z]*=//p' \
    "$build/CMakeCache.txt") || true
  program=$(find "$build/tests" -type f \( -name "$2_test" -o -name "$2_test.exe" \))
  if output=$(QEMU_CPU=$cpu IDATEN_EXPECTED_ISA=$chosen IDATEN_FIRST_ISA=$first "${emulator[@]}" \
    "$program" --gtest_brief=1 2>&1); then
    say "$2 on $cpu, $SECONDS s: $(grep -F PASSED <<<"$output")"
  else
    printf '%s\n' "$output" >&2
    die "$2 failed on $cpu"
  fi
}

export build
export -f run_test say die
for machine in "${machines[@]}"; do
  for test in "${tests[@]}"; do
    [[ $machine != "${machines[0]}" && " ${portable[*]} " == *" $test "* ]] || echo "$machine $test"
  done
done | xargs --max-procs "$(nproc)" --max-lines=1 bash -c 'run_test "$@"' run_test
