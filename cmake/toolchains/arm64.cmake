# Arm64 Linux with Debian's cross compiler. Programs are static, so that they need nothing from the
# system that runs them. QEMU_CPU in the environment says which CPU the emulator plays.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)  # GoogleTest asks for one.
set(CMAKE_CXX_FLAGS_INIT -Wno-psabi)  # Notes on linking with the objects of GCC 9.
set(CMAKE_EXE_LINKER_FLAGS_INIT -static)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 CACHE STRING "What runs the target's programs")

# The program's libraries are Debian's Arm64 packages, which scripts/build-arm64.sh unpacks here.
if(IDATEN_LIBRARIES)
  set(ENV{PKG_CONFIG_SYSROOT_DIR} ${IDATEN_LIBRARIES})
  set(ENV{PKG_CONFIG_LIBDIR} ${IDATEN_LIBRARIES}/usr/lib/aarch64-linux-gnu/pkgconfig)
  set(ENV{PKG_CONFIG_PATH} "")
  set(ENV{PKG_CONFIG_ALLOW_SYSTEM_CFLAGS} 1)
  set(PKG_CONFIG_ARGN --static CACHE STRING "")
endif()
