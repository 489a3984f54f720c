# Through the public headers alone.
idaten_add_test(api
  SOURCES ../runtime/allocations.cpp bad_input_test.cpp graph_test.cpp layout_test.cpp
          rules_test.cpp
  USES idaten_c_api)
