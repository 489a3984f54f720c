#!/usr/bin/env bash
# Usage: scripts/install-packages.sh [GROUP...]
# Installs those packages of apt-packages.txt that are missing. The default groups are build, test
# and python.
set -euo pipefail
source "$(dirname "$0")/common.sh"

(($#)) || set -- build test python
packages=()
for group in "$@"; do
  mapfile -t members < <(awk -v group="$group" '$1 == group { print $2 }' \
    "$root/scripts/apt-packages.txt")
  ((${#members[@]})) || die "scripts/apt-packages.txt has no group $group"
  packages+=("${members[@]}")
done

if ! command -v apt-get >/dev/null; then
  say "This system has no apt; assuming it has the equivalents of: ${packages[*]}"
  exit 0
fi

missing=()
for package in "${packages[@]}"; do
  status=$(dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null || true)
  grep -qx installed <<<"$status" || missing+=("$package")
done
((${#missing[@]})) || exit 0

apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
if ((EUID != 0)); then
  command -v sudo >/dev/null || die "sudo is missing; as root, run: apt-get install ${missing[*]}"
  apt=(sudo "${apt[@]}")
fi
say "Installing ${missing[*]}"
# One unreachable third-party source fails the update, though the packages may be available.
"${apt[@]}" update || say "The package lists could not all be updated"
"${apt[@]}" install --yes --no-install-recommends --no-remove "${missing[@]}"
