# shellcheck shell=bash
# What the scripts share. Source it; it does not change the working directory.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
cache_dir=${XDG_CACHE_HOME:-$HOME/.cache}/idaten
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

say() {
  printf '==> %s\n' "$*" >&2
}

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

install_packages() {
  "$root/scripts/install-packages.sh" "$@" >&2
}

# Paths relative to the checkout let a clone in another place reuse the objects.
use_ccache() {
  install_packages ccache
  export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1
}

# use_python SET... sets $python to an interpreter with requirements/SET.txt of each SET installed.
# IDATEN_PYTHON names one to use as it is, and $constraints another set of pins than the usual.
use_python() {
  if [[ -n ${IDATEN_PYTHON:-} ]]; then
    python=$IDATEN_PYTHON
    return
  fi
  install_packages python
  local pins=$root/requirements/${constraints:-constraints}.txt files=() options=() name key venv
  for name in "$@"; do
    files+=("$root/requirements/$name.txt")
    options+=(--requirement "${files[-1]}")
  done
  key=$({ python3 --version && cat "$pins" "${files[@]}"; } | sha256sum)
  venv=$cache_dir/venv-${key:0:16}
  python=$venv/bin/python
  mkdir -p "$cache_dir"
  (
    flock 9 # Checkouts share the cache.
    if [[ ! -e $venv/complete || ! -x $python ]]; then
      say "Installing Python packages ($*) into $venv"
      python3 -m venv --clear "$venv"
      "$python" -m pip install --quiet --constraint "$pins" "${options[@]}" >&2
      touch "$venv/complete"
    fi
  ) 9>"$venv.lock"
}

# fetch_once FOLDER COMMAND... runs a command that fills a folder of the cache, unless it has.
fetch_once() {
  mkdir -p "$cache_dir"
  (
    flock 9 # Checkouts share the cache.
    [[ -e $1/complete ]] || { "${@:2}" >&2 && touch "$1/complete"; }
  ) 9>"$1.lock"
}

# from_conda_forge FOLDER ARGUMENT... fails without micromamba, unless the folder is there.
from_conda_forge() {
  [[ -e $1/complete ]] || command -v micromamba >/dev/null || return
  fetch_once "$1" micromamba create --quiet --yes --prefix "$1" --override-channels \
    --channel conda-forge "${@:2}"
}

# find_onnxruntime_headers exports ONNXRUNTIME_ROOT, if it is set or micromamba can fetch them.
find_onnxruntime_headers() {
  [[ -z ${ONNXRUNTIME_ROOT:-} ]] || return 0
  local folder=$cache_dir/onnxruntime-1.24.2
  from_conda_forge "$folder" --no-deps 'onnxruntime-cpp=1.24.2=*cpu' || return
  export ONNXRUNTIME_ROOT=$folder
}

# find_executorch_headers exports IDATEN_EXECUTORCH_DIR, if it is set or $python can fetch the wheel.
# That installs none of its dependencies, such as torch.
find_executorch_headers() {
  [[ -z ${IDATEN_EXECUTORCH_DIR:-} ]] || return 0
  local pin folder
  pin=$(grep '^executorch==' "$root/requirements/executorch.txt")
  folder=$cache_dir/${pin/==/-}
  fetch_once "$folder" "$python" -m pip install --quiet --no-deps --no-compile --upgrade \
    --target "$folder" --only-binary :all: --python-version 3.11 "$pin" || return
  export IDATEN_EXECUTORCH_DIR=$folder/executorch
}

# private_apt FOLDER OPTION... runs apt-get with package lists of its own, and changes no system file.
private_apt() {
  mkdir -p "$1/lists/partial"
  apt-get -qq -o Dir::State::Lists="$1/lists" -o Dir::Cache="$1" -o APT::Sandbox::User="$(id -un)" \
    "${@:2}"
}

# apt_sources FOLDER TYPE [SUFFIX] sets the array $apt to a private_apt that has fetched the lists of
# the system's own mirrors, as TYPE (deb or deb-src) and for their suites with SUFFIX.
apt_sources() {
  apt-get indextargets --no-release-info --format "$2 \$(REPO_URI) \$(RELEASE)${3:-} main" \
    'Component: main' | sort -u >"$1/sources.list"
  apt=(private_apt "$1" -o Dir::Etc::SourceList="$1/sources.list" -o Dir::Etc::SourceParts=/dev/null)
  # One mirror that lacks them fails the update, though another may have them.
  "${apt[@]}" update 2>/dev/null || true
}

