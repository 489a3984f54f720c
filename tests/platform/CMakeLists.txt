idaten_add_test(platform
  SOURCES machine_test.cpp resource_limits_test.cpp worker_pool_test.cpp
  USES idaten_platform idaten_quant)
