# The kernel list, which drives dispatch, tests and microbenchmarks. cmake/Kernels.cmake explains
# the columns.

# Whatever a preset does to the rest, so that a system's builds share these objects through ccache.
set(CMAKE_CXX_FLAGS_RELEASE "-O3 -DNDEBUG")

# Only language models have KV pages and recurrent state, or multiply in fixed point.
if(NOT idaten_compact)
  set(attention attention)
  set(fixed_point fixed_point)
  idaten_add_family(attention AttentionKernel attention_kernel attention/paged.cpp)
  idaten_add_family(delta_net DeltaNetKernels delta_net_kernels delta_net/delta_net.cpp)
  idaten_add_family(fixed_point FixedPointKernels fixed_point_kernels matmul/fixed_point.cpp)
endif()
idaten_add_family(dense DenseKernels dense_kernels dense.cpp)
idaten_add_family(rows RowKernels row_kernels rows.cpp)
idaten_add_family(convolution ConvolutionKernels convolution_kernels
  convolution/depthwise.cpp convolution/narrow.cpp convolution/packing.cpp
  convolution/pointwise.cpp convolution/product.cpp convolution/store.cpp
  convolution/table.cpp convolution/winograd.cpp convolution/winograd_small.cpp)
idaten_add_family(elementwise ElementwiseKernels elementwise_kernels
  elementwise/binary.cpp elementwise/cast.cpp elementwise/codes.cpp elementwise/copy.cpp
  elementwise/lines.cpp elementwise/planes.cpp elementwise/pools.cpp elementwise/resize.cpp
  elementwise/table.cpp elementwise/unary.cpp)
idaten_add_family(float_matmul FloatMatmulKernels float_matmul_kernels matmul/float.cpp)
idaten_add_family(bf16_matmul MatmulKernel bf16_matmul_kernel matmul/bf16.cpp)
idaten_add_family(integer_matmul IntegerMatmulKernels integer_matmul_kernels matmul/integer.cpp)
if(NOT IDATEN_BLOCK_FORMATS)
  set_property(SOURCE matmul/integer.cpp PROPERTY COMPILE_DEFINITIONS IDATEN_AFFINE_FORMATS_ONLY)
endif()
set(integer_layers depthwise.cpp finish.cpp packing.cpp product.cpp table.cpp winograd.cpp)
list(TRANSFORM integer_layers PREPEND integer_layers/)
idaten_add_family(integer_layers IntegerLayerKernels integer_layer_kernels ${integer_layers})
idaten_add_family(sparse SparseKernels sparse_kernels sparse/product.cpp)

set(amx_kernels
  FAMILIES bf16_matmul integer_matmul
  SOURCES matmul/amx/bf16.cpp matmul/amx/integer.cpp)
if(idaten_compact)
  list(REMOVE_ITEM amx_kernels integer_matmul matmul/amx/integer.cpp)
endif()

# From the slowest to the fastest: the last tier that the CPU supports is chosen.
# Every x86-64 CPU has SSE2, so there the scalar tier only serves to compare results.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  set(is_x86_64 ON)
endif()
if(NOT (idaten_compact AND is_x86_64))
  idaten_add_isa(scalar)
endif()

if(idaten_is_x86)
  idaten_add_isa(sse2
    FLAGS -msse2
    FEATURES sse2)
  set(before_avx2 sse2)
  if(NOT (idaten_compact AND is_x86_64))
    idaten_add_isa(sse4.1 BASE sse2 FAMILIES elementwise integer_matmul
      FLAGS -msse4.1
      FEATURES ssse3 sse4.1)
    set(before_avx2 sse4.1)
  endif()
endif()

