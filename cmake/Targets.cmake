# Compiler settings, and the functions that declare a layer or a test program.

add_library(idaten_settings INTERFACE)
target_include_directories(idaten_settings INTERFACE ${PROJECT_SOURCE_DIR}/src)
# Contraction would let the compiler choose which sums are fused, and with that the result.
target_compile_options(idaten_settings INTERFACE -ffp-contract=off -Wall -Wextra -Wshadow
                                                 -Wno-missing-field-initializers)
# A project that includes this one may have chosen no build type.
target_compile_options(idaten_settings INTERFACE $<$<CONFIG:>:-O3>)
# Names the files that call the operating system.
if(WIN32)
  set(idaten_system windows)
  target_compile_definitions(idaten_settings INTERFACE NOMINMAX WIN32_LEAN_AND_MEAN)
else()
  set(idaten_system posix)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND NOT EMSCRIPTEN)
  # It reports what libstdc++ 12's stable_sort calls.
  target_compile_options(idaten_settings INTERFACE -Wno-deprecated-declarations)
endif()
# Emscripten calls its processor x86.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86|AMD64|i.86" AND NOT EMSCRIPTEN)
  set(idaten_is_x86 ON)
endif()
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC aligns this stack to 16 bytes only, yet spills wider vectors with aligned moves.
  target_compile_options(idaten_settings INTERFACE -Wa,-muse-unaligned-vector-move)
  # It also keeps values in the registers that its own copy of an inline function leaves alone,
  # though the linker may pick another object's copy.
  target_compile_options(idaten_settings INTERFACE -fno-ipa-ra)
endif()
if(CMAKE_SIZEOF_VOID_P EQUAL 4)
  # Model files may be larger than the address space.
  target_compile_definitions(idaten_settings INTERFACE _FILE_OFFSET_BITS=64)
  if(idaten_is_x86)
    # With x87's wider registers, a result would depend on where the compiler spills it.
    target_compile_options(idaten_settings INTERFACE -msse2 -mfpmath=sse)
  endif()
endif()
if(IDATEN_WARNINGS_AS_ERRORS)
  target_compile_options(idaten_settings INTERFACE -Werror)
endif()
if(IDATEN_SANITIZE)
  target_compile_options(idaten_settings INTERFACE -fsanitize=${IDATEN_SANITIZE}
                         -fno-sanitize-recover=all -fno-omit-frame-pointer)
  # These double a kernel's compile time, and a fault or AddressSanitizer reports what they would.
  target_compile_options(idaten_settings INTERFACE
    $<$<BOOL:$<TARGET_PROPERTY:IDATEN_KERNELS>>:-fno-sanitize=null$<COMMA>object-size>)
  target_link_options(idaten_settings INTERFACE -fsanitize=${IDATEN_SANITIZE})
endif()

if(IDATEN_BUILD_FUZZERS AND IDATEN_SANITIZE)
  # The kernels' branches would only distract the search, and slow it.
  target_compile_options(idaten_settings INTERFACE
    $<$<NOT:$<BOOL:$<TARGET_PROPERTY:IDATEN_KERNELS>>>:-fsanitize=fuzzer-no-link>)
endif()

# idaten_add_layer(NAME SOURCES file... [USES target...]) makes the library idaten_NAME.
function(idaten_add_layer name)
  cmake_parse_arguments(layer "" "" "SOURCES;USES" ${ARGN})
  add_library(idaten_${name} STATIC ${layer_SOURCES})
  target_link_libraries(idaten_${name} PUBLIC idaten_settings ${layer_USES})
  if(IDATEN_SANITIZE)
    # Without inlining, the tests take several times as long as this adds to the build.
    target_compile_options(idaten_${name} PRIVATE -Og)
  endif()
  # The hot loops are all in the kernels' objects, which are no layers.
  if(idaten_compact)
    target_compile_options(idaten_${name} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-Os>)
    target_compile_definitions(idaten_${name} PRIVATE IDATEN_COMPACT)
  endif()
endfunction()

# idaten_add_test_program(NAME SOURCES file... USES target...) makes a program for tests.
function(idaten_add_test_program name)
  cmake_parse_arguments(test "" "" "SOURCES;USES" ${ARGN})
  add_executable(${name} ${test_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  # Tests spend their time compiling, not running. Without any inlining, though, the operators'
  # variant makes more section names than a COFF object holds.
  target_compile_options(${name} PRIVATE $<IF:$<BOOL:${MINGW}>,-O1,-O0>)
  target_link_libraries(${name} PRIVATE ${test_USES})
  if(EMSCRIPTEN)
    target_compile_options(${name} PRIVATE -fexperimental-library)  # For std::jthread.
    target_link_libraries(${name} PRIVATE idaten_every_tier)
    target_link_options(${name} PRIVATE -O1 -pthread -sPROXY_TO_PTHREAD -sEXIT_RUNTIME -sNODERAWFS
                        --pre-js=${PROJECT_SOURCE_DIR}/tests/targets/environment.js)
  endif()
endfunction()

# idaten_add_test(NAME SOURCES file... USES target...) makes GoogleTest's program NAME_test.
function(idaten_add_test name)
  idaten_add_test_program(${name}_test ${ARGN} GTest::gmock GTest::gtest_main)
  if(IDATEN_SANITIZE)
    # Starting a sanitized program takes longer than most of its cases.
    add_test(NAME ${name}_test COMMAND ${name}_test --gtest_brief=1)
  else()
    gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST)
  endif()
endfunction()
