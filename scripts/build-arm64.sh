#!/usr/bin/env bash
# Usage: scripts/build-arm64.sh [CMAKE_OPTION...]
# Builds build/arm64-static/idaten, which needs nothing but a Linux kernel on Arm64.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_packages build arm64

# Installed as multiarch packages, the libraries would upgrade the host's C library to match theirs.
libraries=$root/build/arm64-libraries
if [[ ! -d $libraries ]]; then
  mapfile -t packages < <(awk '$1 == "arm64-libraries" { print $2 ":arm64" }' \
    "$root/scripts/apt-packages.txt")
  say "Unpacking ${packages[*]} into $libraries"
  mkdir -p "$root/build"
  scratch=$(mktemp -d "$libraries.XXXXXX")
  trap 'rm -rf "$scratch"' EXIT
  apt=(private_apt "$scratch" -o APT::Architectures::=arm64)
  # One source without Arm64 packages fails the update, though another may have them.
  "${apt[@]}" update || say "The package lists could not all be updated"
  (cd "$scratch" && "${apt[@]}" download "${packages[@]}") ||
    die "apt's sources have no Arm64 packages; on Ubuntu, add ports.ubuntu.com for arm64"
  for package in "$scratch"/*.deb; do
    dpkg-deb --extract "$package" "$scratch/files"
  done
  find "$scratch/files" -name '*.so' -delete # Only the static libraries are whole.
  mv "$scratch/files" "$libraries"
fi

say "Building a static Arm64 program"
configure arm64-static arm64-static "$@"
cmake --build "$root/build/arm64-static" >&2
say "Copy $root/build/arm64-static/idaten to the device"
