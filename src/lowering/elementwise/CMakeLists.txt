target_sources(idaten_lowering PRIVATE
  converter.cpp copy.cpp gather.cpp group_norm.cpp images.cpp maps.cpp patches.cpp planar.cpp
  quantise.cpp reductions.cpp row_operators.cpp)