if(is_x86_64)
  idaten_add_isa(avx2 BASE ${before_avx2}
    FLAGS -mavx2 -mfma -mf16c
    FEATURES avx2 fma f16c)
  idaten_add_isa(avxvnni BASE avx2 FAMILIES ${fixed_point} integer_matmul integer_layers
    FLAGS -mavxvnni
    FEATURES avxvnni)
  idaten_add_isa(avx512 BASE avx2
    FLAGS -mavx512f -mavx512bw -mavx512dq -mavx512vl
    FEATURES avx512f avx512bw avx512dq avx512vl)
  idaten_add_isa(avx512vnni BASE avx512 FAMILIES ${fixed_point} integer_matmul integer_layers
    FLAGS -mavx512vnni
    FEATURES avx512vnni)
  idaten_add_isa(avx512bf16 BASE avx512vnni FAMILIES bf16_matmul
    SOURCES matmul/bf16_dot.cpp
    FLAGS -mavx512bf16
    FEATURES avx512bf16)
  idaten_add_isa(amx BASE avx512bf16 ${amx_kernels}
    FEATURES amxtile amxint8 amxbf16)

  # Only with this does g++ interleave the chains of instructions of neighbouring vectors.
  set_property(SOURCE elementwise/unary.cpp APPEND PROPERTY COMPILE_OPTIONS
    "$<$<AND:$<CXX_COMPILER_ID:GNU>,$<STREQUAL:$<TARGET_PROPERTY:NAME>,idaten_kernels_avx512>>:-fschedule-insns>")
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(gcc $<CXX_COMPILER_ID:GNU>)
  set(little_core $<${gcc}:-frename-registers> -mtune=cortex-a55)
  idaten_add_isa(neon
    FLAGS -march=armv8-a
    FEATURES neon
    IN_ORDER ${little_core})
  idaten_add_isa(dotprod BASE neon FAMILIES integer_matmul integer_layers
    FLAGS -march=armv8.2-a+dotprod
    FEATURES dotprod
    IN_ORDER ${little_core})
  idaten_add_isa(fp16 BASE dotprod FAMILIES ${attention} float_matmul
    FLAGS -march=armv8.2-a+dotprod+fp16fml
    FEATURES fp16 fhm
    IN_ORDER ${little_core})
  idaten_add_isa(i8mm BASE fp16 FAMILIES integer_matmul
    FLAGS -march=armv8.2-a+dotprod+fp16fml+i8mm
    FEATURES i8mm
    IN_ORDER ${little_core})
  idaten_add_isa(bf16 BASE i8mm FAMILIES bf16_matmul
    SOURCES matmul/bf16_dot.cpp
    FLAGS -march=armv8.2-a+dotprod+fp16fml+i8mm+bf16
    FEATURES bf16
    IN_ORDER ${little_core})

  # Where block dots are intrinsics, g++ must not reorder them before it has allocated registers.
  foreach(tier neon neon_in_order dotprod_in_order i8mm_in_order)
    set_property(SOURCE matmul/integer.cpp APPEND PROPERTY COMPILE_OPTIONS
      "$<$<AND:${gcc},$<STREQUAL:$<TARGET_PROPERTY:NAME>,idaten_kernels_${tier}>>:-fno-schedule-insns;-fno-tree-ter>")
  endforeach()
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^arm(v[67].*)?$")
  # NEON flushes denormals, so g++ gives it floats only under this flag. The rest undo what it implies.
  set(neon_floats -funsafe-math-optimizations -fno-associative-math -fno-reciprocal-math
                  -fsigned-zeros -ftrapping-math)
  list(TRANSFORM neon_floats REPLACE ".+" "$<$<CXX_COMPILER_ID:GNU>:\\0>")
  idaten_add_isa(neon
    FLAGS -march=armv7-a -mfpu=neon -flax-vector-conversions ${neon_floats}
    FEATURES neon)
endif()

# g++ 12 cannot compile for these vectors.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL riscv64 AND CMAKE_CXX_COMPILER_ID MATCHES Clang)
  # Without the extension, clang cannot cost a loop over vectors, and so will not unroll it.
  target_compile_options(idaten_kernels_scalar PRIVATE -Wno-pass-failed)
  idaten_add_isa(rvv
    FLAGS -march=rv64gcv -fno-math-errno
    FEATURES v)
  idaten_add_isa(rvv256 BASE rvv
    FLAGS -march=rv64gcv_zvl256b
    FEATURES zvl256b)
endif()

# An engine refuses a whole module if it lacks one instruction, so each of these gets its own.
if(EMSCRIPTEN)
  idaten_add_isa(simd128 FLAGS -msimd128)
  idaten_add_isa(relaxed BASE simd128 FLAGS -mrelaxed-simd)
endif()

# Optimised any harder, vectors wider than the registers take minutes to compile.
if(NOT CMAKE_CROSSCOMPILING)
  idaten_add_isa(generic512 TEST_ONLY FLAGS -O0 -Wno-psabi)
  idaten_add_isa(amx-model TEST_ONLY BASE generic512 ${amx_kernels})
endif()

idaten_add_layer(kernels SOURCES kernel_sets.cpp USES idaten_quant)
if(EMSCRIPTEN)
  add_library(idaten_every_tier STATIC EXCLUDE_FROM_ALL)  # For the tests.
  target_link_libraries(idaten_every_tier PRIVATE idaten_settings)
  idaten_link_isas(idaten_every_tier compiled_isas)
else()
  idaten_link_isas(idaten_kernels compiled_isas)
endif()

if(IDATEN_BUILD_TESTS)
  idaten_add_layer(test_kernels SOURCES simd/x86/tile_model.cpp USES idaten_kernels)
  set_property(SOURCE simd/x86/tile_model.cpp PROPERTY COMPILE_OPTIONS -O3)
  idaten_link_isas(idaten_test_kernels test_isas)
endif()
