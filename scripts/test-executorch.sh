#!/usr/bin/env bash
# Usage: scripts/test-executorch.sh [PYTEST_OPTION...]
# Builds the plug-in for ExecuTorch as pip does, and tests it under the stock framework.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_packages build
use_ccache
constraints=executorch use_python executorch

say "The plug-in for ExecuTorch"
build=$root/build/executorch
# With the release build's flags and relative paths, ccache has most of the objects.
CXX=c++ CMAKE_ARGS=-DIDATEN_WARNINGS_AS_ERRORS=ON \
  "$python" -m pip install --quiet --no-build-isolation --no-deps --upgrade \
  --target "$build/python" --config-settings build-dir="$build" "$root/integrations/executorch"
cd "$root"
IDATEN_BUILD_DIR=$build "$python" -m pytest -q integrations/executorch/tests "$@"
