idaten_add_layer(lowering
  SOURCES constants.cpp emission.cpp exchange.cpp isa_choice.cpp lowering.cpp step_list.cpp
          step_order.cpp weights_cache.cpp
  USES idaten_ir idaten_kernels idaten_platform idaten_reference)
foreach(family convolution elementwise products)
  add_subdirectory(${family})
endforeach()
