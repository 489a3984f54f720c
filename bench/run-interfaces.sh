#!/usr/bin/env bash
# Usage: bench/run-interfaces.sh [OPTION...]
# Builds Idaten and its plug-ins, and times every feature through every interface. --help lists the
# options.
set -euo pipefail
source "$(dirname "$0")/../scripts/common.sh"

options=("$@")
if [[ ! " $* " =~ \ (--help|-h)\  ]]; then
  build_executorch_plugin >&2
  options+=(--executorch-python "$python")
  build_plugins >&2
  cmake --build "$root/build/release" --target idaten idaten_shared >&2
fi
install_packages peers
use_python test package bench full graphs
PYTHONPATH=$root exec "$python" -m bench.interfaces "${options[@]}"
