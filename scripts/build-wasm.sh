#!/usr/bin/env bash
# Usage: scripts/build-wasm.sh [TARGET...]
# Builds the JavaScript package, build/wasm/js/idaten, or those targets of the wasm preset.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_packages build cross wasm
use_emscripten
use_ccache

# Nobody packages these for WebAssembly, so they are compiled from the distribution's sources.
libraries=$root/build/wasm-libraries
if [[ ! -e $libraries/complete ]]; then
  mapfile -t packages < <(awk '$1 == "wasm-libraries" { print $2 }' \
    "$root/scripts/apt-packages.txt")
  say "Compiling ${packages[*]} into $libraries"
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  apt_sources "$scratch" deb-src
  for package in "${packages[@]}"; do
    (cd "$scratch" && "${apt[@]}" source "$package" >/dev/null) ||
      die "apt has no source of $package"
    cmake -S "$scratch/$package"-*/ -B "$scratch/build/$package" -G Ninja --log-level=ERROR -Wno-dev \
      --no-warn-unused-cli --toolchain "$root/cmake/toolchains/wasm.cmake" \
      -DCMAKE_BUILD_TYPE=MinSizeRel -DCMAKE_INSTALL_PREFIX="$libraries" -DBUILD_SHARED_LIBS=OFF \
      -DPCRE2_BUILD_PCRE2GREP=OFF -DPCRE2_BUILD_TESTS=OFF >/dev/null
    cmake --build "$scratch/build/$package" --target install >/dev/null
  done
  touch "$libraries/complete"
fi

say "Building for WebAssembly"
configure wasm wasm -DIDATEN_WARNINGS_AS_ERRORS="${CI:-OFF}"
cmake --build "$root/build/wasm" --target "${@:-idaten_js}" >&2
