cmake_minimum_required(VERSION 3.22)
project(idaten VERSION 0.1.0 LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

option(IDATEN_BUILD_PROGRAM "Build the idaten program, and the layers that only it needs" ON)
option(IDATEN_DOWNLOADS "Let the program download models, with libcurl and OpenSSL" ON)
option(IDATEN_BUILD_PYTHON "Build the Python package" OFF)
option(IDATEN_BUILD_TESTS "Build the tests of what is built" OFF)
option(IDATEN_BUILD_MICROBENCHMARKS "Build the kernels' microbenchmarks" OFF)
option(IDATEN_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
set(IDATEN_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize= spells them")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Kernels.cmake)
include(cmake/Targets.cmake)

foreach(layer base platform quant kernels ir reference passes lowering runtime frontends)
  add_subdirectory(src/${layer})
endforeach()

# The core's tests run a language model too.
if(IDATEN_BUILD_PROGRAM OR IDATEN_BUILD_TESTS)
  foreach(layer json containers models)
    add_subdirectory(src/${layer})
  endforeach()
endif()

if(IDATEN_BUILD_PROGRAM)
  foreach(layer text text/tokenizer text/chat llm)
    add_subdirectory(src/${layer})
  endforeach()
  add_subdirectory(apps/cli)
endif()

if(IDATEN_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(IDATEN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(IDATEN_BUILD_MICROBENCHMARKS)
  add_subdirectory(bench/kernels)
endif()