# use_emscripten puts it on the PATH with a recent Node, from conda-forge. Without micromamba the
# system's must do.
use_emscripten() {
  if ! command -v micromamba >/dev/null; then
    command -v em++ >/dev/null || die "install micromamba, or Emscripten 4.0.9 and Node 22"
    return
  fi
  local folder=$cache_dir/emscripten-4.0.9
  from_conda_forge "$folder" emscripten=4.0.9 'nodejs>=22' || return
  # Its Python must not take the place of the system's.
  mkdir -p "$folder/tools"
  for tool in "$folder"/bin/{em*,node}; do
    [[ ! -e $folder/tools/${tool##*/} ]] || continue
    # shellcheck disable=SC2016
    printf '#!/bin/sh\nPATH=%q:$PATH CONDA_PREFIX=%q exec %q "$@"\n' "$folder/bin" "$folder" "$tool" \
      >"$folder/tools/${tool##*/}"
  done
  chmod +x "$folder"/tools/*
  export PATH=$folder/tools:$PATH
}

# configure PRESET FOLDER [CMAKE_OPTION...] configures build/FOLDER.
configure() {
  cmake -S "$root" -B "$root/build/$2" --preset "$1" --log-level=WARNING "${@:3}" >/dev/null
}

# configure_with_package PRESET FOLDER also builds the Python package, for $python.
configure_with_package() {
  configure "$1" "$2" -DIDATEN_BUILD_PYTHON=ON -DPython_EXECUTABLE="$(command -v "$python")"
}

# build_program builds the optimised program without the tests, and sets $idaten to its path.
build_program() {
  install_packages build
  say "Building Idaten"
  configure release program -DIDATEN_BUILD_TESTS=OFF
  cmake --build "$root/build/program" >&2
  # shellcheck disable=SC2034
  idaten=$root/build/program/idaten
}

# run_benchmark MODULE [OPTION...] times the program beside llama.cpp, and builds what it lacks.
run_benchmark() {
  local options=("${@:2}")
  install_packages build peers
  use_python bench
  if [[ ! " ${options[*]} " =~ \ (--idaten[\ =]|--help\ |-h\ ) ]]; then
    build_program
    options+=(--idaten "$idaten")
  fi
  PYTHONPATH=$root exec "$python" -m "$1" "${options[@]}"
}

# Those for ONNX Runtime and LiteRT. It picks a Python with both hosts.
build_plugins() {
  install_packages build test
  use_ccache
  use_python test package bench full graphs
  find_onnxruntime_headers || die "install micromamba, or set ONNXRUNTIME_ROOT; see docs/plug-ins.md"
  say "The plug-ins for ONNX Runtime and LiteRT"
  configure release release -DIDATEN_BUILD_ONNXRUNTIME=ON -DIDATEN_BUILD_LITERT=ON
  configure_with_package release release
  cmake --build "$root/build/release" --target idaten_python idaten_onnxruntime idaten_litert
}

# As pip does. It picks a Python with ExecuTorch.
build_executorch_plugin() {
  install_packages build
  use_ccache
  constraints=executorch use_python executorch
  say "The plug-in for ExecuTorch"
  local build=$root/build/executorch
  # With the release build's flags and relative paths, ccache has most of the objects.
  CXX=c++ CMAKE_ARGS=-DIDATEN_WARNINGS_AS_ERRORS=ON \
    "$python" -m pip install --quiet --no-build-isolation --no-deps --upgrade \
    --target "$build/python" --config-settings build-dir="$build" "$root/integrations/executorch"
}

# run_pytest PRESET [PYTEST_OPTION...] runs the Python tests against a preset's build.
run_pytest() {
  local build=$root/build/$1 libraries settings=()
  libraries=$(ldd "$build"/python/idaten/*.so | awk '/lib[at]san|libstdc/ { print $3 }' | xargs)
  if [[ $libraries == *san.so* ]]; then
    # A sanitizer must be loaded before the interpreter, which does not free everything at exit.
    settings=(LD_PRELOAD="$libraries" ASAN_OPTIONS=detect_leaks=0)
  fi
  (cd "$root" && env "${settings[@]}" IDATEN_BUILD_DIR="$build" "$python" -m pytest -q "${@:2}")
}
