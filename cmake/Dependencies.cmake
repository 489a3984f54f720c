# Finds the system libraries. Nothing is downloaded or vendored.

# Stops with the name of the Debian package that provides a missing dependency.
function(idaten_require found package)
  if(NOT ${found})
    message(FATAL_ERROR "Missing dependency: install the package ${package}, "
                        "or run scripts/install-packages.sh")
  endif()
endfunction()

macro(idaten_find_package name package)
  find_package(${name} QUIET)
  idaten_require(${name}_FOUND ${package})
endmacro()

# Defines the target PkgConfig::<name>.
macro(idaten_find_module name module package)
  pkg_check_modules(${name} QUIET IMPORTED_TARGET ${module})
  idaten_require(${name}_FOUND ${package})
endmacro()

find_package(Threads REQUIRED)
idaten_find_package(PkgConfig pkg-config)
idaten_find_package(fmt libfmt-dev)
pkg_check_modules(hwloc QUIET IMPORTED_TARGET hwloc>=2.1)
find_path(protozero_INCLUDE_DIR protozero/pbf_reader.hpp)
idaten_require(protozero_INCLUDE_DIR libprotozero-dev)

if(IDATEN_BUILD_PROGRAM)
  idaten_find_package(nlohmann_json nlohmann-json3-dev)
  idaten_find_package(CLI11 libcli11-dev)
  idaten_find_module(pcre2 libpcre2-8 libpcre2-dev)
  idaten_find_module(utf8proc libutf8proc libutf8proc-dev)
  idaten_find_module(curl libcurl libcurl4-openssl-dev)
  idaten_find_module(crypto libcrypto libssl-dev)
  idaten_find_module(edit libedit libedit-dev)
endif()

if(IDATEN_BUILD_TESTS)
  idaten_find_package(GTest "libgtest-dev and libgmock-dev")
endif()
