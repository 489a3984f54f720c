#!/usr/bin/env bash
# Usage: bench/run-ranks.sh [OPTION...]
# Times MPI ranks on this host beside one process with all their threads. --help lists the options.
set -euo pipefail
source "$(dirname "$0")/../scripts/common.sh"

install_packages mpi
run_benchmark bench.ranks "$@"
