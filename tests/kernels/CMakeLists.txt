# The lowering layer only says which ISAs this CPU supports.
idaten_add_test(kernels
  SOURCES attention_test.cpp dispatch_test.cpp fixed_point_matmul_test.cpp matmul_test.cpp
          rounded_matmul_test.cpp rows_test.cpp tiers_test.cpp
  USES idaten_lowering idaten_test_kernels)
if(TARGET idaten_kernels_amx_model)
  target_sources(kernels_test PRIVATE amx_test.cpp)
endif()
