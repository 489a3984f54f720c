# 64-bit RISC-V Linux, with clang and the libraries of Debian's cross compiler. Programs are static.
# QEMU_CPU in the environment says which CPU the emulator plays.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR riscv64)
foreach(language C CXX)  # GoogleTest asks for C.
  set(CMAKE_${language}_COMPILER_TARGET riscv64-linux-gnu)
  set(CMAKE_${language}_FLAGS_INIT -march=rv64gc)
endforeach()
set(CMAKE_CXX_COMPILER clang++-19)
set(CMAKE_C_COMPILER clang-19)
set(CMAKE_EXE_LINKER_FLAGS_INIT "-static -fuse-ld=lld")
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-riscv64 CACHE STRING "What runs the target's programs")
