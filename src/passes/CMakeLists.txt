idaten_add_layer(passes
  SOURCES fuse_epilogues.cpp hoist_row_selection.cpp merge_linears.cpp passes.cpp rewriter.cpp
  USES idaten_ir)
