#!/usr/bin/env bash
# Usage: scripts/test-plugins.sh [PYTEST_OPTION...]
# Builds the plug-ins, and tests them and their wheels under the stock frameworks.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_packages build test
use_ccache
use_python test package bench full graphs
find_onnxruntime_headers || die "install micromamba, or set ONNXRUNTIME_ROOT; see docs/plug-ins.md"

say "The plug-ins for ONNX Runtime and LiteRT"
configure release release -DIDATEN_BUILD_ONNXRUNTIME=ON -DIDATEN_BUILD_LITERT=ON
configure_with_package release release
cmake --build "$root/build/release" --target idaten_python idaten_onnxruntime idaten_litert
run_pytest release -m plugins "$@"
