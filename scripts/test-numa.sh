#!/usr/bin/env bash
# Runs the release build in emulated machines with several NUMA nodes, and checks where its pages lie.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_packages guest numa
use_python test package
say "NUMA guests"
run_pytest release -m guest
