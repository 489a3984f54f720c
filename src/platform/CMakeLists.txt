if(EMSCRIPTEN)
  set(idaten_system web)
endif()
idaten_add_layer(platform
  SOURCES core_types.cpp cpu_control.cpp cpu_features.cpp memory.cpp memory_nodes.cpp plan_run.cpp
          ranks.cpp resource_limits.cpp system_${idaten_system}.cpp topology.cpp worker_layout.cpp
          worker_pool.cpp
  USES idaten_base Threads::Threads)
if(WIN32)
  target_link_libraries(idaten_platform PRIVATE synchronization)
endif()
if(TARGET PkgConfig::hwloc)
  target_compile_definitions(idaten_platform PRIVATE IDATEN_HWLOC)
  target_link_libraries(idaten_platform PRIVATE PkgConfig::hwloc)
endif()
