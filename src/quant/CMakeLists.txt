idaten_add_layer(quant SOURCES codec.cpp stored_tensor.cpp USES idaten_base)
# No result changes, but GCC only vectorises a choice between floats if neither side can trap.
set_source_files_properties(codec.cpp PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
