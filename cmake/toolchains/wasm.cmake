# WebAssembly, with the Emscripten that is on the PATH.

set(CMAKE_CROSSCOMPILING_EMULATOR node CACHE STRING "What runs the target's programs")
execute_process(COMMAND em-config EMSCRIPTEN_ROOT OUTPUT_VARIABLE emscripten
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
include(${emscripten}/cmake/Modules/Platform/Emscripten.cmake)

# Objects that are compiled for threads also link into a module that has none.
add_compile_options(-pthread -fwasm-exceptions)
add_link_options(-fwasm-exceptions -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB -sSTACK_SIZE=4MB
                 -sDEFAULT_PTHREAD_STACK_SIZE=2MB -Wno-pthreads-mem-growth)

# PCRE2 and utf8proc, which scripts/build-wasm.sh compiles.
if(IDATEN_LIBRARIES)
  set(ENV{PKG_CONFIG_PATH} ${IDATEN_LIBRARIES}/lib/pkgconfig)
  list(APPEND CMAKE_FIND_ROOT_PATH ${IDATEN_LIBRARIES})
endif()
