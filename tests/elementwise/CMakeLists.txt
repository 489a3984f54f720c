idaten_add_test(elementwise
  SOURCES accuracy_test.cpp narrow_test.cpp operators_test.cpp trial.cpp
  USES idaten_runtime idaten_test_kernels)
if(MINGW)
  target_link_libraries(elementwise_test PRIVATE quadmath)
endif()
