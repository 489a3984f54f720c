target_sources(idaten_lowering PRIVATE chain.cpp chain_plan.cpp chain_step.cpp neighbours.cpp
                                       depthwise.cpp direct.cpp family.cpp geometry.cpp layer.cpp
                                       panels.cpp staging.cpp subpixel.cpp winograd.cpp
                                       winograd_groups.cpp winograd_small.cpp winograd_tiles.cpp)
