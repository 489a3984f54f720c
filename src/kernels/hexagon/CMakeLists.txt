# The integer kernels alone, for Hexagon's HVX. It is a project of its own, since everything else
# needs a C library. Without a toolchain file it builds the same for this x86 machine, to compare.
cmake_minimum_required(VERSION 3.22)
project(idaten_hvx LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../../..)
file(GLOB integer_layers CONFIGURE_DEPENDS ../integer_layers/*.cpp)

add_library(idaten_hvx STATIC ${integer_layers} ../elementwise/codes.cpp table.cpp)
target_include_directories(idaten_hvx PUBLIC ${root}/src)
target_compile_options(idaten_hvx PUBLIC -O2 -ffp-contract=off -fno-exceptions -Wall -Wextra
                                         -Wno-missing-field-initializers)
set(tier sse2)
add_executable(hvx_test EXCLUDE_FROM_ALL ${root}/tests/targets/hvx_test.cpp)
target_link_libraries(hvx_test PRIVATE idaten_hvx)
if(CMAKE_CROSSCOMPILING)
  set(tier hvx)
  target_include_directories(idaten_hvx SYSTEM PUBLIC include)
  target_sources(hvx_test PRIVATE ${root}/tests/targets/hexagon_runtime.cpp)
endif()
target_compile_definitions(idaten_hvx PUBLIC IDATEN_ISA=${tier}
                           PRIVATE IDATEN_ISA_HEADER="kernels/simd/${tier}.h")
