target_sources(idaten_lowering PRIVATE batched.cpp linear.cpp packed_matrix.cpp paged_attention.cpp
                                       recurrent.cpp text_attention.cpp)
