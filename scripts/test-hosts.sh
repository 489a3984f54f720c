#!/usr/bin/env bash
# Runs two ranks on two hosts, which are network namespaces that it makes and removes. It needs root.
set -euo pipefail
source "$(dirname "$0")/common.sh"

((EUID == 0)) || die "making network namespaces needs root"
install_packages build test mpi hosts
use_python test package
configure_with_package release release
cmake --build "$root/build/release" --target idaten
run_pytest release -m hosts tests/python/test_hosts.py
