target_sources(idaten_lowering PRIVATE linear.cpp packed_matrix.cpp paged_attention.cpp)
