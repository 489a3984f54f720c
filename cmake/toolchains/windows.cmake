# 64-bit Windows with Debian's MinGW-w64, in the variant that has std::thread. Programs are static,
# so that they need none of the compiler's DLLs.

set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++-posix)
set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc-posix)  # GoogleTest asks for one.
set(CMAKE_CXX_FLAGS_INIT -Wa,-mbig-obj)  # Unoptimised templates overflow COFF's section count.
set(CMAKE_EXE_LINKER_FLAGS_INIT -static)
set(CMAKE_CROSSCOMPILING_EMULATOR wine CACHE STRING "What runs the target's programs")
