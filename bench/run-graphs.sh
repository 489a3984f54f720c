#!/usr/bin/env bash
# Usage: bench/run-graphs.sh [OPTION...]
# Builds Idaten's Python package, and times it and its peers in turn on graphs. --help lists
# the options. If IDATEN_PYTHON is set, that interpreter's own `import idaten` is timed instead.
set -euo pipefail
source "$(dirname "$0")/../scripts/common.sh"

use_python graphs

search_path=$root${PYTHONPATH:+:$PYTHONPATH}
if [[ -z ${IDATEN_PYTHON:-} && ! " $* " =~ \ (--help|-h)\  ]]; then
  install_packages build
  say "Building Idaten"
  # Checkouts share the interpreter, so the package stays out of it.
  package=$root/build/python-package
  "$python" -m pip install --quiet --no-deps --upgrade --target "$package" "$root" >&2
  search_path=$package:$search_path
fi
PYTHONPATH=$search_path exec "$python" -m bench.graphs "$@"
