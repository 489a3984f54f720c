idaten_add_layer(passes
  SOURCES algebra.cpp code_tables.cpp codings.cpp constant_folder.cpp dataflow.cpp division.cpp
          expert_sharding.cpp extents.cpp fold_dequantise.cpp fold_dynamic_products.cpp
          fold_into_weights.cpp fold_quantise.cpp
          fuse_epilogues.cpp gather_layers.cpp hoist_row_selection.cpp merge_linears.cpp
          fuse_residual_norms.cpp keep_rank.cpp narrow_floats.cpp
          passes.cpp recognise_patterns.cpp rewriter.cpp shard.cpp sharding_plan.cpp simplify.cpp
          weight_views.cpp
  USES idaten_ir idaten_reference)
