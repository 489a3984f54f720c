#!/usr/bin/env bash
# Usage: bench/run-numa.sh [OPTION...]
# For a server with several NUMA nodes: builds Idaten and llama.cpp, and times decoding by nodes and
# threads. --help lists the options.
set -euo pipefail
source "$(dirname "$0")/../scripts/common.sh"

run_benchmark bench.numa "$@"
