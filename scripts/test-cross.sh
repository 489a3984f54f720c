#!/usr/bin/env bash
# Usage: scripts/test-cross.sh TARGET [quick | all | TEST...]
# Builds the core and its tests for another system, and runs them under its emulator. Then it runs
# whole models there, and looks for vector instructions in the hot loops. A TEST is a test program's
# name without "_test". The default is the quick set.
set -euo pipefail
source "$(dirname "$0")/common.sh"

quick=(kernels mixed_cores decoder graphs integer_layers)
# These run no kernel, so one CPU will do.
portable=(base platform quant ir reference passes)
all=("${quick[@]}" quant ir reference passes runtime convolution elementwise experts delta_net api)

# A target has a row here, a file in cmake/toolchains and a group in apt-packages.txt. Each of its
# machines is CPU:CHOSEN:FIRST: a CPU for qemu, the tier that must be chosen on it if that is known,
# and the first tier to test there, which is the first that the machines before it lack.
target=${1:-}
vectors=rv64,v=true,vext_spec=v1.0,vlen
case $target in
  arm64) machines=(cortex-a53:neon_in_order neoverse-n1:dotprod:dotprod max:bf16:fp16) ;;
  armv7) machines=(cortex-a8:neon) ;;
  armv6) machines=(arm1176:scalar) ;;
  riscv64) machines=(rv64:scalar "$vectors=128:rvv:rvv" "$vectors="{256,1024}:rvv256:rvv256) ;;
  i386) machines=(native:sse4.1) ;;
  wasm) machines=(node:relaxed) ;;
  hexagon) machines=() ;;
  *) die "the target is \"$target\"; the choices are in cmake/toolchains, but for windows" ;;
esac

# WebAssembly cannot fork, and qemu itself aborts when a forked child starts a thread.
[[ $target == i386 ]] || export GTEST_FILTER='-*AForkedChildHasWorkersOfItsOwn'
case ${2:-quick} in
  quick)
    tests=("${quick[@]}")
    # These are about scheduling and passes, which no ISA changes, and take minutes to emulate.
    export GTEST_FILTER='-Shards*:*.LogitsDoNotDepend*:OptimisedNetworks.*'
    ;;
  all)
    tests=("${all[@]}")
    # WebAssembly has no pipes, processes or CPUs to bind to.
    [[ $target == wasm ]] || tests+=(base platform)
    ;;
  *) tests=("${@:2}") ;;
esac

install_packages build test cross "$target"
use_ccache
use_python test package
build=$root/build/cross-$target
toolchain=$root/cmake/toolchains/$target.cmake

check_build() {
  IDATEN_CROSS_BUILD_DIR=$build IDATEN_CROSS_TARGET=$target IDATEN_EMULATOR=${emulator:-} \
    IDATEN_MACHINES=${machines[*]} run_pytest release "$@"
}

# qemu 7 aborts on a vector's conversion towards zero. A later one is static, and needs no install.
if [[ $target == riscv64 && $(qemu-riscv64 --version) == *" version 7."* ]]; then
  qemu=$cache_dir/qemu-backport
  if [[ ! -e $qemu ]]; then
    scratch=$(mktemp -d "$qemu.XXXXXX")
    trap 'rm -rf "$scratch"' EXIT
    apt_sources "$scratch" deb -backports
    (cd "$scratch" && "${apt[@]}" download --target-release 'a=*-backports' qemu-user)
    dpkg-deb --fsys-tarfile "$scratch"/*.deb | tar -x -C "$scratch" ./usr/bin/qemu-riscv64
    mv "$scratch/usr/bin" "$qemu"
  fi
  PATH=$qemu:$PATH
fi

say "Building what the results are compared with"
configure_with_package release release
cmake --build "$root/build/release" --target idaten idaten_python

if [[ $target == hexagon ]]; then
  say "The Hexagon library, and the same for this machine"
  cmake -S "$root/src/kernels/hexagon" -B "$build" -G Ninja --toolchain "$toolchain" >/dev/null
  cmake -S "$root/src/kernels/hexagon" -B "$build-host" -G Ninja >/dev/null
  cmake --build "$build" --target hvx_test
  cmake --build "$build-host" --target hvx_test
  "$build-host/hvx_test" | tee "$build-host/digests"
  qemu-hexagon "$build/hvx_test" | diff - "$build-host/digests"
  check_build -m cross -k hot_loops
  exit
fi

say "Building for $target: ${tests[*]}"
if [[ $target == wasm ]]; then
  use_emscripten
  build=$root/build/wasm
  "$root/scripts/build-wasm.sh" "${tests[@]/%/_test}" run_model idaten_js
else
  configure cross "cross-$target" --toolchain "$toolchain" -DIDATEN_WARNINGS_AS_ERRORS=ON
  cmake --build "$build" --target "${tests[@]/%/_test}" run_model
fi
emulator=$(sed -n 's/^CMAKE_CROSSCOMPILING_EMULATOR:[A-Z]*=//p' "$build/CMakeCache.txt")

# run_test MACHINE TEST. CTest would start the emulator, and translate the code, for every case.
run_test() {
  local cpu chosen first program output
  IFS=: read -r cpu chosen first <<<"$1"
  program=$(find "$build/tests" -type f \( -name "$2_test" -o -name "$2_test.js" \))
  if output=$(QEMU_CPU=$cpu IDATEN_EXPECTED_ISA=$chosen IDATEN_FIRST_ISA=$first \
    ${emulator:+"$emulator"} "$program" --gtest_brief=1 2>&1); then
    say "$2 on $cpu, $SECONDS s: $(grep -F PASSED <<<"$output")"
  else
    printf '%s\n' "$output" >&2
    die "$2 failed on $cpu"
  fi
}

export build emulator
export -f run_test say die
for machine in "${machines[@]}"; do
  for test in "${tests[@]}"; do
    [[ $machine != "${machines[0]}" && " ${portable[*]} " == *" $test "* ]] || echo "$machine $test"
  done
done | xargs --max-procs "$(nproc)" --max-lines=1 bash -c 'run_test "$@"' run_test

say "Whole models, hot loops and the kernel objects' symbols"
check_build -m cross
if [[ $target == wasm ]]; then
  install_packages browser
  check_build -m wasm
fi
