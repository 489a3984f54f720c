#!/usr/bin/env bash
# Usage: scripts/fuzz.sh [SECONDS [TARGET...]]
# Runs each target of tests/fuzz, or the named ones, for 600 seconds or as long as is given. The
# inputs that it keeps, its logs and its findings are in build/fuzz/work.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_packages build test fuzz
use_ccache
use_python test package
work=$root/build/fuzz/work

configure fuzz fuzz
cmake --build "$root/build/fuzz" --target idaten_fuzz

say "Writing the first inputs"
configure_with_package release release
cmake --build "$root/build/release" --target idaten idaten_python
mkdir -p "$work/findings"
(cd "$root" && PYTHONPATH=$root "$python" tests/python/fuzz_seeds.py "$work" >"$work/seeds.log") ||
  die "the first inputs could not be written; see $work/seeds.log"

fuzz() {
  # The server logs each request. libFuzzer and the sanitizers keep a stream of their own.
  if IDATEN_FUZZ_TARGET=$1 IDATEN_FUZZ_FIXTURES=$work/fixtures "$root/build/fuzz/idaten_fuzz" \
    "$work/$1" -dict="$work/$1.dict" -artifact_prefix="$work/findings/$1-" -close_fd_mask=2 \
    -max_total_time="$seconds" -timeout=20 -malloc_limit_mb=1024 -rss_limit_mb=4096 \
    >"$work/$1.log" 2>&1; then
    say "$1: $(grep -a DONE "$work/$1.log")"
  else
    tail -n 40 "$work/$1.log" >&2
    die "$1 has a finding in $work/findings"
  fi
}

seconds=${1:-600}
targets=("${@:2}")
((${#targets[@]})) || mapfile -t targets < <(basename --suffix=.dict "$work"/*.dict)
export root work seconds
export -f fuzz say die
# shellcheck disable=SC2016
printf '%s\n' "${targets[@]}" | xargs --max-procs "$(nproc)" --max-lines=1 bash -c 'fuzz "$1"' fuzz
