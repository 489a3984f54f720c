idaten_add_layer(runtime
  SOURCES channel_layout.cpp execution.cpp facts.cpp memory_planner.cpp occupancy.cpp
          operator_names.cpp program.cpp segment.cpp workspace.cpp
  USES idaten_lowering idaten_passes)
