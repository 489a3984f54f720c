target_sources(idaten_lowering PRIVATE linear.cpp paged_attention.cpp)
