idaten_add_test(platform
  SOURCES machine_test.cpp worker_groups_test.cpp worker_layout_test.cpp
          worker_pool_test.cpp
  USES idaten_platform idaten_quant)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  target_sources(platform_test PRIVATE linux_test.cpp resource_limits_test.cpp)
endif()
if(hwloc_FOUND)
  idaten_add_test(simulated_machine
    SOURCES simulated_machine_test.cpp
    USES idaten_platform idaten_quant)
endif()
