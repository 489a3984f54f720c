idaten_add_layer(kernels SOURCES kernel_sets.cpp USES idaten_quant)

# Adds sources of the calling folder to every ISA's objects.
function(idaten_add_kernels)
  list(TRANSFORM ARGN PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  set_property(GLOBAL APPEND PROPERTY idaten_kernel_sources ${ARGN})
endfunction()

idaten_add_kernels(attention.cpp dense.cpp rows.cpp table.cpp)
foreach(family convolution elementwise matmul)
  add_subdirectory(${family})
endforeach()

# Compiles every kernel family for one ISA, whose header is simd/<isa>.h. Kernels are optimised in
# every build type and kept out of LTO, which could move their instructions into common code.
function(idaten_add_isa isa)
  get_property(sources GLOBAL PROPERTY idaten_kernel_sources)
  add_library(idaten_kernels_${isa} OBJECT ${sources})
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
