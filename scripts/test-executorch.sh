#!/usr/bin/env bash
# Usage: scripts/test-executorch.sh [PYTEST_OPTION...]
# Builds the plug-in for ExecuTorch as pip does, and tests it under the stock framework.
set -euo pipefail
source "$(dirname "$0")/common.sh"

build_executorch_plugin
cd "$root"
IDATEN_BUILD_DIR=$root/build/executorch "$python" -m pytest -q integrations/executorch/tests "$@"
