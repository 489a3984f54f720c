idaten_add_layer(lowering
  SOURCES all_gather.cpp constants.cpp emission.cpp exchange.cpp isa_choice.cpp lines.cpp
          lowering.cpp packing.cpp state.cpp step_list.cpp step_order.cpp weights_cache.cpp
          weights_file.cpp weights_identity.cpp weights_index.cpp
  USES idaten_ir idaten_kernels idaten_platform idaten_reference)
set_property(SOURCE weights_identity.cpp
             PROPERTY COMPILE_DEFINITIONS IDATEN_VERSION="${PROJECT_VERSION}")
foreach(family convolution delta_net elementwise experts integer_layers products sparse)
  add_subdirectory(${family})
endforeach()
