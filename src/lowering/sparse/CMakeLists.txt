target_sources(idaten_lowering PRIVATE family.cpp matrix.cpp)
