idaten_add_layer(runtime SOURCES execution.cpp memory_planner.cpp program.cpp
                 USES idaten_lowering idaten_passes)
