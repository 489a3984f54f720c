# Finds the system libraries. Nothing is downloaded or vendored.

# Stops with the name of the Debian package that provides a missing dependency.
function(idaten_require found package)
  if(NOT ${found} AND IDATEN_LIBRARIES)
    message(FATAL_ERROR "Missing dependency ${package}: run the target's scripts/build-*.sh")
  elseif(NOT ${found})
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

# Defines `target` for a library that is only headers, and so serves any system. A cross build sees
# the host's copy through a link, because the folder around it also holds the host's C library.
function(idaten_find_headers target header package)
  cmake_path(GET header PARENT_PATH folder)
  find_path(${folder}_INCLUDE_DIR ${header} PATHS /usr/include NO_CMAKE_FIND_ROOT_PATH)
  idaten_require(${folder}_INCLUDE_DIR ${package})
  set(parent ${${folder}_INCLUDE_DIR})
  if(CMAKE_CROSSCOMPILING)
    set(links ${PROJECT_BINARY_DIR}/host-headers)
    file(MAKE_DIRECTORY ${links})
    file(CREATE_LINK ${parent}/${folder} ${links}/${folder} SYMBOLIC)
    set(parent ${links})
  endif()
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${parent})
endfunction()

find_package(Threads REQUIRED)
idaten_find_headers(fmt::fmt-header-only fmt/core.h libfmt-dev)
target_compile_definitions(fmt::fmt-header-only INTERFACE FMT_HEADER_ONLY=1)
idaten_find_headers(flatbuffers::headers flatbuffers/table.h libflatbuffers-dev)
idaten_find_headers(protozero::protozero protozero/pbf_reader.hpp libprotozero-dev)

if(NOT IDATEN_CORE_ONLY OR IDATEN_BUILD_TESTS)
  idaten_find_headers(nlohmann_json::nlohmann_json nlohmann/json.hpp nlohmann-json3-dev)
endif()

if(NOT IDATEN_CORE_ONLY)
  idaten_find_package(PkgConfig pkg-config)
  if(NOT CMAKE_CROSSCOMPILING)
    pkg_check_modules(hwloc QUIET IMPORTED_TARGET hwloc>=2.1)
  endif()
  idaten_find_module(pcre2 libpcre2-8 libpcre2-dev)
  idaten_find_module(utf8proc libutf8proc libutf8proc-dev)
endif()

if(IDATEN_DOWNLOADS)
  idaten_find_module(curl libcurl libcurl4-openssl-dev)
  idaten_find_module(crypto libcrypto libssl-dev)
endif()

if(IDATEN_BUILD_PROGRAM)
  idaten_find_headers(Boost::beast boost/beast.hpp libboost-dev)
  idaten_find_headers(CLI11::CLI11 CLI/CLI.hpp libcli11-dev)
  idaten_find_module(edit libedit libedit-dev)
endif()

if(IDATEN_MPI)
  pkg_check_modules(mpi QUIET IMPORTED_TARGET ompi-c)
endif()

if(IDATEN_BUILD_TESTS AND CMAKE_CROSSCOMPILING)
  find_path(googletest_SOURCES googlemock/CMakeLists.txt PATHS /usr/src/googletest
            NO_CMAKE_FIND_ROOT_PATH)
  idaten_require(googletest_SOURCES googletest)
  set(INSTALL_GTEST OFF CACHE BOOL "")
  add_subdirectory(${googletest_SOURCES} googletest EXCLUDE_FROM_ALL)
  foreach(library gtest gtest_main gmock)
    target_compile_options(${library} PRIVATE -O0)
  endforeach()
elseif(IDATEN_BUILD_TESTS)
  idaten_find_package(GTest "libgtest-dev and libgmock-dev")
endif()

if(IDATEN_BUILD_MICROBENCHMARKS)
  idaten_find_package(benchmark libbenchmark-dev)
endif()
