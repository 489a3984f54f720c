#!/usr/bin/env bash
# Usage: bench/run.sh [OPTION...]
# Builds Idaten and llama.cpp for this machine, and times them in turn. --help lists the options.
set -euo pipefail
source "$(dirname "$0")/../scripts/common.sh"

run_benchmark bench "$@"
