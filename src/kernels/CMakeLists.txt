idaten_add_layer(kernels SOURCES kernel_sets.cpp USES idaten_quant)

# Compiles every kernel family for one ISA, whose header is simd/<isa>.h. Kernels are optimised in
# every build type and kept out of LTO, which could move their instructions into common code.
function(idaten_add_isa isa)
  add_library(idaten_kernels_${isa} OBJECT attention.cpp matmul/matmul.cpp rows.cpp table.cpp)
  target_link_libraries(idaten_kernels_${isa} PRIVATE idaten_settings)
  target_compile_definitions(idaten_kernels_${isa} PRIVATE IDATEN_ISA=${isa}
                             IDATEN_ISA_HEADER="kernels/simd/${isa}.h")
  target_compile_options(idaten_kernels_${isa} PRIVATE -O3 -fno-exceptions ${ARGN})
  set_target_properties(idaten_kernels_${isa} PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF)
  target_sources(idaten_kernels PRIVATE $<TARGET_OBJECTS:idaten_kernels_${isa}>)
endfunction()

idaten_add_isa(scalar)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_definitions(idaten_kernels PRIVATE IDATEN_X86_KERNELS)
  set(avx2_flags -mavx2 -mfma -mf16c)
  idaten_add_isa(avx2 ${avx2_flags})
  idaten_add_isa(avx512 ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
endif()
