#!/usr/bin/env bash
# Usage: bench/run.sh [OPTION...]
# Builds Idaten and llama.cpp for this machine, and times them in turn. --help lists the options.
set -euo pipefail
source "$(dirname "$0")/../scripts/common.sh"

install_packages build peers
use_python bench

options=("$@")
if [[ ! " $* " =~ \ (--idaten[\ =]|--help\ |-h\ ) ]]; then
  build_program
  options+=(--idaten "$idaten")
fi
PYTHONPATH=$root exec "$python" -m bench "${options[@]}"
