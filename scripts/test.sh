#!/usr/bin/env bash
# Usage: scripts/test.sh [PRESET]
# Builds a preset (release by default), and runs the C++ tests and the quick Python tests. Tests
# that need the model hub are skipped, and listed, when it cannot be reached.
set -euo pipefail
source "$(dirname "$0")/common.sh"

preset=${1:-release}
install_packages build test
use_python test package

say "Building the $preset preset"
configure_with_package "$preset" "$preset"
cmake --build "$root/build/$preset"

say "C++ tests"
ctest --test-dir "$root/build/$preset" --parallel "$(nproc)" --progress --output-on-failure \
  --no-tests=error

say "Python tests"
run_pytest "$preset"
