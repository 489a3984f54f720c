# 32-bit x86 Linux with Debian's cross compiler. Programs are static, so that x86-64 Linux
# runs them without an emulator or 32-bit libraries.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR i686)
set(CMAKE_CXX_COMPILER i686-linux-gnu-g++)
set(CMAKE_C_COMPILER i686-linux-gnu-gcc)  # GoogleTest asks for one.
set(CMAKE_EXE_LINKER_FLAGS_INIT -static)
