#!/usr/bin/env bash
# Usage: bench/run-wasm.sh [OPTION...] [MODEL...]
# Builds the JavaScript package, and times it in Node.
set -euo pipefail
source "$(dirname "$0")/../scripts/common.sh"

use_python test package
use_emscripten
"$root/scripts/build-wasm.sh"
PYTHONPATH=$root exec "$python" -m bench.wasm "$@"
