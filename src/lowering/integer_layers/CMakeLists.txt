target_sources(idaten_lowering PRIVATE depthwise.cpp family.cpp filters.cpp outputs.cpp product.cpp
                                       staging.cpp winograd.cpp)
