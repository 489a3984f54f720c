idaten_add_layer(lowering
  SOURCES attention.cpp constants.cpp isa_choice.cpp linear.cpp lowering.cpp row_operators.cpp
          step_list.cpp
  USES idaten_ir idaten_kernels idaten_platform idaten_reference)
