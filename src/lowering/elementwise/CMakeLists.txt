target_sources(idaten_lowering PRIVATE copy.cpp row_operators.cpp)
