#!/usr/bin/env bash
# Usage: bench/run-wasm.sh [OPTION...] [MODEL...]
# Builds the JavaScript package, and times it in Node beside ONNX Runtime Web.
set -euo pipefail
source "$(dirname "$0")/../scripts/common.sh"

use_python test package
use_emscripten
"$root/scripts/build-wasm.sh"
peer=$cache_dir/onnxruntime-web
[[ -d $peer/node_modules ]] ||
  npm install --silent --ignore-scripts --prefix "$peer" onnxruntime-web@1.22.0 >&2
PYTHONPATH=$root exec "$python" -m bench.wasm --peer "$peer/node_modules/onnxruntime-web" "$@"
