# These call only what the public headers declare.
idaten_add_test(api
  SOURCES ../runtime/allocations.cpp bad_input_test.cpp graph_test.cpp layout_test.cpp
          rules_test.cpp
  USES idaten_c_api)
if(NOT IDATEN_CORE_ONLY)
  target_sources(api_test PRIVATE model_test.cpp)
endif()
