#!/usr/bin/env bash
# Usage: scripts/test-plugins.sh [PYTEST_OPTION...]
# Builds the plug-ins, and tests them and their wheels under the stock frameworks.
set -euo pipefail
source "$(dirname "$0")/common.sh"

build_plugins
run_pytest release -m plugins "$@"
