idaten_add_layer(reference
  SOURCES control_flow.cpp evaluator.cpp functions.cpp numbers.cpp operators.cpp strided_copy.cpp
          walk.cpp operators/decoding.cpp operators/elementwise.cpp operators/gathers.cpp
          operators/indexing.cpp operators/products.cpp operators/quantised.cpp
          operators/recurrent.cpp operators/reductions.cpp operators/resampling.cpp
          operators/rotary.cpp
          operators/experts.cpp operators/shards.cpp operators/delta_net.cpp operators/windows.cpp
  USES idaten_ir)
