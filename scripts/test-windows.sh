#!/usr/bin/env bash
# Usage: scripts/test-windows.sh [CTEST_OPTION...]
# Builds the core and its tests for Windows with MinGW-w64, and runs them under Wine.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_packages build cross windows
build=$root/build/windows
say "Building for Windows"
configure windows windows -DIDATEN_WARNINGS_AS_ERRORS=ON
cmake --build "$build"

say "Testing under Wine"
# A Wine of its own, which does not offer to download .NET or a browser.
WINEPREFIX=$(mktemp -d)
export WINEPREFIX WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml=' LC_ALL=C.UTF-8
trap 'wineserver --kill || true; rm -rf "$WINEPREFIX"' EXIT
# Each test is a process, and would otherwise wait for Wine to start and stop.
wineserver --persistent
wine wineboot --init &>"$build/wineboot.log" || die "Wine does not start; see $build/wineboot.log"
cd "$root"
ctest --preset windows --parallel "$(nproc)" --timeout 300 "$@"
