# ARMv6 Linux with VFP, as on the Raspberry Pi 1 and Zero. The libraries of Debian's hard-float
# compiler need ARMv7, so this takes the other one. Programs are static, and so run on either ABI.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR armv6l)
set(CMAKE_CXX_COMPILER arm-linux-gnueabi-g++)
set(CMAKE_C_COMPILER arm-linux-gnueabi-gcc)  # GoogleTest asks for one.
set(CMAKE_CXX_FLAGS_INIT "-march=armv6kz+fp -marm -mfloat-abi=softfp -Wno-psabi")
set(CMAKE_EXE_LINKER_FLAGS_INIT -static)
set(CMAKE_CXX_STANDARD_LIBRARIES_INIT -latomic)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-arm CACHE STRING "What runs the target's programs")
