target_sources(idaten_lowering PRIVATE copy.cpp)
