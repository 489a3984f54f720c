cmake_minimum_required(VERSION 3.22)
project(idaten VERSION 0.1.0 DESCRIPTION "Runs neural networks on CPUs" LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(CMakeDependentOption)
option(IDATEN_CORE_ONLY "Build only graphs, ONNX and TFLite, which link no third-party library" OFF)
cmake_dependent_option(IDATEN_DOWNLOADS "Download models, with libcurl and OpenSSL" ON
                       "NOT IDATEN_CORE_ONLY" OFF)
cmake_dependent_option(IDATEN_BUILD_PROGRAM "Build the idaten program" ${PROJECT_IS_TOP_LEVEL}
                       "NOT IDATEN_CORE_ONLY" OFF)
# A wheel would bring a copy of the library, which need not fit the mpirun that starts it.
cmake_dependent_option(IDATEN_MPI "Let the program run under mpirun, if Open MPI is installed" ON
                       "IDATEN_BUILD_PROGRAM;NOT SKBUILD;NOT CMAKE_CROSSCOMPILING" OFF)
cmake_dependent_option(IDATEN_BUILD_PYTHON "Build the Python package" OFF
                       "NOT IDATEN_CORE_ONLY" OFF)
option(IDATEN_BUILD_LIBRARY "Build libidaten, shared and static" ON)
option(IDATEN_INSTALL "Install the library with its headers" ${PROJECT_IS_TOP_LEVEL})
option(IDATEN_BUILD_TESTS "Build the tests of what is built" OFF)
option(IDATEN_BUILD_MICROBENCHMARKS "Build the kernels' microbenchmarks" OFF)
cmake_dependent_option(IDATEN_BUILD_FUZZERS "Build the targets for libFuzzer" OFF
                       "IDATEN_BUILD_PROGRAM" OFF)
cmake_dependent_option(IDATEN_BLOCK_FORMATS "Give the core kernels for GGUF's block formats" OFF
                       "IDATEN_CORE_ONLY;NOT IDATEN_BUILD_TESTS" ON)
option(IDATEN_JOIN_SOURCES "Compile each folder as one unit; off, a small change builds sooner" ON)
option(IDATEN_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
set(IDATEN_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize= spells them")

# The smallest library: the core, without anything that only language models or tests need.
if(NOT IDATEN_BLOCK_FORMATS)
  set(idaten_compact ON)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ${PROJECT_IS_TOP_LEVEL})
if(NOT EMSCRIPTEN)
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)
endif()
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Kernels.cmake)
include(cmake/Targets.cmake)

foreach(layer base platform quant kernels ir reference passes lowering runtime frontends)
  add_subdirectory(src/${layer})
endforeach()

# The core's tests run a language model too.
if(NOT IDATEN_CORE_ONLY OR IDATEN_BUILD_TESTS)
  foreach(layer json containers models)
    add_subdirectory(src/${layer})
  endforeach()
endif()

if(NOT IDATEN_CORE_ONLY)
  foreach(layer text text/tokenizer text/grammar text/chat text/reply text/prompt llm)
    add_subdirectory(src/${layer})
  endforeach()
endif()
add_subdirectory(src/api)

if(IDATEN_BUILD_LIBRARY)
  include(cmake/Library.cmake)
endif()

if(IDATEN_BUILD_PROGRAM)
  add_subdirectory(apps/server)
  add_subdirectory(apps/cli)
endif()

if(IDATEN_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(EMSCRIPTEN AND NOT IDATEN_CORE_ONLY)
  add_subdirectory(js)
endif()

add_subdirectory(integrations)

if(IDATEN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(IDATEN_BUILD_FUZZERS)
  add_subdirectory(tests/fuzz)
endif()

if(IDATEN_BUILD_MICROBENCHMARKS)
  add_subdirectory(bench/kernels)
endif()

if(IDATEN_JOIN_SOURCES)
  include(cmake/JoinedSources.cmake)
endif()
