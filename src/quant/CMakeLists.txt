idaten_add_layer(quant SOURCES decode.cpp encode.cpp grid_search.cpp stacks.cpp stored_tensor.cpp
                 USES idaten_base)
# No result changes, but GCC only vectorises a choice between floats if neither side can trap.
set_source_files_properties(decode.cpp encode.cpp grid_search.cpp
                            PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
