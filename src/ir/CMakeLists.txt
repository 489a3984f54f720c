idaten_add_layer(ir
  SOURCES builder.cpp graph.cpp layout.cpp resize.cpp schema.cpp segments.cpp tensor.cpp views.cpp
          window.cpp rules/control.cpp rules/decoding.cpp rules/delta_net.cpp rules/elementwise.cpp rules/image.cpp
          rules/indexing.cpp rules/products.cpp rules/quantised.cpp rules/reductions.cpp
          rules/rotary.cpp rules/rules.cpp rules/experts.cpp rules/shards.cpp rules/views.cpp
  USES idaten_quant)
