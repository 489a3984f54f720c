target_sources(idaten_lowering PRIVATE depthwise.cpp family.cpp filters.cpp operand.cpp outputs.cpp
                                       product.cpp staging.cpp winograd.cpp)
