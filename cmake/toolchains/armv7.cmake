# ARMv7 Linux with Debian's cross compiler. Programs are static, and use NEON if the CPU has it.
# QEMU_CPU in the environment says which CPU the emulator plays.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR armv7l)
set(CMAKE_CXX_COMPILER arm-linux-gnueabihf-g++)
set(CMAKE_C_COMPILER arm-linux-gnueabihf-gcc)  # GoogleTest asks for one.
set(CMAKE_CXX_FLAGS_INIT -Wno-psabi)  # Notes on linking with the objects of GCC 6.
set(CMAKE_EXE_LINKER_FLAGS_INIT -static)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-arm CACHE STRING "What runs the target's programs")
