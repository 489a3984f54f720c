target_sources(idaten_lowering PRIVATE copy.cpp images.cpp maps.cpp patches.cpp reductions.cpp
                                       row_operators.cpp)
