# Hexagon with HVX and no C library, for src/kernels/hexagon.

set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR hexagon)
set(CMAKE_CXX_COMPILER clang++-19)
set(CMAKE_CXX_COMPILER_TARGET hexagon-unknown-linux-musl)
set(CMAKE_CXX_FLAGS_INIT "-mv66 -mhvx -mhvx-length=128b -ffreestanding -nostdlibinc")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-static -nostdlib -fuse-ld=lld")
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-hexagon CACHE STRING "What runs the target's programs")
