#!/usr/bin/env bash
# Usage: scripts/build-wheel.sh [FOLDER]
# Builds a wheel that holds the libraries it needs, into FOLDER (dist by default). It suits this
# Python version, on any Linux whose glibc and libstdc++ are at least as new as this one's.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_packages build python
use_python wheel
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

say "Building the wheel"
"$python" -m build --wheel --outdir "$scratch" "$root"
say "Adding its libraries"
# auditwheel looks for patchelf on the path.
PATH=$(dirname "$python"):$PATH "$python" -m auditwheel repair --wheel-dir "${1:-$root/dist}" \
  "$scratch"/*.whl
