idaten_add_test(passes
  SOURCES fold_into_weights_test.cpp narrow_floats_test.cpp passes_test.cpp quantisation_test.cpp
          recognise_patterns_test.cpp simplify_test.cpp
  USES idaten_passes)
